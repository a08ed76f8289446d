//! What Kubernetes would make of a cluster's objects, asked without creating any.

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use rediskube_model::admission::Admission;
use rediskube_model::cluster::{ClusterSpec, Exporter, ExternalType};
use rediskube_model::layout::{MemberId, Role, Seat};
use rediskube_model::names;
use rediskube_model::record::Record;

use super::{ClusterApi, Error, schedule_admission};
use crate::api::{Kind, unless_missing};
use crate::connection::Error as ApiError;
use crate::inventory::pod_size;
use crate::object::is_ours;
use crate::render;

const PARALLEL_READS: usize = 8;
/// The minor version of the oldest Kubernetes that is tested.
const OLDEST_KUBERNETES: u32 = 29;

/// The layout of `trial` may be empty.
pub async fn dry_run(cluster: &ClusterApi, trial: &Record) -> Result<Admission, Error> {
    let roles = trial.spec().roles();
    let pods: Vec<_> = roles
        .iter()
        .map(|role| try_pod(cluster, trial, *role))
        .collect();
    let (pods, taken_names, operator_warning, schedule, routes, version) = tokio::join!(
        join_all(pods),
        taken_names(cluster, trial),
        check_operator(cluster, &trial.spec().exporter),
        Box::pin(schedule_admission::dry_run(cluster, trial)),
        Box::pin(try_routes(cluster, trial.spec())),
        cluster.api.version()
    );
    let mut admission = Admission {
        schedule: schedule?,
        route_refusals: routes?,
        ..Admission::default()
    };
    for (role, pod) in roles.into_iter().zip(pods) {
        note(&mut admission, role, pod)?;
    }
    admission.refusals.extend(taken_names?);
    admission.warnings.extend(operator_warning?);
    let version = version.unwrap_or_default();
    admission.warnings.extend(age_warning(&version.git_version));
    admission.refusals.dedup();
    admission.warnings.dedup();
    Ok(admission)
}

/// False also when we may not ask.
pub async fn lacks_namespace(cluster: &ClusterApi) -> bool {
    let named = format!("metadata.name={}", cluster.api.namespace());
    let listed = cluster.api.of::<Namespace>().list_by_fields(&named).await;
    listed.is_ok_and(|namespaces| namespaces.is_empty())
}

/// A missing kind of monitor is only a warning, since configurations of release 0.1.0 may install
/// the Prometheus Operator in the same apply.
async fn check_operator(
    cluster: &ClusterApi,
    exporter: &Exporter,
) -> Result<Option<String>, Error> {
    if exporter.active_alerts().is_some() && !is_served(cluster, Kind::PROMETHEUS_RULE).await? {
        return Err(Error::NoPrometheusOperator(Kind::PROMETHEUS_RULE));
    }
    let Some(kind) = exporter.active_monitor().map(render::monitor_kind) else {
        return Ok(None);
    };
    let is_missing = !is_served(cluster, kind).await?;
    Ok(is_missing.then(|| Error::NoPrometheusOperator(kind).to_string()))
}

/// Those of a member differ only in their names.
async fn try_routes(cluster: &ClusterApi, spec: &ClusterSpec) -> Result<Vec<String>, Error> {
    let Some(external) = &spec.external else {
        return Ok(Vec::new());
    };
    if external.kind == ExternalType::TlsRoute && !is_served(cluster, Kind::TLS_ROUTE).await? {
        return Ok(vec![Error::NoGatewayApi.to_string()]);
    }
    let applies = schedule_admission::may(cluster, Kind::STATEFUL_SET, "patch").await?;
    let mut refusals = Vec::new();
    for object in render::route_objects(spec, external, None) {
        refusals.extend(schedule_admission::try_object(cluster, &object, applies).await?);
    }
    Ok(refusals)
}

async fn is_served(cluster: &ClusterApi, kind: Kind) -> Result<bool, ApiError> {
    let listed = cluster.api.of_kind(kind).list(&cluster.selector()).await;
    Ok(unless_missing(listed)?.is_some())
}

