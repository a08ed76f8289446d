//! How the settings of the new members would differ from those of an original server, in words.

use std::collections::BTreeMap;

use super::parts::Parts;
use super::{OriginalSettings, Withheld, is_local};
use crate::config::table::{Table, names_of};
use crate::config::{Config, is_owned, parse_bytes, sets};
use crate::names::quoted;
use crate::sizes::mebibytes;
use crate::version::Version;

const CAP: &str = "maxmemory";
const POLICY: &str = "maxmemory-policy";
const NO_EVICTION: &str = "noeviction";

/// A server's settings: those that it is given, over the defaults of its version.
struct Server<'a> {
    table: &'static Table,
    given: &'a Config,
}

impl<'a> Server<'a> {
    fn new(version: Version, given: &'a Config) -> Self {
        let table = Table::by_likeness(version)[0];
        Self { table, given }
    }

    fn given(&self, name: &str) -> Option<Parts> {
        let value = (names_of(name).into_iter()).find_map(|name| self.given.get(name))?;
        Some(Parts::of(self.table.guess(name), value))
    }

    /// `None` for a setting that it is not given, and is not known to have.
    fn value(&self, name: &str) -> Option<Parts> {
        let default = (self.table.heeded(name)).map(|it| Parts::of(Some(it), it.default));
        let layers = default.into_iter().chain(self.given(name));
        layers.reduce(Parts::overlaid)
    }

    fn cap(&self) -> Option<u64> {
        parse_bytes(self.given.get(CAP)?).filter(|bytes| *bytes > 0)
    }

    fn policy(&self) -> String {
        (self.value(POLICY)).map_or(NO_EVICTION.into(), |policy| policy.to_string())
    }
}

impl OriginalSettings {
    /// The new members get the settings `effective`, of which the user has written `written`. Their
    /// `version` is `None` if their image does not say it.
    pub fn differences(
        &self,
        version: Option<Version>,
        effective: &Config,
        written: &Config,
    ) -> Vec<String> {
        let theirs = Server::new(self.version, &self.changed);
        let ours = Server::new(version.unwrap_or(self.version), effective);
        let is_known = version == Some(ours.table.version);
        let dropped = (self.changed.keys())
            .filter(|name| ![CAP, POLICY].contains(&name.as_str()))
            .filter_map(|name| dropped(name, &theirs, &ours, is_known));
        (of_memory(&theirs, &ours).into_iter())
            .chain(dropped)
            .chain(self.of_withheld(written))
            .chain(self.of_defaults(&theirs, &ours, written))
            .collect()
    }

    fn of_withheld(&self, written: &Config) -> Vec<String> {
        let mut by_cause = BTreeMap::<Withheld, Vec<&str>>::new();
        for (name, why) in &self.withheld {
            if !sets(written, name) {
                by_cause.entry(*why).or_default().push(name);
            }
        }
        let lines = by_cause.into_iter().map(|(why, names)| {
            let why = match why {
                Withheld::Owned => "the provider decides such settings itself",
                Withheld::Local => "such settings refer to the original pods or their nodes",
                Withheld::Secret => "the state would hold what may be a secret",
                Withheld::OfModule => "the official images lack the module",
                Withheld::Refused => "config would refuse the name or the value",
            };
            let names = names.join(", ");
            format!("the original servers set {names}, and config does not, because {why}")
        });
        lines.collect()
    }

    /// The provider has defaults of its own, and so has another version. Those of replication are
    /// left out, since clients do not notice them.
    fn of_defaults(&self, theirs: &Server, ours: &Server, written: &Config) -> Option<String> {
        let is_news = |name: &&str| {
            let is_said = [CAP, POLICY].contains(name)
                || [&self.changed, written].iter().any(|it| sets(it, name))
                || (names_of(name).iter()).any(|name| self.withheld.contains_key(*name));
            let is_unseen = name.starts_with("repl-") || *name == "client-output-buffer-limit";
            !(is_said || is_unseen || is_owned(name) || is_local(name))
        };
        let names = (theirs.table.settings.iter())
            .filter(|(name, setting)| setting.names[0] == **name && !setting.is_hidden)
            .map(|(name, _)| *name);
        let changes = Vec::from_iter(names.filter(is_news).filter_map(|name| {
            let (before, after) = (theirs.value(name)?, ours.value(name)?);
            (before != after)
                .then(|| format!("{name} goes from {} to {}", show(&before), show(&after)))
        }));
        (!changes.is_empty()).then(|| {
            format!(
                "the new members have other defaults: {}",
                changes.join(", ")
            )
        })
    }
}

fn show(value: &Parts) -> String {
    quoted(&value.to_string())
}

/// `is_known` says that the table of `ours` is that of its own version.
fn dropped(name: &str, theirs: &Server, ours: &Server, is_known: bool) -> Option<String> {
    let mut lost = theirs.given(name)?;
    let outcome = match ours.value(name) {
        Some(value) => {
            lost = lost.without(&value);
            format!(
                "config does not: the new members get {}",
                show(&value.among(&lost))
            )
        }
        None if is_known && theirs.table.heeded(name).is_some() => {
            format!("{} has no such setting", ours.table)
        }
        None => "config does not".to_owned(),
    };
    (!lost.is_empty()).then(|| {
        format!(
            "the original servers have {name} = {}, and {outcome}",
            show(&lost)
        )
    })
}

fn of_memory(theirs: &Server, ours: &Server) -> Vec<String> {
    let (before, after) = (theirs.policy(), ours.policy());
    let cap = (theirs.cap() != ours.cap()).then(|| {
        let had = (theirs.cap()).map_or("no maxmemory".into(), |bytes| {
            format!("a maxmemory of {}", mebibytes(bytes))
        });
        let when_full = match after.as_str() {
            NO_EVICTION => "refuse writes".to_owned(),
            policy => format!("evict keys by {policy}"),
        };
        let gets = ours.cap().map_or("have none".into(), |bytes| {
            format!("hold {} each, and then {when_full}", mebibytes(bytes))
        });
        format!("the original servers have {had}, and the new members {gets}")
    });
    let policy = (before != after).then(|| {
        format!(
            "the original servers have {POLICY} = {before:?}, and the new members get {after:?}"
        )
    });
    cap.into_iter().chain(policy).collect()
}
