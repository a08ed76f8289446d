//! Reads the objects that have a cluster's labels, and says how they differ from its record.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Event, PersistentVolumeClaim, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::observed::{MemberState, Presence};
use rediskube_model::record::Record;
use rediskube_model::{config, digest, names};

use super::ClusterApi;
use super::locations::Locations;
use crate::api::{Kind, unless_missing};
use crate::connection::Error;
use crate::drift::drift;
use crate::object::{created, is_deleting, is_pending, name_of};
use crate::render::{self, CONFIG_KEY, Object, RENDERED_ANNOTATION};
use crate::states::{self, events, pod_error};

fn by_name<K: Resource>(objects: Vec<K>) -> BTreeMap<String, K> {
    let named = objects.into_iter().map(|it| (name_of(&it).to_owned(), it));
    named.collect()
}

/// The objects that Kubernetes' controllers keep changing.
pub struct Workloads {
    cluster: String,
    stateful_sets: BTreeMap<String, StatefulSet>,
    pods: BTreeMap<String, Pod>,
    claims: BTreeMap<String, PersistentVolumeClaim>,
}

/// The objects that nobody but us should write: the shared ones, and every ConfigMap.
pub struct SharedObjects {
    config_maps: BTreeMap<String, ConfigMap>,
    others: BTreeMap<Kind, BTreeMap<String, DynamicObject>>,
}

/// All that one observation has read from Kubernetes.
pub struct Objects<'a> {
    pub workloads: &'a Workloads,
    pub shared: &'a SharedObjects,
    pub events: &'a [Event],
    pub locations: &'a Locations,
}

impl Workloads {
    pub async fn read(cluster: &ClusterApi) -> Result<Self, Error> {
        let (stateful_sets, pods, claims) =
            tokio::try_join!(cluster.labelled(), cluster.labelled(), cluster.labelled())?;
        Ok(Self {
            cluster: cluster.name.clone(),
            stateful_sets: by_name(stateful_sets),
            pods: by_name(pods),
            claims: by_name(claims),
        })
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values()
    }

    pub fn pod(&self, member: MemberId) -> Option<&Pod> {
        self.pods.get(&member.pod_name(&self.cluster))
    }

    /// Only events say why a pod was not created, or what it or its claim waits for.
    pub async fn read_events(
        &self,
        cluster: &ClusterApi,
        record: &Record,
    ) -> Result<Vec<Event>, Error> {
        let (size, now) = (record.spec().storage.size.units(), Timestamp::now());
        let is_growing =
            |claim| events::growth(claim, &[]).is_some_and(|it| it.present_bytes < size);
        let started = self.pods().filter(|pod| !is_pending(pod)).count();
        let fields = if self.pods().any(|pod| events::is_slow_to_start(pod, now))
            || self.claims.values().any(is_growing)
        {
            ""
        } else if started < self.stateful_sets.len() {
            "type=Warning"
        } else {
            return Ok(Vec::new());
        };
        cluster.api.of::<Event>().list_by_fields(fields).await
    }
}

impl SharedObjects {
    pub async fn read(cluster: &ClusterApi, record: Option<&Record>) -> Result<Self, Error> {
        let lists = render::shared_kinds(record)
            .into_iter()
            .map(|kind| async move {
                let listed = cluster.api.of_kind(kind).list(&cluster.selector()).await;
                // A kind that is not installed has no objects.
                Ok((kind, by_name(unless_missing(listed)?.unwrap_or_default())))
            });
        let (config_maps, others) =
            tokio::try_join!(cluster.labelled(), try_join_all(lists.collect::<Vec<_>>()))?;
        Ok(Self {
            config_maps: by_name(config_maps),
            others: others.into_iter().collect(),
        })
    }

    pub(super) fn config_maps(&self) -> impl Iterator<Item = &ConfigMap> {
        self.config_maps.values()
    }

