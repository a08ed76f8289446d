//! What a command in the testbed finds: programs, credentials and this build of the provider.

use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{paths, tools};

const INSIDE: &str = "REDISKUBE_INSIDE_TESTBED";
const ADDRESS: &str = "address";
/// How the variables begin that hold this machine's logins to object storage.
const CLOUDS: [&str; 3] = ["AWS_", "AZURE_", "GOOGLE_"];

/// Whether a testbed started this process.
pub fn is_inside() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// Where pods reach a server that a command of the testbed runs.
pub fn own_address() -> Result<IpAddr> {
    Ok(fs::read_to_string(paths::state(ADDRESS))?.parse()?)
}

pub(crate) fn record_own_address(address: IpAddr) -> Result<()> {
    Ok(fs::write(paths::state(ADDRESS), address.to_string())?)
}

/// This machine's, as Go calls it.
pub(crate) fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

/// Writes the files that [`with_programs`] refers to.
pub(crate) fn prepare(folder: &Path) -> Result<()> {
    let provider = paths::built(paths::PROVIDER)?;
    tools::link_programs(&folder.join("bin"))?;
    symlink(&provider, folder.join("bin").join(paths::PROVIDER))?;

    let version = env!("CARGO_PKG_VERSION");
    let arch = architecture();
    let mirror = folder.join("mirror");
    let package = mirror.join(format!(
        "terraform.local/rediskube/rediskube/{version}/linux_{arch}"
    ));
    fs::create_dir_all(&package)?;
    // A launcher keeps lock files valid across builds, and spares each run hashing a debug binary.
    let launcher = package.join(format!("{}_v{version}", paths::PROVIDER));
    let script = format!(
        "#!/bin/sh\nexec '{}/bin/{}' \"$@\"\n",
        folder.display(),
        paths::PROVIDER
    );
    fs::write(&launcher, script)?;
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755))?;
    let config = format!(
        "provider_installation {{\n  filesystem_mirror {{\n    path = \"{}\"\n  }}\n}}\n",
        mirror.display()
    );
    Ok(fs::write(folder.join("terraform.rc"), config)?)
}

/// A command that sees this testbed, and no other cluster or cloud.
pub(crate) fn command(argv: &[String]) -> Result<Command> {
    let mut command = with_programs(paths::STATE.as_ref(), argv)?;
    for proxy in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        command.env_remove(proxy).env_remove(proxy.to_uppercase());
    }
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if CLOUDS.iter().any(|prefix| text.starts_with(prefix)) {
            command.env_remove(&name);
        }
    }
    command
        .env(INSIDE, "1")
        .env("KUBECONFIG", paths::kubeconfig());
    Ok(command)
}

/// A command with a testbed's programs and provider, kept in `folder`, that sees the cluster which
/// `KUBECONFIG` names.
pub fn command_outside(folder: &Path, argv: &[String]) -> Result<Command> {
    ensure!(
        std::env::var_os("KUBECONFIG").is_some_and(|files| !files.is_empty()),
        "KUBECONFIG is not set, and the tests never fall back on ~/.kube/config"
    );
    tools::check()?;
    prepare(folder)?;
    with_programs(folder, argv)
}

fn with_programs(folder: &Path, argv: &[String]) -> Result<Command> {
    let (program, args) = argv.split_first().context("no command was given")?;
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(points_elsewhere) {
            command.env_remove(name);
        }
    }
    let inherited = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let path = [folder.join("bin")]
        .into_iter()
        .chain(std::env::split_paths(&inherited));
    command
        .args(args)
        .env("PATH", std::env::join_paths(path)?)
        .env("KUBECACHEDIR", folder.join("kubectl-cache"))
        .env("TF_CLI_CONFIG_FILE", folder.join("terraform.rc"))
        .env("CHECKPOINT_DISABLE", "1");
    Ok(command)
}

fn points_elsewhere(variable: &str) -> bool {
    variable.starts_with("KUBE_")
        || variable.starts_with("KUBERNETES_")
        || variable == "TF_PLUGIN_CACHE_DIR"
}
