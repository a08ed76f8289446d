//! The exact search.
//!
//! Each step seats the members greedily, completes that by maximum flow if any is left out, and
//! repairs what a trade of seats or roles can repair. For a new cluster in cluster mode one step
//! always decides. Pinned volumes and members of different sizes make the problem hard in general,
//! so what is still wrong after a step divides the search.

mod bounds;
mod branch;
mod conflict;
mod flow;
mod greedy;
mod matching;
mod network;
pub mod puzzle;
mod repair;

use rediskube_model::layout::Survives;

use bounds::Bounds;
use branch::{Branch, Decision, Decisions};
use conflict::Conflict;
use puzzle::{Change, Goal, Puzzle, Scope, Seating};

/// Work is counted in hosts, slots and edges visited and not in time, so that the same input
/// always gives the same answer. This much takes a few seconds.
pub const SEARCH_LIMIT: usize = 20_000_000;
/// The part of the limit that each attempt to move fewer members may take.
const REFINEMENT_SHARE: usize = 10;
const WORK_PER_SLOT: usize = 20;
const WORK_PER_STEP: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsolved {
    Impossible,
    LimitReached,
}

/// Whether existing members may be replaced in order to meet the goal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moves {
    None,
    Fewest,
    Any,
}

pub fn solve(puzzle: &Puzzle, goal: Goal, moves: Moves, limit: usize) -> Result<Seating, Unsolved> {
    let search = |budget| Search {
        puzzle,
        goal,
        budget,
    };
    let keep_all: Decisions = (0..puzzle.slots.len())
        .filter(|&slot| puzzle.slots[slot].exists)
        .filter(|&slot| (puzzle.slots[slot].ways.iter()).any(|way| way.change == Change::New))
        .map(|slot| (slot, Decision::Keep))
        .collect();
    let refinement = limit / REFINEMENT_SHARE;
    let mut seating = match moves {
        Moves::Any => return search(limit).run(&[]),
        Moves::None => search(limit).run(&keep_all)?,
        Moves::Fewest if keep_all.is_empty() => search(limit).run(&[])?,
        Moves::Fewest => match search(refinement).run(&keep_all) {
            Ok(seating) => seating,
            Err(_) => search(refinement).move_fewer(search(limit).run(&[])?),
        },
    };
    search(refinement).undo_needless_changes(&mut seating);
    Ok(seating)
}

/// The level that the seating reaches, whatever was asked of it.
pub fn level(puzzle: &Puzzle, seating: &Seating) -> Survives {
    let survives = |scope| {
        let goal = Goal {
            split: Some(scope),
            vote: Some(scope),
        };
        let branch = Branch::new(puzzle, goal, &[]);
        let allowed = |(slot, at): (usize, &Option<_>)| {
            at.is_none_or(|at: puzzle::Position| branch.allows(slot, at.host))
        };
        seating.iter().enumerate().all(allowed) && conflict::find(puzzle, goal, seating).is_none()
    };
    [(Scope::Zone, Survives::Zone), (Scope::Node, Survives::Node)]
        .into_iter()
        .find(|&(scope, _)| survives(scope))
        .map_or(Survives::Nothing, |(_, level)| level)
}

struct Search<'a> {
    puzzle: &'a Puzzle,
    goal: Goal,
    budget: usize,
}

