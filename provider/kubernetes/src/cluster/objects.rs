//! Reads the objects that have a cluster's labels, and says how they differ from its record.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Event, PersistentVolumeClaim, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use rediskube_model::cluster::ExternalType;
use rediskube_model::layout::{MemberId, Role, Seat};
use rediskube_model::observed::{MemberState, Presence, Route};
use rediskube_model::record::Record;
use rediskube_model::{config, digest, names};

use super::ClusterApi;
use super::locations::Locations;
use crate::api::{Kind, unless_missing};
use crate::connection::Error;
use crate::drift::drift;
use crate::object::{created, is_deleting, is_pending, name_of};
use crate::render::{
    self, CONFIG_KEY, Object, READ_PORT_NAME, RENDERED_ANNOTATION, SCHEDULE_KINDS,
};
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

    /// Whether some proxy's pod is of an earlier release, and has no port for reads.
    pub fn has_earlier_proxy(&self, record: &Record) -> bool {
        let proxies = record.seats().filter(|seat| seat.role == Role::Proxy);
        let mut pods = proxies.filter_map(|seat| self.pod(seat.member)?.spec.as_ref());
        pods.any(|pod| {
            let mut ports = pod.containers.iter().flat_map(|it| &it.ports).flatten();
            !ports.any(|it| it.name.as_deref() == Some(READ_PORT_NAME))
        })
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
        Self::read_kinds(cluster, render::shared_kinds(record), |_| false).await
    }

    /// Without the schedule's objects and the TLSRoutes if those are closed to us, so that a role
    /// from before them can still look at the cluster and repair it.
    pub async fn read_open(cluster: &ClusterApi, record: &Record) -> Result<Self, Error> {
        let may_be_closed = |kind| kind == Kind::TLS_ROUTE || SCHEDULE_KINDS.contains(&kind);
        Self::read_kinds(cluster, render::shared_kinds(Some(record)), may_be_closed).await
    }

    pub fn has_read_schedule(&self) -> bool {
        SCHEDULE_KINDS.iter().all(|it| self.others.contains_key(it))
    }

    async fn read_kinds(
        cluster: &ClusterApi,
        kinds: Vec<Kind>,
        may_be_closed: fn(Kind) -> bool,
    ) -> Result<Self, Error> {
        let lists = kinds.into_iter().map(|kind| async move {
            match unless_missing(cluster.api.of_kind(kind).list(&cluster.selector()).await) {
                Err(Error::Forbidden { .. }) if may_be_closed(kind) => Ok(None),
                // A kind that is not installed has no objects.
                listed => Ok(Some((kind, by_name(listed?.unwrap_or_default())))),
            }
        });
        let (config_maps, others) =
            tokio::try_join!(cluster.labelled(), try_join_all(lists.collect::<Vec<_>>()))?;
        Ok(Self {
            config_maps: by_name(config_maps),
            others: others.into_iter().flatten().collect(),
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

    /// What to write and what to delete, for each group that has either.
    pub fn changes(&self, record: &Record) -> Changes {
        let wanted = render::shared(record);
        // A user may take over our account, whose name a cloud's role is bound to.
        let account =
            (record.spec().backup.iter()).find_map(|it| it.service_account_name.as_deref());
        let is_known = |group| match group {
            Group::Core => true,
            Group::Schedule => self.has_read_schedule(),
            Group::Routes => {
                !record.may_have_tls_routes() || self.others.contains_key(&Kind::TLS_ROUTE)
            }
        };
        let mut changes = Changes::default();
        for (kind, live) in self.left_over(&wanted) {
            let group = Group::of(kind, live.labels().contains_key(names::ROUTE_LABEL));
            let is_named = kind == Kind::SERVICE_ACCOUNT && account == Some(name_of(live));
            // A cloud may take minutes to let a load balancer's Service go.
            if is_known(group) && !is_named && !is_deleting(live) {
                changes.left_over.push((group, kind, name_of(live).into()));
            }
        }
        for object in wanted {
            let is_route = !object.body["metadata"]["labels"][names::ROUTE_LABEL].is_null();
            let group = Group::of(object.kind, is_route);
            if let Some(how) = self.difference(&object).filter(|_| is_known(group)) {
                changes.outdated.push((group, how, object));
            }
        }
        changes
    }

    pub fn routes(&self, record: &Record) -> BTreeMap<Option<MemberId>, Route> {
        let (spec, now) = (record.spec(), Timestamp::now());
        let route = |member| {
            let external = record.exposure()?.kind;
            let kind = match external {
                ExternalType::TlsRoute => Kind::TLS_ROUTE,
                ExternalType::LoadBalancer | ExternalType::NodePort => Kind::SERVICE,
            };
            let live = (self.others.get(&kind)?).get(&render::route_name(&spec.name, member))?;
            Some((
                member,
                states::routes::of(external, live, spec.peer_listener().port, now),
            ))
        };
        record
            .route_targets()
            .into_iter()
            .filter_map(route)
            .collect()
    }
}

/// Each has a step of its own, so that no repair fails for the sake of the backups or the routes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Core,
    Schedule,
    Routes,
}

impl Group {
    fn of(kind: Kind, is_route: bool) -> Self {
        match (SCHEDULE_KINDS.contains(&kind), is_route) {
            (true, _) => Self::Schedule,
            (false, true) => Self::Routes,
            (false, false) => Self::Core,
        }
    }
}

#[derive(Default)]
pub struct Changes {
    /// Each with how the live object differs.
    outdated: Vec<(Group, String, Object)>,
    left_over: Vec<(Group, Kind, String)>,
}

impl Changes {
    pub(super) fn outdated(&self, group: Group) -> impl Iterator<Item = &Object> {
        let meant = self.outdated.iter().filter(move |it| it.0 == group);
        meant.map(|(.., object)| object)
    }

    pub(super) fn left_over(&self, group: Group) -> Vec<(Kind, &str)> {
        let meant = self.left_over.iter().filter(|it| it.0 == group);
        meant
            .map(|(_, kind, name)| (*kind, name.as_str()))
            .collect()
    }

    /// A line for each way in which the group's objects differ from the record.
    pub fn lines(&self, group: Group) -> Vec<String> {
        let changed = (self.outdated.iter().filter(|it| it.0 == group))
            .map(|(_, how, it)| format!("{} {} {how}", it.kind.name, it.name()));
        let left_over = (self.left_over(group).into_iter())
            .map(|(kind, name)| format!("{} {name} is no longer needed", kind.name));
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
