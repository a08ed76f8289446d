//! Keeps each sentinel's view true.

use rediskube_model::layout::MemberId;
use rediskube_model::observed::Watch;
use rediskube_model::step::{Action, Disruption, Step};

use crate::finding::{Difference, Finding};
use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Verdict, steps, wait};
use crate::view::View;
use crate::view::sentinels::{is_chosen, watches};

/// All at once, since a sentinel that still had the wrong primary would convince the others again.
/// But a majority that is right keeps its view, which after a partition is all that says who was elected.
pub(crate) fn correct_sentinels(view: &View) -> Verdict {
    let (leader, _) = view.leader(0)?;
    let host = view.spec.member_host(leader);
    let is_wrong = watches(view).any(|(_, watch)| watch.primary != host)
        && !watches(view).any(|(_, watch)| watch.is_failing_over);
    let is_agreed = is_chosen(view, leader);
    let to_correct =
        watches(view).filter(|(_, watch)| is_wrong && !(is_agreed && watch.primary == host));
    // Sentinels take a moment to hear of a failover.
    let unwatch = |(sentinel, _)| Obstacle {
        last_resort: Some(Step::On(sentinel, Action::Unwatch)),
        ..Obstacle::lasting(5, Cause::SentinelsDisagree)
    };
    wait(to_correct.map(unwatch))
}

fn changed_settings(view: &View, sentinel: MemberId) -> Vec<(String, String)> {
    let live = view.server(sentinel).map(|server| &server.config);
    let differs = |(key, value): &(String, String)| {
        live.and_then(|live| live.get(key))
            .is_some_and(|live| live != value)
    };
    view.spec
        .sentinel_settings()
        .into_iter()
        .filter(differs)
        .collect()
}

pub(crate) fn configure_sentinels(view: &View) -> Verdict {
    let changes = watches(view).map(|(sentinel, _)| (sentinel, changed_settings(view, sentinel)));
    steps(
        changes
            .filter(|(_, settings)| !settings.is_empty())
            .map(|(sentinel, settings)| (sentinel, Action::Configure(settings))),
    )
}

fn stale_entries<'a>(view: &'a View, watch: &'a Watch) -> impl Iterator<Item = &'a String> {
    let is_member = |host: &&String| {
        view.record
            .seats()
            .any(|seat| view.spec.member_host(seat.member) == **host)
    };
    watch
        .replicas
        .keys()
        .chain(watch.sentinels.keys())
        .filter(move |host| !is_member(host))
}

/// One at a time: until it has found its peers again it counts as unwell, which holds up the next.
pub(crate) fn forget_stale(view: &View) -> Verdict {
    let (sentinel, _) =
        watches(view).find(|(_, watch)| stale_entries(view, watch).next().is_some())?;
    steps([(sentinel, Action::Rediscover)])
}

pub(crate) fn findings(view: &View) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |difference| findings.push(Finding::new(Disruption::None, difference));
    for (member, watch) in watches(view) {
        for host in stale_entries(view, watch).cloned() {
            let sentinel = view.name(member);
            add(Difference::SentinelEntryStale { sentinel, host });
        }
        for (key, expected) in changed_settings(view, member) {
            let live = view.server(member).and_then(|it| it.config.get(&key));
            add(Difference::SentinelSettingDrifted {
                sentinel: view.name(member),
                live: live.cloned().unwrap_or_default(),
                key,
                expected,
            });
        }
    }
    findings
}