async fn try_pod(cluster: &ClusterApi, trial: &Record, role: Role) -> Result<Pod, ApiError> {
    let member = match role {
        Role::Primary | Role::Replica => MemberId::Data { shard: 0, index: 0 },
        Role::Sentinel => MemberId::Sentinel(0),
        Role::Proxy => MemberId::Proxy(0),
    };
    let seat = Seat {
        member,
        role,
        node: None,
        zone: None,
    };
    let mut pod = render::pod(trial, &seat, render::Pin::None);
    pod.metadata.name = Some(format!("{}-dry-run", member.name(&cluster.name)));
    cluster.api.of::<Pod>().try_create(&pod).await
}

/// A refusal for each name of ours that something else's object has.
async fn taken_names(cluster: &ClusterApi, trial: &Record) -> Result<Vec<String>, ApiError> {
    let spec = trial.spec();
    let mut named: Vec<(Kind, String)> = render::shared(trial)
        .iter()
        .map(|object| (object.kind, object.name().to_owned()))
        .collect();
    named.extend(
        (spec.auth.enabled && spec.auth.secret_name.is_none())
            .then(|| (Kind::SECRET, names::client_secret(&spec.name))),
    );
    let reads: Vec<_> = (named.iter())
        .map(|(kind, name)| async move { cluster.api.of_kind(*kind).get(name).await })
        .collect();
    let objects: Vec<_> = futures::stream::iter(reads)
        .buffered(PARALLEL_READS)
        .try_collect()
        .await?;
    let taken = (named.into_iter().zip(objects)).filter(|(_, live)| {
        live.as_ref()
            .is_some_and(|live| !is_ours(live, &cluster.name))
    });
    Ok(taken
        .map(|((kind, name), _)| Error::NameIsTaken { kind, name }.to_string())
        .collect())
}

fn note(admission: &mut Admission, role: Role, answer: Result<Pod, ApiError>) -> Result<(), Error> {
    match answer {
        Ok(pod) => {
            let role = if role == Role::Replica {
                Role::Primary
            } else {
                role
            };
            let size = admission.sizes.entry(role).or_default();
            *size = size.zip(pod_size(&pod).map_err(Error::UnreadablePod)?, i64::max);
        }
        Err(error @ ApiError::Forbidden { .. }) => {
            admission.warnings.push(format!("what admission would refuse, rewrite or inject is not known without a dry run: {error}"));
        }
        // Placement counts quotas itself, and knows which pods are being replaced.
        Err(ApiError::Refused { message, .. }) if message.contains("exceeded quota") => {}
        Err(ref error @ ApiError::Refused { ref message, .. }) if is_too_early(error) => {
            admission.warnings.push(format!(
                "admission could not be asked about the pods yet: {message}"
            ));
        }
        Err(error) => admission.refusals.extend(refusal("the pods", error)?),
    }
    Ok(())
}

/// Whether it lacks something that the apply, or another resource, has yet to create.
pub(super) fn is_too_early(error: &ApiError) -> bool {
    matches!(error, ApiError::Refused { code, message }
        if *code == 404 || message.contains("not found") || message.contains("no PriorityClass"))
}

pub(super) fn refusal(subject: &str, error: ApiError) -> Result<Option<String>, ApiError> {
    match error {
        ApiError::Refused {
            code: 400 | 403 | 422,
            message,
        } => Ok(Some(format!(
            "Kubernetes would refuse {subject}: {message}"
        ))),
        error => Err(error),
    }
}

/// `version` is such as `v1.28.9-eks-036c24b`.
fn age_warning(version: &str) -> Option<String> {
    let minor: u32 = version
        .strip_prefix("v1.")?
        .split('.')
        .next()?
        .parse()
        .ok()?;
    (minor < OLDEST_KUBERNETES).then(|| {
        format!(
            "Kubernetes {version} is older than 1.{OLDEST_KUBERNETES}, the oldest that is supported. \
             Before 1.27, a member that is not ready blocks the drain of its node"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::age_warning;

    #[test]
    fn only_a_kubernetes_before_the_oldest_supported_one_is_warned_of() {
        for old in ["v1.28.9-eks-036c24b", "v1.9.0", "v1.25.3+k3s1"] {
            assert!(age_warning(old).unwrap().contains(old));
        }
        for other in ["v1.29.0-gke.1381000", "v1.34.3", "v1.100.0", "v2.0.0", ""] {
            assert_eq!(age_warning(other), None);
        }
    }
}
