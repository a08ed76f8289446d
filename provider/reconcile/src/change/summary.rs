//! What a change does to the members and the slots.

use rediskube_model::layout::{Role, Seat};
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::sizes::mebibytes;
use rediskube_model::step::Disruption;
pub(crate) use rediskube_model::words::count as counted;
use rediskube_model::words::some_of;

use super::checks::lone_restarts;
use super::risks;
use crate::cluster::Reshard;
use crate::member::has_lost_its_data;
use crate::outage;
use crate::resize::is_resizable;
use crate::view::View;

const MAX_NAMES: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub restarted: Vec<String>,
    /// These restart only if Kubernetes does not resize them.
    pub resized: Vec<String>,
    pub promoted: Vec<String>,
    pub slots_moved: usize,
    /// The primaries that hand over to a replica before they restart or leave.
    pub failovers: usize,
    /// An estimate, for the slots that move and for the members that start empty.
    pub copied_bytes: u64,
    pub deleted_claims: Vec<String>,
    pub has_downtime: bool,
    /// The members that are away, and keep their seats.
    pub away: Vec<String>,
    /// Whether the change cannot finish without them.
    pub must_wait: bool,
    /// The least cap under which the change can be made.
    pub disruption: Disruption,
}

impl Summary {
    pub fn of(target: &Record, observed: &Observed) -> Self {
        let view = View::new(target, observed);
        let name = |seat: &Seat| view.name(seat.member);
        let placed = |seat: &Seat| {
            let zone = seat
                .zone
                .as_ref()
                .map(|zone| format!(" in {zone}"))
                .unwrap_or_default();
            format!(
                "{} on {}{zone}",
                name(seat),
                seat.node.as_deref().unwrap_or("a node yet to be chosen")
            )
        };
        let restarted = || view.seats().filter(|(seat, _)| view.is_outdated(seat));
        let is_led_by_another = |seat: &Seat| {
            view.leader_of(seat.member)
                .is_some_and(|(leader, _)| leader != seat.member)
        };
        let moves = Reshard::planned(&view)
            .map(|reshard| reshard.moves)
            .unwrap_or_default();
        let slots_moved = moves.iter().map(|slot_move| slot_move.slots.len()).sum();
        let disruption = if slots_moved > 0 || !target.retiring.is_empty() {
            Disruption::Move
        } else if restarted().any(|(_, state)| state.server().is_some()) {
            Disruption::Restart
        } else {
            Disruption::None
        };
        let has_heir = view.spec.replica_count() > 0;
        let leaving = target.retiring.iter().filter(|seat| {
            (seat.member.shard()).is_some_and(|shard| shard < view.spec.shard_count())
        });
        let restarting = restarted()
            .map(|(seat, _)| seat)
            .filter(|seat| has_heir && !is_resizable(&view, seat));
        let rebuilt = || view.seats().filter(|(_, state)| has_lost_its_data(state));
        let new = view
            .seats()
            .filter(|(_, it)| it.workload.is_none() && it.claim.is_none());
        let copies =
            (new.chain(rebuilt())).filter_map(|(seat, _)| view.data_bytes(seat.member.shard()?));
        let moved = moves.iter().filter_map(|it| {
            let owned = target.slots.get(&it.from)?.len() as u64;
            (view
                .data_bytes(it.from)?
                .saturating_mul(it.slots.len() as u64))
            .checked_div(owned)
        });
        let emptied = target
            .retiring
            .iter()
            .chain(rebuilt().map(|(seat, _)| seat));
        Self {
            failovers: leaving
                .chain(restarting)
                .filter(|seat| view.leads(seat.member))
                .count(),
            copied_bytes: copies.chain(moved).fold(0, u64::saturating_add),
            deleted_claims: emptied
                .filter(|seat| {
                    !seat.member.is_original() && view.state(seat.member).claim.is_some()
                })
                .map(|seat| seat.member.claim_name(&view.spec.name))
                .collect(),
            has_downtime: lone_restarts(&view, false).next().is_some(),
            away: outage::away(&view).map(name).collect(),
            must_wait: outage::needs_every_member(&view)
                || outage::away(&view).any(|seat| !outage::has_stand_in(&view, seat.member)),
            added: view
                .seats()
                .filter(|(_, state)| state.workload.is_none())
                .map(|(seat, _)| placed(seat))
                .collect(),
            removed: target.retiring.iter().map(name).collect(),
            resized: restarted()
                .filter(|(seat, _)| is_resizable(&view, seat))
                .map(|(seat, _)| name(seat))
                .collect(),
            restarted: restarted()
                .filter(|(seat, _)| !is_resizable(&view, seat))
                .map(|(seat, state)| {
                    if state.pod.as_ref().is_some_and(|pod| pod.node == seat.node) {
                        name(seat)
                    } else {
                        placed(seat)
                    }
                })
                .collect(),
            promoted: view
                .seats()
                .map(|(seat, _)| seat)
                .filter(|seat| seat.role == Role::Primary && is_led_by_another(seat))
                .filter(|_| outage::away(&view).next().is_none())
                .map(name)
                .collect(),
            slots_moved,
            disruption,
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let outage = if self.must_wait { waiting_for } else { without };
        let lines = outage(&self.away).into_iter();
        lines.chain(self.work()).collect()
    }

    /// The lines but for that on the members that are away.
    pub(crate) fn work(&self) -> Vec<String> {
        [
            listed("add", &self.added),
            listed("resize", &self.resized).map(|line| line + " in place, or else by a restart"),
            listed("restart", &self.restarted),
            self.has_downtime.then(|| risks::DOWNTIME.to_owned()),
            failovers(self.failovers),
            listed("fail over to", &self.promoted),
            (self.slots_moved > 0).then(|| format!("move {} slots", self.slots_moved)),
            (self.copied_bytes > 0).then(|| format!("copy {}", about(self.copied_bytes))),
            listed("remove", &self.removed),
            listed("delete the volumes of", &self.deleted_claims),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// `None` for no names.
pub(crate) fn listed(verb: &str, names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| format!("{verb} {}", some_of(names, MAX_NAMES)))
}

pub(crate) fn about(bytes: u64) -> String {
    format!("about {} of data", mebibytes(bytes))
}

pub(crate) fn failovers(shards: usize) -> Option<String> {
    (shards > 0).then(|| {
        let shards = counted(shards, "shard");
        format!("fail over {shards}, which pauses writes for a moment each time")
    })
}

pub(crate) fn waiting_for(away: &[String]) -> Option<String> {
    let line = listed("wait for", away)?;
    Some(format!(
        "{line}, which no node is running. The apply fails unless that changes"
    ))
}

pub(crate) fn without(away: &[String]) -> Option<String> {
    let line = listed("go on without", away)?;
    Some(format!(
        "{line}, which no node is running. A member that returns starts with the new settings"
    ))
}
