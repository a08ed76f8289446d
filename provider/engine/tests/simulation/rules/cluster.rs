//! The decisions of `cluster.sh`, `promotion.sh` and `lost-slots.sh`.

use super::Decision::{self, *};
use super::{Facts, Files, Health, Is, ME, Member, Shard};

/// For a member whose table gives it slots, before it starts its server.
pub fn before_start(facts: &Facts) -> Vec<Decision> {
    let goes_on = match facts.files {
        Files::None if !facts.siblings.is_empty() => Join,
        _ => Start,
    };
    if facts.any(Is::Primary) {
        return vec![goes_on];
    }
    let heir = facts.best_replica(|it| it.in_sync);
    let mut decisions = Vec::new();
    match (heir, facts.any(Is::Silent)) {
        (None, false) => return vec![goes_on],
        (None, true) if goes_on == Join => return vec![Join],
        (Some(heir), false) => {
            decisions = promote(facts, heir);
            if facts.voted || decisions.contains(&Takeover(heir)) {
                decisions.push(goes_on);
                return decisions;
            }
        }
        (_, true) => {}
    }
    let may_lack_writes = heir.is_some()
        || facts.siblings.iter().any(|it| it.unnamed)
        || facts.files == Files::Old && !facts.accept_data_loss;
    let last = if goes_on == Start && may_lack_writes {
        Refuse
    } else {
        goes_on
    };
    decisions.extend([Wait, last]);
    decisions
}

fn promote(facts: &Facts, heir: usize) -> Vec<Decision> {
    let shards = &facts.other_shards;
    let answering = 1 + shards.iter().filter(|it| **it != Shard::Silent).count();
    let may_take_over = !facts.voted && !facts.slots_have_moved && 2 * answering > shards.len() + 1;
    [Force(heir)]
        .into_iter()
        .chain(may_take_over.then_some(Takeover(heir)))
        .collect()
}

/// For a primary with no slots.
pub fn join(facts: &Facts) -> Vec<Decision> {
    if let Some((primary, _)) = facts.those(Is::Primary).next() {
        return Vec::from_iter(facts.hears_most_primaries.then_some(Follow(primary)));
    }
    if facts.any(Is::Silent) || facts.any(Is::Loading) || facts.old_primary == Health::Healthy {
        return Vec::new();
    }
    if let Some(orphan) = facts.best_replica(|it| it.in_sync || it.has_keys()) {
        return promote(facts, orphan);
    }
    let is_settled = |shard: &Shard| matches!(shard, Shard::Led | Shard::Empty);
    let is_ahead = |(number, it): (usize, &Member)| {
        facts.home == Some(number) || facts.home != Some(ME) && it.name < facts.me.name
    };
    let goes_first = !facts.those(Is::Empty).any(is_ahead);
    let claims =
        facts.cache && !facts.applying && goes_first && facts.other_shards.iter().all(is_settled);
    Vec::from_iter(claims.then_some(Claim))
}

/// For a replica whose primary's address has gone to another server.
pub fn mind_primary(facts: &Facts) -> Vec<Decision> {
    let silent = facts.those(Is::Silent).count();
    let unaccounted = facts.siblings.len() - facts.those(Is::Replica).count();
    let is_outdone =
        (facts.those(Is::Replica)).any(|(_, it)| it.in_sync && it.offset > facts.me.offset);
    let stands = facts.me.in_sync
        && !facts.any(Is::Primary)
        && !is_outdone
        && (silent == 0 || unaccounted == 1);
    Vec::from_iter(stands.then_some(Force(ME)))
}
