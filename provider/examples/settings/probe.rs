//! Learns a setting's type and aliases from the way in which a server takes and refuses values.

use std::collections::{BTreeMap, BTreeSet};

use redis::Connection;
use rediskube_acceptance::BareServer;
use rediskube_acceptance::tools::Package;

use crate::names;

const NONSENSE: &str = "?";
/// Another value would have the server listen elsewhere.
const LISTENERS: [&str; 5] = ["bind", "port", "tls-port", "rdma-bind", "rdma-port"];
/// The defaults that this server cannot show: it was told where to listen, it runs in a temporary
/// folder, and it lowers `maxclients` to the machine's limit of open files.
const OVERRIDDEN: [(&str, &str); 5] = [
    ("bind", ""),
    ("dir", ""),
    ("maxclients", "10000"),
    ("port", "6379"),
    ("unixsocket", ""),
];

type Values = BTreeMap<String, String>;

pub struct Probe {
    pub package: Package,
    _server: BareServer,
    connection: Connection,
    hidden: BTreeSet<String>,
}

struct Type {
    /// As the table words it.
    text: String,
    /// Values worth setting, to see which other names follow.
    samples: Vec<String>,
}

impl Probe {
    pub fn start(package: Package) -> Self {
        let server = BareServer::start(package, "").expect("a server with no settings");
        let mut probe = Self {
            package,
            connection: server.connect().expect("a connection"),
            _server: server,
            hidden: BTreeSet::new(),
        };
        let listed = probe.get("*");
        probe.hidden = (names::in_binary(package).into_iter())
            .filter(|name| !listed.contains_key(name) && !probe.get(name).is_empty())
            .collect();
        probe
    }

    pub fn names(&mut self) -> BTreeSet<String> {
        self.values().into_keys().collect()
    }

    /// One line for each setting, under all of its names.
    pub fn rows(&mut self) -> BTreeSet<String> {
        let values = self.values();
        let (mut rows, mut seen) = (BTreeSet::new(), BTreeSet::new());
        for (name, value) in &values {
            // Redis 6.2 has a setting that only CONFIG SET takes, and so no member could restart with.
            let is_live_only = || {
                value == "0"
                    && names::refusal_in_file(self.package, name, value)
                        .is_some_and(|reason| reason.starts_with("Bad directive"))
            };
            if seen.contains(name) || is_live_only() {
                continue;
            }
            let mut is_live = !self.try_live(name, value, value).is_some_and(is_too_late);
            let kind = self.type_of(name, value, is_live);
            // A server that is running cannot show these aliases, which differ in punctuation only.
            let is_twin = |other: &&String| other.replace('_', "-") == name.replace('_', "-");
            let mut aliases: BTreeSet<_> = values.keys().filter(is_twin).cloned().collect();
            if is_live && !LISTENERS.contains(&name.as_str()) {
                for sample in kind.samples.iter().filter(|sample| *sample != value) {
                    match self.followers(name, sample, value) {
                        Ok(followers) => aliases.extend(followers),
                        Err(reason) => is_live &= !is_too_late(reason),
                    }
                }
            }
            let overridden = OVERRIDDEN.iter().find(|(other, _)| other == name);
            let default = overridden.map_or(value.as_str(), |(_, default)| default);
            rows.insert(format!(
                "{}\t{}\t{}\t{default}\t{}\n",
                Vec::from_iter(aliases.iter().cloned()).join(" "),
                if is_live { "live" } else { "restart" },
                if self.hidden.contains(name) {
                    "hidden"
                } else {
                    "shown"
                },
                kind.text
            ));
            seen.extend(aliases);
        }
        rows
    }

