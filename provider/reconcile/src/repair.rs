//! When a cluster may be repaired with nobody watching, and how far the repair may go.

use std::collections::BTreeMap;
use std::time::Duration;

use rediskube_model::layout::MemberId;
use rediskube_model::observed::PodErrorKind;
use rediskube_model::record::{Record, Stage};
use rediskube_model::step::Disruption;

use crate::finding::{Difference, Finding};
use crate::obstacle::Cause;
use crate::plan::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// For what the pods and servers mostly mend by themselves.
    pub grace: Duration,
    /// For what gives a member a new seat, and may delete its volume.
    pub replace_after: Duration,
    /// With more of the nodes down, and more than one, no member is replaced.
    pub max_down_percent: u8,
}

/// All nodes of the Kubernetes cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Nodes {
    pub down: usize,
    pub all: usize,
}

impl Nodes {
    /// The API server may then be the one that is cut off, and the primaries may still serve.
    pub fn are_mostly_down(self) -> bool {
        self.exceed(50)
    }

    fn exceed(self, percent: u8) -> bool {
        self.down > 1 && self.down * 100 > self.all * usize::from(percent)
    }
}

/// Why something that is wrong stays so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
pub enum Hold {
    #[error(
        "{} of {} nodes are down, which may be a network fault, so nothing is changed until most are back",
        .0.down, .0.all
    )]
    MostNodesDown(Nodes),
    #[error(
        "{} of {} nodes are down, so no member is replaced until fewer are. Delete the Node objects of those that will not return",
        .0.down, .0.all
    )]
    ManyNodesDown(Nodes),
    #[error("its pool or spread has changed, and no member is moved until that change is applied")]
    CatalogChanged,
    #[error(
        "accept_data_loss is consent to one change, so nothing is repaired until it is unset again"
    )]
    DataLossAccepted,
    #[error("a change of its arguments has not finished, and only its owner goes on with that")]
    ChangeUnfinished,
    #[error("a takeover is under way")]
    TakeoverUnderWay,
    #[error("a restore has not finished")]
    RestoreUnfinished,
    #[error("a destroy has begun")]
    DestroyBegun,
}

