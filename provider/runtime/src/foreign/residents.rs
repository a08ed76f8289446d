//! What runs in a namespace, and the names that each foreign pod's workload goes by.

use futures::future::try_join_all;
use rediskube_engine::Fault;
use rediskube_model::names::CLUSTER_LABEL;
use serde_json::Value;

use super::{makers, pods, release};
use crate::api::{Api, Kind, name_of, text, unless_forbidden};

pub fn is_foreign(object: &Value) -> bool {
    object["metadata"]["labels"][CLUSTER_LABEL].is_null()
        && !["Succeeded", "Failed"].contains(&text(&object["status"]["phase"]))
}

/// The pods of a namespace, and the workloads that own the foreign ones.
pub struct Residents {
    pub pods: Vec<Value>,
    pub ours: Vec<Value>,
    pub controllers: Vec<(Kind, Value)>,
}

impl Residents {
    pub async fn read(api: &Api) -> Result<Self, Fault> {
        let controllers = [Kind::STATEFUL_SET, Kind::DEPLOYMENT].map(|kind| async move {
            let objects = unless_forbidden(api.list(kind, "").await)?.unwrap_or_default();
            Ok(objects.into_iter().map(move |object| (kind, object)))
        });
        let (pods, controllers) =
            tokio::try_join!(api.list(Kind::POD, ""), try_join_all(controllers))?;
        let (pods, ours) = pods.into_iter().partition(is_foreign);
        Ok(Self {
            pods,
            ours,
            controllers: controllers
                .into_iter()
                .flatten()
                .filter(|(_, object)| is_foreign(object))
                .collect(),
        })
    }

    fn controller_of(&self, pod: &Value) -> Option<&Value> {
        let controller = pods::controller(pod)?;
        let is_it = |(kind, object): &&(Kind, Value)| {
            *kind == Kind::of_controller(controller.kind) && name_of(object) == controller.name
        };
        self.controllers
            .iter()
            .find(is_it)
            .map(|(_, object)| object)
    }

    /// The pod, and its controller: what carries the labels and owners that tell of its maker.
    pub fn lineage<'a>(&'a self, pod: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.controller_of(pod).into_iter().chain([pod])
    }

    /// The names that stand for the pod's workload, the most general first.
    pub fn aliases(&self, pod: &Value) -> Vec<String> {
        let owners = self
            .lineage(pod)
            .filter_map(release::custom_owner)
            .map(|owner| text(&owner["name"]).to_owned());
        let controller = pods::controller(pod).map(|controller| controller.name);
        owners
            .chain(makers::instance(pod))
            .chain(controller)
            .collect()
    }

    pub fn is_called(&self, pod: &Value, name: &str) -> bool {
        let names = self
            .aliases(pod)
            .into_iter()
            .chain([name_of(pod).to_owned()]);
        names
            .into_iter()
            .any(|alias| alias == name || makers::cluster_name(&alias) == name)
    }
}
