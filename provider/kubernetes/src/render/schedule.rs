//! The CronJob that takes backups, and the account with which it does.

use k8s_openapi::api::batch::v1::{CronJob, CronJobSpec, JobSpec, JobTemplateSpec};
use k8s_openapi::api::core::v1::{
    Container, LocalObjectReference, Pod, PodReadinessGate, PodSpec, PodTemplateSpec,
    ServiceAccount,
};
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rediskube_model::cluster::{ClusterSpec, Schedule};
use rediskube_model::layout::MemberKind;
use rediskube_model::names;
use rediskube_model::record::Record;
use rediskube_model::scheduling::Labels;

use super::containers::container;
use super::fields::{list, shared_metadata, strings};
use super::object::{Object, sealed};
use super::pod::security_context;
use super::scheduling::{affinity_like, tolerations};
use crate::api::Kind;

/// In the order in which they are written: a binding needs its Role, and a backup needs all three.
pub const SCHEDULE_KINDS: [Kind; 4] = [
    Kind::SERVICE_ACCOUNT,
    Kind::ROLE,
    Kind::ROLE_BINDING,
    Kind::CRON_JOB,
];
/// Nothing sets this condition, so no Service that selects by the user's `labels` leads to the pod.
const NEVER_READY: &str = "rediskube.io/serves-clients";

pub fn schedule_objects(record: &Record, schedule: Schedule) -> Vec<Object> {
    let spec = record.spec();
    let account = service_account(spec, schedule).map(|it| Object::new(sealed(it)));
    let others = [
        Object::new(sealed(role(record, schedule))),
        Object::new(sealed(role_binding(spec, schedule))),
        Object::new(sealed(cron_job(record, schedule))),
    ];
    account.into_iter().chain(others).collect()
}

/// A pod that one of the Jobs would create.
pub fn backup_pod(record: &Record, schedule: Schedule) -> Pod {
    let PodTemplateSpec { metadata, spec } = template(record, schedule);
    Pod {
        metadata: ObjectMeta {
            name: Some(format!("{}-dry-run", names::backup(&record.spec().name))),
            ..metadata.unwrap_or_default()
        },
        spec,
        status: None,
    }
}

fn metadata(spec: &ClusterSpec) -> ObjectMeta {
    shared_metadata(spec, &names::backup(&spec.name))
}

fn account_name(spec: &ClusterSpec, schedule: Schedule) -> String {
    let named = schedule.backup.service_account_name.clone();
    named.unwrap_or_else(|| names::backup(&spec.name))
}

fn unless_empty(map: Labels) -> Option<Labels> {
    Some(map).filter(|it| !it.is_empty())
}

fn service_account(spec: &ClusterSpec, schedule: Schedule) -> Option<ServiceAccount> {
    let backup = schedule.backup;
    (backup.service_account_name.is_none()).then(|| ServiceAccount {
        metadata: ObjectMeta {
            annotations: unless_empty(backup.service_account_annotations.clone()),
            ..metadata(spec)
        },
        ..ServiceAccount::default()
    })
}

fn role(record: &Record, schedule: Schedule) -> Role {
    let spec = record.spec();
    let rule = |group, resource, verbs: &[&str]| PolicyRule {
        api_groups: strings([group]),
        resources: strings([resource]),
        verbs: verbs.iter().map(|it| (*it).to_owned()).collect(),
        ..PolicyRule::default()
    };
    // A rule with no names would hold for every object.
    let only = |names: Vec<String>, rule: PolicyRule| {
        list(names).map(|names| PolicyRule {
            resource_names: Some(names),
            ..rule
        })
    };
    let secrets = [names::internal_secret(&spec.name)]
        .into_iter()
        .chain(spec.tls.iter().map(|it| it.secret_name.clone()))
        .chain(schedule.backup.secret_name.clone());
    let servers = (record.seats().map(|seat| seat.member))
        .filter(|member| member.kind() != MemberKind::Proxy && !member.is_original())
        .map(|member| member.pod_name(&spec.name));
    let own = || vec![names::record(&spec.name)];
    let leases = |verbs| rule("coordination.k8s.io", "leases", verbs);
    let rules = [
        only(own(), rule("", "configmaps", &["get"])),
        only(secrets.collect(), rule("", "secrets", &["get"])),
        only(
            servers.collect(),
            rule("", "pods/portforward", &["get", "create"]),
        ),
        only(own(), leases(&["get", "update", "delete"])),
        // Kubernetes cannot limit a create to one name.
        Some(leases(&["create"])),
    ];
    Role {
        metadata: metadata(spec),
        rules: list(rules.into_iter().flatten()),
    }
}

