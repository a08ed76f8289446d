//! How a config file differs from the wanted settings, in words that hold no secret.

use std::collections::{BTreeMap, BTreeSet};

use super::table::Table;
use super::{Config, LOAD_MODULE, is_owned, to_file};
use crate::names::quoted;

/// A module may have a setting for a login, and its arguments may hold one.
const SECRET_WORDS: [&str; 5] = ["pass", "auth", "secret", "token", "credential"];

/// A setting's value as a message may show it.
pub fn shown(key: &str, value: &str) -> String {
    let is_secret =
        key == LOAD_MODULE || is_owned(key) || SECRET_WORDS.iter().any(|it| key.contains(it));
    match is_secret {
        true => "a value that is not shown".into(),
        false => quoted(value),
    }
}

/// A phrase for each setting that `file` has otherwise than `wanted`, in the order of their names.
pub fn differences(wanted: &Config, file: &str) -> Vec<String> {
    let written = to_file(wanted);
    if written == file {
        return Vec::new();
    }
    let (wanted, live) = (settings_in(&written), settings_in(file));
    let keys: BTreeSet<&String> = wanted.keys().chain(live.keys()).collect();
    let describe = |key: &String| {
        let show = |it: &Setting| shown(key, &it.value);
        Some(match (live.get(key), wanted.get(key)) {
            (Some(live), Some(wanted)) if live.value == wanted.value => return None,
            (Some(live), Some(wanted)) => {
                format!("{key} is {}, and should be {}", show(live), show(wanted))
            }
            (None, Some(wanted)) => format!("{key} is missing, and should be {}", show(wanted)),
            (Some(live), None) if is_known(key) => format!("{key} was added, with {}", show(live)),
            // Even its first word could be a password that was pasted in.
            (Some(live), None) => format!("line {} was added", live.line),
            (None, None) => return None,
        })
    };
    let mut found: Vec<String> = keys.into_iter().filter_map(describe).collect();
    if found.is_empty() {
        found.push("only its quotes, comments or order differ".into());
    }
    found
}

fn is_known(key: &str) -> bool {
    is_owned(key) || Table::all().iter().any(|it| it.settings.contains_key(key))
}

struct Setting {
    line: usize,
    /// The words of all its lines, without their quotes.
    value: String,
}

fn settings_in(file: &str) -> BTreeMap<String, Setting> {
    let mut settings = BTreeMap::<String, Setting>::new();
    for (line, text) in (1..).zip(file.lines()) {
        let mut words = text.split_whitespace();
        let Some(key) = words.next().filter(|it| !it.starts_with('#')) else {
            continue;
        };
        let value = String::new();
        let setting = (settings.entry(key.to_lowercase())).or_insert(Setting { line, value });
        for word in words {
            if !setting.value.is_empty() {
                setting.value.push(' ');
            }
            setting.value.push_str(word.trim_matches(['"', '\'']));
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_difference_is_named_and_no_secret_is() {
        let wanted = [("appendonly", "yes"), ("save", "60 1 300 2")];
        let wanted: Config = wanted.map(|(key, value)| (key.into(), value.into())).into();
        let whole = to_file(&wanted);
        let cases = [
            (whole.clone(), ""),
            (
                whole.replace("yes", "no"),
                r#"appendonly is "no", and should be "yes""#,
            ),
            (
                "appendonly yes".into(),
                r#"save is missing, and should be "60 1 300 2""#,
            ),
            (format!("{whole}HZ 50"), r#"hz was added, with "50""#),
            (
                format!("{whole}requirepass hunter2\nuser a on >hunter2"),
                "requirepass was added, with a value that is not shown; \
                 user was added, with a value that is not shown",
            ),
            (format!("{whole}hunter2"), "line 4 was added"),
            (
                format!("# hunter2\n{}", whole.replace('"', "")),
                "only its quotes, comments or order differ",
            ),
        ];
        for (file, expected) in cases {
            assert_eq!(differences(&wanted, &file).join("; "), expected, "{file}");
        }
    }
}
