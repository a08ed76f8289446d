//! Gives each shard a primary, and has the others follow it.

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Entry, MemberState, Presence};
use rediskube_model::step::{Action, Disruption, Promotion};

use crate::member::{has_lost_its_data, holds_nothing};
use crate::obstacle::{Cause, Obstacle};
use crate::outage::fell_behind_earlier;
use crate::verdict::{Next, Verdict, steps, wait};
use crate::view::View;
use crate::view::cluster::lost_primary;

/// Promotes a replica where the servers will not do so by themselves.
pub(crate) fn promote_orphans(view: &View) -> Verdict {
    let mut obstacles = Vec::new();
    for shard in view
        .record
        .shards()
        .into_iter()
        .filter(|shard| view.leader(*shard).is_none())
    {
        match promotion(view, shard) {
            Some(Ok((member, how))) => return steps([(member, Action::Promote(how))]),
            Some(Err(obstacle)) => obstacles.push(obstacle),
            None => {}
        }
    }
    wait(obstacles)
}

/// A primary that is started again holds back for its replica, and is not known to be down meanwhile.
pub(crate) fn promote_before_reviving(view: &View) -> Verdict {
    promote_orphans(view)
        .filter(|next| matches!(next, Next::Steps(_)) && view.cap >= Disruption::Failover)
}

fn promotion(view: &View, shard: u32) -> Option<Result<(MemberId, Promotion), Obstacle>> {
    let (heir, server, lost) = view
        .shard(shard)
        .filter_map(|(member, state)| {
            Some((
                member,
                state.server()?,
                lost_primary(view, state.server()?)?,
            ))
        })
        .max_by_key(|(_, server, _)| (server.has_synced(), server.keys > 0, server.offset))?;
    let is_gone_for_good = |state: &MemberState| {
        state.server().is_some() || has_lost_its_data(state) || holds_nothing(state)
    };
    // That we cannot reach a member does not mean that its clients cannot.
    let is_down = |state: &MemberState| {
        is_gone_for_good(state) || (state.presence == Presence::Absent && state.pod_error.is_some())
    };
    // A replica that has not heard of a move would win those slots back, with its old keys.
    let has_moved = view.observed.servers().any(|(_, other)| {
        let own = &other.table.myself;
        own.epoch > lost.epoch && own.slots.overlaps(&lost.slots)
    });
    if !(lost.is_failing || lost.address.is_none())
        || has_moved
        || !view.shard(shard).all(|(_, state)| is_down(state))
    {
        return None;
    }
    let may_return = !view.shard(shard).all(|(_, state)| is_gone_for_good(state));
    let name = || view.name(heir);
    let doubt = match (server.has_synced(), may_return) {
        (true, _) => fell_behind_earlier(view, shard, server).then(|| Cause::HeirFellBehind {
            shard,
            heir: name(),
        }),
        (false, true) => Some(Cause::HeirHasRestarted {
            shard,
            heir: name(),
        }),
        (false, false) => {
            (server.keys == 0 && view.spec.is_persistent()).then(|| Cause::HeirHasNoData {
                shard,
                heir: name(),
            })
        }
    };
    if let Some(doubt) = doubt.filter(|_| !view.spec.accept_data_loss) {
        return Some(Err(Obstacle::lasting(20, doubt)));
    }
    let voters = || server.table.owners();
    let present = voters()
        .filter(|entry| view.member_with_id(&entry.id).is_some())
        .count();
    let can_vote = !lost.slots.is_empty() && present > voters().count() / 2;
    // An election needs the voters to know the heir at its present address.
    let is_known = |entry: &Entry| {
        let voter = view
            .member_with_id(&entry.id)
            .and_then(|member| view.server(member));
        voter.is_none_or(|voter| {
            let known = voter
                .table
                .entry(&server.table.myself.id)
                .and_then(|known| known.address.as_deref());
            known == view.state(heir).address() && !entry.is_failing
        })
    };
    voters().all(is_known).then_some(Ok((
        heir,
        if can_vote {
            Promotion::Forced
        } else {
            Promotion::Unilateral
        },
    )))
}

pub(crate) fn follow(view: &View) -> Verdict {
    let starved = view.observed.servers().filter(|(member, server)| {
        let has_joined = view.follows_leader(*member)
            || (view.leads(*member) && member.shard().is_some_and(|shard| view.is_led(shard)));
        has_joined && !server.feeds_replicas
    });
    let strays = view.data_servers().filter_map(|(seat, server)| {
        let (leader, primary) = view.leader_of(seat.member)?;
        let is_stray = leader != seat.member
            && !view.follows_leader(seat.member)
            && server.table.myself.slots.is_empty();
        // Following drops its data, so the member itself must agree that the leader is current.
        let known = server.table.entry(&primary.table.myself.id)?;
        let agrees = known.follows.is_none() && known.slots == primary.table.myself.slots;
        // A replica counts its votes among the primaries that it knows, so it must know most.
        let (known, all) = (
            server.table.owners().count(),
            primary.table.owners().count(),
        );
        let is_safe = agrees
            && 2 * known > all
            && primary.feeds_replicas
            && view.is_led(seat.member.shard()?);
        (is_stray && is_safe).then_some((seat.member, Action::Follow(leader)))
    });
    steps(starved.map(|(member, _)| (member, Action::FeedReplicas))).or_else(|| steps(strays))
}
