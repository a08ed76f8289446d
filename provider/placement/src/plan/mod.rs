//! Tries the levels of safety from the strongest down, and turns the first seating into a placement.

mod warnings;

use std::collections::BTreeSet;

use rediskube_model::cluster::CapacityCheck;
use rediskube_model::inventory::{FutureNode, Gap, Inventory, MAX_NODES};
use rediskube_model::layout::{Layout, Role, Seat, Survive, Survives};
use rediskube_model::problem::Problem;

use crate::admission::{self, Objection};
use crate::booking::{Booked, Booking, Place};
use crate::compile::{Compiled, compile};
use crate::placement::Placement;
use crate::request::Request;
use crate::roster::{Roster, Volume};
use crate::site::{Origin, Site};
use crate::solver::puzzle::{Change, Goal, Puzzle, Scope, Seating};
use crate::solver::{self, Moves, SEARCH_LIMIT, Unsolved};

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

/// Plans again for as long as a running pod of the cluster itself would repel a member.
fn plan_on(
    mut site: Site,
    request: &Request,
    effort: Effort,
    room_is_assumed: bool,
) -> Result<Placement, NoLayout> {
    loop {
        let placement = plan_once(&site, request, effort, room_is_assumed)?;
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
    objections.extend(admission::check_quotas(site, &placement.booking));
    if !objections.is_empty() {
        return Err(NoLayout::Admission(objections));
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
            let place = match &host.origin {
                Origin::Present => Place::Node(host.node.name.clone()),
                Origin::Autoscaled(node) => Place::Future(FutureNode::clone(node)),
                Origin::Assumed => Place::Unknown,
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
                place,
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
    let shared = admission::shared_bill(site, roster, &seats);
    Placement {
        layout: Layout {
            seats,
            survives: solver::level(puzzle, seating),
            topology_key: site.topology_key.clone(),
        },
        retired: retired.into_iter().collect(),
        warnings: Vec::new(),
        booking: Booking {
            namespace: spec.namespace.clone(),
            cluster: spec.name.clone(),
            class: site.supply.class.map(|class| class.name.clone()),
            driver: site.supply.driver.map(str::to_owned),
            volume_size: spec.storage.size.units(),
            members,
            shared,
        },
    }
}
