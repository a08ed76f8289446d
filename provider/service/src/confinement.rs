//! Holds an operation to its cluster's namespace, for a caller that has more rights than whoever
//! wrote the cluster's arguments. With no [`Confinement`] in the scope, every check here passes.

use k8s_openapi::api::core::v1::Namespace;
use rediskube_kubernetes::api::Api;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::Record;
use rediskube_reconcile::confinement::{Allowance, Refusal, check_record};

use crate::Scope;
use crate::cluster::CallError;
use crate::storage::Place;

/// What the caller's administrator has decided for all namespaces.
#[derive(Debug)]
pub struct Confinement {
    /// Where a pod could mount the caller's own token.
    pub own_namespaces: Vec<String>,
    /// The object storages that may be reached, beside the clouds' own.
    pub storage_endpoints: Vec<String>,
}

impl Scope<'_> {
    pub(crate) fn check_namespace(self, namespace: &str) -> Result<(), Refusal> {
        let mut own = self.confinement.iter().flat_map(|it| &it.own_namespaces);
        match own.any(|it| it == namespace) {
            true => Err(Refusal::NamespaceNotAllowed(namespace.into())),
            false => Ok(()),
        }
    }

    pub(crate) fn check_record(self, record: &Record) -> Result<(), Refusal> {
        self.confinement.map_or(Ok(()), |_| check_record(record))
    }

    /// Whether the pods of `target` may exist.
    pub(crate) async fn check_pods(self, target: &Record) -> Result<(), CallError> {
        self.check_namespace(&target.spec().namespace)?;
        let allowance = self.allowance_for(target).await?;
        Ok(allowance.map_or(Ok(()), |it| it.check(target))?)
    }

    /// In place of a refusal, where members are only to be taken away.
    pub(crate) async fn restrict(self, target: &mut Record) -> Result<(), CallError> {
        if let Some(allowance) = self.allowance_for(target).await? {
            allowance.restrict(target);
        }
        Ok(())
    }

    /// So that the refusal comes with the plan, and not with the destroy. It asks no storage.
    pub(crate) async fn check_last_backup(self, spec: &ClusterSpec) -> Result<(), CallError> {
        let backup = spec.backup.as_ref().filter(|it| it.on_destroy);
        let Some(backup) = backup.filter(|_| self.confinement.is_some()) else {
            return Ok(());
        };
        let secret = backup.secret_name.as_deref();
        let place = Place::within(self, &backup.url, &spec.namespace, secret);
        match place.open().await {
            Err(refusal @ CallError::StorageNotAllowed(_)) => Err(refusal),
            // The Secret need not be usable yet.
            _ => Ok(()),
        }
    }

    /// `None` where none is needed.
    async fn allowance_for(self, target: &Record) -> Result<Option<Allowance>, CallError> {
        if self.confinement.is_none() || Allowance::default().check(target).is_ok() {
            return Ok(None);
        }
        let api = Api::everywhere(self.connection);
        let namespace = api.of::<Namespace>().get(&target.spec().namespace).await?;
        let annotations = namespace.and_then(|it| it.metadata.annotations);
        Ok(Some(Allowance::of(&annotations.unwrap_or_default())))
    }
}