fn role_binding(spec: &ClusterSpec, schedule: Schedule) -> RoleBinding {
    RoleBinding {
        metadata: metadata(spec),
        role_ref: RoleRef {
            api_group: "rbac.authorization.k8s.io".into(),
            kind: Kind::ROLE.name.into(),
            name: names::backup(&spec.name),
        },
        subjects: list([Subject {
            kind: Kind::SERVICE_ACCOUNT.name.into(),
            name: account_name(spec, schedule),
            namespace: Some(spec.namespace.clone()),
            api_group: None,
        }]),
    }
}

/// `suspend` is left to whoever is on call. There is no starting deadline, since a late backup is
/// better than none, and since one that is shorter than an `@every` keeps that from ever being due.
fn cron_job(record: &Record, schedule: Schedule) -> CronJob {
    let job = JobSpec {
        active_deadline_seconds: Some(schedule.deadline_seconds()),
        backoff_limit: Some(Schedule::ATTEMPTS - 1),
        template: template(record, schedule),
        ..JobSpec::default()
    };
    CronJob {
        metadata: metadata(record.spec()),
        spec: Some(CronJobSpec {
            schedule: schedule.cron.into(),
            time_zone: Some("Etc/UTC".into()),
            concurrency_policy: Some("Forbid".into()),
            successful_jobs_history_limit: Some(Schedule::KEPT_JOBS),
            failed_jobs_history_limit: Some(Schedule::KEPT_JOBS),
            job_template: JobTemplateSpec {
                metadata: Some(ObjectMeta {
                    labels: Some(schedule.pod_labels()),
                    ..ObjectMeta::default()
                }),
                spec: Some(job),
            },
            ..CronJobSpec::default()
        }),
        status: None,
    }
}

fn template(record: &Record, schedule: Schedule) -> PodTemplateSpec {
    let spec = record.spec();
    let mut annotations = spec.annotations.clone();
    annotations.extend(schedule.backup.pod_annotations.clone());
    let id = format!("{}/{}", spec.namespace, spec.name);
    let wait = format!("{}m", Schedule::WAIT_SECONDS / 60);
    let pull_secrets = spec.image_pull_secrets.iter().cloned();
    let pod = PodSpec {
        affinity: Some(affinity_like(record, schedule.role())),
        tolerations: list(tolerations(record, schedule.role())),
        priority_class_name: spec.priority_class_name.clone(),
        service_account_name: Some(account_name(spec, schedule)),
        image_pull_secrets: list(pull_secrets.map(|name| LocalObjectReference { name })),
        automount_service_account_token: Some(true),
        enable_service_links: Some(false),
        // A pod that has failed stays, and with it its last words.
        restart_policy: Some("Never".into()),
        readiness_gates: list([PodReadinessGate {
            condition_type: NEVER_READY.into(),
        }]),
        security_context: Some(security_context(&spec.security_context)),
        containers: vec![Container {
            args: strings([
                "backup",
                &id,
                "--wait",
                &wait,
                "--timeout",
                schedule.timeout(),
            ]),
            ..container(
                names::BACKUP_CONTAINER,
                schedule.image,
                &schedule.resources(),
            )
        }],
        ..PodSpec::default()
    };
    PodTemplateSpec {
        metadata: Some(ObjectMeta {
            labels: Some(schedule.pod_labels()),
            annotations: unless_empty(annotations),
            ..ObjectMeta::default()
        }),
        spec: Some(pod),
    }
}
