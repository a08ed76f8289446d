//! Builds the node image and the layers of the pods' images, once for each version of their recipe.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use nix::unistd::{getgid, getuid};
use rediskube_dist::oci::digest;
use testcontainers::bollard::query_parameters::CreateImageOptions;
use testcontainers::bollard::{Docker, body_full};
use testcontainers::core::Mount;
use testcontainers::runners::AsyncRunner;
use testcontainers::{GenericImage, ImageExt};

use super::engine::{is_missing, read_only};
use crate::{image, tools};

const ROOTS: &str = include_str!("roots.sh");
const LAYERS: &str = include_str!("layers.sh");
const NODE: &str = "rediskube-node";

pub(super) struct Images {
    version: String,
}

impl Images {
    pub fn current() -> Self {
        let engines: Vec<_> = image::engines().collect();
        let recipe = digest(format!("{ROOTS}{LAYERS}{engines:?}").as_bytes());
        Self {
            version: recipe["sha256:".len()..][..12].into(),
        }
    }

    /// Has `NAME.tar` and `NAME.sha256` for each layer.
    pub fn folder(&self) -> PathBuf {
        tools::folder().join(format!("images-{}", self.version))
    }

    pub fn node(&self) -> GenericImage {
        GenericImage::new(NODE, &self.version)
    }

    pub fn have_roots(&self) -> bool {
        self.folder().join(".roots").exists()
    }

    pub async fn build(&self, engine: &Docker) -> Result<()> {
        let folder = self.folder();
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join(".lock"))?;
        lock.lock()?;
        if !self.have_roots() {
            eprintln!("Building the node image from Debian's packages");
            let mut roots = Command::new("sh");
            roots.args(["-c", ROOTS, "roots.sh"]).arg(&folder);
            let status = roots.stdin(Stdio::null()).status()?;
            ensure!(status.success(), "mmdebstrap could not build it");
            fs::write(folder.join(".roots"), "")?;
        }
        match engine
            .inspect_image(&format!("{NODE}:{}", self.version))
            .await
        {
            Err(error) if is_missing(&error) => self.import_node(engine).await?,
            found => drop(found?),
        }
        if !folder.join(".layers").exists() {
            self.make_layers()
                .await
                .context("cannot build the layers")?;
            fs::write(folder.join(".layers"), "")?;
        }
        Ok(())
    }

    async fn import_node(&self, engine: &Docker) -> Result<()> {
        let options = CreateImageOptions {
            from_src: Some("-".into()),
            repo: Some(NODE.into()),
            tag: Some(self.version.clone()),
            ..CreateImageOptions::default()
        };
        let root = body_full(fs::read(self.folder().join("node.tar"))?.into());
        let progress = engine.create_image(Some(options), Some(root), None);
        progress.try_collect::<Vec<_>>().await?;
        Ok(())
    }

    async fn make_layers(&self) -> Result<()> {
        let owner = format!("{}:{}", getuid(), getgid());
        let start = ["sh", "-c", LAYERS, "layers.sh", &owner].map(String::from);
        let prefixes = image::engines().map(|it| it.prefix().display().to_string());
        let folder = self.folder().display().to_string();
        let container = (self.node().with_cmd(start.into_iter().chain(prefixes)))
            .with_network("none")
            .with_mount(read_only(&tools::folder()))
            .with_mount(Mount::bind_mount(folder, "/layers"))
            .with_working_dir("/layers")
            .start()
            .await?;
        let mut errors = Vec::new();
        tokio::io::copy(&mut container.stderr(true), &mut errors).await?;
        let code = super::engine::exit_code(&container).await?;
        ensure!(code == 0, "{}", String::from_utf8_lossy(&errors).trim());
        Ok(())
    }
}
