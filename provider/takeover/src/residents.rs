//! What runs in a namespace, and the names that each original pod's workload goes by.

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::DynamicObject;
use rediskube_kubernetes::api::{Api, Kind, unless_forbidden};
use rediskube_kubernetes::object::name_of;
use rediskube_model::names::{BACKUP_LABEL, CLUSTER_LABEL};

use crate::metadata::{custom_owner, label};
use crate::probe::Probe;
use crate::{Error, makers, pods};

fn is_managed(object: &ObjectMeta) -> bool {
    label(object, CLUSTER_LABEL).is_some() || label(object, BACKUP_LABEL).is_some()
}

pub fn may_be_original(pod: &Pod) -> bool {
    !is_managed(&pod.metadata) && !pods::has_finished(pod)
}

pub struct Residents {
    /// Those that may be original.
    pub pods: Vec<Pod>,
    /// Those that we manage, and those that have finished.
    pub other_pods: Vec<Pod>,
    /// Those that we do not manage.
    pub controllers: Vec<(Kind, DynamicObject)>,
}

impl Residents {
    pub async fn read(api: &Api) -> Result<Self, Error> {
        let controllers = [Kind::STATEFUL_SET, Kind::DEPLOYMENT].map(|kind| async move {
            let objects = unless_forbidden(api.of_kind(kind).list("").await)?.unwrap_or_default();
            Ok(objects.into_iter().map(move |object| (kind, object)))
        });
        let (pods, controllers) =
            tokio::try_join!(api.of::<Pod>().list(""), try_join_all(controllers))?;
        let (pods, other_pods) = pods.into_iter().partition(may_be_original);
        Ok(Self {
            pods,
            other_pods,
            controllers: controllers
                .into_iter()
                .flatten()
                .filter(|(_, object)| !is_managed(&object.metadata))
                .collect(),
        })
    }

    fn controller_of(&self, pod: &Pod) -> Option<&ObjectMeta> {
        let controller = pods::controller(pod)?;
        let is_it = |(kind, object): &&(Kind, DynamicObject)| {
            *kind == Kind::of_controller(controller.kind) && name_of(object) == controller.name
        };
        self.controllers
            .iter()
            .find(is_it)
            .map(|(_, object)| &object.metadata)
    }

    /// The pod, and its controller: what carries the labels and owners that tell of its maker.
    pub fn lineage<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a ObjectMeta> {
        self.controller_of(pod).into_iter().chain([&pod.metadata])
    }

    /// The names that stand for the pod's workload, the most general first.
    pub fn aliases(&self, pod: &Pod) -> Vec<String> {
        let owners = self
            .lineage(pod)
            .filter_map(custom_owner)
            .map(|owner| owner.name.clone());
        let controller = pods::controller(pod).map(|controller| controller.name);
        owners
            .chain(makers::instance(pod))
            .chain(controller)
            .collect()
    }

    /// The name of the workload of these servers, as a cluster can have it. That of `preferred` wins a tie.
    pub fn name_for(&self, probes: &[Probe], preferred: Option<&Pod>) -> Option<String> {
        let name = |pod: &Pod| {
            let alias = self.aliases(pod).into_iter().next();
            alias.unwrap_or_else(|| name_of(pod).to_owned())
        };
        let servers = Vec::from_iter(probes.iter().map(|it| (name(it.listener.pod), it.role())));
        makers::leading_name(&servers, preferred.map(name).as_deref()).map(makers::cluster_name)
    }

    pub fn is_called(&self, pod: &Pod, name: &str) -> bool {
        let names = self
            .aliases(pod)
            .into_iter()
            .chain([name_of(pod).to_owned()]);
        names
            .into_iter()
            .any(|alias| alias == name || makers::cluster_name(&alias) == name)
    }
}
