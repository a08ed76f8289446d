//! From a spec, the nodes and an observation to the record that an apply aims at, or a refusal.
//!
//! Plan and apply both come through here, so they come to the same answer on the same facts.

mod prior;
mod snapshot;
mod takeover;

use rediskube_model::acl::Users;
use rediskube_model::admission::Admission;
use rediskube_model::budget::MemoryRule;
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Inventory;
use rediskube_model::layout::{Layout, MemberId};
use rediskube_model::problem::Problem;
use rediskube_model::record::{Arguments, Owner, Record, Stage, Terms};
use rediskube_model::step::Disruption;
use rediskube_model::survey::Unreachable;
use rediskube_model::takeover::Takeover;
use rediskube_placement::{self as placement, Booking, Placement, Request, Standing};

use crate::change::{self, Summary, Wanted};
use crate::reach;
use crate::restore;
use crate::schedule;
use crate::takeover::staged;
pub use prior::Prior;
pub use snapshot::{Snapshot, as_stored};
pub use takeover::check_stage;

/// What is asked for.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub spec: &'a ClusterSpec,
    /// Who asks.
    pub owner: &'a Owner,
    /// `None` when nothing of the cluster exists.
    pub present: Option<&'a Snapshot>,
    /// The most that the apply may disturb.
    pub cap: Disruption,
    /// The members of dead nodes that the reviewed plan has named. `None` where there is no such plan.
    pub may_replace: Option<&'a [MemberId]>,
    /// The present cluster will be destroyed first, and leave its volumes.
    pub replaces: bool,
    /// For a new cluster: the rule of any volumes that an earlier one of its name has left.
    pub memory_rule: MemoryRule,
}

/// What Kubernetes has said.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub inventory: &'a Inventory,
    pub catalog: &'a Catalog,
    /// From a dry run of [`Change::trial`].
    pub admission: &'a Admission,
    /// The users that the servers would get, or what is wrong with an object that the spec names.
    pub users: Result<&'a Users, &'a str>,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub target: Record,
    /// What the apply does to a cluster that exists.
    pub changes: Summary,
    /// The room that the members will take, for other clusters of the same plan to leave free.
    pub booking: Option<Booking>,
    pub warnings: Vec<String>,
    /// Why the members stay where they are although they should not.
    pub cannot_move: Option<placement::Refusal>,
    /// What must be done before a takeover may start. A plan shows these, and an apply refuses.
    pub holds: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// An argument cannot hold in this Kubernetes cluster.
    InvalidArgument(Problem),
    /// The arguments are valid, and the present cluster cannot be changed to them.
    UnsafeChange(Vec<Problem>),
    /// Kubernetes would refuse the objects, for these reasons.
    Admission(Vec<String>),
    Placement(Box<placement::Refusal>),
    OriginalIsUnreachable(Unreachable),
    OwnedByAnother(Owner),
}

impl Refusal {
    /// A name for the cause that stays the same in every release.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::InvalidArgument(_) => "InvalidArgument",
            Self::UnsafeChange(_) => "UnsafeChange",
            Self::Admission(_) => "AdmissionRefuses",
            Self::Placement(_) => "DoesNotFit",
            Self::OriginalIsUnreachable(_) => "OriginalIsUnreachable",
            Self::OwnedByAnother(_) => "OwnedByAnother",
        }
    }
}

impl<'a> Change<'a> {
    /// A record with no layout, whose objects can be tried on admission.
    pub fn trial(&self, catalog: &Catalog) -> Result<Record, Refusal> {
        let Wanted { arguments, terms } = self.wanted(catalog)?;
        Ok(Record {
            original: self.present.and_then(|it| it.record.original.clone()),
            ..Record::new(arguments, terms, Layout::default())
        })
    }

    fn wanted(&self, catalog: &Catalog) -> Result<Wanted, Refusal> {
        let record = self.present.map(|present| &present.record);
        Ok(Wanted {
            terms: match record {
                // A changed pool is a finding of the next plan, which then shows what it takes.
                Some(record) if self.cap < Disruption::Move => record.terms.clone(),
                _ => Terms::of(self.spec, catalog).map_err(Refusal::InvalidArgument)?,
            },
            arguments: Arguments {
                spec: self.spec.clone(),
                image: change::image_for(self.spec, record),
                memory_rule: record.map_or(self.memory_rule, |it| it.target.memory_rule),
            },
        })
    }

