//! The plugin's process: installing, stored state, and stopping.

use std::fs;
use std::process::Command;

use rediskube_acceptance::{Cli, Root, Signal, Testbed, paths, run, wait_until};
use serde_json::{Value, json};

use crate::loopback::Server;
use crate::{CATALOG, on_three_zones};

#[test]
fn the_plugin_installs_upgrades_and_stops() {
    on_three_zones(|bed| {
        for cli in Cli::BOTH {
            let root = installed(bed, cli);
            stored_states(&root);
            interruptions(&root);
        }
    });
}

/// With no CLI configuration, so that only the home folder has the provider.
fn installed(bed: &Testbed, cli: Cli) -> Root {
    let home = bed.folder();
    run(Command::new(paths::PROVIDER)
        .arg("install")
        .env("HOME", &home))
    .succeeds();
    let root = bed
        .empty_root(cli)
        .with_env("HOME", home)
        .without_env("TF_CLI_CONFIG_FILE");
    root.write(CATALOG).init().succeeds();
    root
}

fn stored_states(root: &Root) {
    root.apply().succeeds();
    let file = root.folder().join("terraform.tfstate");
    let mut state: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let mut store = |version: u32| {
        let pool = &mut state["resources"][0]["instances"][0];
        pool["schema_version"] = json!(version);
        pool["attributes"]["since_removed"] = json!(true);
        pool["attributes"].as_object_mut().unwrap().remove("zones");
        fs::write(&file, state.to_string()).unwrap();
    };
    store(99);
    root.plan().fails().says("newer provider");
    store(0);
    // A folder too long for a socket's path makes the plugin listen on TCP.
    let deep = root.folder().join("x".repeat(120));
    fs::create_dir(&deep).unwrap();
    root.with_env("TMPDIR", deep).plan().is_empty_plan();
    root.destroy().succeeds();
}

fn interruptions(root: &Root) {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let server = Server::silent();
        let plan = root
            .with_env("KUBE_HOST", format!("http://{}", server.address))
            .spawn(&["plan"]);
        wait_until("the provider to call", || server.callers() > 0);
        assert!(plugins(root) > 0);
        if signal == Signal::SIGINT {
            plan.signal_group(signal);
            plan.wait()
                .fails()
                .says("Error: Interrupted")
                .never_says("no answer");
        } else {
            plan.signal(signal);
            plan.wait().exits(137);
        }
        wait_until("the provider to exit", || plugins(root) == 0);
    }
}

/// How many provider processes run in the root's folder.
fn plugins(root: &Root) -> usize {
    let is_plugin = |process: &fs::DirEntry| {
        let link = |name| fs::read_link(process.path().join(name)).unwrap_or_default();
        link("cwd") == root.folder() && link("exe").to_string_lossy().contains(paths::PROVIDER)
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter(is_plugin)
        .count()
}
