//! A data member's role outside cluster mode, and the commands that change it.

use rediskube_model::layout::MemberId;

use super::scripts::Watcher;
use crate::server::Link;
use crate::world::{SECOND, Time, World};

pub const USUAL_PRIORITY: u32 = 100;
const PAUSE: Time = 30 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Upstream {
    /// It has started, and has yet to learn its role.
    Parked,
    Nobody,
    Member(MemberId),
}

/// What the volume says of the role that the member took last.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LastRole {
    /// In whole seconds, as a file's time is; 0 with no data.
    pub since: u64,
    pub followed: Option<MemberId>,
}

pub struct Standing {
    pub upstream: Upstream,
    pub last_role: LastRole,
    /// Sentinels promote the lowest, and never 0.
    pub priority: u32,
    pub paused_until: Time,
    pub watcher: Watcher,
}

impl Standing {
    pub fn parked(last_role: LastRole, last_beat: Time) -> Self {
        Self {
            upstream: Upstream::Parked,
            last_role,
            priority: 0,
            paused_until: 0,
            watcher: Watcher::new(last_beat),
        }
    }

    pub fn is_paused(&self, now: Time) -> bool {
        now < self.paused_until
    }
}

impl World {
    pub fn standing(&self, at: usize) -> &Standing {
        self.servers[at].standing.as_ref().unwrap()
    }

    pub fn standing_mut(&mut self, at: usize) -> &mut Standing {
        self.servers[at].standing.as_mut().unwrap()
    }

    /// `REPLICAOF` and `CONFIG REWRITE`.
    pub fn replica_of(&mut self, at: usize, primary: Option<MemberId>) {
        let (now, member) = (self.clock.now, self.servers[at].member);
        let upstream = primary.map_or(Upstream::Nobody, Upstream::Member);
        let standing = self.standing_mut(at);
        standing.last_role = LastRole {
            since: now / SECOND + 2,
            followed: primary,
        };
        if std::mem::replace(&mut standing.upstream, upstream) == upstream {
            return;
        }
        let server = &mut self.servers[at];
        server.break_link(now);
        if primary.is_none() {
            (server.replication.link, server.replication.broke_at) = (Link::Down, None);
            self.last_promoted = Some(server.process);
        }
        match primary {
            Some(primary) => note!(self, "  {member} follows {primary}"),
            None => note!(self, "  {member} leads: {}", self.servers[at]),
        }
        self.clock.stir();
    }

    /// `CLIENT PAUSE ... WRITE`.
    pub fn pause_writes(&mut self, at: usize) {
        self.standing_mut(at).paused_until = self.clock.now + PAUSE;
    }

    pub fn unpause(&mut self, at: usize) {
        self.standing_mut(at).paused_until = 0;
    }

    /// How long a replaced primary stays paused, for its proxies to notice. They hold no data and
    /// are not simulated, so any handover may have them.
    pub fn time_for_proxies(&mut self) -> Time {
        if self.chance(0.5) { 2 * SECOND } else { 0 }
    }

    pub fn step_down(&mut self, at: usize, primary: MemberId) {
        self.replica_of(at, Some(primary));
        self.unpause(at);
    }
}