    /// The present cluster, while original servers may be its primaries.
    fn in_takeover(&self) -> Option<&'a Snapshot> {
        self.present.filter(|it| it.record.awaits_handover())
    }

    /// Refuses a target that the present data does not allow.
    fn checked(&self, mut plan: Plan) -> Result<Plan, Refusal> {
        plan.target.owner = self.owner.clone();
        let Some(present) = self.present else {
            return Ok(plan);
        };
        let (existing, target) = (present.existing(), &plan.target);
        if self.replaces {
            refuse(change::refusals_of_replacement(existing, target))?;
        } else {
            let settled = present.record.settled.iter();
            let unreachable = settled.flat_map(|it| target.spec().cannot_follow(&it.spec));
            let mut problems = change::refusals(existing, target);
            problems.extend(unreachable);
            let mut of_reach =
                reach::checks::refusals(&present.record, &present.observed, target.spec());
            of_reach.retain(|it| problems.iter().all(|known| known.path != it.path));
            refuse([problems, of_reach].concat())?;
        }
        plan.changes = Summary::of(target, &present.observed);
        if self.cap < Disruption::Failover {
            plan.changes.promoted.clear();
        }
        Ok(plan)
    }
}

impl Plan {
    /// How to remove what made the original workload, if this apply retires the last of it.
    pub fn cleanup_advice(&self) -> &[String] {
        let completes = self.target.spec().takeover == Takeover::Complete;
        let original = self.target.remaining_original().filter(|_| completes);
        original.map_or(&[], |it| &it.cleanup_advice)
    }

    fn of(target: Record) -> Self {
        Self {
            target,
            changes: Summary::default(),
            booking: None,
            warnings: Vec::new(),
            cannot_move: None,
            holds: Vec::new(),
        }
    }
}

/// Only the owner changes or destroys a cluster. One with no stored record has no owner yet.
pub fn check_owner(record: &Record, asker: &Owner) -> Result<(), Refusal> {
    let is_stored = !matches!(record.stage(), Stage::OnlyObserved | Stage::Recovered);
    if is_stored && record.owner != *asker {
        return Err(Refusal::OwnedByAnother(record.owner.clone()));
    }
    Ok(())
}

/// The plan of a change that needs no [`Facts`], which is the turning back of a takeover.
pub fn without_facts(change: &Change) -> Result<Option<Plan>, Refusal> {
    let Some(present) = change.present else {
        return Ok(None);
    };
    check_owner(&present.record, change.owner)?;
    let target = takeover::turn_back(&present.record, change.spec)?;
    target
        .map(|target| change.checked(Plan::of(target)))
        .transpose()
}

pub fn plan(change: &Change, facts: &Facts) -> Result<Plan, Refusal> {
    if let Some(plan) = without_facts(change)? {
        return Ok(plan);
    }
    let wanted = change.wanted(facts.catalog)?;
    let review = takeover::review(change.in_takeover(), &wanted.arguments, facts)?;
    let plan = match takeover::next_turn(change.in_takeover(), &wanted)? {
        Some(target) => Plan {
            warnings: review.notes,
            ..Plan::of(target)
        },
        None => seated(change, facts, wanted, review.notes)?,
    };
    change.checked(Plan {
        holds: review.holds,
        ..plan
    })
}