    fn type_of(&mut self, name: &str, value: &str, is_live: bool) -> Type {
        let mut refusal = |trial: &str| match is_live {
            true => self.try_live(name, trial, value),
            false => names::refusal_in_file(self.package, name, trial),
        };
        let of = |text: &str, samples: &[&str]| Type {
            text: text.to_owned(),
            samples: samples.iter().map(|sample| sample.to_string()).collect(),
        };
        let reason = refusal(NONSENSE).unwrap_or_default();
        let number = |unit: &str, (least, most): (i128, i128), step: i128| {
            let now: i128 = value.parse().expect("a number");
            let other = [now - step, now + step]
                .into_iter()
                .find(|other| (least..=most).contains(other));
            of(
                &format!("{unit} {least} {most}"),
                &[&other.unwrap_or(now).to_string()],
            )
        };
        let mut bounds = |least: i128, most: i128| {
            let mut refusals = [least, most]
                .into_iter()
                .filter_map(|end| refusal(&end.to_string()));
            refusals
                .find_map(|reason| bounds_in(&reason))
                .unwrap_or((least, most))
        };
        if reason.contains("'yes' or 'no'") {
            of("one-of yes no", &["yes", "no"])
        } else if let Some((_, list)) = reason.split_once("one of the following: ") {
            let words: Vec<_> = list.split(", ").collect();
            let takes_several = refusal(&format!("{0} {0}", words[0])).is_none();
            let form = if takes_several { "some-of" } else { "one-of" };
            of(&format!("{form} {}", words.join(" ")), &words)
        } else if reason.contains("into an integer") {
            number("integer", bounds(i64::MIN.into(), i64::MAX.into()), 1)
        } else if reason.contains("a memory value") {
            let (least, most) = bounds(0, u64::MAX.into());
            let least = if refusal("-1").is_none() { -1 } else { least };
            number("bytes", (least, most), 1)
        } else if reason.contains("memory or percent") {
            of("bytes-or-percent", &["1gb"])
        } else if reason.contains("octal") || reason.contains("socket file permissions") {
            of("permissions", &[])
        } else if name == "notify-keyspace-events" {
            let letters = ('!'..='~').filter(|letter| refusal(&letter.to_string()).is_none());
            of(&format!("letters {}", String::from_iter(letters)), &[])
        } else if name == "client-output-buffer-limit" {
            of(&format!("buffer-limits {value}"), &[])
        } else {
            of("text", &["x"])
        }
    }

    /// The names whose value changes when `name` is set.
    fn followers(&mut self, name: &str, trial: &str, value: &str) -> Result<Vec<String>, String> {
        let before = self.values();
        self.set(name, trial)?;
        let after = self.values();
        self.set(name, value).expect("its earlier value");
        let changed = after.into_iter().filter(|(name, now)| before[name] != *now);
        Ok(changed.map(|(name, _)| name).collect())
    }

    /// Why the running server refuses `trial`. It keeps `value`.
    fn try_live(&mut self, name: &str, trial: &str, value: &str) -> Option<String> {
        if LISTENERS.contains(&name) && name.ends_with("bind") {
            return None;
        }
        let refusal = self.set(name, trial).err();
        if refusal.is_none() {
            self.set(name, value).expect("its earlier value");
        }
        refusal
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let reply = redis::cmd("CONFIG")
            .arg(&["SET", name, value])
            .exec(&mut self.connection);
        reply.map_err(|error| error.detail().expect("the server's refusal").to_owned())
    }

    fn get(&mut self, pattern: &str) -> Values {
        let reply = redis::cmd("CONFIG")
            .arg(&["GET", pattern])
            .query(&mut self.connection);
        reply.expect("the settings")
    }

    fn values(&mut self) -> Values {
        let mut values = self.get("*");
        for name in self.hidden.clone() {
            values.extend(self.get(&name));
        }
        values
    }
}

fn is_too_late(reason: String) -> bool {
    [
        "Unsupported CONFIG parameter",
        "immutable",
        "protected config",
        "at runtime",
    ]
    .iter()
    .any(|words| reason.contains(words))
}

/// Reads "argument must be between 1 and 64 inclusive".
fn bounds_in(reason: &str) -> Option<(i128, i128)> {
    let (_, range) = reason.strip_suffix(" inclusive")?.split_once("between ")?;
    let (least, most) = range.split_once(" and ")?;
    Some((least.parse().ok()?, most.parse().ok()?))
}
