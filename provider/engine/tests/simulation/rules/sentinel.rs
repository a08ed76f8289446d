//! The decisions of `replicated.sh` and `sentinel.sh`.

use super::Decision::{self, *};
use super::{Answer, ELECTION_SECONDS, Facts, Files, Is, ME, Member};

/// The member that most sentinels name, and whether more than half of all of them do.
pub fn named(facts: &Facts) -> Option<(usize, bool)> {
    let votes = |member| {
        facts
            .sentinels
            .iter()
            .filter(|it| **it == Answer::Names(member))
            .count()
    };
    let tally = facts.members().map(|(member, _)| (votes(member), member));
    let (votes, member) = tally.max().filter(|(votes, _)| *votes > 0)?;
    Some((member, 2 * votes > facts.sentinels.len()))
}

fn all_answer(facts: &Facts) -> bool {
    !facts.any(Is::Silent) && !facts.any(Is::Loading)
}

fn only_primary(facts: &Facts) -> Option<usize> {
    let mut primaries = facts.those(Is::Primary).map(|(it, _)| it);
    primaries.next().filter(|_| primaries.next().is_none())
}

fn fail_over(facts: &Facts) -> Option<usize> {
    let sentinel = facts
        .sentinels
        .iter()
        .position(|it| *it == Answer::Names(ME));
    sentinel.filter(|_| named(facts) == Some((ME, true)))
}

/// For a data member that has started and has no role yet.
pub fn find_role(facts: &Facts) -> Option<Decision> {
    if facts.any(Is::Primary) {
        return follow_primary(facts).map(Follow);
    }
    match facts.best_replica(|it| it.in_sync) {
        Some(heir) => yield_to_heir(facts, heir),
        None => choose_primary(facts).map(Promote),
    }
}

fn follow_primary(facts: &Facts) -> Option<usize> {
    let is_primary = |member: &usize| facts.those(Is::Primary).any(|(it, _)| it == *member);
    let is_safe = all_answer(facts) || claim_of(&facts.me) == Some((0, None));
    match named(facts) {
        Some((member, is_agreed)) => {
            Some(member).filter(|it| is_primary(it) && (is_agreed || is_safe))
        }
        None => only_primary(facts).filter(|_| is_safe),
    }
}

fn yield_to_heir(facts: &Facts, heir: usize) -> Option<Decision> {
    if !all_answer(facts) {
        None
    } else if named(facts) == Some((ME, true)) && facts.waited < 15 {
        fail_over(facts).map(Failover)
    } else {
        (facts.me.followed.is_none() && facts.waited >= 5).then_some(Promote(heir))
    }
}

fn choose_primary(facts: &Facts) -> Option<usize> {
    let (winner, member) = latest_claimant(facts)?;
    if all_answer(facts) {
        return (winner == ME || member.is != Is::Parked).then_some(winner);
    }
    let is_vouched_for = named(facts) == Some((ME, true))
        && facts.me.led_at.is_some()
        && (facts.files == Files::Current || facts.accept_data_loss)
        && facts.waited >= ELECTION_SECONDS
        && !(facts.those(Is::Silent).chain(facts.those(Is::Loading))).any(|(_, it)| it.is_heard());
    (winner == ME && is_vouched_for).then_some(ME)
}

/// Since when a member has had its last role, and whom it followed then.
fn claim_of(member: &Member) -> Option<(u64, Option<usize>)> {
    match (
        member.is(),
        member.led_at,
        member.followed_at,
        member.has_keys(),
    ) {
        (Is::Parked, Some(since), ..) => Some((since, None)),
        (Is::Parked, _, Some(since), true) => Some((since, member.followed)),
        (Is::Parked, _, _, has_keys) => Some((u64::from(has_keys), None)),
        (Is::Replica, _, _, true) => Some((1, member.followed)),
        _ => None,
    }
}

/// The member that took its role last, among those whose primary is not here with its data.
fn latest_claimant(facts: &Facts) -> Option<(usize, &Member)> {
    let claims = || {
        facts
            .members()
            .filter_map(|(number, it)| Some((number, it, claim_of(it)?)))
    };
    let is_here =
        |primary| claims().any(|(it, _, claim)| it == primary && matches!(claim, (1.., None)));
    claims()
        .filter(|(.., (_, followed))| !followed.is_some_and(is_here))
        .max_by_key(|(number, it, (since, _))| (*since, facts.home == Some(*number), it.name))
        .map(|(number, member, _)| (number, member))
}

/// For a primary with no replica: the member that has replaced it.
pub fn successor(facts: &Facts) -> Option<usize> {
    let (member, is_agreed) = named(facts)?;
    (is_agreed && facts.those(Is::Primary).any(|(it, _)| it == member)).then_some(member)
}

/// For a primary that is told to stop: the sentinel that it asks for a failover.
pub fn hand_over(facts: &Facts) -> Option<Decision> {
    let mut candidates = (facts.siblings.iter())
        .filter(|it| it.is == Is::Replica && it.in_sync || it.lag > 0 && it.is_heard())
        .peekable();
    let is_safe = candidates.peek().is_some() && candidates.all(|it| it.offset >= facts.me.offset);
    fail_over(facts).filter(|_| is_safe).map(Failover)
}

/// For a sentinel that knows no primary. It is not among `sentinels`, nor is it a data member.
pub fn find_primary(facts: &Facts) -> Vec<Decision> {
    let answering = 1 + facts
        .sentinels
        .iter()
        .filter(|it| **it != Answer::Silent)
        .count();
    let are_most = 2 * answering > facts.sentinels.len() + 1;
    match (named(facts), only_primary(facts)) {
        (Some((member, _)), _) => vec![Watch(member), Inherit],
        (None, Some(member)) if are_most || !facts.any(Is::Silent) => vec![Watch(member), Overrule],
        _ => Vec::new(),
    }
}
