//! Whether the caller may write a schedule's objects, and what Kubernetes would make of them.

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use rediskube_model::admission::ScheduleAdmission;
use rediskube_model::cluster::Schedule;
use rediskube_model::layout::{MemberId, Role, Seat};
use rediskube_model::record::Record;

use super::admission::{is_too_early, refusal};
use super::{ClusterApi, Error};
use crate::api::Kind;
use crate::connection::Error as ApiError;
use crate::inventory::pod_size;
use crate::object::is_ours;
use crate::render::{self, Object, SCHEDULE_KINDS};

const READS: [&str; 2] = ["get", "list"];
const WRITES: [&str; 3] = ["create", "patch", "delete"];

pub async fn dry_run(cluster: &ClusterApi, trial: &Record) -> Result<ScheduleAdmission, Error> {
    let mut found = ScheduleAdmission::default();
    let Some(schedule) = trial.spec().schedule() else {
        return Ok(found);
    };
    // A role that only plans is not the one that will apply.
    let applies = may(cluster, Kind::STATEFUL_SET, "patch").await?;
    if let Some(refusal) = missing_rights(cluster, applies).await? {
        found.refusals.push(refusal);
        return Ok(found);
    }
    found.warnings = missing_references(cluster, schedule).await?;
    // With a member, the Role has all of its rules.
    let mut trial = trial.clone();
    trial.layout.seats.push(Seat {
        member: MemberId::Data { shard: 0, index: 0 },
        role: Role::Primary,
        node: None,
        zone: None,
    });
    let objects = render::schedule_objects(&trial, schedule);
    let tries = objects.iter().map(|it| try_object(cluster, it, applies));
    let refusals = try_join_all(tries.collect::<Vec<_>>()).await?;
    found.refusals.extend(refusals.into_iter().flatten());
    match try_pod(cluster, render::backup_pod(&trial, schedule)).await {
        Ok(pod) => found.size = Some(pod_size(&pod).map_err(Error::UnreadablePod)?),
        // Placement counts quotas itself, and the dry run of the members warns of the others.
        Err(ApiError::Refused { message, .. }) if message.contains("exceeded quota") => {}
        Err(ApiError::Forbidden { .. }) => {}
        Err(error) if is_too_early(&error) => {}
        Err(error) => found.refusals.extend(refusal("the backup pod", error)?),
    }
    Ok(found)
}

pub(super) async fn may(cluster: &ClusterApi, kind: Kind, verb: &str) -> Result<bool, ApiError> {
    let question = SelfSubjectAccessReview {
        spec: SelfSubjectAccessReviewSpec {
            resource_attributes: Some(ResourceAttributes {
                namespace: Some(cluster.api.namespace().into()),
                group: Some(kind.group().into()),
                resource: Some(kind.plural().into()),
                verb: Some(verb.into()),
                ..ResourceAttributes::default()
            }),
            non_resource_attributes: None,
        },
        ..SelfSubjectAccessReview::default()
    };
    let api = cluster.api.in_namespace(None);
    let answer = api
        .of::<SelfSubjectAccessReview>()
        .create(&question)
        .await?;
    Ok(answer.status.is_some_and(|it| it.allowed))
}

/// All of them at once, and before the record is stored, after which no refresh works without them.
async fn missing_rights(cluster: &ClusterApi, applies: bool) -> Result<Option<String>, ApiError> {
    let verbs = Vec::from_iter(
        READS
            .into_iter()
            .chain(WRITES.into_iter().filter(|_| applies)),
    );
    let needed = (SCHEDULE_KINDS.into_iter().map(|kind| (kind, verbs.clone())))
        .chain([(Kind::of::<Job>(), vec!["list"])]);
    let mut rules = String::new();
    for (kind, verbs) in needed {
        let questions = Vec::from_iter(verbs.iter().map(|verb| may(cluster, kind, verb)));
        let answers = verbs.iter().zip(try_join_all(questions).await?);
        let missing = Vec::from_iter(answers.filter(|(_, may)| !may).map(|(verb, _)| verb));
        if !missing.is_empty() {
            let (group, plural) = (kind.group(), kind.plural());
            rules += &format!(
                "\n  - {{apiGroups: [{group:?}], resources: [{plural:?}], verbs: {missing:?}}}"
            );
        }
    }
    Ok((!rules.is_empty()).then(|| {
        format!(
            "backup.schedule needs more rights. Grant these rules in a Role in the namespace {}:{rules}",
            cluster.api.namespace()
        )
    }))
}

/// Only warnings, since another resource of the same plan may create them.
async fn missing_references(
    cluster: &ClusterApi,
    Schedule { backup, .. }: Schedule<'_>,
) -> Result<Vec<String>, ApiError> {
    let mut warnings = Vec::new();
    for (kind, argument, name) in [
        (Kind::SECRET, "secret_name", &backup.secret_name),
        (
            Kind::SERVICE_ACCOUNT,
            "service_account_name",
            &backup.service_account_name,
        ),
    ] {
        if let Some(name) = name
            && cluster.api.of_kind(kind).get(name).await?.is_none()
        {
            warnings.push(format!(
                "{} {name}, which backup.{argument} names, does not exist. Scheduled backups fail until it does",
                kind.name
            ));
        }
    }
    Ok(warnings)
}

/// A refusal, if there is one. A role that only plans cannot ask admission.
pub(super) async fn try_object(
    cluster: &ClusterApi,
    object: &Object,
    applies: bool,
) -> Result<Option<String>, ApiError> {
    let (kind, name) = (object.kind, object.name());
    let api = cluster.api.of_kind(kind);
    if (api.get(name).await?).is_some_and(|live| !is_ours(&live, &cluster.name)) {
        let name = name.to_owned();
        return Ok(Some(Error::NameIsTaken { kind, name }.to_string()));
    }
    if !applies {
        return Ok(None);
    }
    match api.try_apply(name, &object.body).await {
        Ok(_) => Ok(None),
        // The namespace, or the Role of a binding, has yet to be created.
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => refusal(&format!("{} {name}", kind.name), error),
    }
}

/// Until its ServiceAccount exists, the pod is tried with the namespace's default one.
async fn try_pod(cluster: &ClusterApi, mut pod: Pod) -> Result<Pod, ApiError> {
    let pods = cluster.api.of::<Pod>();
    match (pods.try_create(&pod).await, &mut pod.spec) {
        (Err(error), Some(spec)) if is_too_early(&error) => spec.service_account_name = None,
        (answer, _) => return answer,
    }
    pods.try_create(&pod).await
}