impl Search<'_> {
    fn run(&mut self, given: &[(usize, Decision)]) -> Result<Seating, Unsolved> {
        let mut trail = Vec::new();
        let mut open = vec![(0, given.to_vec())];
        while let Some((depth, decisions)) = open.pop() {
            if self.budget == 0 {
                return Err(Unsolved::LimitReached);
            }
            trail.truncate(depth);
            trail.extend(decisions);
            match self.step(&Branch::new(self.puzzle, self.goal, &trail)) {
                Ok(seating) => return Ok(seating),
                Err(parts) => open.extend(parts.into_iter().rev().map(|part| (trail.len(), part))),
            }
        }
        Err(Unsolved::Impossible)
    }

    /// A layout, or the parts of the branch that may still hold one.
    fn step(&mut self, branch: &Branch) -> Result<Seating, Vec<Decisions>> {
        let puzzle = self.puzzle;
        self.spend(WORK_PER_STEP + puzzle.hosts.len() + WORK_PER_SLOT * puzzle.slots.len());
        let start = greedy::seat(branch);
        let complete = |group| puzzle.seated(&start, group).count() == group.wanted;
        if puzzle.groups.iter().all(complete)
            && let Ok(seating) = settle(branch, start.clone())
        {
            return Ok(seating);
        }
        let bounds = Bounds::of(branch).ok_or_else(Vec::new)?;
        let (seating, work) = flow::complete(branch, &bounds, &start);
        self.spend(work);
        settle(branch, seating.ok_or_else(Vec::new)?)
    }

    fn spend(&mut self, work: usize) {
        self.budget = self.budget.saturating_sub(work);
    }

    /// Branch and bound on who moves, for a puzzle in which someone must. When the budget runs
    /// out, the best so far stands.
    fn move_fewer(&mut self, mut best: Seating) -> Seating {
        let puzzle = self.puzzle;
        let mut fewest = puzzle.moved(&best).count();
        let mut open = vec![(Decisions::new(), Vec::new(), Some(best.clone()))];
        while let Some((mut kept, mut moved, known)) = open.pop() {
            if moved.len().max(1) >= fewest || self.budget == 0 {
                continue;
            }
            let Some(seating) = known.or_else(|| self.run(&kept).ok()) else {
                continue;
            };
            if puzzle.moved(&seating).count() < fewest {
                (fewest, best) = (puzzle.moved(&seating).count(), seating.clone());
            }
            let Some(slot) = puzzle.moved(&seating).find(|slot| !moved.contains(slot)) else {
                continue;
            };
            moved.push(slot);
            open.push((kept.clone(), moved.clone(), Some(seating)));
            moved.pop();
            kept.push((slot, Decision::Keep));
            open.push((kept, moved, None));
        }
        best
    }

    /// Returns members to their own nodes wherever the layout stays sound.
    fn undo_needless_changes(&mut self, seating: &mut Seating) {
        let (puzzle, branch) = (self.puzzle, Branch::new(self.puzzle, self.goal, &[]));
        for slot in 0..seating.len() {
            let Some(at) = seating[slot].filter(|&at| puzzle.way(slot, at).change != Change::Stay)
            else {
                continue;
            };
            let stay = branch.ways(slot).find(|way| way.change == Change::Stay);
            let own = stay.and_then(|way| puzzle.areas[way.area].0.first()?.1.first());
            let Some(back) = own.and_then(|&host| branch.position(slot, host)) else {
                continue;
            };
            if self.budget == 0 {
                return;
            }
            self.spend(WORK_PER_SLOT * seating.len());
            seating[slot] = Some(back);
            let mut trial = seating.clone();
            seating[slot] = Some(at);
            if repair::choose_primaries(&branch, &mut trial).is_ok()
                && conflict::find(puzzle, self.goal, &trial).is_none()
            {
                *seating = trial;
            }
        }
    }
}

fn settle(branch: &Branch, mut seating: Seating) -> Result<Seating, Vec<Decisions>> {
    repair::split_shards(branch, &mut seating);
    let leaderless = repair::choose_primaries(branch, &mut seating).err();
    let roles_are_open = branch.limits.iter().any(|limits| limits.role.is_none());
    let conflict = match (
        conflict::find(branch.puzzle, branch.goal, &seating),
        leaderless,
    ) {
        (None, None) => return Ok(seating),
        (None, Some(shard)) => Conflict::NoPrimary(shard),
        (Some(Conflict::TooManyVoters(_)), Some(shard)) if roles_are_open => {
            Conflict::NoPrimary(shard)
        }
        (Some(conflict), _) => conflict,
    };
    Err(conflict::divide(branch, &seating, conflict))
}
