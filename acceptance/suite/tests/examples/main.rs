//! What a user starts from: installing the provider, and everything under `examples/`.

mod complete;
mod environments;
mod install;
mod module;
mod roles;
mod short;
mod workloads;

use rediskube_acceptance::{Cli, Root, Testbed};

/// A copy of an example that has been applied, and has nothing left to do.
#[track_caller]
fn applied(bed: &Testbed, cli: Cli, name: &str) -> Root {
    let root = bed.example(cli, name);
    root.apply().succeeds();
    root.plan().is_empty_plan();
    root
}

#[track_caller]
fn kubectl(bed: &Testbed, line: &str) -> String {
    let outcome = bed.kubectl(&line.split(' ').collect::<Vec<_>>());
    outcome.succeeds().stdout.clone()
}

#[track_caller]
fn text(root: &Root, output: &str) -> String {
    root.output(output).as_str().expect("a string").to_owned()
}

/// The nodes of a cluster's pods.
#[track_caller]
fn nodes_of(bed: &Testbed, cluster: &str) -> Vec<String> {
    let pods = bed.list(&format!("pods -l rediskube.io/cluster={cluster}"));
    let node = |pod: &serde_json::Value| pod["spec"]["nodeName"].as_str().unwrap().to_owned();
    pods.iter().map(node).collect()
}
