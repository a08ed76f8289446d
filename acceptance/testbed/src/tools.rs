//! The pinned programs that the testbed runs, and their installation from conda-forge.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::paths;

/// A conda-forge package. Each has a folder of its own, since the engines conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Package {
    pub name: &'static str,
    pub version: &'static str,
}

const fn package(name: &'static str, version: &'static str) -> Package {
    Package { name, version }
}

/// These two come from Debian's packages `haproxy` and `prometheus-redis-exporter`.
pub const HAPROXY: &str = "/usr/sbin/haproxy";
pub const EXPORTER: &str = "/usr/bin/prometheus-redis-exporter";
/// From Debian's package `promtool` or, before that was split off, `prometheus`. conda-forge has none.
pub const PROMTOOL: &str = "/usr/bin/promtool";

pub const ETCD: Package = package("etcd", "3.4.16");
pub const KUBERNETES: Package = package("kubernetes-server", "1.34.3");
pub const OLDEST_KUBERNETES: Package = package("kubernetes-server", "1.29.4");
/// Only real nodes need it.
pub const COREDNS: Package = package("coredns", "1.8.4");
/// Only the long set needs it. It brings its own Python.
pub const REDIS_PY: Package = package("redis-py", "7.4.0");
pub const KUBECTL: Package = package("kubernetes-client", "1.34.3");
pub const TERRAFORM: Package = package("terraform", "1.15.5");
pub const OPENTOFU: Package = package("opentofu", "1.11.5");
pub const OLDEST_TERRAFORM: Package = package("terraform", "1.3.9");
pub const OLDEST_OPENTOFU: Package = package("opentofu", "1.9.1");
pub const ACTIONLINT: Package = package("actionlint", "1.7.12");
pub const BUBBLEWRAP: Package = package("bubblewrap", "0.11.1");
pub const CARGO_DENY: Package = package("cargo-deny", "0.19.0");
pub const HELM: Package = package("kubernetes-helm", "4.1.3");
/// Argo CD's interpreter implements this version of the language.
pub const LUA: Package = package("lua", "5.1.5");
pub const LUA_LANGUAGE_SERVER: Package = package("lua-language-server", "3.17.1");
pub const SELENE: Package = package("selene", "0.29.0");
pub const MINIO: Package = package("minio-server", "2025.01.20.14.49.07");
pub const SHELLCHECK: Package = package("shellcheck", "0.11.0");
pub const TRAEFIK: Package = package("traefik", "3.7.1");
/// Newest first.
pub const REDIS: [Package; 3] = [
    package("redis-server", "8.8.0"),
    package("redis-server", "7.2.11"),
    package("redis-server", "6.2.6"),
];
/// Newest first.
pub const VALKEY: [Package; 1] = [package("valkey-server", "9.1.0")];

/// The programs that users and tests find on PATH. `NAME-oldest` is the package's `NAME`.
const ON_PATH: [(Package, &str); 14] = [
    (KUBECTL, "kubectl"),
    (TERRAFORM, "terraform"),
    (OPENTOFU, "tofu"),
    (OLDEST_TERRAFORM, "terraform-oldest"),
    (OLDEST_OPENTOFU, "tofu-oldest"),
    (ACTIONLINT, "actionlint"),
    (CARGO_DENY, "cargo-deny"),
    (HELM, "helm"),
    (LUA_LANGUAGE_SERVER, "lua-language-server"),
    (SELENE, "selene"),
    (SHELLCHECK, "shellcheck"),
    (REDIS[0], "redis-cli"),
    (REDIS[0], "redis-benchmark"),
    (VALKEY[0], "valkey-cli"),
];

/// Written last, so that an interrupted installation is started over.
const COMPLETE: &str = ".installed";

fn all() -> impl Iterator<Item = Package> {
    [
        ETCD, KUBERNETES, KUBECTL, TERRAFORM, OPENTOFU, BUBBLEWRAP, HELM, SHELLCHECK,
    ]
    .into_iter()
    .chain([
        OLDEST_KUBERNETES,
        OLDEST_TERRAFORM,
        OLDEST_OPENTOFU,
        ACTIONLINT,
        CARGO_DENY,
        MINIO,
        LUA,
        LUA_LANGUAGE_SERVER,
        SELENE,
        TRAEFIK,
    ])
    .chain(REDIS)
    .chain(VALKEY)
}

