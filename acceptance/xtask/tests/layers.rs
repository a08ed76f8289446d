//! No crate depends, even through others, on what the architecture page says that it may not know.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

const PAGE: &str = include_str!("../../../docs/architecture.md");
const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// What each term in the page's column stands for.
fn crates_of(term: &str) -> &'static [&'static str] {
    match term {
        "I/O" => &["tokio", "futures", "mio", "rand", "tracing"],
        "Kubernetes" => &[
            "kube",
            "kube-client",
            "kube-core",
            "k8s-openapi",
            "rediskube-kubernetes",
        ],
        "the Redis protocol" => &["redis", "rediskube-redis"],
        "Terraform" => &["rediskube-plugin", "terraform-provider-rediskube", "tonic"],
        "the terminal" => &["clap"],
        "decisions" => &[
            "rediskube-reconcile",
            "rediskube-placement",
            "rediskube-engine",
        ],
        "the model" => &["rediskube-model"],
        other => panic!("the table has a term that this test does not know: {other:?}"),
    }
}

/// The folder under `provider` and the terms of each row that has any.
fn rules() -> Vec<(&'static str, Vec<&'static str>)> {
    let rule = |line: &'static str| {
        let [_, path, _, terms, _] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            return None;
        };
        let folder = path.strip_prefix("`provider/")?.strip_suffix('`')?;
        (!terms.is_empty()).then(|| (folder, terms.split(", ").collect()))
    };
    PAGE.lines().filter_map(rule).collect()
}

fn dependencies(package: &str) -> BTreeSet<String> {
    let tree = Command::new(env!("CARGO"))
        .args([
            "tree",
            "--locked",
            "--edges",
            "normal",
            "--prefix",
            "none",
            "--package",
            package,
        ])
        .current_dir(WORKSPACE)
        .output()
        .unwrap();
    assert!(
        tree.status.success(),
        "{}",
        String::from_utf8_lossy(&tree.stderr)
    );
    let lines = String::from_utf8(tree.stdout).unwrap();
    let names = lines.lines().filter_map(|line| line.split(' ').next());
    names.map(str::to_owned).collect()
}

fn known_of(package: &str, terms: &[&str]) -> Vec<&'static str> {
    let dependencies = dependencies(package);
    let forbidden = terms.iter().flat_map(|term| crates_of(term)).copied();
    forbidden.filter(|it| dependencies.contains(*it)).collect()
}

#[test]
fn no_crate_knows_what_it_may_not() {
    for (folder, terms) in rules() {
        let known = known_of(&format!("rediskube-{folder}"), &terms);
        assert!(known.is_empty(), "provider/{folder} depends on {known:?}");
    }
}

#[test]
fn a_dependency_through_another_crate_is_seen() {
    let known = known_of("rediskube-takeover", &["the Redis protocol"]);
    assert_eq!(known, ["redis", "rediskube-redis"]);
}

#[test]
fn every_crate_has_a_rule() {
    let folders = std::fs::read_dir(Path::new(WORKSPACE).join("provider")).unwrap();
    let crates: BTreeSet<String> = (folders.map(Result::unwrap))
        .filter(|it| it.path().join("Cargo.toml").exists())
        .map(|it| it.file_name().into_string().unwrap())
        .collect();
    let ruled = rules().into_iter().map(|(folder, _)| folder.to_owned());
    assert_eq!(crates, ruled.collect());
}
