//! Where things are: in the checkout, and inside a running testbed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// On the host an empty folder; inside each testbed a private tmpfs with all of its files.
pub const STATE: &str = "/tmp/rediskube-testbed";

/// The provider's package and binary.
pub const PROVIDER: &str = "terraform-provider-rediskube";

/// A path inside the running testbed.
pub fn state(relative: impl AsRef<Path>) -> PathBuf {
    Path::new(STATE).join(relative)
}

/// The administrator's kubeconfig, with a client certificate.
pub fn kubeconfig() -> PathBuf {
    state("kubeconfig")
}

/// A credential: `ca.crt`, or the administrator's `admin.crt`, `admin.key` or `admin.token`.
pub fn pki(file: &str) -> PathBuf {
    state("pki").join(file)
}

/// The contents of a PersistentVolume.
pub fn volume(name: &str) -> PathBuf {
    state("volumes").join(name)
}

/// The network namespace of the outside host, once an order has made that.
pub fn outside_namespace() -> PathBuf {
    state("outside.net")
}

/// The root of the checkout that this code was built from.
pub fn workspace() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.ancestors().nth(2).unwrap_or(manifest)
}

/// A binary of the workspace, from the same Cargo profile as the running program or test.
pub fn built(binary: &str) -> Result<PathBuf> {
    let program = std::env::current_exe().context("cannot find the running program")?;
    let profile = program
        .ancestors()
        .skip(1)
        .find(|folder| !folder.ends_with("deps") && !folder.ends_with("examples"))
        .context("the running program is in no folder")?;
    Ok(profile.join(binary))
}
