//! The volumes of a member's pod, and where containers mount them.

use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, EmptyDirVolumeSource, KeyToPath, PersistentVolumeClaimVolumeSource,
    PodSpec, SecretVolumeSource, Volume, VolumeMount,
};
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::MemberId;
use rediskube_model::names;
use rediskube_model::secrets::keys;

use super::fields::list;

pub(super) const TLS_FOLDER: &str = "/rediskube/tls";
const DATA_VOLUME: &str = "data";
const OWNER_AND_GROUP_READ: i32 = 0o440;

pub(super) fn volumes(spec: &ClusterSpec, member: MemberId) -> Vec<Volume> {
    let mut volumes = vec![config_map("scripts", &names::shared_config_map(&spec.name))];
    let certificate = (spec.tls.iter()).map(|tls| secret("tls", private(&tls.secret_name)));
    volumes.extend(certificate);
    if let MemberId::Proxy(_) = member {
        return volumes;
    }
    volumes.extend([
        secret("secrets", mounted_secrets(spec)),
        empty_folder("run", Some("Memory")),
        if spec.has_claim(member) {
            claim(DATA_VOLUME, member.claim_name(&spec.name))
        } else {
            empty_folder(DATA_VOLUME, None)
        },
    ]);
    if member.shard().is_some() {
        volumes.push(config_map("config", &member.name(&spec.name)));
        volumes.extend(spec.volumes.iter().map(|(name, volume)| {
            let name = extra_name(name);
            match (&volume.secret_name, &volume.config_map_name) {
                (Some(source), _) => secret(&name, whole(source)),
                (None, Some(source)) => config_map(&name, source),
                (None, None) => empty_folder(&name, None),
            }
        }));
    }
    volumes
}

pub fn uses_claim(pod: &PodSpec) -> bool {
    let mut volumes = pod.volumes.iter().flatten();
    volumes.any(|volume| volume.name == DATA_VOLUME && volume.persistent_volume_claim.is_some())
}

pub(super) fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount {
        name: name.into(),
        mount_path: path.into(),
        ..VolumeMount::default()
    }
}

pub(super) fn read_only(name: &str) -> VolumeMount {
    VolumeMount {
        read_only: Some(true),
        ..mount(name, &format!("/rediskube/{name}"))
    }
}

pub(super) fn data_mount() -> VolumeMount {
    mount(DATA_VOLUME, "/data")
}

pub(super) fn hosts_mount() -> VolumeMount {
    VolumeMount {
        sub_path: Some("hosts".into()),
        read_only: Some(true),
        ..mount(DATA_VOLUME, "/etc/hosts")
    }
}

pub(super) fn tls_mount(spec: &ClusterSpec) -> Option<VolumeMount> {
    spec.tls.as_ref().map(|_| read_only("tls"))
}

pub(super) fn extra_mounts(spec: &ClusterSpec) -> impl Iterator<Item = VolumeMount> {
    (spec.volumes.iter()).map(|(name, volume)| mount(&extra_name(name), &volume.mount_path))
}

fn extra_name(name: &str) -> String {
    format!("extra-{name}")
}

fn named(name: &str) -> Volume {
    Volume {
        name: name.into(),
        ..Volume::default()
    }
}

fn config_map(name: &str, source: &str) -> Volume {
    Volume {
        config_map: Some(ConfigMapVolumeSource {
            name: source.into(),
            ..ConfigMapVolumeSource::default()
        }),
        ..named(name)
    }
}

fn secret(name: &str, source: SecretVolumeSource) -> Volume {
    Volume {
        secret: Some(source),
        ..named(name)
    }
}

fn empty_folder(name: &str, medium: Option<&str>) -> Volume {
    Volume {
        empty_dir: Some(EmptyDirVolumeSource {
            medium: medium.map(str::to_owned),
            size_limit: None,
        }),
        ..named(name)
    }
}

fn claim(name: &str, claim_name: String) -> Volume {
    Volume {
        persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
            claim_name,
            read_only: None,
        }),
        ..named(name)
    }
}

fn whole(secret_name: &str) -> SecretVolumeSource {
    SecretVolumeSource {
        secret_name: Some(secret_name.into()),
        ..SecretVolumeSource::default()
    }
}

fn private(secret_name: &str) -> SecretVolumeSource {
    SecretVolumeSource {
        default_mode: Some(OWNER_AND_GROUP_READ),
        ..whole(secret_name)
    }
}

fn mounted_secrets(spec: &ClusterSpec) -> SecretVolumeSource {
    let files = keys::MOUNTED.map(|key| KeyToPath {
        key: key.into(),
        path: key.into(),
        mode: None,
    });
    SecretVolumeSource {
        items: list(files),
        ..private(&names::internal_secret(&spec.name))
    }
}
