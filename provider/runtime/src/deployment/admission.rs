//! What Kubernetes would make of a cluster's objects, asked without creating any.

use std::collections::BTreeMap;

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use rediskube_engine::Fault;
use rediskube_model::inventory::Size;
use rediskube_model::layout::{MemberId, Role, Seat};
use rediskube_model::names;
use rediskube_model::observed::Logins;
use rediskube_model::record::Record;

use super::execute::taken;
use super::{Deployment, is_ours};
use crate::api::{Kind, text};
use crate::connection::Error;
use crate::inventory::pod_size;
use crate::render;

const PARALLEL_READS: usize = 8;
/// The minor version of the oldest Kubernetes that is tested.
const OLDEST_KUBERNETES: u32 = 29;

#[derive(Debug, Default)]
pub struct Admission {
    /// Each role's whole pod, with what admission injects or rewrites.
    pub sizes: BTreeMap<Role, Size>,
    pub refusals: Vec<String>,
    /// What may be mended before the apply, as by another resource of the same plan.
    pub warnings: Vec<String>,
}

impl Deployment {
    /// The layout of `trial` may be empty.
    pub async fn try_admission(&self, trial: &Record) -> Result<Admission, Fault> {
        let roles = trial.spec().roles();
        let pods: Vec<_> = roles
            .iter()
            .map(|role| self.try_pod(trial, *role))
            .collect();
        let (pods, taken_names, vault, version) = tokio::join!(
            join_all(pods),
            self.taken_names(trial),
            self.vault(trial.spec()),
            self.api.version()
        );
        let mut admission = Admission::default();
        for (role, pod) in roles.into_iter().zip(pods) {
            admission.note(role, pod)?;
        }
        admission.refusals.extend(taken_names?);
        if let Logins::Unusable(reason) = vault?.state {
            admission.warnings.push(format!("{reason}. Apply needs it"));
        }
        let version = version.unwrap_or_default();
        admission
            .warnings
            .extend(age_warning(text(&version["gitVersion"])));
        admission.refusals.dedup();
        admission.warnings.dedup();
        Ok(admission)
    }

    async fn try_pod(&self, trial: &Record, role: Role) -> Result<serde_json::Value, Error> {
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
        let mut pod = render::pod(trial, &seat, render::Pin::None).body;
        pod["metadata"]["name"] = format!("{}-dry-run", member.name(&self.name)).into();
        self.api.try_create(Kind::POD, &pod).await
    }

    /// A refusal for each name of ours that something else's object has.
    async fn taken_names(&self, trial: &Record) -> Result<Vec<String>, Error> {
        let spec = trial.spec();
        let mut named: Vec<(Kind, String)> = render::shared(trial)
            .iter()
            .map(|object| (object.kind, object.name().to_owned()))
            .collect();
        named.extend(
            (spec.auth.enabled && spec.auth.secret_name.is_none())
                .then(|| (Kind::SECRET, names::client_secret(&spec.name))),
        );
        let reads: Vec<_> = named
            .iter()
            .map(|(kind, name)| self.api.get(*kind, name))
            .collect();
        let objects: Vec<_> = futures::stream::iter(reads)
            .buffered(PARALLEL_READS)
            .try_collect()
            .await?;
        let foreign = named
            .iter()
            .zip(objects)
            .filter(|(_, live)| live.as_ref().is_some_and(|live| !is_ours(live, &self.name)));
        Ok(foreign
            .map(|((kind, name), _)| taken(*kind, name))
            .collect())
    }
}

impl Admission {
    fn note(&mut self, role: Role, answer: Result<serde_json::Value, Error>) -> Result<(), Fault> {
        match answer {
            Ok(pod) => {
                let pod = serde_json::from_value(pod).map_err(|error| {
                    Fault::Final(format!("cannot read the admitted pod: {error}"))
                })?;
                let size = self
                    .sizes
                    .entry(if role == Role::Replica {
                        Role::Primary
                    } else {
                        role
                    })
                    .or_default();
                *size = size.zip(pod_size(&pod).map_err(Fault::Final)?, i64::max);
            }
            Err(error @ Error::Forbidden { .. }) => {
                self.warnings.push(format!("what admission would refuse, rewrite or inject is not known without a dry run: {error}"));
            }
            // Placement counts quotas itself, and knows which pods are being replaced.
            Err(Error::Refused { message, .. }) if message.contains("exceeded quota") => {}
            Err(Error::Refused { code, message })
                if code == 404
                    || message.contains("not found")
                    || message.contains("no PriorityClass") =>
            {
                self.warnings.push(format!(
                    "admission could not be asked about the pods yet: {message}"
                ));
            }
            Err(Error::Refused {
                code: 400 | 403 | 422,
                message,
            }) => self
                .refusals
                .push(format!("Kubernetes would refuse the pods: {message}")),
            Err(error) => return Err(error.into()),
        }
        Ok(())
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
