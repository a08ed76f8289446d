//! The arguments that the soak varies, and whether a running cluster has them.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use rediskube_acceptance::{Cache, Testbed, eventually};
use serde_json::{Value, json};

use crate::tls;

/// The scenario's own, and one that the soak adds.
pub const CLASSES: [&str; 2] = ["standard", "other"];
/// Shorter than the default, so that rounds are.
const FAILURE_TIMEOUT_MS: u32 = 3000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    Cluster,
    Sentinel,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cluster => "cluster",
            Self::Sentinel => "sentinel",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image(pub &'static str);

impl FromStr for Image {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.to_owned().leak()))
    }
}

/// These know only the versions that the testbed has.
impl Image {
    pub fn is_valkey(self) -> bool {
        self.0.starts_with("valkey")
    }

    pub fn has_functions(self) -> bool {
        !self.0.starts_with("redis:6")
    }

    pub fn announces_names(self) -> bool {
        !self.0.starts_with("redis:6")
    }

    pub fn moves_atomically(self) -> bool {
        !self.0.starts_with("redis:6") && !self.0.starts_with("redis:7")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub mode: Mode,
    pub image: Image,
    pub shards: usize,
    pub replicas: usize,
    pub sentinels: usize,
    /// Of `slowlog-max-len`, which changes live.
    pub setting: usize,
    /// A pod label, which changes by a roll.
    pub label: usize,
    pub memory_mib: usize,
    pub volume_gib: usize,
    pub class: &'static str,
}

pub fn add_storage_class(bed: &Testbed) {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": CLASSES[1]},
        "provisioner": "pd.csi.storage.gke.io",
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowVolumeExpansion": true,
    });
    bed.apply(&class.to_string());
}

impl Shape {
    pub fn smallest(mode: Mode, image: Image) -> Self {
        let is_sharded = mode == Mode::Cluster;
        Self {
            mode,
            image,
            shards: if is_sharded { 3 } else { 1 },
            replicas: 1,
            sentinels: if is_sharded { 0 } else { 3 },
            setting: 0,
            label: 0,
            memory_mib: 256,
            volume_gib: 1,
            class: CLASSES[0],
        }
    }

    /// By Terraform's names.
    pub fn arguments(&self, has_tls: bool) -> Vec<(&'static str, Value)> {
        let tls = has_tls.then(|| ("tls", json!({"secret_name": tls::SECRET})));
        let mut arguments = Vec::from_iter(tls);
        let mut config = json!({
            "appendfsync": "always",
            "slowlog-max-len": self.setting.to_string(),
            // No write is confirmed while a primary still counts a replica that has lost power.
            "repl-timeout": "10",
            "repl-ping-replica-period": "2",
        });
        if self.mode == Mode::Cluster {
            config["cluster-node-timeout"] = FAILURE_TIMEOUT_MS.to_string().into();
        } else {
            let sentinel = json!({"count": self.sentinels, "down_after_ms": FAILURE_TIMEOUT_MS});
            arguments.push(("sentinel", sentinel));
        }
        let storage = json!({"class": self.class, "size": format!("{}Gi", self.volume_gib)});
        arguments.extend([
            ("mode", json!(self.mode.to_string())),
            ("image", json!(self.image.0)),
            ("survive", json!("zone")),
            ("node_selector", json!({"role": "cache"})),
            ("shards", json!(self.shards)),
            ("replicas_per_shard", json!(self.replicas)),
            ("labels", json!({"soak": self.label.to_string()})),
            ("resources", json!({"memory": self.memory()})),
            ("storage", storage),
            ("config", config),
            ("timeouts", json!({"update": "6m"})),
        ]);
        arguments
    }

    fn memory(&self) -> String {
        format!("{}Mi", self.memory_mib)
    }

    /// Asks Kubernetes and the servers, and not the provider.
    pub fn assert_is_running(&self, cache: &Cache) {
        let data_members = self.shards * (1 + self.replicas);
        let pods = eventually("the members of this shape alone", || {
            let pods = cache.pods();
            match pods.len() == data_members + self.sentinels {
                true => Ok(pods),
                false => Err(pods.into_keys().collect::<Vec<_>>()),
            }
        });
        for (member, pod) in &pods {
            let label = &pod["metadata"]["labels"]["soak"];
            assert_eq!(*label, self.label.to_string(), "the label of {member}");
            let image = &pod["spec"]["containers"][0]["image"];
            assert_eq!(*image, self.image.0, "the image of {member}");
        }
        for member in cache.data_members() {
            let (_, setting): (String, usize) = eventually("a setting", || {
                redis::cmd("CONFIG")
                    .arg(&["GET", "slowlog-max-len"])
                    .query(&mut cache.member(&member).connect()?)
            });
            assert_eq!(setting, self.setting, "the setting of {member}");
            let limits = &pods[&member]["spec"]["containers"][0]["resources"]["limits"];
            assert_eq!(limits["memory"], self.memory(), "the memory of {member}");
            let claims = "/api/v1/namespaces/default/persistentvolumeclaims";
            let claim = cache
                .bed
                .read(&format!("{claims}/{}", cache.claim_name(&member)));
            let spec = &claim.unwrap_or_default()["spec"];
            assert_eq!(
                spec["storageClassName"], self.class,
                "the class of {member}"
            );
            let size = &spec["resources"]["requests"]["storage"];
            assert_eq!(
                *size,
                format!("{}Gi", self.volume_gib),
                "the size of {member}"
            );
        }
    }

    /// What differs, such as `shards 3->5`.
    pub fn changes_to(&self, next: &Self) -> Vec<String> {
        let differing = self.fields().into_iter().zip(next.fields());
        differing
            .filter(|(old, new)| old != new)
            .map(|((name, old), (_, new))| format!("{name} {old}->{new}"))
            .collect()
    }

    fn fields(&self) -> [(&'static str, String); 9] {
        [
            ("image", self.image.0.to_owned()),
            ("shards", self.shards.to_string()),
            ("replicas", self.replicas.to_string()),
            ("sentinels", self.sentinels.to_string()),
            ("setting", self.setting.to_string()),
            ("label", self.label.to_string()),
            ("memory", self.memory()),
            ("volume", self.volume_gib.to_string()),
            ("class", self.class.to_owned()),
        ]
    }
}
