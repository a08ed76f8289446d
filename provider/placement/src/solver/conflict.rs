//! Finds what is wrong with a seating, and divides the branch so that no part can repeat it.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::layout::Role;

use super::branch::{Branch, Decision, Decisions, Region};
use super::matching::assign;
use super::puzzle::{Goal, Group, Puzzle, Scope, Seating};
use crate::room::{PLENTY, Resource};

pub enum Conflict<'a> {
    Overfull {
        host: usize,
    },
    Unsplit {
        shard: &'a Group,
        region: Region,
    },
    TooManyVoters(Region),
    /// These slots need more unclaimed volumes than their hosts reach.
    NoDisk {
        rivals: Vec<usize>,
    },
    NoPrimary(&'a Group),
}

/// Takes the roles as they are, so it never finds `NoPrimary`.
pub fn find<'a>(puzzle: &'a Puzzle, goal: Goal, seating: &Seating) -> Option<Conflict<'a>> {
    let seated = || (seating.iter().enumerate()).filter_map(|(slot, at)| Some((slot, (*at)?)));
    let mut free = BTreeMap::new();
    for (slot, at) in seated() {
        let free = free.entry(at.host).or_insert(puzzle.hosts[at.host].free);
        if !free.take(&puzzle.way(slot, at).need) {
            return Some(Conflict::Overfull { host: at.host });
        }
    }
    if let Some(scope) = goal.split {
        for shard in puzzle.shards() {
            if let Some(domain) = puzzle.sole_domain(seating, shard, scope) {
                let region = (scope, domain);
                return Some(Conflict::Unsplit { shard, region });
            }
        }
    }
    if !puzzle.disks.is_empty() {
        let (slots, choices): (Vec<_>, Vec<Vec<_>>) = seated()
            .filter(|&(slot, at)| puzzle.way(slot, at).need[Resource::Disks] > 0)
            .filter(|(_, at)| puzzle.hosts[at.host].free[Resource::Disks] != PLENTY)
            .map(|(slot, at)| {
                let near =
                    |&disks: &usize| puzzle.disks[disks].hosts.binary_search(&at.host).is_ok();
                (slot, (0..puzzle.disks.len()).filter(near).collect())
            })
            .unzip();
        let assigned = assign(&choices, |disks| puzzle.disks[disks].count);
        if let Some(index) = assigned.iter().position(Option::is_none) {
            let rivals = rivals_of(index, &choices, &assigned)
                .into_iter()
                .map(|item| slots[item])
                .collect();
            return Some(Conflict::NoDisk { rivals });
        }
    }
    let scope = goal.vote?;
    let mut votes = vec![0; puzzle.domain_count(scope)];
    for (_, at) in seated().filter(|&(slot, at)| Some(puzzle.way(slot, at).role) == puzzle.voters) {
        let domain = puzzle.domain(scope, at.host);
        votes[domain] += 1;
        if votes[domain] > puzzle.vote_cap {
            return Some(Conflict::TooManyVoters((scope, domain)));
        }
    }
    None
}

/// Parts that together hold every layout of the branch, the most promising first.
pub fn divide(branch: &Branch, seating: &Seating, conflict: Conflict) -> Vec<Decisions> {
    let puzzle = branch.puzzle;
    let slots = || (0..seating.len()).rev();
    let loose_in = |region: Region, slot: usize| {
        seating[slot].is_some_and(|at| puzzle.domain(region.0, at.host) == region.1)
            && !branch.is_bound_to(slot, region)
    };
    let out_or_in = |slot: Option<usize>, region| {
        let Some(slot) = slot else { return Vec::new() };
        // If a twin could go there then so could this slot, which the second part covers.
        let out = branch.twins(slot).map(|twin| (twin, Decision::Not(region)));
        let within = vec![(slot, Decision::Only(region)), (slot, Decision::Seated)];
        vec![out.collect(), within]
    };
    match conflict {
        Conflict::Overfull { host } => {
            let region = (Scope::Node, host);
            let loose = slots().filter(|&slot| loose_in(region, slot));
            let largest =
                loose.max_by_key(|&slot| seating[slot].map(|at| puzzle.way(slot, at).need));
            match largest {
                Some(_) => out_or_in(largest, region),
                None => by_role(branch, None),
            }
        }
        Conflict::Unsplit { shard, region } => {
            let (mut parts, mut within) = (Vec::new(), Vec::new());
            for slot in shard.slots.clone().rev() {
                let out = [(slot, Decision::Not(region)), (slot, Decision::Seated)];
                parts.push([&within[..], &out].concat());
                within.push((slot, Decision::Only(region)));
            }
            parts
        }
        Conflict::TooManyVoters(region) => {
            let voter = slots().find(|&slot| branch.is_voter(slot) && loose_in(region, slot));
            out_or_in(voter, region)
        }
        Conflict::NoPrimary(shard) => by_role(branch, Some(shard)),
        Conflict::NoDisk { rivals } => {
            let may_keep =
                |&&slot: &&usize| branch.ways(slot).any(|way| way.need[Resource::Disks] == 0);
            if let Some(&slot) = rivals.iter().find(may_keep) {
                return vec![
                    vec![(slot, Decision::Keep)],
                    vec![(slot, Decision::Replace)],
                ];
            }
            let loose = [Scope::Zone, Scope::Node].into_iter().find_map(|scope| {
                rivals.iter().find_map(|&slot| {
                    let region = (scope, puzzle.domain(scope, seating[slot]?.host));
                    loose_in(region, slot).then_some((slot, region))
                })
            });
            loose.map_or_else(Vec::new, |(slot, region)| out_or_in(Some(slot), region))
        }
    }
}

/// The item, and all that compete with it for a bin, directly or through others.
fn rivals_of(item: usize, choices: &[Vec<usize>], assigned: &[Option<usize>]) -> Vec<usize> {
    let (mut rivals, mut bins, mut next) = (vec![item], BTreeSet::new(), 0);
    while let Some(&rival) = rivals.get(next) {
        for &bin in choices[rival].iter().filter(|&&bin| bins.insert(bin)) {
            let is_there = |&other: &usize| {
                assigned[other].is_some_and(|option| choices[other][option] == bin)
            };
            rivals.extend((0..choices.len()).filter(is_there));
        }
        next += 1;
    }
    rivals
}

/// One part for each slot that may lead a shard whose roles are open: this shard, or else any.
fn by_role(branch: &Branch, shard: Option<&Group>) -> Vec<Decisions> {
    let mut shards = shard.into_iter().chain(branch.puzzle.shards());
    let Some(shard) = shards.find(|shard| branch.limits[shard.slots.start].role.is_none()) else {
        return Vec::new();
    };
    let mut primaries: Vec<_> = (shard.slots.clone())
        .filter(|&slot| branch.twins(slot).next() == Some(slot))
        .collect();
    primaries.sort_by_key(|&slot| !branch.puzzle.slots[slot].home);
    let cast = |primary| {
        let replicas = (shard.slots.clone()).filter(|&slot| slot != primary);
        (replicas.map(|slot| (slot, Decision::Role(Role::Replica))))
            .chain([Decision::Role(Role::Primary), Decision::Seated].map(|it| (primary, it)))
            .collect()
    };
    primaries.into_iter().map(cast).collect()
}
