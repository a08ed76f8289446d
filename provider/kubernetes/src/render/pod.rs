//! A member's pod. It passes the `restricted` Pod Security level.

use k8s_openapi::api::core::v1::{
    LocalObjectReference, Pod, PodDNSConfig, PodDNSConfigOption, PodSecurityContext, PodSpec,
    PodTemplateSpec, SeccompProfile,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rediskube_model::cluster::{Mode, SecurityContext};
use rediskube_model::layout::{MemberId, MemberKind, Seat};
use rediskube_model::names::REVISION_ANNOTATION;
use rediskube_model::record::Record;
use rediskube_model::scheduling::Labels;

use super::Pin;
use super::containers::{containers, init_container};
use super::fields::list;
use super::scheduling::{affinity, tolerations};
use super::volumes::volumes;

/// The cluster autoscaler keeps a node whose pods have other `emptyDir` volumes than these.
const EVICTABLE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// The pod that the member's StatefulSet would create.
pub fn pod(record: &Record, seat: &Seat, pin: Pin) -> Pod {
    let spec = record.spec();
    Pod {
        metadata: ObjectMeta {
            name: Some(seat.member.pod_name(&spec.name)),
            namespace: Some(spec.namespace.clone()),
            ..template_metadata(record, seat)
        },
        spec: Some(pod_spec(record, seat, pin)),
        status: None,
    }
}

pub(super) fn template(record: &Record, seat: &Seat, pin: Pin) -> PodTemplateSpec {
    PodTemplateSpec {
        metadata: Some(template_metadata(record, seat)),
        spec: Some(pod_spec(record, seat, pin)),
    }
}

fn template_metadata(record: &Record, seat: &Seat) -> ObjectMeta {
    ObjectMeta {
        labels: Some(record.spec().member_labels(seat.member)),
        annotations: Some(annotations(record, seat)),
        ..ObjectMeta::default()
    }
}

fn annotations(record: &Record, seat: &Seat) -> Labels {
    let mut annotations = record.spec().annotations.clone();
    annotations.insert(REVISION_ANNOTATION.into(), record.pod_revision(seat.role));
    // A data member with no claim may hold the only copy of its keys.
    let disposable = match seat.member.kind() {
        MemberKind::Sentinel => Some("run,data"),
        MemberKind::Data { .. } => Some("run"),
        MemberKind::Proxy => None,
    };
    if let Some(volumes) = disposable {
        (annotations.entry(EVICTABLE_VOLUMES.into())).or_insert_with(|| volumes.into());
    }
    annotations
}

fn pod_spec(record: &Record, seat: &Seat, pin: Pin) -> PodSpec {
    let (spec, member) = (record.spec(), seat.member);
    let pull_secrets = spec.image_pull_secrets.iter().cloned();
    PodSpec {
        affinity: Some(affinity(record, seat, pin)),
        tolerations: list(tolerations(record, seat.role)),
        priority_class_name: spec.priority_class_name.clone(),
        service_account_name: spec.service_account_name.clone(),
        image_pull_secrets: list(pull_secrets.map(|name| LocalObjectReference { name })),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        dns_config: resolver(spec.mode, member),
        termination_grace_period_seconds: Some(spec.grace_seconds(seat.role)),
        security_context: Some(security_context(&spec.security_context)),
        init_containers: list(init_container(record, member)),
        containers: containers(record, member),
        volumes: list(volumes(spec, member)),
        ..PodSpec::default()
    }
}

pub(super) fn security_context(context: &SecurityContext) -> PodSecurityContext {
    let unless_assigned = |id: u32| (!context.assigned_ids).then_some(i64::from(id));
    PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: unless_assigned(context.run_as_user),
        run_as_group: unless_assigned(context.run_as_group),
        fs_group: unless_assigned(context.fs_group),
        fs_group_change_policy: Some("OnRootMismatch".into()),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".into(),
            localhost_profile: None,
        }),
        ..PodSecurityContext::default()
    }
}

/// In Sentinel mode servers look names up on their main thread. A resolver's usual wait for a lost
/// question is five seconds, after which the sentinels take a server for down.
fn resolver(mode: Mode, member: MemberId) -> Option<PodDNSConfig> {
    let option = |name: &str, value: &str| PodDNSConfigOption {
        name: Some(name.into()),
        value: Some(value.into()),
    };
    (mode == Mode::Sentinel && !matches!(member, MemberId::Proxy(_))).then(|| PodDNSConfig {
        options: list([option("timeout", "1"), option("attempts", "3")]),
        ..PodDNSConfig::default()
    })
}
