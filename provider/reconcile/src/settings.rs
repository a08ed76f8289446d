//! What changes on a running server: its users and its settings.

use std::collections::BTreeMap;

use rediskube_model::config::{Config, Dialect, Effect, is_of_a_module, sets};
use rediskube_model::layout::Seat;
use rediskube_model::observed::{Logins, Server};
use rediskube_model::record::{Baseline, Staleness};
use rediskube_model::step::{Action, Step};
use rediskube_model::version::Version;

use crate::verdict::{Next, Verdict, amend, steps};
use crate::view::View;

pub(crate) fn write_users(view: &View) -> Verdict {
    let drifted = view.observed.servers().filter(|(_, server)| {
        server.users_drift.is_some() || user_with_changed_rules(view, server).is_some()
    });
    steps(drifted.map(|(member, _)| (member, Action::WriteUsers)))
}

pub(crate) fn user_with_changed_rules<'a>(view: &View, server: &'a Server) -> Option<&'a String> {
    let baseline = baseline_for(view, server)
        .filter(|baseline| baseline.users_revision == view.observed.users_revision)?;
    let (user, _) = server.rules.iter().find(|(user, rules)| {
        baseline
            .rules
            .get(*user)
            .is_some_and(|known| known != *rules)
    })?;
    Some(user)
}

pub(crate) fn settle_logins(view: &View) -> Verdict {
    matches!(view.observed.logins, Logins::Unsettled(_))
        .then(|| Next::Steps(vec![Step::SettleLogins]))
}

/// A restart writes the config file and then the template. If it is cut off in between, or a create
/// is abandoned, a server can start with settings that its pod's revision does not show.
pub(crate) fn note_other_starts(view: &View) -> Verdict {
    let pods: Vec<String> = view
        .seats()
        .filter(|(seat, _)| has_started_otherwise(view, seat))
        .filter_map(|(_, state)| Some(state.pod.as_ref()?.uid.clone()))
        .collect();
    if pods.is_empty() {
        return None;
    }
    let marks = pods.into_iter().map(|uid| (uid, Staleness::Edited));
    amend(view, |record| record.stale_pods.extend(marks))
}

pub(crate) fn has_started_otherwise(view: &View, seat: &Seat) -> bool {
    let is_suspect = view.has_other_file(seat.member) && !view.is_outdated(seat);
    let Some(server) = view.server(seat.member).filter(|_| is_suspect) else {
        return false;
    };
    let Some(settled) = &view.record.settled else {
        // Nothing tells the file's settings from the server's defaults. One in use is left running.
        return server.keys == 0;
    };
    let (before, wanted) = (&settled.spec.config, &view.spec.config);
    let file = view.state(seat.member).config_revision.as_ref();
    let has_settled_file = (view.record.baseline.as_ref()).map(|it| &it.config_revision) == file;
    let has_changed = |key: &String| {
        baseline_for(view, server).is_some_and(|it| it.config.get(key) != server.config.get(key))
    };
    let dialect = Dialect::of(view.spec);
    let keys = (server.config.keys().chain(wanted.keys())).chain(before.keys());
    keys.filter(|key| dialect.effect(key) == Effect::Restart && !is_of_a_module(key))
        .any(|key| match before.get(key) == wanted.get(key) {
            true => !has_settled_file && has_changed(key),
            false => has_settled_file,
        })
}

/// One member at a time and replicas first, so that a bad value stops at a replica. A member that
/// is to restart gets its settings then, since they may count on its new size. For the same reason
/// the others wait until every member of their shard has grown.
pub(crate) fn configure(view: &View) -> Verdict {
    let running = view
        .data_servers()
        .filter(|(seat, _)| !view.is_outdated(seat) && !view.has_smaller_member(seat.member));
    let changes = running
        .filter_map(|(seat, server)| Some((seat.member, settings_to_set(view, seat, server)?)));
    steps(
        changes
            .min_by_key(|(member, _)| view.leads(*member))
            .map(|(member, settings)| (member, Action::Configure(settings))),
    )
}

