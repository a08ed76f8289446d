//! Writes and deletes a cluster's objects, as its record describes them.

use futures::future::{join_all, try_join_all};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{
    ConfigMap, PersistentVolumeClaim, PersistentVolumeClaimSpec, Pod,
};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DynamicObject, ObjectMeta};
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;

use super::objects::{Changes, Group, SharedObjects};
use super::{CONTROLLER_POLLS, ClusterApi, Error, POLL};
use crate::api::Kind;
use crate::connection::retried;
use crate::object::{is_deleting, is_ours, name_of};
use crate::render::{self, Object, Pin};
use crate::states::{phase_of, requested_bytes};

const SCRIPTS_ANNOTATION: &str = "rediskube.io/mounted-scripts";
const CONFIG_ANNOTATION: &str = "rediskube.io/mounted-config";
const RETRIED_ANNOTATION: &str = "rediskube.io/retried";

pub struct Writer<'a> {
    pub cluster: &'a ClusterApi,
    pub record: &'a Record,
}

impl Writer<'_> {
    /// Never takes over an object of the same name that something else made.
    pub(super) async fn apply(&self, object: &Object) -> Result<DynamicObject, Error> {
        let (kind, name) = (object.kind, object.name());
        let api = self.cluster.api.of_kind(kind);
        if (api.get(name).await?).is_some_and(|live| !is_ours(&live, &self.cluster.name)) {
            return Err(Error::NameIsTaken {
                kind,
                name: name.to_owned(),
            });
        }
        match api.apply(name, &object.body).await {
            Err(error) if error.is_not_found() && kind.api_version.starts_with("monitoring.") => {
                Err(Error::NoPrometheusOperator(kind))
            }
            Err(error) if error.is_not_found() && kind == Kind::TLS_ROUTE => {
                Err(Error::NoGatewayApi)
            }
            written => Ok(written?),
        }
    }

    pub async fn stateful_set(&self, seat: &Seat, pin: Pin) -> Result<(), Error> {
        self.apply(&render::stateful_set(self.record, seat, pin))
            .await
            .map(drop)
    }

    /// Also waits until the controller would make the next pod from the new template.
    pub async fn stateful_set_for_restart(&self, seat: &Seat, pin: Pin) -> Result<(), Error> {
        let written = self
            .apply(&render::stateful_set(self.record, seat, pin))
            .await?;
        let api = self.cluster.api.of::<StatefulSet>();
        for _ in 0..CONTROLLER_POLLS {
            let live = api.get(name_of(&written)).await?;
            if live.and_then(|it| it.status?.observed_generation) >= written.metadata.generation {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
        Err(Error::TemplateNotObserved)
    }

    pub async fn config(&self, member: MemberId) -> Result<(), Error> {
        if member.shard().is_some() {
            self.apply(&render::config_map(self.record, member)).await?;
        }
        Ok(())
    }

    /// A claim that exists is adopted as it is: only its size can change, and only upwards.
    pub async fn claim(&self, member: MemberId) -> Result<(), Error> {
        let spec = self.record.spec();
        if !spec.has_claim(member) {
            return Ok(());
        }
        let (api, wanted) = (
            self.cluster.api.of::<PersistentVolumeClaim>(),
            render::claim(self.record, member),
        );
        let Some(live) = api.get(name_of(&wanted)).await? else {
            return Ok(api.create(&wanted).await.map(drop)?);
        };
        let grows = is_ours(&live, &self.cluster.name)
            && phase_of(&live) == "Bound"
            && !is_deleting(&live)
            && requested_bytes(&live).is_some_and(|bytes| bytes < spec.storage.size.units());
        let patch = PersistentVolumeClaim {
            metadata: ObjectMeta {
                labels: wanted.metadata.labels,
                annotations: wanted.metadata.annotations,
                ..ObjectMeta::default()
            },
            spec: wanted
                .spec
                .filter(|_| grows)
                .map(|spec| PersistentVolumeClaimSpec {
                    resources: spec.resources,
                    ..PersistentVolumeClaimSpec::default()
                }),
            status: None,
        };
        Ok(api.merge(name_of(&live), &patch).await.map(drop)?)
    }

    pub async fn shared(&self) -> Result<(), Error> {
        let live = SharedObjects::read_open(self.cluster, self.record).await?;
        let changes = live.changes(self.record);
        self.side_by_side(&changes, Group::Core).await?;
        // The Role should know a new member at once, but no repair may fail for it.
        if let Err(error) = self.schedule_from(&changes).await {
            tracing::debug!("the schedule's objects are left for their own step: {error}");
        }
        Ok(())
    }

    pub async fn routes(&self) -> Result<(), Error> {
        let live = SharedObjects::read_open(self.cluster, self.record).await?;
        (self.side_by_side(&live.changes(self.record), Group::Routes)).await
    }

    pub async fn schedule(&self) -> Result<(), Error> {
        let live = SharedObjects::read(self.cluster, Some(self.record)).await?;
        self.schedule_from(&live.changes(self.record)).await
    }

    async fn side_by_side(&self, changes: &Changes, group: Group) -> Result<(), Error> {
        let writes = Vec::from_iter(changes.outdated(group).map(|it| self.apply(it)));
        try_join_all(writes).await?;
        self.delete_all(changes.left_over(group)).await
    }

    async fn schedule_from(&self, changes: &Changes) -> Result<(), Error> {
        for object in Vec::from_iter(changes.outdated(Group::Schedule)) {
            self.apply(object).await?;
        }
        self.delete_all(changes.left_over(Group::Schedule)).await
    }

    async fn delete_all(&self, objects: Vec<(Kind, &str)>) -> Result<(), Error> {
        for (kind, name) in objects {
            self.cluster.api.of_kind(kind).delete(name, None).await?;
        }
        Ok(())
    }

    /// Only the pod that was observed, if there was one.
    pub async fn delete_pod(&self, member: MemberId, uid: Option<&str>) -> Result<(), Error> {
        let ClusterApi { api, name } = self.cluster;
        if uid.is_some() {
            api.of::<Pod>().delete(&member.pod_name(name), uid).await?;
        }
        Ok(())
    }

    /// Takes the pod from the API without word from its kubelet, which kills it if the node returns.
    pub async fn abandon_pod(&self, member: MemberId, uid: Option<&str>) -> Result<(), Error> {
        let ClusterApi { api, name } = self.cluster;
        let pod = member.pod_name(name);
        Ok(api.of::<Pod>().delete_at_once(&pod, uid).await?)
    }

    pub async fn delete_claim(&self, member: MemberId) -> Result<(), Error> {
        let ClusterApi { api, name } = self.cluster;
        Ok(api
            .of::<PersistentVolumeClaim>()
            .delete(&member.claim_name(name), None)
            .await?)
    }

    pub async fn delete_member(
        &self,
        member: MemberId,
        pod_uid: Option<&str>,
    ) -> Result<(), Error> {
        let (api, name) = (&self.cluster.api, member.name(&self.cluster.name));
        api.of::<StatefulSet>().delete(&name, None).await?;
        self.delete_pod(member, pod_uid).await?;
        self.delete_claim(member).await?;
        Ok(api.of::<ConfigMap>().delete(&name, None).await?)
    }

    pub async fn refresh_config(&self, member: MemberId) {
        self.refresh_mounts(member, CONFIG_ANNOTATION, &self.record.config_revision())
            .await;
    }

    pub async fn refresh_scripts(&self, observed: &Observed) {
        let revision = render::scripts_revision(self.record);
        let patches: Vec<_> = (observed.members.iter())
            .filter(|(member, state)| !member.is_original() && state.pod.is_some())
            .map(|(member, _)| self.refresh_mounts(*member, SCRIPTS_ANNOTATION, &revision))
            .collect();
        join_all(patches).await;
    }

    /// A kubelet refreshes a pod's files within a minute or two, or at once when the pod changes.
    /// So a refusal is no error.
    async fn refresh_mounts(&self, member: MemberId, annotation: &str, revision: &str) {
        let (pods, pod) = (
            self.cluster.api.of::<Pod>(),
            member.pod_name(&self.cluster.name),
        );
        if let Err(error) = pods.annotate(&pod, annotation, revision).await {
            tracing::debug!("{pod} will get its files at the kubelet's own pace: {error}");
        }
    }
}

/// The controller waits ever longer after a pod was refused. Any change makes it try again now.
pub async fn retry_missing_pods(cluster: &ClusterApi, observed: &Observed) -> Result<(), Error> {
    let (api, now) = (
        cluster.api.of::<StatefulSet>(),
        Timestamp::now().to_string(),
    );
    for (member, state) in &observed.members {
        if state.workload.is_some() && state.pod.is_none() && !member.is_original() {
            let name = member.name(&cluster.name);
            retried(|| api.annotate(&name, RETRIED_ANNOTATION, &now)).await?;
        }
    }
    Ok(())
}
