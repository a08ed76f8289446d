//! Tries the levels of safety from the strongest down, and turns the first seating into a placement.

mod warnings;

use std::collections::BTreeSet;

use rediskube_model::cluster::CapacityCheck;
use rediskube_model::inventory::{Gap, Inventory, MAX_NODES, Size};
use rediskube_model::layout::{Layout, Role, Seat, Survive, Survives};
use rediskube_model::problem::Problem;

use crate::admission::{self, Objection};
use crate::backup;
use crate::booking::{Booked, Booking, Place};
use crate::compile::{Compiled, compile};
use crate::placement::Placement;
use crate::request::{Request, Standing};
use crate::roster::{Roster, Volume};
use crate::site::{Origin, Site};
use crate::solver::puzzle::{Change, Goal, Puzzle, Scope, Seating};
use crate::solver::{self, Moves, SEARCH_LIMIT, Unsolved};

/// On how many nodes in turn the backup pod's room is held back, before the search gives up.
const MOST_HELD_BACK: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Full,
    /// All that `Full` does, with a shorter search and no warnings.
    Proof,
    /// Only whether there is any layout at all, with a short search.
    Probe,
}

#[derive(Debug)]
pub enum NoLayout {
    Invalid(Vec<Problem>),
    Unreadable(Gap),
    Storage(String),
    Admission(Vec<Objection>),
    Unsolved(Unsolved),
    /// The members fit, and leave no room for a backup pod of this size.
    Backup(Size),
}

/// How the layout came about, as far as the warnings tell of it.
#[derive(Clone, Copy, Default)]
struct Circumstances {
    room_is_assumed: bool,
    limit_was_reached: bool,
}

pub fn plan(
    inventory: &Inventory,
    request: &Request,
    effort: Effort,
) -> Result<Placement, NoLayout> {
    validate(inventory, request)?;
    let lenient = request.spec.capacity_check == CapacityCheck::Warn;
    let invalid = |problem| NoLayout::Invalid(vec![problem]);
    let result = match inventory.gap("pods") {
        Some(gap) => Err(NoLayout::Unreadable(gap.clone())),
        None => plan_on(
            Site::new(inventory, request).map_err(invalid)?,
            request,
            effort,
            false,
        ),
    };
    match result {
        Err(NoLayout::Unsolved(_) | NoLayout::Unreadable(_)) if lenient => plan_on(
            Site::assuming_room(inventory, request).map_err(invalid)?,
            request,
            effort,
            true,
        ),
        result => result,
    }
}

fn validate(inventory: &Inventory, request: &Request) -> Result<(), NoLayout> {
    let mut problems = request.spec.validate();
    if inventory.nodes.len() > MAX_NODES {
        problems.push(Problem {
            path: crate::words::path(&["node_pool"]),
            message: format!(
                "there are {} nodes, and the limit is {MAX_NODES}",
                inventory.nodes.len()
            ),
        });
    }
    problems
        .is_empty()
        .then_some(())
        .ok_or(NoLayout::Invalid(problems))
}

/// Seats the members, and finds room beside them for the backup pod.
fn plan_on(
    mut site: Site,
    request: &Request,
    effort: Effort,
    room_is_assumed: bool,
) -> Result<Placement, NoLayout> {
    let mut first = seat_members(&mut site, request, effort, room_is_assumed)?;
    let Some(size) = first.booking.backup.as_ref().map(|it| it.size) else {
        return Ok(first);
    };
    let with_backup = |site: &Site, placement: &Placement| {
        let place = backup::place(site, &placement.booking, size)?;
        let mut placement = placement.clone();
        placement.booking.backup.as_mut()?.place = place;
        Some(placement)
    };
    if let Some(placement) = with_backup(&site, &first) {
        return Ok(placement);
    }
    // Another layout may leave room.
    let mut contested = backup::contested_hosts(&site, size);
    contested.retain(|_| request.schedule != Standing::Unchanged);
    for host in contested.into_iter().take(MOST_HELD_BACK) {
        site.hosts[host].free.take(&backup::need(size));
        let other = seat_members(&mut site, request, effort, room_is_assumed);
        site.hosts[host].free.give_back(&backup::need(size));
        let as_good = other.ok().filter(|it| backup::is_as_good(it, &first));
        if let Some(placement) = as_good.and_then(|it| with_backup(&site, &it)) {
            return Ok(placement);
        }
    }
    if backup::is_required(request) {
        return Err(NoLayout::Backup(size));
    }
    first
        .backup_warnings
        .push(backup::lack_of_room(&site, size));
    Ok(first)
}

