//! A setting's value in a form that can be compared, however it was spelt.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::config::file::{has_several_words, words};
use crate::config::parse_bytes;
use crate::config::table::Setting;
use crate::config::value::Type;

/// The classes of events that `A` stands for.
const ALL_EVENTS: &str = "g$lshzxetd";

/// The limits of each class of client. Any other value is one part, with an empty name.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Parts(BTreeMap<String, String>);

impl Parts {
    pub fn of(setting: Option<&Setting>, value: &str) -> Self {
        let in_bytes = |size: &str| parse_bytes(size).map_or(size.to_owned(), |it| it.to_string());
        let whole = match setting.map(|setting| (&setting.kind, setting.names[0])) {
            Some((Type::BufferLimits { .. }, _)) => {
                let words = words(value);
                let classes = words.chunks(4).map(|limit| {
                    let class = limit[0].to_ascii_lowercase().replace("slave", "replica");
                    let limits = Vec::from_iter(limit[1..].iter().map(|it| in_bytes(it)));
                    (class, limits.join(" "))
                });
                return Self(classes.collect());
            }
            Some((Type::Letters(_), _)) => {
                let letters = BTreeSet::from_iter(value.replace('A', ALL_EVENTS).chars());
                letters.into_iter().collect()
            }
            Some((Type::BytesOrPercent, _)) => in_bytes(value),
            Some((_, name)) if has_several_words(name) => words(value).join(" "),
            Some((kind, _)) => kind.reported(value).unwrap_or_else(|| value.to_owned()),
            None => value.to_owned(),
        };
        Self([(String::new(), whole)].into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The parts that `other` lacks, or has otherwise.
    pub fn without(mut self, other: &Self) -> Self {
        self.0.retain(|name, part| other.0.get(name) != Some(part));
        self
    }

    /// The parts of the same names as those of `other`.
    pub fn among(mut self, other: &Self) -> Self {
        self.0.retain(|name, _| other.0.contains_key(name));
        self
    }

    /// With the parts of `other` in place of its own.
    pub fn overlaid(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }
}

impl fmt::Display for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|(name, part)| match name.as_str() {
            "" => part.clone(),
            name => format!("{name} {part}"),
        });
        f.write_str(&Vec::from_iter(parts).join(" "))
    }
}
