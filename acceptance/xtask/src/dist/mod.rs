//! `cargo xtask dist`.

mod notices;

use std::env::consts::{ARCH, OS};

use anyhow::Result;

use crate::{Build, cargo, step};

const PROVIDER: &str = "terraform-provider-rediskube";

/// Each of `builds` is `OS_ARCH=BINARY`. With none, this machine's is built.
pub fn dist(builds: &[&str]) -> Result<()> {
    let release = Build::RELEASE;
    let binary = release.binary(PROVIDER)?;
    let folder = binary.ancestors().nth(2).unwrap_or(&binary).join("dist");
    let notices = folder.with_file_name("third-party-notices");
    std::fs::write(&notices, notices::gather()?)?;
    let mut package = cargo();
    package
        .args(["run", "--quiet", "--package", "rediskube-dist", "--"])
        .args([&folder, &notices]);
    if builds.is_empty() {
        // Without the rest of the workspace, whose tests switch on features of the dependencies.
        step(
            "Build",
            cargo().args(["build", "--release", "--locked", "--package", PROVIDER]),
        )?;
        package.arg(format!("{}={}", platform(), binary.display()));
    }
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    for build in builds {
        // The packager runs in the workspace, and not in the caller's folder.
        match build.split_once('=') {
            Some((platform, binary)) => package.arg(format!(
                "{platform}={}",
                std::path::absolute(binary)?.display()
            )),
            None => package.arg(build),
        };
    }
    step("Package", &mut package)
}

fn platform() -> String {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    format!("{os}_{arch}")
}
