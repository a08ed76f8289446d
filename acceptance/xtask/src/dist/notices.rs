//! The licences of the crates in the provider, most of which must go with every copy of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::PROVIDER;
use crate::{cargo, stdout_of};

const FILE_PREFIXES: [&str; 5] = ["COPYING", "COPYRIGHT", "LICENCE", "LICENSE", "NOTICE"];

/// One text for all platforms. A licence that several crates share to the letter stands once.
pub fn gather() -> Result<String> {
    let metadata = stdout_of(cargo().args(["metadata", "--locked", "--format-version=1"]))?;
    of(&serde_json::from_str(&metadata)?)
}

fn of(metadata: &Value) -> Result<String> {
    let mut notices = format!("{PROVIDER} is built with these crates.\n\n");
    let mut users_of_texts: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for package in linked(metadata) {
        let text = |key: &str| package[key].as_str().unwrap_or_default();
        let name = format!("{} {}", text("name"), text("version"));
        notices += &format!("{name} ({}) {}\n", text("license"), text("repository"));
        let folder = Path::new(text("manifest_path")).parent();
        for text in licence_texts(folder.context("a crate has no folder")?)? {
            users_of_texts.entry(text).or_default().push(name.clone());
        }
    }
    for (text, users) in users_of_texts {
        notices += &format!("\n==> {}\n\n{text}\n", users.join(", "));
    }
    Ok(notices)
}

/// The crates of others that the provider needs on some platform, tests and build scripts aside.
fn linked(metadata: &Value) -> impl Iterator<Item = &Value> {
    let ours = items(&metadata["packages"]).filter(|it| it["name"] == PROVIDER);
    let mut due: Vec<_> = ours.map(|it| it["id"].as_str()).collect();
    let mut reached = BTreeSet::new();
    while let Some(id) = due.pop() {
        if reached.insert(id) {
            let node = items(&metadata["resolve"]["nodes"]).filter(|it| it["id"].as_str() == id);
            let needs = node.flat_map(|it| items(&it["deps"]));
            let needs = needs.filter(|it| items(&it["dep_kinds"]).any(|it| it["kind"].is_null()));
            due.extend(needs.map(|it| it["pkg"].as_str()));
        }
    }
    items(&metadata["packages"])
        .filter(move |it| !it["source"].is_null() && reached.contains(&it["id"].as_str()))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn licence_texts(folder: &Path) -> Result<BTreeSet<String>> {
    let mut texts = BTreeSet::new();
    let entries = fs::read_dir(folder);
    for entry in entries.with_context(|| format!("cannot read {}", folder.display()))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if FILE_PREFIXES.iter().any(|it| name.starts_with(it)) && entry.path().is_file() {
            texts.insert(String::from_utf8_lossy(&fs::read(entry.path())?).into_owned());
        }
    }
    Ok(texts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_notices_are_those_of_the_provider_and_not_of_its_tests() {
        let notices = gather().unwrap();
        let names = |name: &str| notices.contains(&format!("\n{name} "));
        for name in ["tokio", "aws-lc-sys", "schannel"] {
            assert!(names(name), "{name} is missing");
        }
        for name in ["rediskube-model", "testcontainers", "insta", "protox"] {
            assert!(!names(name), "{name} is named");
        }
        assert!(notices.contains("Tokio Contributors"));
    }
}