/// `$REDISKUBE_TOOLS`, or `.tools` in the checkout.
pub fn folder() -> PathBuf {
    match std::env::var_os("REDISKUBE_TOOLS").filter(|folder| !folder.is_empty()) {
        Some(folder) => paths::workspace().join(folder),
        None => paths::workspace().join(".tools"),
    }
}

impl Package {
    pub fn prefix(self) -> PathBuf {
        folder().join(format!("{}-{}", self.name, self.version))
    }

    pub fn program(self, name: &str) -> PathBuf {
        self.prefix()
            .join("bin")
            .join(name.trim_end_matches("-oldest"))
    }

    /// For a package that few tests need. A testbed has no network, so call it before one starts.
    pub fn install(self) -> Result<()> {
        if !self.is_installed() {
            install_missing([self].into_iter())?;
        }
        Ok(())
    }

    fn is_installed(self) -> bool {
        self.prefix().join(COMPLETE).exists()
    }
}

/// Says so, past the harness's capture, when a test must be skipped.
pub fn is_installed(program: &str) -> bool {
    let exists = Path::new(program).exists();
    if !exists {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("SKIPPED {test}: {program} is not installed\n").as_bytes(),
        );
    }
    exists
}

/// Fails unless every package is there.
pub fn check() -> Result<()> {
    match all().find(|package| !package.is_installed()) {
        Some(missing) => bail!(
            "{} {} is not installed in {}: run `cargo xtask tools`",
            missing.name,
            missing.version,
            folder().display()
        ),
        None => Ok(()),
    }
}

/// Installs what is missing, and returns a folder with links to the everyday programs.
pub fn install() -> Result<PathBuf> {
    let folder = folder();
    let links = folder.join("bin");
    let is_linked = |(package, name): &(Package, &str)| {
        fs::read_link(links.join(name)).is_ok_and(|target| target == package.program(name))
    };
    if check().is_ok() && ON_PATH.iter().all(is_linked) {
        return Ok(links);
    }
    let _lock = install_missing(all())?;
    link_programs(&links)?;
    Ok(links)
}

/// Returns the lock that keeps other installations out.
pub(crate) fn install_missing(packages: impl Iterator<Item = Package>) -> Result<File> {
    let folder = folder();
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let lock = File::create(folder.join(".lock"))?;
    if lock.try_lock().is_err() {
        eprintln!("Waiting for another installation into {}", folder.display());
        lock.lock()?;
    }
    let missing: Vec<_> = packages.filter(|package| !package.is_installed()).collect();
    for (done, package) in missing.iter().enumerate() {
        let Package { name, version } = package;
        eprintln!(
            "Installing {name} {version} ({} of {})",
            done + 1,
            missing.len()
        );
        install_one(*package).with_context(|| format!("cannot install {name} {version}"))?;
    }
    Ok(lock)
}

/// Fills `folder` with links to the everyday programs.
pub(crate) fn link_programs(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for (package, name) in ON_PATH {
        let fresh = folder.join(".new");
        let _ = fs::remove_file(&fresh);
        std::os::unix::fs::symlink(package.program(name), &fresh)?;
        fs::rename(&fresh, folder.join(name))?;
    }
    Ok(())
}

fn install_one(package: Package) -> Result<()> {
    let prefix = package.prefix();
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    // A shell that has activated one of them may know it only as a function, and by these variables.
    let activated = ["MAMBA_EXE", "CONDA_EXE"]
        .into_iter()
        .filter_map(std::env::var_os);
    for installer in ["micromamba", "mamba", "conda"]
        .map(Into::into)
        .into_iter()
        .chain(activated)
    {
        let result = Command::new(&installer)
            .args(["create", "--yes", "--quiet", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(&prefix)
            .arg(format!("{}=={}", package.name, package.version))
            .stdin(Stdio::null())
            .output();
        let output = match result {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            other => other?,
        };
        ensure!(
            output.status.success(),
            "{} failed:\n{}{}",
            installer.display(),
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr)
        );
        return Ok(fs::write(prefix.join(COMPLETE), "")?);
    }
    bail!("none of micromamba, mamba and conda is on PATH")
}
