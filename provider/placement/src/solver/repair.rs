//! Cheap changes that turn a seating which fits into one that meets the goal.

use rediskube_model::layout::Role;

use super::branch::Branch;
use super::matching::assign;
use super::puzzle::{Change, Group, Position, Puzzle, Scope, Seating, Way};

/// Lets each shard that lies within one domain trade a seat with another shard.
///
/// Among new shards this cannot fail while the domain holds no more members than there are
/// replicas: some other shard then has two members outside it, and one of those is a replica.
pub fn split_shards(branch: &Branch, seating: &mut Seating) {
    let (puzzle, Some(scope)) = (branch.puzzle, branch.goal.split) else {
        return;
    };
    let mut partner = 0;
    for shard in puzzle.shards() {
        if puzzle.sole_domain(seating, shard, scope).is_none() {
            continue;
        }
        // Going on from the last partner skips those that have nothing more to give.
        let mut others = (partner..seating.len()).chain(0..partner);
        let trades = |&other: &usize| {
            (shard.slots.clone().rev()).any(|slot| trade(branch, scope, seating, slot, other))
        };
        match others.find(trades) {
            Some(other) => partner = other,
            None => return,
        }
    }
}

fn trade(branch: &Branch, scope: Scope, seating: &mut Seating, one: usize, other: usize) -> bool {
    let puzzle = branch.puzzle;
    let (Some(here), Some(there)) = (seating[one], seating[other]) else {
        return false;
    };
    let (way, other_way) = (puzzle.way(one, here), puzzle.way(other, there));
    if (way.role, way.need) != (other_way.role, other_way.need)
        || puzzle.domain(scope, here.host) == puzzle.domain(scope, there.host)
    {
        return false;
    }
    let go = |slot, old: &Way, host| {
        let alike = |new: &Way| new.role == old.role && new.change <= old.change.max(Change::Shift);
        let position = puzzle.position(slot, host, alike)?;
        (branch.allows(slot, host) && puzzle.way(slot, position).need == old.need)
            .then_some(position)
    };
    let (Some(first), Some(second)) = (go(one, way, there.host), go(other, other_way, here.host))
    else {
        return false;
    };
    (seating[one], seating[other]) = (Some(first), Some(second));
    let partner = &puzzle.groups[puzzle.slots[other].group];
    let harms_partner = puzzle.sole_domain(seating, partner, scope).is_some();
    if harms_partner {
        (seating[one], seating[other]) = (Some(here), Some(there));
    }
    !harms_partner
}

/// The shard's positions on the same hosts with this slot as its primary, if the hosts allow that.
pub fn with_primary(
    puzzle: &Puzzle,
    seating: &Seating,
    primary: usize,
) -> Option<Vec<(usize, Position)>> {
    let shard = &puzzle.groups[puzzle.slots[primary].group];
    let recast = |(slot, at): (usize, Position)| {
        let leads = slot == primary;
        let role = if leads { Role::Primary } else { Role::Replica };
        let change = puzzle.way(slot, at).change;
        let alike = |way: &Way| way.role == role && way.change <= change;
        Some((slot, puzzle.position(slot, at.host, alike)?))
    };
    puzzle.seated(seating, shard).map(recast).collect()
}

/// Picks every shard's primary where the members now sit, keeping to the present one if it can.
/// Otherwise changes nothing, and returns a shard that is left without one.
pub fn choose_primaries<'a>(branch: &Branch<'a>, seating: &mut Seating) -> Result<(), &'a Group> {
    let puzzle = branch.puzzle;
    let scope = (branch.goal.vote).filter(|_| puzzle.voters == Some(Role::Primary));
    let (mut domains, mut casts) = (Vec::new(), Vec::new());
    for shard in puzzle.shards() {
        let mut seated: Vec<_> = puzzle.seated(seating, shard).collect();
        seated.sort_by_key(|&(slot, at)| {
            let way = puzzle.way(slot, at);
            let stays_home = puzzle.slots[slot].home && way.change != Change::New;
            (!stays_home, way.role != Role::Primary)
        });
        let (its_domains, its_casts): (Vec<_>, Vec<_>) = (seated.into_iter())
            .filter_map(|(slot, at)| {
                let domain = scope.map_or(0, |scope| puzzle.domain(scope, at.host));
                Some((domain, with_primary(puzzle, seating, slot)?))
            })
            .unzip();
        domains.push(its_domains);
        casts.push(its_casts);
    }
    let chosen = assign(&domains, |_| scope.map_or(usize::MAX, |_| puzzle.vote_cap));
    if let Some(shard) = chosen.iter().position(Option::is_none) {
        return Err(&puzzle.groups[shard]);
    }
    for (casts, chosen) in casts.iter().zip(chosen.into_iter().flatten()) {
        for &(slot, position) in &casts[chosen] {
            seating[slot] = Some(position);
        }
    }
    Ok(())
}