/// Plans again for as long as a running pod of the cluster itself would repel a member.
fn seat_members(
    site: &mut Site,
    request: &Request,
    effort: Effort,
    room_is_assumed: bool,
) -> Result<Placement, NoLayout> {
    loop {
        let placement = plan_once(site, request, effort, room_is_assumed)?;
        let arriving = placement
            .booking
            .members
            .iter()
            .filter(|it| it.needs_a_pod());
        let arrivals = arriving.filter_map(|booked| match &booked.place {
            Place::Node(node) => Some((booked.member, node.as_str())),
            Place::Future(_) | Place::Unknown => None,
        });
        if !site.heed(arrivals) {
            return Ok(placement);
        }
    }
}

fn plan_once(
    site: &Site,
    request: &Request,
    effort: Effort,
    room_is_assumed: bool,
) -> Result<Placement, NoLayout> {
    let roster = Roster::new(site, request);
    if let Some(fault) = site
        .supply
        .fault
        .as_ref()
        .filter(|_| needs_volumes(&roster))
    {
        return Err(NoLayout::Storage(fault.clone()));
    }
    let compiled = compile(site, &roster);
    let (seating, limit_was_reached) =
        strongest(&compiled.puzzle, site.spread.survive, request, effort)
            .map_err(NoLayout::Unsolved)?;
    let circumstances = Circumstances {
        room_is_assumed,
        limit_was_reached,
    };
    let mut placement = assemble(site, &roster, request, &compiled, &seating, circumstances);
    let members = &placement.booking.members;
    let mut objections = Vec::new();
    // Admission judges only what is created, so it is nothing to a cluster that stays as it is.
    if request.current.iter().any(|it| it.restarts) || members.iter().any(Booked::needs_a_pod) {
        objections = admission::check_pods(site);
    }
    let counts_backup = backup::is_required(request);
    if counts_backup {
        objections.extend(admission::check_backup_pod(site));
    }
    objections.extend(admission::check_quotas(
        site,
        &placement.booking,
        counts_backup,
    ));
    if !objections.is_empty() {
        return Err(NoLayout::Admission(objections));
    }
    if effort == Effort::Full && !counts_backup {
        let objections = admission::check_backup_pod(site)
            .into_iter()
            .chain(admission::check_quotas(site, &placement.booking, true));
        let warning =
            |it: Objection| format!("The backup pod would not be admitted: {}", it.reason);
        placement.backup_warnings = objections.map(warning).collect();
    }
    if effort == Effort::Full {
        placement.warnings = warnings::of(site, &roster, request, &placement, circumstances);
    }
    Ok(placement)
}

fn needs_volumes(roster: &Roster) -> bool {
    let mut shards = roster
        .teams
        .iter()
        .filter(|team| team.first.shard().is_some());
    shards.any(|team| {
        let with_volume = team.incumbents.iter().filter(|it| it.volume != Volume::New);
        with_volume.count() < team.wanted
    })
}

