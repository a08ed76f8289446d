//! What a backup says of itself. This is a stored format, and it holds no password.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rediskube_model::backup::{Contents, Format};
use rediskube_model::cluster::Mode;
use rediskube_model::slots::Slots;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const NAME: &str = "manifest.json";
pub const MAX_BYTES: u64 = 16 << 20;
const KIND: &str = "rediskube-backup";
const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub cluster: Origin,
    /// When the shards were cut, by the clock of whoever took the backup.
    pub created: Timestamp,
    /// The release of the provider that took it.
    pub release: String,
    pub pause_ms: u64,
    pub files: Vec<ShardFile>,
    /// False if that release could not read one of the files, which `contents` then leaves out.
    pub is_restorable: bool,
    pub contents: Contents,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub namespace: String,
    pub name: String,
    /// Tells it from an earlier cluster of this name, and from one in another Kubernetes cluster.
    pub uid: Option<String>,
    pub mode: Mode,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardFile {
    pub name: String,
    /// The size and the checksum are those of the compressed file.
    pub bytes: u64,
    pub sha256: String,
    pub keys: u64,
    /// A server may hold stray keys of other slots, which no client sees.
    pub slots: Slots,
    pub rdb_version: Format,
    /// Such as `Redis 8.8.0`.
    pub server: String,
    /// The modules that were loaded, each with its version.
    pub modules: BTreeMap<String, String>,
}

impl Manifest {
    pub fn keys(&self) -> u64 {
        (self.files.iter()).fold(0, |sum, it| it.keys.saturating_add(sum))
    }

    pub fn bytes(&self) -> u64 {
        (self.files.iter()).fold(0, |sum, it| it.bytes.saturating_add(sum))
    }

    pub(crate) fn to_json(&self) -> Vec<u8> {
        let mut fields = json!(self);
        (fields["kind"], fields["version"]) = (KIND.into(), VERSION.into());
        format!("{fields}\n").into_bytes()
    }

    /// The error completes a sentence about the file.
    pub(crate) fn from_json(bytes: &[u8]) -> Result<Self, String> {
        let damaged = |error: serde_json::Error| format!("is damaged: {error}");
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let fields: Value = serde_json::from_slice(bytes).map_err(damaged)?;
        match (fields["kind"].as_str(), fields["version"].as_u64()) {
            (Some(KIND), Some(VERSION)) => {}
            (Some(KIND), Some(version)) if version > VERSION => {
                return Err(format!(
                    "has format version {version}, and this provider reads up to {VERSION}: upgrade the provider"
                ));
            }
            _ => return Err("is not the manifest of one of this provider's backups".into()),
        }
        let manifest: Self = serde_json::from_value(fields).map_err(damaged)?;
        let slots = || manifest.files.iter().map(|it| &it.slots);
        let count: usize = slots().map(Slots::len).sum();
        if slots().sum::<Slots>() != Slots::all() || count != Slots::all().len() {
            return Err("is damaged: its files do not hold every slot once".into());
        }
        // Retention deletes the files that a manifest names.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
        let is_ours = |name: &str| name.starts_with("shard-") && name.chars().all(is_plain);
        match manifest.files.iter().all(|it| is_ours(&it.name)) {
            true => Ok(manifest),
            false => Err("is damaged: it names a file that is not a shard's".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use rediskube_fuzz::{Fuzz, fuzz_tests};

    use super::*;

    /// Every later release must read this.
    const VERSION_1: &str = r#"{
        "kind": "rediskube-backup", "version": 1, "release": "0.1.0",
        "cluster": {"namespace": "default", "name": "a", "uid": "u", "mode": "cluster"},
        "created": "2026-12-29T12:00:00.5Z", "pause_ms": 12, "is_restorable": true,
        "files": [
            {"name": "shard-0.rdb.zst", "bytes": 100, "sha256": "00", "keys": 2, "slots": "0-99",
             "rdb_version": 14, "server": "Redis 8.8.0", "modules": {"vectorset": "1"}},
            {"name": "shard-1.rdb.zst", "bytes": 90, "sha256": "01", "keys": 1, "slots": "100-16383",
             "rdb_version": 11, "server": "Redis 7.2.11", "modules": {}}
        ],
        "contents": {"keys": {"0": 3}, "expiring_keys": 1, "function_libraries": ["lib"],
                     "module_types": ["vectorset"], "memory": [64, 0, 128]}
    }"#;

    fuzz_tests!(manifests: 2000);

    fn manifests(fuzz: Fuzz) {
        fuzz.bytes(&[VERSION_1], |bytes| {
            let read = Manifest::from_json(bytes);
            read.inspect(|it| assert_eq!(Manifest::from_json(&it.to_json()).as_ref(), Ok(it)))
                .is_ok()
        });
    }

    #[test]
    fn version_1_is_read_whole() {
        let manifest = Manifest::from_json(format!("\u{feff}{VERSION_1}").as_bytes()).unwrap();
        assert_eq!((manifest.keys(), manifest.bytes()), (3, 190));
        let written: Value = serde_json::from_slice(&manifest.to_json()).unwrap();
        assert_eq!(written, serde_json::from_str::<Value>(VERSION_1).unwrap());
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        for (old, new, cause) in [
            (r#""version": 1"#, r#""version": 2"#, "upgrade the provider"),
            ("rediskube-backup", "other", "is not the manifest of"),
            ("0-99", "0-98", "every slot once"),
            ("0-99", "0-100", "every slot once"),
            ("shard-1.rdb.zst", "shard-/../../a", "not a shard's"),
            ("]}\n    }", "", "is damaged"),
        ] {
            let error = Manifest::from_json(VERSION_1.replace(old, new).as_bytes()).unwrap_err();
            assert!(error.contains(cause), "{new}: {error}");
        }
    }
}