pub(crate) fn settings_to_set(
    view: &View,
    seat: &Seat,
    server: &Server,
) -> Option<Vec<(String, String)>> {
    let drift = config_drift(view, seat, server);
    let mut settings: Vec<_> = drift
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value))
        .collect();
    if view.state(seat.member).config_revision.as_deref() == Some(view.config_revision()) {
        return (!settings.is_empty()).then_some(settings);
    }
    let (wanted, dialect) = (view.record.target.server_config(), Dialect::of(view.spec));
    let defaults = known_defaults(baseline_for(view, server));
    // A step that was cut off before it wrote the file has left new values, which only look like drift.
    settings.retain(|(key, _)| !sets(&wanted, key) && !defaults.contains_key(key));
    let unset = defaults.into_iter().filter(|(key, default)| {
        server.config.get(key).is_some_and(|value| value != default) && !sets(&wanted, key)
    });
    let new = wanted
        .iter()
        .filter(|(key, value)| server.config.get(*key) != Some(value))
        .map(|(key, value)| (key.clone(), dialect.argument(key, value)));
    settings.extend(
        unset
            .chain(new)
            .filter(|(key, _)| is_live(dialect, server, key)),
    );
    Some(settings)
}

/// The settings that differ from what the last apply left, each with the value that it should have.
pub(crate) fn config_drift<'a>(
    view: &View<'a>,
    seat: &Seat,
    server: &Server,
) -> Vec<(&'a str, String)> {
    let file = view.state(seat.member).config_revision.as_ref();
    let baseline =
        baseline_for(view, server).filter(|baseline| Some(&baseline.config_revision) == file);
    let (config, dialect) = (&view.spec.config, Dialect::of(view.spec));
    let has_the_target = file.is_some_and(|file| file == view.config_revision());
    let expected = baseline.into_iter().flat_map(|baseline| &baseline.config);
    expected
        .filter_map(|(key, value)| {
            // Release 0.1.0 could reset a setting through its alias, and keep that as the baseline.
            let aliased = has_the_target.then(|| dialect.aliased_value(config, key));
            let aliased = aliased.flatten();
            let value = aliased.as_ref().unwrap_or(value);
            // A module's default may follow the cores of the member's node.
            let has_drifted = server.config.get(key)? != value
                && is_live(dialect, server, key)
                && (!is_of_a_module(key) || config.contains_key(key));
            has_drifted.then(|| (key.as_str(), value.clone()))
        })
        .collect()
}

/// A setting that the nearest table has dropped still works on a release that reports it.
fn is_live(dialect: Dialect, server: &Server, key: &str) -> bool {
    match dialect.effect(key) {
        Effect::Live => true,
        Effect::Restart => false,
        Effect::Ignored => server.config.contains_key(key),
    }
}

fn known_defaults(baseline: Option<&Baseline>) -> Config {
    let known = baseline.into_iter().flat_map(|baseline| {
        let keys = baseline.defaults.keys();
        keys.filter_map(|key| Some((key.clone(), baseline.default_of(key)?.clone())))
    });
    known.collect()
}

fn baseline_for<'a>(view: &View<'a>, server: &Server) -> Option<&'a Baseline> {
    view.record
        .baseline
        .as_ref()
        .filter(|baseline| baseline.server == server.full_version)
}

/// An upgrade may not finish, and its primaries may be down when someone turns it back.
pub(crate) fn note_data_version(view: &View) -> Verdict {
    let known = view.record.baseline.as_ref()?.data_version;
    let mut leaders = view.leaders.keys().filter_map(|shard| view.leader(*shard));
    let is_newer = |version: Version| version.can_read(known) && !known.can_read(version);
    let (_, newer) = leaders.find(|(_, it)| it.keys > 0 && is_newer(it.version))?;
    amend(view, |record| {
        if let Some(baseline) = &mut record.baseline {
            baseline.data_version = newer.version;
        }
    })
}

/// Comes last, when nothing differs from the old baseline and all that is new has just been set.
pub(crate) fn keep_baseline(view: &View) -> Verdict {
    let (_, first) = view.data_servers().next()?;
    let peers = || {
        view.data_servers()
            .map(|(_, server)| server)
            .filter(|server| server.full_version == first.full_version)
    };
    let config = most_common(peers().map(|server| &server.config))?.clone();
    let wanted = view.record.target.server_config();
    let mut defaults: Config = config
        .clone()
        .into_iter()
        .filter(|(key, _)| !sets(&wanted, key) && !is_of_a_module(key))
        .collect();
    defaults.extend(known_defaults(baseline_for(view, first)));
    let baseline = Baseline {
        server: first.full_version.clone(),
        config_revision: view.config_revision().to_owned(),
        config,
        defaults,
        users_revision: view.observed.users_revision.clone(),
        rules: most_common(peers().map(|server| &server.rules))?.clone(),
        data_version: first.version,
    };
    amend(view, |record| record.baseline = Some(baseline))
}

fn most_common<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_insert(0) += 1;
    }
    counts
        .into_iter()
        .max_by_key(|(_, count)| *count)
        .map(|(value, _)| value)
}