    /// How the live object differs from `wanted`, if it does.
    pub(super) fn difference(&self, wanted: &Object) -> Option<String> {
        let compared = if wanted.kind == Kind::CONFIG_MAP {
            self.config_maps
                .get(wanted.name())
                .map(|live| drift(wanted, live))
        } else {
            let live = (self.others.get(&wanted.kind)).and_then(|it| it.get(wanted.name()));
            live.map(|live| drift(wanted, live))
        };
        match compared {
            Some(drift) => drift.map(|drift| drift.to_string()),
            None => Some("is missing".to_owned()),
        }
    }

    /// The objects that should no longer exist, ConfigMaps aside.
    pub(super) fn left_over(&self, wanted: &[Object]) -> Vec<(Kind, &DynamicObject)> {
        let live =
            (self.others.iter()).flat_map(|(kind, objects)| objects.values().map(|it| (*kind, it)));
        // Others may put our labels on objects of their own.
        live.filter(|(_, object)| object.annotations().contains_key(RENDERED_ANNOTATION))
            .filter(|(kind, live)| {
                !wanted
                    .iter()
                    .any(|it| it.kind == *kind && it.name() == name_of(*live))
            })
            .collect()
    }

    /// A line for each way in which they differ from the record.
    pub fn drift(&self, record: &Record) -> Vec<String> {
        let wanted = render::shared(record);
        let changed = wanted.iter().filter_map(|object| {
            let how = self.difference(object)?;
            Some(format!("{} {} {how}", object.kind.name, object.name()))
        });
        let left_over = (self.left_over(&wanted).into_iter())
            .map(|(kind, object)| format!("{} {} is no longer needed", kind.name, name_of(object)));
        changed.chain(left_over).collect()
    }
}

impl Objects<'_> {
    /// Its messages are Kubernetes' and the containers' own, and may hold a password.
    pub fn member(&self, record: &Record, seat: &Seat, presence: Presence) -> MemberState {
        let Self {
            workloads,
            shared,
            events,
            locations,
        } = self;
        let (cluster, now) = (&workloads.cluster, Timestamp::now());
        let name = seat.member.name(cluster);
        let workload = workloads
            .stateful_sets
            .get(&name)
            .filter(|it| !is_deleting(*it));
        let pod = workloads.pod(seat.member);
        let claim = workloads.claims.get(&seat.member.claim_name(cluster));
        let location = pod.map(|pod| locations.of(pod)).unwrap_or_default();
        let answers = matches!(presence, Presence::Serving(_) | Presence::Loading);
        let record_created = shared
            .config_maps
            .get(&names::record(cluster))
            .and_then(created);
        let config_file = shared.config_maps.get(&name).map(|map| {
            let file = map.data.as_ref().and_then(|data| data.get(CONFIG_KEY));
            file.map_or("", String::as_str)
        });
        MemberState {
            workload: workload.map(|workload| states::of_workload(record, seat, workload, pod)),
            config_revision: config_file.map(digest::short),
            config_differences: config_file
                .map(|file| config::differences(&record.target.server_config(), file))
                .unwrap_or_default(),
            claim: claim.map(|claim| states::of_claim(claim, record_created, events)),
            latest_event: pod.and_then(|pod| events::of_slow_pod(pod, claim, events, now)),
            exits: pod
                .map(|pod| pod_error::exits(pod, now))
                .unwrap_or_default(),
            pod_error: match (pod, &location.down_node) {
                (_, Some(node)) => Some(pod_error::of_down_node(node)),
                (Some(pod), _) if is_deleting(pod) => None,
                (Some(pod), _) => pod_error::of_pod(pod, claim, events, answers),
                (None, _) => workload.and_then(|it| pod_error::of_missing_pod(it, events)),
            },
            node_down_seconds: (location.down_since)
                .and_then(|since| (now.as_second() - since.as_second()).try_into().ok()),
            pod: pod.map(|pod| states::of_pod(pod, location.zone)),
            presence,
        }
    }
}
