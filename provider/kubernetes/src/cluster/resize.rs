//! Changes the sizes of a running pod's containers.

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use kube::api::ObjectMeta;
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::names::REVISION_ANNOTATION;
use rediskube_model::resize::ContainerSizes;

use super::Error;
use super::write::Writer;
use crate::object::uid_of;
use crate::render::{self, Pin};
use crate::states::sizing;

impl Writer<'_> {
    /// Asks whether the API server would take the resize, and changes nothing.
    pub async fn try_resize(&self, member: MemberId, sizes: &ContainerSizes) -> Result<(), Error> {
        let (pods, name) = (self.cluster.api.of::<Pod>(), self.pod_name(member));
        let live = pods.get(&name).await?.ok_or(Error::PodIsGone)?;
        let admitted = sizing::of_pod(&pods.try_resize(&name, &patch(&live, sizes)).await?).asked;
        match sizes
            .iter()
            .all(|(it, size)| admitted.get(it) == Some(size))
        {
            true => Ok(()),
            false => Err(Error::ResizeRewritten),
        }
    }

    /// Marks the pod first, so that its revision never vouches for a size that it may not have.
    pub async fn resize(
        &self,
        seat: &Seat,
        uid: &str,
        sizes: &ContainerSizes,
    ) -> Result<(), Error> {
        let revision = self.record.resizing_revision(seat.role);
        let marked = self.set_revision(seat.member, uid, revision).await?;
        self.set_sizes(seat.member, marked, sizes).await
    }

    /// The template goes first, since the pod's successor must have the size that its config counts on.
    pub async fn finish_resize(&self, seat: &Seat, uid: &str) -> Result<(), Error> {
        self.stateful_set_for_restart(seat, Pin::None).await?;
        let revision = self.record.pod_revision(seat.role);
        self.set_revision(seat.member, uid, revision)
            .await
            .map(drop)
    }

    /// Has the pod ask for the sizes that it has, so that its node keeps no room for others.
    pub async fn revert_resize(&self, member: MemberId, uid: &str) -> Result<(), Error> {
        let live = (self.cluster.api.of::<Pod>().get(&self.pod_name(member))).await?;
        let Some(pod) = live.filter(|pod| uid_of(pod) == uid) else {
            return Ok(());
        };
        let sizing = sizing::of_pod(&pod);
        let mut sizes = sizing.actual;
        sizes.retain(|name, size| sizing.asked.get(name).is_some_and(|asked| asked != size));
        if sizes.is_empty() {
            return Ok(());
        }
        self.set_sizes(member, pod, &sizes).await
    }

    /// Only of the pod as it is given, and not of a later one of its name.
    async fn set_sizes(
        &self,
        member: MemberId,
        pod: Pod,
        sizes: &ContainerSizes,
    ) -> Result<(), Error> {
        let (pods, name) = (self.cluster.api.of::<Pod>(), self.pod_name(member));
        let mut patch = patch(&pod, sizes);
        patch.metadata.resource_version = pod.metadata.resource_version;
        Ok(pods.resize(&name, &patch).await.map(drop)?)
    }

    /// The API server refuses it for a pod with another uid.
    async fn set_revision(
        &self,
        member: MemberId,
        uid: &str,
        revision: String,
    ) -> Result<Pod, Error> {
        let patch = Pod {
            metadata: ObjectMeta {
                uid: Some(uid.into()),
                annotations: Some([(REVISION_ANNOTATION.into(), revision)].into()),
                ..ObjectMeta::default()
            },
            ..Pod::default()
        };
        let pods = self.cluster.api.of::<Pod>();
        Ok(pods.merge(&self.pod_name(member), &patch).await?)
    }

    fn pod_name(&self, member: MemberId) -> String {
        member.pod_name(&self.cluster.name)
    }
}

/// A patch also sets the order of the containers, which must stay that of the pod.
fn patch(pod: &Pod, sizes: &ContainerSizes) -> Pod {
    let present = pod.spec.iter().flat_map(|spec| &spec.containers);
    let containers = present.map(|Container { name, .. }| Container {
        name: name.clone(),
        resources: sizes.get(name).map(render::resources),
        ..Container::default()
    });
    Pod {
        spec: Some(PodSpec {
            containers: containers.collect(),
            ..PodSpec::default()
        }),
        ..Pod::default()
    }
}
