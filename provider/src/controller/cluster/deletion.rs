//! Destroys the cluster of an object that is being deleted, if it is that object's.

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use rediskube_kubernetes::connection;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::Record;
use rediskube_model::step::Disruption;
use rediskube_reconcile::managed::{Claim, with_terms_of_destroy};
use rediskube_reconcile::plan::Prior;
use rediskube_service::cluster::{self as service, Error};

use super::kind::RedisCluster;
use super::secret;
use super::work::{Subject, Task, Work, failed};
use crate::controller::api::conditions::{Note, Readiness};
use crate::controller::pass::{Pass, Verdict};
use crate::controller::words;

/// `None` while the cluster is protected or on its way to Terraform, which an ordinary pass sees to.
/// It needs no member to answer, so that a broken cluster can be deleted.
pub async fn delete(pass: &mut Pass<RedisCluster>, subject: &Subject) -> Option<Verdict> {
    match is_namespace_going(pass, subject).await {
        Ok(true) => return Some(Verdict::Release),
        Ok(false) => {}
        Err(error) => return Some(error.into()),
    }
    let record = match service::record(&pass.cx.connection, &subject.id).await {
        Ok(record) => record,
        Err(error) => return Some(failed(subject, Error::Unreadable(error))),
    };
    let is_ours = (record.as_ref()).map_or(pass.at_provider.owns.is_some(), |it| {
        it.owner == subject.owner
    });
    let is_given = subject.claim == Some(Claim::Terraform);
    if is_ours && is_given && record.is_some() {
        return None;
    }
    if !is_ours || is_given {
        return Some(Verdict::Release);
    }
    // The edit that made it invalid may also have protected the cluster or its volumes.
    let spec = match &subject.wanted {
        Ok(spec) => spec,
        Err(invalid) => return Some(invalid.clone().into()),
    };
    if spec.deletion_protection {
        return None;
    }
    pass.readiness = Some(Readiness::Deleting);
    let occasion = pass.occasion("delete");
    if let Some(verdict) = pass.back_off(&occasion) {
        return Some(verdict);
    }
    Some(match destroy(pass, subject, record.as_ref(), spec).await {
        Ok(()) => Verdict::Release,
        Err(error) => pass.attempted(occasion, words::failure(&subject.id, error)),
    })
}

async fn destroy(
    pass: &mut Pass<RedisCluster>,
    subject: &Subject,
    record: Option<&Record>,
    spec: &ClusterSpec,
) -> Result<(), Error> {
    let work = |kind, begun, ended| Work {
        kind,
        asker: &subject.owner,
        occasion: String::new(),
        begun,
        ended,
    };
    if record.is_some_and(|it| with_terms_of_destroy(it, spec) != *it) {
        let begun = Note::new("Updating", "It stores how the cluster is to be deleted.");
        let task = Task::SetTermsOfDestroy(spec);
        Box::pin(work(task, begun, "UpdatedExternalResource").run(pass, subject)).await?;
    }
    let prior = Prior {
        spec,
        has_original: false,
        has_members: true,
        repair: Disruption::None,
        replaceable: &[],
    };
    let begun = Note::new(
        "Deleting",
        format!("It deletes the cluster {}.", subject.id),
    );
    Box::pin(work(Task::Destroy(prior), begun, "DeletedExternalResource").run(pass, subject))
        .await?;
    let withdrawn = secret::withdraw(pass, subject).await;
    withdrawn.map_err(|it| Error::Unreadable(it.into()))
}

/// Kubernetes then deletes everything by itself, and lets nobody create a Lease.
async fn is_namespace_going(
    pass: &Pass<RedisCluster>,
    subject: &Subject,
) -> Result<bool, connection::Error> {
    let namespaces: Api<Namespace> = Api::all(pass.cx.connection.client());
    let namespace = namespaces.get_metadata(&subject.id.namespace).await?;
    Ok(namespace.metadata.deletion_timestamp.is_some())
}