/// Whether a repair would stay with the arguments of the last apply that finished, and lose nothing.
pub fn check_repairable(record: &Record) -> Result<(), Hold> {
    if record.is_being_destroyed {
        Err(Hold::DestroyBegun)
    } else if record.remaining_original().is_some() {
        Err(Hold::TakeoverUnderWay)
    } else if record.stage() != Stage::Recovered && record.settled.as_ref() != Some(&record.target)
    {
        Err(Hold::ChangeUnfinished)
    } else if record.restoring.is_some() {
        Err(Hold::RestoreUnfinished)
    } else if record.spec().accept_data_loss {
        Err(Hold::DataLossAccepted)
    } else {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Urgency {
    AtOnce,
    AfterGrace,
    NewSeat,
    /// Counted from when Kubernetes noticed, so that a restart of the caller does not start it anew.
    DeadNode,
    /// It ends with another finding, or asks for a change and not for a repair.
    Never,
}

fn urgency(difference: &Difference) -> Urgency {
    use Difference as D;
    match difference {
        D::Unwell(Cause::PodError { error, .. }) => match error.kind {
            PodErrorKind::NodeDown => Urgency::DeadNode,
            PodErrorKind::Unschedulable => Urgency::NewSeat,
            _ => Urgency::AfterGrace,
        },
        D::NotReschedulable { .. }
        | D::SaferLayoutPossible { .. }
        | D::WeakenedBySharedPlace { .. } => Urgency::NewSeat,
        D::PoolOrSpreadChanged { .. } | D::WeakenedByUnhealthyMember { .. } => Urgency::Never,
        D::RecordMissing { .. }
        | D::ApplyUnfinished
        | D::LoginsOutdated { .. }
        | D::LoginsUnsettled { .. }
        | D::SharedObjectDrifted { .. }
        | D::StatefulSetMissing { .. }
        | D::StatefulSetDrifted { .. }
        | D::StatefulSetPinned { .. }
        | D::ClaimMissing { .. }
        | D::ClaimLost { .. }
        | D::ClaimDeleting { .. }
        | D::ConfigMapMissing { .. }
        | D::ConfigMapDrifted { .. } => Urgency::AtOnce,
        _ => Urgency::AfterGrace,
    }
}

/// What stays the same for as long as one trouble lasts, though its wording changes.
fn key(finding: &Finding) -> String {
    match (&finding.difference, urgency(&finding.difference)) {
        (_, Urgency::AfterGrace) => "unwell".into(),
        (
            Difference::Unwell(Cause::PodError { member, .. })
            | Difference::NotReschedulable { member, .. },
            _,
        ) => format!("{} {member}", finding.reason()),
        _ => finding.reason().into(),
    }
}

/// Since when each trouble has been found in every reading.
#[derive(Clone, Debug, Default)]
pub struct Ages {
    first_seen: BTreeMap<String, Duration>,
    now: Duration,
}

impl Ages {
    /// `now` is the time since any fixed moment.
    pub fn note(&mut self, findings: &[Finding], now: Duration) {
        let since = |key: String| {
            let since = self.first_seen.get(&key).copied().unwrap_or(now);
            (key, since)
        };
        self.first_seen = findings.iter().map(key).map(since).collect();
        self.now = now;
    }

    fn of(&self, finding: &Finding) -> Duration {
        let since = self.first_seen.get(&key(finding));
        since.map_or(Duration::ZERO, |it| self.now.saturating_sub(*it))
    }
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub snapshot: &'a Snapshot,
    pub findings: &'a [Finding],
    pub ages: &'a Ages,
    pub nodes: Nodes,
}

/// A lost volume allows a move, and that must not bring forward the moves that are to wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Seats {
    #[default]
    Kept,
    PlannedAnew,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    /// The troubles that call for a repair now. They read the same until another joins or one ends.
    pub due: Vec<String>,
    /// The most that a repair may disturb. It also bounds what a change repairs on its way.
    pub cap: Disruption,
    pub seats: Seats,
    /// The members of dead nodes that have been waited for long enough.
    pub replaceable: Vec<MemberId>,
    /// Until the next trouble is due.
    pub wait: Option<Duration>,
    pub hold: Option<Hold>,
}

pub fn decide(situation: &Situation, policy: &Policy) -> Decision {
    let Situation {
        snapshot,
        findings,
        ages,
        nodes,
    } = *situation;
    if nodes.are_mostly_down() {
        return Decision {
            hold: (!findings.is_empty()).then_some(Hold::MostNodesDown(nodes)),
            ..Decision::default()
        };
    }
    let no_new_seats = if has_catalog_changed(findings) {
        Some(Hold::CatalogChanged)
    } else {
        (nodes.exceed(policy.max_down_percent)).then_some(Hold::ManyNodesDown(nodes))
    };
    let mut decision = Decision::default();
    for finding in findings {
        let urgency = urgency(&finding.difference);
        let dead = dead_member(snapshot, finding);
        let (patience, age) = match urgency {
            Urgency::Never => continue,
            Urgency::AtOnce => (Duration::ZERO, Duration::ZERO),
            Urgency::AfterGrace => (policy.grace, ages.of(finding)),
            Urgency::NewSeat => (policy.replace_after, ages.of(finding)),
            Urgency::DeadNode => {
                let down =
                    dead.and_then(|it| snapshot.observed.members.get(&it)?.node_down_seconds);
                let age = down.map_or(ages.of(finding), Duration::from_secs);
                (policy.replace_after, age)
            }
        };
        let takes_a_seat = matches!(urgency, Urgency::NewSeat | Urgency::DeadNode);
        // A plan that may move members also takes up the changed pool.
        let follows_catalog =
            finding.repair == Disruption::Move && no_new_seats == Some(Hold::CatalogChanged);
        let hold = no_new_seats.filter(|_| takes_a_seat || follows_catalog);
        let left = patience.saturating_sub(age);
        let mut cap = finding.repair.min(Disruption::Restart);
        if takes_a_seat {
            cap = Disruption::Failover;
        }
        if hold.is_some() {
            decision.hold = hold;
        } else if left.is_zero() {
            cap = finding.repair;
            decision.due.push(key(finding));
            decision.replaceable.extend(dead);
            if takes_a_seat {
                decision.seats = Seats::PlannedAnew;
            }
        } else {
            decision.wait = Some(decision.wait.map_or(left, |it| it.min(left)));
        }
        decision.cap = decision.cap.max(cap);
    }
    decision.due.sort();
    decision.due.dedup();
    decision
}

pub fn has_catalog_changed(findings: &[Finding]) -> bool {
    (findings.iter()).any(|it| matches!(it.difference, Difference::PoolOrSpreadChanged { .. }))
}

fn dead_member(snapshot: &Snapshot, finding: &Finding) -> Option<MemberId> {
    let Difference::Unwell(Cause::PodError { member, error }) = &finding.difference else {
        return None;
    };
    let mut members = snapshot.record.seats().map(|seat| seat.member);
    (members.find(|it| snapshot.record.name_of(*it) == *member))
        .filter(|_| error.kind == PodErrorKind::NodeDown)
}
