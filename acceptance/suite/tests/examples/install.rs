//! From a binary or a release's files to a provider that plain `init` finds.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rediskube_acceptance::{Cli, Root, Testbed, paths, run, scenario};
use serde_json::Value;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PLATFORM: &str = if cfg!(target_arch = "aarch64") {
    "linux_arm64"
} else {
    "linux_amd64"
};
const CLUSTER: &str = r#"resource "rediskube_cluster" "c" { name = "c" }"#;

/// A new home folder, after `install`.
fn home_with(bed: &Testbed, binary: &Path) -> PathBuf {
    let home = bed.folder();
    run(Command::new(binary).arg("install").env("HOME", &home)).succeeds();
    home
}

#[track_caller]
fn finds_and_plans(root: &Root) {
    root.write(CLUSTER).init().succeeds();
    root.plan().has_changes().says("Plan for default/c");
}

fn plain_init_works(bed: &Testbed, clis: [Cli; 2], home: &Path) {
    for cli in clis {
        finds_and_plans(
            &bed.empty_root(cli)
                .with_env("HOME", home)
                .without_env("TF_CLI_CONFIG_FILE"),
        );
    }
}

/// `provider::plugin` does the same with the newest.
#[test]
fn the_oldest_clis_find_an_installed_provider() {
    scenario("one-node").without_agent().run(|bed| {
        plain_init_works(bed, Cli::OLDEST, &home_with(bed, paths::PROVIDER.as_ref()));
    });
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn a_release_installs_from_its_zip_and_serves_as_a_mirror() {
    scenario("one-node").without_agent().run(|bed| {
        let (dist, unpacked) = (bed.folder(), bed.folder());
        let tool = |program: &str, args: &[&str]| {
            run(Command::new(program).args(args).current_dir(&dist)).succeeds();
        };
        // Compressing the symbols would take most of the test.
        let provider = paths::built(paths::PROVIDER).unwrap();
        tool("strip", &["-o", "stripped", provider.to_str().unwrap()]);
        fs::write(dist.join("notices"), "theirs").unwrap();
        let packager = paths::built("rediskube-dist").unwrap();
        tool(
            packager.to_str().unwrap(),
            &[".", "notices", &format!("{PLATFORM}=stripped")],
        );

        let prefix = format!("{}_{VERSION}", paths::PROVIDER);
        tool(
            "sha256sum",
            &["--check", "--strict", &format!("{prefix}_SHA256SUMS")],
        );
        tool(
            "unzip",
            &[
                &format!("{prefix}_{PLATFORM}.zip"),
                "-d",
                unpacked.to_str().unwrap(),
            ],
        );
        let notices = fs::read(unpacked.join("THIRD-PARTY-NOTICES"));
        assert_eq!(notices.unwrap(), b"theirs");
        let home = home_with(
            bed,
            &unpacked.join(format!("{}_v{VERSION}", paths::PROVIDER)),
        );
        fs::remove_dir_all(unpacked).unwrap();
        plain_init_works(bed, Cli::BOTH, &home);

        as_a_mirror(bed, &dist.join("mirror"));
    });
}

/// A network mirror's index must hold the hash that the CLIs work out.
fn as_a_mirror(bed: &Testbed, mirror: &Path) {
    let index = mirror.join(format!(
        "terraform.local/rediskube/rediskube/{VERSION}.json"
    ));
    let index: Value = serde_json::from_slice(&fs::read(index).unwrap()).unwrap();
    let hash = index["archives"][PLATFORM]["hashes"][0].as_str().unwrap();
    for cli in Cli::BOTH {
        let root = bed.empty_root(cli);
        root.write_file(
            "rc",
            &format!("provider_installation {{\nfilesystem_mirror {{\npath = {mirror:?}\n}}\n}}"),
        );
        finds_and_plans(&root.with_env("TF_CLI_CONFIG_FILE", root.folder().join("rc")));
        let lock = fs::read_to_string(root.folder().join(".terraform.lock.hcl")).unwrap();
        assert!(lock.contains(hash), "{hash} is not in {lock}");
    }
}
