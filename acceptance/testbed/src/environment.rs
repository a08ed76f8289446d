//! What a command in the testbed finds: programs, credentials and this build of the provider.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{paths, tools};

const INSIDE: &str = "REDISKUBE_INSIDE_TESTBED";

/// Whether a testbed started this process.
pub fn is_inside() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// Writes the files that [`command`] refers to.
pub(crate) fn prepare() -> Result<()> {
    let provider = paths::built(paths::PROVIDER)?;
    tools::link_programs(&paths::state("bin"))?;
    symlink(&provider, paths::state("bin").join(paths::PROVIDER))?;

    let version = env!("CARGO_PKG_VERSION");
    let arch = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let mirror = paths::state("mirror");
    let package = mirror.join(format!(
        "terraform.local/rediskube/rediskube/{version}/linux_{arch}"
    ));
    fs::create_dir_all(&package)?;
    // A launcher keeps lock files valid across builds, and spares each run hashing a debug binary.
    let launcher = package.join(format!("{}_v{version}", paths::PROVIDER));
    let script = format!(
        "#!/bin/sh\nexec {}/bin/{} \"$@\"\n",
        paths::STATE,
        paths::PROVIDER
    );
    fs::write(&launcher, script)?;
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755))?;
    let config = format!(
        "provider_installation {{\n  filesystem_mirror {{\n    path = \"{}\"\n  }}\n}}\n",
        mirror.display()
    );
    Ok(fs::write(paths::state("terraform.rc"), config)?)
}

/// A command that sees this testbed and no other cluster.
pub(crate) fn command(argv: &[String]) -> Result<Command> {
    let (program, args) = argv.split_first().context("no command was given")?;
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(points_elsewhere) {
            command.env_remove(name);
        }
    }
    let inherited = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let path = [paths::state("bin")]
        .into_iter()
        .chain(std::env::split_paths(&inherited));
    command
        .args(args)
        .env(INSIDE, "1")
        .env("PATH", std::env::join_paths(path)?)
        .env("KUBECONFIG", paths::kubeconfig())
        .env("KUBECACHEDIR", paths::state("kubectl-cache"))
        .env("TF_CLI_CONFIG_FILE", paths::state("terraform.rc"))
        .env("CHECKPOINT_DISABLE", "1");
    Ok(command)
}

fn points_elsewhere(variable: &str) -> bool {
    let proxies = ["http_proxy", "https_proxy", "all_proxy"];
    variable.starts_with("KUBE_")
        || variable.starts_with("KUBERNETES_")
        || variable == "TF_PLUGIN_CACHE_DIR"
        || proxies
            .iter()
            .any(|proxy| variable.eq_ignore_ascii_case(proxy))
}
