//! Whose memory limit has yet to change, by a resize or by a restart.

use rediskube_model::layout::{MemberId, Seat};

use super::View;

impl View<'_> {
    pub fn grows(&self, seat: &Seat) -> bool {
        self.has_earlier_limit(seat, |bytes| bytes < self.record.target.memory_limit())
    }

    pub fn shrinks(&self, seat: &Seat) -> bool {
        self.has_earlier_limit(seat, |bytes| bytes > self.record.target.memory_limit())
    }

    /// Whether some member of its shard could not yet hold what the target's settings allow.
    pub fn has_smaller_member(&self, member: MemberId) -> bool {
        let mut seats = (member.shard().into_iter()).flat_map(|it| self.record.layout.shard(it));
        seats.any(|seat| self.grows(seat))
    }

    /// A current pod has none, whatever admission has made of its size.
    fn has_earlier_limit(&self, seat: &Seat, test: impl Fn(u64) -> bool) -> bool {
        let pod = self.state(seat.member).pod.as_ref();
        seat.member.shard().is_some()
            && pod.is_some_and(|pod| pod.sizing.memory_limits().any(test))
            && self.is_outdated(seat)
    }
}