/// Finds a seat for every member.
fn seated(
    change: &Change,
    facts: &Facts,
    wanted: Wanted,
    notes: Vec<String>,
) -> Result<Plan, Refusal> {
    let Facts {
        inventory,
        catalog,
        admission,
        ..
    } = *facts;
    let (existing, cap) = (change.present.map(Snapshot::existing), change.cap);
    let restarts_nothing = existing.is_some() && cap < Disruption::Restart;
    if !admission.refusals.is_empty() && !restarts_nothing {
        return Err(Refusal::Admission(admission.refusals.clone()));
    }
    let record = existing.map(|it| it.record);
    let refusals = schedule::refusals(record, &as_stored(change.spec), &admission.schedule);
    if !refusals.is_empty() {
        return Err(Refusal::Admission(refusals.to_vec()));
    }
    let (found, users) = (&admission.route_refusals, facts.users.ok());
    let present = existing.map(|it| (it.record, it.observed));
    let of_routes = reach::checks::review_routes(present, change.spec, found, users)
        .map_err(Refusal::InvalidArgument)?;
    if existing.is_none() || change.replaces {
        let replaced = existing.map(|it| it.record);
        restore::check_no_kept_volumes(change.spec, replaced, inventory)
            .map_err(Refusal::InvalidArgument)?;
    }
    if existing.is_none() {
        check_kept_volumes(&wanted, inventory)?;
    }
    let current = existing.map(|it| it.to_seat(&wanted, inventory, catalog, cap));
    let request = Request {
        admitted: admission.sizes.clone(),
        current: current.unwrap_or_default(),
        admitted_backup: admission.schedule.size,
        schedule: schedule::standing(record, change.spec),
        ..Request::new(change.spec, catalog)
    };
    let survey = change.in_takeover().and_then(|it| it.survey.as_ref());
    let (placed, no_replacement) = place(change, inventory, &request);
    let placed = match (placed, survey) {
        (Err(refusal), Some(survey)) if request.current.is_empty() => {
            takeover::seat_in_turns(inventory, &request, survey, refusal)
        }
        (placed, _) => placed.map(|placement| (placement, Vec::new())),
    };
    let of_backups = placed.as_ref().map(|(it, _)| it.backup_warnings.clone());
    let of_backups = of_backups.unwrap_or_default();
    let (mut plan, turns) = match placed {
        Ok((placement, turns)) => {
            let target = match existing {
                Some(existing) => existing.retarget_within(wanted, placement.layout, cap),
                None => Record::new(wanted.arguments, wanted.terms, placement.layout),
            };
            let plan = Plan {
                booking: Some(placement.booking),
                warnings: placement.warnings,
                cannot_move: no_replacement,
                ..Plan::of(target)
            };
            (plan, turns)
        }
        Err(refusal) if lacks_only_room_for_backups(inventory, &request) => {
            return Err(Refusal::Placement(Box::new(refusal)));
        }
        Err(refusal) => match change.present.and_then(|it| without_new_seats(it, wanted)) {
            Some(target) => (
                Plan {
                    cannot_move: Some(refusal),
                    ..Plan::of(target)
                },
                Vec::new(),
            ),
            None => return Err(Refusal::Placement(Box::new(refusal))),
        },
    };
    if let Some(class) = existing.and_then(|it| it.class_that_cannot_grow(&plan.target, inventory))
    {
        let message = format!(
            "the volumes of storage class {class} cannot grow. Set allowVolumeExpansion on it, or name another storage.class"
        );
        return Err(Refusal::InvalidArgument(Problem::new(
            &["storage", "size"],
            message,
        )));
    }
    // What is said of the seats is news only where some member gets a new seat.
    let keeps_seats = existing.is_some_and(|it| it.keeps_seats_in(&plan.target));
    if keeps_seats {
        plan.warnings.clear();
    }
    plan.warnings = [
        facts
            .users
            .err()
            .map(|reason| format!("{reason}. Apply needs it"))
            .into_iter()
            .collect(),
        admission.warnings.clone(),
        admission.refusals.clone(),
        notes,
        plan.warnings,
        of_backups,
        of_routes,
        schedule::notes(&plan.target, &admission.schedule),
        change::warnings(existing, &plan.target),
    ]
    .concat();
    if let Some(present) = change.in_takeover() {
        plan.target = staged(plan.target, &present.observed, &turns);
    }
    Ok(plan)
}

/// Replaces the members whose nodes are down. Where that is refused, they keep their seats and the
/// refusal comes second.
fn place(
    change: &Change,
    inventory: &Inventory,
    request: &Request,
) -> (
    Result<Placement, placement::Refusal>,
    Option<placement::Refusal>,
) {
    let present = change.present.filter(|_| change.cap == Disruption::Move);
    let mut dead = present
        .map(|it| it.existing().replaceable())
        .unwrap_or_default();
    dead.retain(|member| change.may_replace.is_none_or(|it| it.contains(member)));
    let attempt = (!dead.is_empty()).then(|| {
        let mut replacing = request.clone();
        for current in &mut replacing.current {
            current.replace |= dead.contains(&current.seat.member);
        }
        placement::place(inventory, &replacing)
    });
    match attempt {
        Some(Ok(placement)) => (Ok(placement), None),
        other => (
            placement::place(inventory, request),
            other.and_then(Result::err),
        ),
    }
}

/// Of a request that was refused. Leaving the members where they are would not help then.
fn lacks_only_room_for_backups(inventory: &Inventory, request: &Request) -> bool {
    let members_only = Request {
        schedule: Standing::Unchanged,
        ..request.clone()
    };
    request.spec.schedule().is_some() && placement::attempt(inventory, &members_only).is_ok()
}

fn check_kept_volumes(wanted: &Wanted, inventory: &Inventory) -> Result<(), Refusal> {
    let Some(shards) = change::kept_shards_beyond(wanted, inventory) else {
        return Ok(());
    };
    let message = format!(
        "the volumes of an earlier {0} hold {shards} shards. Create it with that many and change \
         the number afterwards, or delete the claims data-{0}-*",
        wanted.arguments.spec.name
    );
    Err(Refusal::InvalidArgument(Problem::new(&["shards"], message)))
}

/// What needs no new seat can be repaired with no room anywhere, as when a whole zone is down.
fn without_new_seats(present: &Snapshot, wanted: Wanted) -> Option<Record> {
    if !present.record.stage().is_created() {
        return None;
    }
    let target = present.existing().in_place(wanted)?;
    (Summary::of(&target, &present.observed).disruption < Disruption::Restart).then_some(target)
}

/// Succeeds when there is no problem.
fn refuse(problems: impl IntoIterator<Item = Problem>) -> Result<(), Refusal> {
    let problems: Vec<_> = problems.into_iter().collect();
    if problems.is_empty() {
        Ok(())
    } else {
        Err(Refusal::UnsafeChange(problems))
    }
}