/// The seating for the first goal that can be met, and whether a stronger one was left undecided.
fn strongest(
    puzzle: &Puzzle,
    demand: Survive,
    request: &Request,
    effort: Effort,
) -> Result<(Seating, bool), Unsolved> {
    use Scope::{Node, Zone};
    let has_replicas = request.spec.replica_count() > 0;
    // A member is not moved for more than was asked.
    let unasked = if demand == Survive::Node {
        Moves::None
    } else {
        Moves::Fewest
    };
    let ladder = [
        (Survives::Zone, Some(Zone), Some(Zone), unasked),
        (Survives::Node, Some(Zone), Some(Node), Moves::Fewest),
        (Survives::Node, Some(Node), Some(Node), Moves::Fewest),
        (Survives::Nothing, Some(Zone), None, Moves::Fewest),
        (Survives::Nothing, Some(Node), None, Moves::None),
        (Survives::Nothing, None, None, Moves::Fewest),
    ];
    let mut goals: Vec<_> = (ladder.into_iter())
        .filter(|&(level, split, vote, _)| {
            level >= demand.least()
                && (has_replicas || split.is_none())
                && (puzzle.vote_cap > 0 || vote.is_none())
        })
        .map(|(_, split, vote, moves)| (Goal { split, vote }, moves))
        .collect();
    if effort == Effort::Probe {
        goals = Vec::from_iter(goals.last().map(|&(goal, _)| (goal, Moves::Any)));
    }
    let limit = match effort {
        Effort::Full => SEARCH_LIMIT,
        Effort::Proof | Effort::Probe => SEARCH_LIMIT / 100,
    };
    let (mut last, mut undecided) = (Unsolved::Impossible, false);
    for (goal, moves) in goals {
        match solver::solve(puzzle, goal, moves, limit) {
            Ok(seating) => return Ok((seating, undecided)),
            Err(unsolved) => last = unsolved,
        }
        undecided |= last == Unsolved::LimitReached;
    }
    Err(last)
}

fn assemble(
    site: &Site,
    roster: &Roster,
    request: &Request,
    Compiled { puzzle, holders }: &Compiled,
    seating: &Seating,
    circumstances: Circumstances,
) -> Placement {
    let spec = site.spec;
    let mut members = Vec::new();
    for (team, group) in roster.teams.iter().zip(&puzzle.groups) {
        let mut free_ids = roster.free_ids(team);
        let mut seated: Vec<_> = puzzle.seated(seating, group).collect();
        seated.sort_by_key(|&(slot, at)| puzzle.way(slot, at).role != Role::Primary);
        for (slot, at) in seated {
            let (way, host) = (puzzle.way(slot, at), &site.hosts[at.host]);
            let kept = holders[slot].filter(|_| way.change != Change::New);
            let Some(member) = kept.or_else(|| free_ids.next()) else {
                continue;
            };
            let is_certain = way.change == Change::Stay || !circumstances.room_is_assumed;
            let seat = Seat {
                member,
                role: way.role,
                node: (host.origin == Origin::Present && is_certain)
                    .then(|| host.node.name.clone()),
                zone: site.zones[host.zone].clone(),
            };
            let pod = roster.pods.get(&member).copied();
            let booked = Booked {
                member,
                place: Place::of(host),
                was_on: pod.map(|pod| pod.node.clone()),
                size: site.demands[&way.role].size,
                has_claim: spec.has_claim(member),
                bill: admission::bill(site, roster, member, way.role),
            };
            members.push((seat, booked));
        }
    }
    members.sort_by_key(|(seat, _)| seat.member);
    let (seats, members): (Vec<Seat>, _) = members.into_iter().unzip();
    let retired: BTreeSet<_> = (request.current.iter().map(|it| it.seat.member))
        .filter(|id| seats.binary_search_by_key(id, |seat| seat.member).is_err())
        .collect();
    let shared = admission::shared_bill(site, roster, &seats, request.schedule);
    Placement {
        layout: Layout {
            seats,
            survives: solver::level(puzzle, seating),
            topology_key: site.topology_key.clone(),
        },
        retired: retired.into_iter().collect(),
        warnings: Vec::new(),
        backup_warnings: Vec::new(),
        booking: Booking {
            namespace: spec.namespace.clone(),
            cluster: spec.name.clone(),
            class: site.supply.class.map(|class| class.name.clone()),
            driver: site.supply.driver.map(str::to_owned),
            volume_size: spec.storage.size.units(),
            members,
            shared,
            backup: backup::booked(site, request),
        },
    }
}
