//! What each known server says of its settings. `cargo xtask settings` writes `table.tsv`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::LazyLock;

use super::value::Type;
use crate::cluster::{ClusterSpec, Engine};
use crate::version::Version;

/// Each engine's oldest first.
static TABLES: LazyLock<Vec<Table>> = LazyLock::new(|| {
    let sections = include_str!("table.tsv").split("\n[").skip(1);
    sections
        .map(|section| Table::parse(section).expect("a table that `cargo xtask settings` wrote"))
        .collect()
});

pub(super) struct Table {
    pub version: Version,
    /// Such as `7.2.11`.
    pub release: &'static str,
    /// Under each of their names.
    pub settings: BTreeMap<&'static str, Setting>,
}

#[derive(Clone)]
pub(super) struct Setting {
    pub names: Vec<&'static str>,
    pub effect: Effect,
    /// `CONFIG GET *` leaves it out.
    pub is_hidden: bool,
    /// As `CONFIG GET` words it.
    pub default: &'static str,
    pub kind: Type,
}

/// How a new value takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Live,
    Restart,
    /// The server has dropped the setting, and only tolerates it in a file.
    Ignored,
}

impl Table {
    pub fn all() -> &'static [Self] {
        &TABLES
    }

    /// The table of the spec's server, or else of the next release of its engine, or of the last.
    pub fn nearest(spec: &ClusterSpec) -> &'static Self {
        let wanted = Version::of_image(&spec.chosen_image());
        let engine = wanted.map_or(spec.engine, |version| version.engine);
        let line = |version: Version| (version.major, version.minor);
        let mut own = TABLES.iter().filter(|table| table.version.engine == engine);
        let last = own.clone().next_back();
        own.find(|table| wanted.is_some_and(|wanted| line(table.version) >= line(wanted)))
            .or(last)
            .expect("a table for each engine")
    }

    /// Every table, starting with the one whose defaults are likeliest to be those of `version`.
    /// A default rarely changes within a major version.
    pub fn by_likeness(version: Version) -> Vec<&'static Self> {
        // Valkey 7 is Redis 7.2 under another name.
        let engine = if version.major < 8 {
            Engine::Redis
        } else {
            version.engine
        };
        let mut tables = Vec::from_iter(TABLES.iter());
        tables.sort_by_key(|table| {
            let own = table.version;
            (
                own.engine != engine,
                own.major < version.major,
                own.major.abs_diff(version.major),
                own.minor.abs_diff(version.minor),
            )
        });
        tables
    }

    /// The setting under this name or under another of its names, unless the server ignores it.
    pub fn heeded(&self, name: &str) -> Option<&Setting> {
        let mut known = (names_of(name).into_iter()).filter_map(|name| self.settings.get(name));
        known.find(|setting| setting.effect != Effect::Ignored)
    }

    /// What this table says of the setting, or else the newest that has it: another release may have it too.
    pub fn guess(&self, name: &str) -> Option<&Setting> {
        let mut tables = [self].into_iter().chain(TABLES.iter().rev());
        tables.find_map(|table| table.settings.get(name))
    }

    fn parse(section: &'static str) -> Option<Self> {
        let (image, rows) = section.split_once("]\n")?;
        let mut settings = BTreeMap::new();
        for row in rows.lines() {
            let [names, effect, visibility, default, kind] = Vec::from_iter(row.split('\t'))[..]
            else {
                return None;
            };
            let names: Vec<_> = names.split(' ').collect();
            let setting = Setting {
                effect: match effect {
                    "live" => Effect::Live,
                    "restart" => Effect::Restart,
                    "ignored" => Effect::Ignored,
                    _ => return None,
                },
                is_hidden: visibility == "hidden",
                default,
                kind: Type::parse(names[0], kind)?,
                names,
            };
            settings.extend(setting.names.iter().map(|name| (*name, setting.clone())));
        }
        Some(Self {
            version: Version::of_image(image)?,
            release: image.split_once(':')?.1,
            settings,
        })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.version.fmt(f)
    }
}

/// Every name that the setting has on any known server, `name` among them.
pub fn names_of(name: &str) -> Vec<&str> {
    let known = TABLES.iter().filter_map(|table| table.settings.get(name));
    let mut names: Vec<&str> = known.flat_map(|it| it.names.iter().copied()).collect();
    names.push(name);
    names.sort_unstable();
    names.dedup();
    names
}

/// The settings that some server has and that `CONFIG GET *` leaves out.
pub fn hidden_names() -> BTreeSet<&'static str> {
    let all = TABLES.iter().flat_map(|table| &table.settings);
    all.filter(|(_, setting)| setting.is_hidden && setting.effect != Effect::Ignored)
        .map(|(name, _)| *name)
        .collect()
}
