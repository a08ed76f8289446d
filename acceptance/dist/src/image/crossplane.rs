//! The Crossplane package: the image, set to run the controller, and a layer with `package.yaml`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{ENTRYPOINT, Image, REPOSITORY, TarFile, labels, settings};
use crate::VERSION;
use crate::oci::{Blobs, Compression};

/// With the value `base`, it marks the one layer that Crossplane's package manager reads.
const ANNOTATION: &str = "io.crossplane.xpkg";

pub fn file_name() -> String {
    format!("{REPOSITORY}_{VERSION}.xpkg")
}

/// An archive like the image's, with every `*.crd.yaml` of the folder `schemas`.
pub fn package(image: &Image, schemas: &Path) -> Result<Vec<u8>> {
    let stream = [vec![provider()], definitions(schemas)?].concat();
    let mut tar = TarFile::new();
    tar.add("package.yaml", 0o644, stream.join("---\n").as_bytes())?;
    let mut blobs = Blobs::default();
    let mut base = blobs.add_layer(tar.finish()?, Compression::Gzip)?;
    base.annotations = Some(json!({ANNOTATION: "base"}));

    let mut settings = settings();
    // Not in `Cmd`, which the arguments of a DeploymentRuntimeConfig would replace.
    settings["Entrypoint"] = json!([ENTRYPOINT, "controller"]);
    // Docker's format has no annotations, so Crossplane's tools restore them from this label.
    settings["Labels"][format!("{ANNOTATION}:{}", base.descriptor.digest)] = json!("base");

    let mut manifests = Vec::new();
    for manifest in &image.manifests {
        let mut layers = manifest.layers.clone();
        for digest in layers.iter().map(|it| &it.descriptor.digest) {
            (blobs.0).insert(digest.clone(), image.blobs.0[digest].clone());
        }
        layers.push(base.clone());
        manifests.push(blobs.add_manifest(&manifest.architecture, &settings, layers));
    }
    let package = Image {
        index: blobs.add_index(&manifests, &labels()),
        blobs,
        manifests,
    };
    // Those tools take a file to hold one image.
    package.archive_as(&format!("{REPOSITORY}-crossplane"), 1)
}

/// As JSON, which is YAML too.
fn provider() -> String {
    let provider = json!({
        "apiVersion": "meta.pkg.crossplane.io/v1",
        "kind": "Provider",
        "metadata": {
            "name": REPOSITORY,
            "annotations": {
                "meta.crossplane.io/description": "Runs Redis and Valkey on Kubernetes.",
                "meta.crossplane.io/license": env!("CARGO_PKG_LICENSE"),
            },
        },
        // RedisCluster is namespaced, and no earlier version composes such a kind.
        "spec": {"crossplane": {"version": ">=v2.0.0-0"}},
    });
    format!("{provider:#}\n")
}

fn definitions(schemas: &Path) -> Result<Vec<String>> {
    let unreadable = |path: &Path| format!("cannot read {}", path.display());
    let mut files = Vec::new();
    for entry in fs::read_dir(schemas).with_context(|| unreadable(schemas))? {
        files.push(entry?.path());
    }
    files.retain(|it| it.to_string_lossy().ends_with(".crd.yaml"));
    files.sort();
    ensure!(!files.is_empty(), "{} has no *.crd.yaml", schemas.display());
    let texts = files.iter().map(|file| {
        let text = fs::read_to_string(file).with_context(|| unreadable(file))?;
        // A checkout on any system must give the same bytes.
        Ok(text.replace("\r\n", "\n"))
    });
    texts.collect()
}
