//! The image of the provider's binary, made with no container engine. The same binaries give the same bytes.

pub mod crossplane;
mod linking;
mod root;
mod tar_file;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::oci::{self, Blobs, Compression, Descriptor, Manifest};
use crate::{NOTICES, VERSION};
pub use root::{ENTRYPOINT, Source, root};
use tar_file::TarFile;

pub const REPOSITORY: &str = "rediskube";
/// Both the user and the group. Only a number lets a kubelet check `runAsNonRoot`.
pub const USER: u16 = 65532;

pub fn archive_name() -> String {
    format!("{REPOSITORY}_{VERSION}_oci.tar")
}

/// One index, with a manifest for each architecture.
pub struct Image {
    pub index: Descriptor,
    pub blobs: Blobs,
    manifests: Vec<Manifest>,
}

impl Image {
    /// Each build is an architecture, as Go calls it, and a binary for Linux on that.
    pub fn build(
        builds: &[(&str, &Path)],
        notices: &[u8],
        compression: Compression,
    ) -> Result<Self> {
        let sorted: BTreeMap<_, _> = builds.iter().copied().collect();
        ensure!(
            sorted.len() == builds.len(),
            "an architecture is named twice"
        );
        let settings = settings();
        let (mut blobs, mut manifests) = (Blobs::default(), Vec::new());
        for (architecture, binary) in sorted {
            let layer = blobs.add_layer(layer(architecture, binary, notices)?, compression)?;
            manifests.push(blobs.add_manifest(architecture, &settings, vec![layer]));
        }
        Ok(Self {
            index: blobs.add_index(&manifests, &labels()),
            blobs,
            manifests,
        })
    }

    /// An OCI layout in a tar file, which `docker load` reads too.
    pub fn archive(&self) -> Result<Vec<u8>> {
        self.archive_as(REPOSITORY, self.manifests.len())
    }

    /// Readers of Docker's format see only the first `for_docker` architectures.
    fn archive_as(&self, repository: &str, for_docker: usize) -> Result<Vec<u8>> {
        let mut tagged = self.index.to_json();
        tagged["annotations"] = json!({
            "org.opencontainers.image.ref.name": VERSION,
            "io.containerd.image.name": format!("docker.io/library/{repository}:{VERSION}"),
        });
        let index = json!({"schemaVersion": 2, "mediaType": oci::INDEX, "manifests": [tagged]});
        let mut tar = TarFile::new();
        for (name, document) in [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            ("index.json", index),
            (
                "manifest.json",
                self.list_for_docker(repository, for_docker),
            ),
        ] {
            tar.add(name, 0o644, document.to_string().as_bytes())?;
        }
        for (digest, blob) in &self.blobs.0 {
            tar.add(&blob_path(digest), 0o644, &blob.bytes)?;
        }
        tar.finish()
    }

    /// Docker's own store knows no index, so each architecture gets a tag, and the first the plain one too.
    fn list_for_docker(&self, repository: &str, count: usize) -> Value {
        let plain = format!("{repository}:{VERSION}");
        let entries = self.manifests.iter().enumerate().map(|(place, manifest)| {
            let mut tags = vec![format!("{plain}-{}", manifest.architecture)];
            tags.extend((place == 0).then(|| plain.clone()));
            let layers = manifest.layers.iter();
            json!({
                "Config": blob_path(&manifest.config.digest),
                "RepoTags": tags,
                "Layers": Vec::from_iter(layers.map(|it| blob_path(&it.descriptor.digest))),
            })
        });
        entries.take(count).collect()
    }
}

fn layer(architecture: &str, binary: &Path, notices: &[u8]) -> Result<Vec<u8>> {
    let mut tar = TarFile::new();
    tar.add(&format!("/licenses/{NOTICES}"), 0o644, notices)?;
    for (path, source) in root(architecture, binary)? {
        match source {
            Source::Data(bytes) => tar.add(&path, 0o644, &bytes)?,
            Source::Program(file) => {
                let bytes = std::fs::read(&file)
                    .with_context(|| format!("cannot read {}", file.display()))?;
                tar.add(&path, 0o755, &bytes)?;
            }
        }
    }
    tar.finish()
}

fn settings() -> Value {
    json!({
        "Entrypoint": [ENTRYPOINT],
        "User": format!("{USER}:{USER}"),
        "Env": ["PATH=/usr/local/bin"],
        "WorkingDir": "/",
        "Labels": labels(),
    })
}

fn labels() -> Value {
    json!({
        "org.opencontainers.image.title": REPOSITORY,
        "org.opencontainers.image.description": "The command line of rediskube, which runs Redis and Valkey on Kubernetes",
        "org.opencontainers.image.version": VERSION,
        "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
    })
}

fn blob_path(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}
