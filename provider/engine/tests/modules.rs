//! No top-level module of a pure crate may import, by any detour, one that imports it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The text of each file, by its path under `src`.
type Sources = BTreeMap<String, String>;
/// For each top-level module, the others that it names.
type Imports<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

#[test]
fn no_crate_has_a_circle_of_modules() {
    for name in ["model", "placement", "reconcile", "engine"] {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{name}/src"));
        let sources = read(&root, "");
        assert!(sources.contains_key("lib.rs"), "{name} was not read");
        assert_eq!(circle(&sources), None, "in {name}");
    }
}

#[test]
fn a_circle_is_found_however_its_last_import_is_written() {
    let circle_with = |path: &str, text: &str| {
        let files = [
            ("lib.rs", "pub use high::{Thing, make};"),
            ("high.rs", "use crate::middle::Part;"),
            ("middle/mod.rs", "use crate::low; use crate::middle::inner;"),
            (path, text),
        ];
        circle(&files.map(|(path, text)| (path.into(), text.into())).into())
    };
    for (path, text) in [
        ("low.rs", "use crate::high::Thing;"),
        ("low.rs", "use crate::{\n    other::{a, b},\n    high,\n};"),
        ("low.rs", "use crate::Thing;"),
        ("low.rs", "fn f() { crate::make() }"),
        ("low/mod.rs", "use super::high;"),
        ("low/inner.rs", "use super::super::high;"),
    ] {
        let expected = "high -> middle -> low -> high";
        assert_eq!(circle_with(path, text).as_deref(), Some(expected), "{text}");
    }
    for (path, text) in [
        ("low.rs", "use crate::{other::{a, high}};"),
        ("low.rs", "// Called by crate::high."),
        ("low.rs", "#[cfg(test)]\nmod tests { use crate::high; }"),
        ("low/inner.rs", "use super::high;"),
    ] {
        assert_eq!(circle_with(path, text), None, "{text}");
    }
}

fn read(folder: &Path, prefix: &str) -> Sources {
    let mut sources = Sources::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = format!("{prefix}{}", path.file_name().unwrap().display());
        if path.is_dir() {
            sources.extend(read(&path, &format!("{name}/")));
        } else if name.ends_with(".rs") && !name.ends_with("/tests.rs") {
            sources.insert(name, fs::read_to_string(path).unwrap());
        }
    }
    sources
}

fn without_comments_and_tests(text: &str) -> String {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = code.lines().filter(|line| !line.trim().starts_with("//"));
    Vec::from_iter(lines).join("\n")
}

fn circle(sources: &Sources) -> Option<String> {
    let sources: Sources = (sources.iter())
        .map(|(path, text)| (path.clone(), without_comments_and_tests(text)))
        .collect();
    let imports = imports(&sources);
    let mut visited = BTreeSet::new();
    (imports.keys()).find_map(|module| walk(&imports, &[module], &mut visited))
}

fn walk<'a>(
    imports: &Imports<'a>,
    trail: &[&'a str],
    visited: &mut BTreeSet<&'a str>,
) -> Option<String> {
    let (last, earlier) = trail.split_last()?;
    if let Some(start) = earlier.iter().position(|module| module == last) {
        return Some(trail[start..].join(" -> "));
    }
    if !visited.insert(last) {
        return None;
    }
    let mut imported = imports.get(last)?.iter();
    imported.find_map(|next| walk(imports, &[trail, &[next]].concat(), visited))
}

fn imports(sources: &Sources) -> Imports<'_> {
    let mut exporters = BTreeMap::new();
    for export in sources["lib.rs"].split("pub use ").skip(1) {
        let (module, items) = export.split_once("::").unwrap();
        exporters.extend(first_names(items).into_iter().map(|item| (item, module)));
    }
    let mut imports = Imports::new();
    for (path, code) in sources {
        let module = path.split(['/', '.']).next().unwrap();
        let depth = path.trim_end_matches("/mod.rs").split('/').count();
        for root in ["crate::".to_owned(), "super::".repeat(depth)] {
            let names = code.split(&root).skip(1).flat_map(first_names);
            let modules = names.map(|name| *exporters.get(name).unwrap_or(&name));
            let others = modules.filter(|other| *other != module);
            imports.entry(module).or_default().extend(others);
        }
    }
    imports
}

/// `a` of `a::b`, or `a` and `c` of `{a::b, c}`.
fn first_names(path: &str) -> Vec<&str> {
    let name_at = |start: usize| {
        let mut words =
            (path[start..].trim_start()).split(|c: char| !c.is_alphanumeric() && c != '_');
        words.next().filter(|name| !name.is_empty())
    };
    if !path.starts_with('{') {
        return Vec::from_iter(name_at(0));
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for (at, character) in path.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (character, depth) {
            (_, 0) => break,
            ('{' | ',', 1) => names.extend(name_at(at + 1)),
            _ => {}
        }
    }
    names
}
