//! The documents of the OCI image format, kept by digest as a registry keeps them.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

pub(crate) const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const PLAIN_LAYER: &str = "application/vnd.oci.image.layer.v1.tar";
const GZIP_LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", crate::sha256(bytes))
}

#[derive(Clone, Copy)]
pub enum Compression {
    None,
    Gzip,
}

/// How one document refers to another, or to a layer.
#[derive(Clone)]
pub struct Descriptor {
    pub media_type: &'static str,
    pub digest: String,
    pub size: u64,
}

impl Descriptor {
    pub(crate) fn to_json(&self) -> Value {
        json!({"mediaType": self.media_type, "digest": self.digest, "size": self.size})
    }
}

#[derive(Clone)]
pub struct Layer {
    pub descriptor: Descriptor,
    /// The digest before compression.
    diff_id: String,
    pub(crate) annotations: Option<Value>,
}

impl Layer {
    /// An uncompressed tar file that is kept elsewhere.
    pub fn plain(digest: String, size: u64) -> Self {
        Self {
            diff_id: digest.clone(),
            descriptor: Descriptor {
                media_type: PLAIN_LAYER,
                digest,
                size,
            },
            annotations: None,
        }
    }

    fn to_json(&self) -> Value {
        let mut descriptor = self.descriptor.to_json();
        if let Some(annotations) = &self.annotations {
            descriptor["annotations"] = annotations.clone();
        }
        descriptor
    }
}

/// An image for Linux on one architecture.
pub struct Manifest {
    pub descriptor: Descriptor,
    pub(crate) architecture: String,
    pub(crate) config: Descriptor,
    pub(crate) layers: Vec<Layer>,
}

#[derive(Clone)]
pub struct Blob {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

/// By digest.
#[derive(Default)]
pub struct Blobs(pub BTreeMap<String, Blob>);

impl Blobs {
    pub(crate) fn add_layer(&mut self, tar: Vec<u8>, compression: Compression) -> Result<Layer> {
        Ok(match compression {
            Compression::None => {
                let Descriptor { digest, size, .. } = self.add(PLAIN_LAYER, tar);
                Layer::plain(digest, size)
            }
            Compression::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(&tar)?;
                Layer {
                    descriptor: self.add(GZIP_LAYER, encoder.finish()?),
                    diff_id: digest(&tar),
                    annotations: None,
                }
            }
        })
    }

    /// `settings` has the entrypoint, the user and the like, under the format's names.
    pub fn add_manifest(
        &mut self,
        architecture: &str,
        settings: &Value,
        layers: Vec<Layer>,
    ) -> Manifest {
        let diff_ids: Vec<_> = layers.iter().map(|it| &it.diff_id).collect();
        let config = json!({
            // The same files must give the same digest.
            "created": "1970-01-01T00:00:00Z",
            "architecture": architecture,
            "os": "linux",
            "config": settings,
            "rootfs": {"type": "layers", "diff_ids": diff_ids},
        });
        let config = self.add(CONFIG, config.to_string().into());
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": config.to_json(),
            "layers": Vec::from_iter(layers.iter().map(Layer::to_json)),
        });
        Manifest {
            descriptor: self.add(MANIFEST, manifest.to_string().into()),
            architecture: architecture.into(),
            config,
            layers,
        }
    }

    pub(crate) fn add_index(&mut self, manifests: &[Manifest], annotations: &Value) -> Descriptor {
        let entries = manifests.iter().map(|manifest| {
            let mut entry = manifest.descriptor.to_json();
            entry["platform"] = json!({"os": "linux", "architecture": manifest.architecture});
            entry
        });
        let index = json!({
            "schemaVersion": 2,
            "mediaType": INDEX,
            "manifests": Vec::from_iter(entries),
            "annotations": annotations,
        });
        self.add(INDEX, index.to_string().into())
    }

    fn add(&mut self, media_type: &'static str, bytes: Vec<u8>) -> Descriptor {
        let (digest, size) = (digest(&bytes), bytes.len() as u64);
        self.0.insert(digest.clone(), Blob { media_type, bytes });
        Descriptor {
            media_type,
            digest,
            size,
        }
    }
}
