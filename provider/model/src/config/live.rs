//! How settings reach a server that is running.

use super::file::{has_several_words, words};
use super::table::{Effect, Table, names_of};
use super::value::Type;
use super::{Config, is_in_pod_revision};
use crate::cluster::ClusterSpec;

/// What is known of the settings of one cluster's servers.
#[derive(Clone, Copy)]
pub struct Dialect(&'static Table);

impl Dialect {
    pub fn of(spec: &ClusterSpec) -> Self {
        Self(Table::nearest(spec))
    }

    /// A setting that no table has is tried on the running server.
    pub fn effect(self, name: &str) -> Effect {
        match self.0.guess(name) {
            _ if is_in_pod_revision(name) => Effect::Restart,
            setting => setting.map_or(Effect::Live, |setting| setting.effect),
        }
    }

    /// The argument with which `CONFIG SET` does what the value does in a file.
    pub fn argument(self, name: &str, value: &str) -> String {
        match self.0.guess(name).map(|setting| &setting.kind) {
            // A class that the value leaves out would keep its earlier limits.
            Some(Type::BufferLimits { default }) => format!("{default} {}", words(value).join(" ")),
            Some(Type::SomeOf(_)) => words(value).join(" "),
            _ => on_one_line(name, value),
        }
    }

    /// What a server must report for a setting with several names, where `config` sets any of them.
    pub fn aliased_value(self, config: &Config, name: &str) -> Option<String> {
        let setting = self.0.settings.get(name).filter(|it| it.names.len() > 1)?;
        // In a file, the last one wins.
        let value = setting
            .names
            .iter()
            .rev()
            .find_map(|name| config.get(*name))?;
        setting.kind.reported(value)
    }
}

/// A list as `CONFIG SET` wants it, with single spaces. Any other value stays as it is.
pub fn on_one_line(name: &str, value: &str) -> String {
    match has_several_words(name) {
        true => words(value).join(" "),
        false => value.to_owned(),
    }
}

/// Whether `config` has the setting under any of its names.
pub fn sets(config: &Config, name: &str) -> bool {
    names_of(name).iter().any(|name| config.contains_key(*name))
}

impl ClusterSpec {
    /// Whether the two differ in a setting that needs a restart, and that a pod's revision leaves out.
    pub fn differs_at_start_from(&self, other: &Self) -> bool {
        let dialect = Dialect::of(self);
        self.config.keys().chain(other.config.keys()).any(|name| {
            self.config.get(name) != other.config.get(name)
                && !is_in_pod_revision(name)
                && dialect.effect(name) == Effect::Restart
        })
    }
}
