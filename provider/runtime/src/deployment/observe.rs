//! One look at a cluster's objects and servers. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::try_join_all;
use k8s_openapi::jiff::Timestamp;
use rediskube_engine::Fault;
use rediskube_model::layout::Seat;
use rediskube_model::names::{self, REVISION_ANNOTATION};
use rediskube_model::observed::{Claim, MemberState, Observed, Pod, Presence, Workload};
use rediskube_model::quantity::Quantity;
use rediskube_model::record::Record;
use rediskube_model::{acl, digest};
use serde_json::Value;

use super::drift::{Drift, drift};
use super::logins::Vault;
use super::old_state::{OldObjects, unify_hosts};
use super::{Deployment, events, trouble};
use crate::api::{Kind, condition, is_deleting, name_of, text, unless_missing};
use crate::connection::Error;
use crate::foreign::pods::is_running;
use crate::render::{self, CONFIG_KEY, Pin, SERVER_CONTAINER};

const LIVELY_KINDS: [Kind; 3] = [Kind::STATEFUL_SET, Kind::POD, Kind::CLAIM];
/// While the loop only waits, it spares the API server the objects that nobody but us writes.
const STEADY_FOR: Duration = Duration::from_secs(3);
const PARALLEL_MEMBERS: usize = 64;

/// The objects with the cluster's labels.
#[derive(Clone)]
pub(super) struct Objects(BTreeMap<Kind, Arc<BTreeMap<String, Value>>>);

#[derive(Clone)]
pub(super) struct Steady {
    read_at: Instant,
    objects: Objects,
    vault: Vault,
    /// The names of the kept Services that do not lead to our pods.
    astray: Vec<String>,
}

impl Objects {
    pub fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.0.get(&kind)?.get(name)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.0
            .get(&kind)
            .into_iter()
            .flat_map(|objects| objects.values())
    }

    /// The shared objects that should no longer exist.
    pub fn left_over<'a>(
        &'a self,
        wanted: &'a [render::Object],
    ) -> impl Iterator<Item = (Kind, &'a str)> {
        let kinds = self
            .0
            .keys()
            .filter(|kind| !LIVELY_KINDS.contains(kind) && **kind != Kind::CONFIG_MAP);
        let live = kinds.flat_map(|kind| self.all(*kind).map(move |object| (*kind, object)));
        // Others may put our labels on objects of their own.
        let ours = live.filter(|(_, object)| {
            object["metadata"]["annotations"][render::RENDERED_ANNOTATION].is_string()
        });
        ours.map(|(kind, object)| (kind, name_of(object)))
            .filter(|(kind, name)| {
                !wanted
                    .iter()
                    .any(|object| object.kind == *kind && object.name() == *name)
            })
    }
}

struct Surroundings<'a> {
    record: &'a Record,
    objects: &'a Objects,
    events: &'a [Value],
    vault: &'a Vault,
    old: &'a OldObjects,
}

impl Deployment {
    pub(super) async fn objects(
        &self,
        kinds: impl IntoIterator<Item = Kind>,
    ) -> Result<Objects, Error> {
        let selector = &self.selector();
        let lists = kinds.into_iter().map(|kind| async move {
            // A kind that is not installed has no objects.
            let objects = unless_missing(self.api.list(kind, selector).await)?.unwrap_or_default();
            let by_name = objects
                .into_iter()
                .map(|object| (name_of(&object).to_owned(), object));
            Ok::<_, Error>((kind, Arc::new(by_name.collect())))
        });
        Ok(Objects(
            try_join_all(lists.collect::<Vec<_>>())
                .await?
                .into_iter()
                .collect(),
        ))
    }

    /// Waits while servers have yet to take up a new CA, since we no longer have the old one.
    pub(super) async fn look(&self, record: &Record) -> Result<Observed, Fault> {
        loop {
            let observed = self.look_once(record).await?;
            let trust = self.memory().vault.trust.clone();
            let is_behind = |state: &MemberState| match (&state.presence, &trust) {
                (Presence::Unreachable(cause), Some(trust)) => {
                    trust.is_ahead_of_server(cause, Timestamp::now())
                }
                _ => false,
            };
            if !observed.members.values().any(is_behind) {
                return Ok(observed);
            }
            tracing::info!("waiting for the servers to take up the changed TLS Secret");
            tokio::time::sleep(STEADY_FOR).await;
        }
    }

    async fn look_once(&self, record: &Record) -> Result<Observed, Fault> {
        let (lively, steady, old) = tokio::join!(
            self.objects(LIVELY_KINDS),
            self.steady(record),
            self.old_objects(record)
        );
        let (
            lively,
            Steady {
                objects,
                vault,
                astray,
                ..
            },
            old,
        ) = (lively?, steady?, old?);
        let objects = Objects(objects.0.into_iter().chain(lively.0).collect());
        let pods: Vec<&Value> = objects.all(Kind::POD).chain(old.pods.values()).collect();
        let (events, ()) = tokio::try_join!(self.events(record, &objects), self.read_nodes(&pods))?;
        let uids: BTreeSet<&str> = pods
            .iter()
            .map(|pod| text(&pod["metadata"]["uid"]))
            .collect();
        {
            let mut memory = self.memory();
            memory.vault = vault.clone();
            memory
                .links
                .retain(|(uid, _), _| uids.contains(uid.as_str()));
        }
        let around = &Surroundings {
            record,
            objects: &objects,
            events: &events,
            vault: &vault,
            old: &old,
        };
        let members: Vec<_> = record
            .seats()
            .map(|seat| async move { (seat.member, self.member(around, seat).await) })
            .collect();
        let mut members = futures::stream::iter(members)
            .buffer_unordered(PARALLEL_MEMBERS)
            .collect()
            .await;
        unify_hosts(record, &old, &mut members);
        let astray = astray
            .iter()
            .map(|name| format!("Service {name} does not lead to our pods"));
        let mut observed = Observed {
            members,
            shared_drift: shared_drift(record, &objects)
                .into_iter()
                .chain(astray)
                .collect(),
            logins: vault.state.clone(),
            users_revision: acl::revision_of(&vault.users)
                .unwrap_or_default()
                .to_owned(),
            members_revision: render::members_revision(record),
            ..Observed::default()
        };
        if record.rebalance.is_some() || !record.moving.is_empty() {
            observed.slot_sizes = Some(self.slot_sizes(&observed).await);
        }
        observed.sync_attempts = self.sync_attempts(&observed).await;
        Ok(observed)
    }

    async fn steady(&self, record: &Record) -> Result<Steady, Fault> {
        if let Some(steady) = self
            .memory()
            .steady
            .clone()
            .filter(|steady| steady.read_at.elapsed() < STEADY_FOR)
        {
            return Ok(steady);
        }
        let kinds = [render::shared_kinds(Some(record)), vec![Kind::CONFIG_MAP]].concat();
        let (objects, vault, astray) = tokio::join!(
            self.objects(kinds),
            self.vault(record.spec()),
            self.astray_services(record)
        );
        let steady = Steady {
            read_at: Instant::now(),
            objects: objects?,
            vault: vault?,
            astray: astray?
                .iter()
                .map(|(service, _)| name_of(service).to_owned())
                .collect(),
        };
        let mut memory = self.memory();
        memory.steady = memory.is_applying.then(|| steady.clone());
        Ok(steady)
    }

    /// Only events say why a pod was not created, or what it or its claim waits for.
    async fn events(&self, record: &Record, objects: &Objects) -> Result<Vec<Value>, Error> {
        let (pods, now) = (|| objects.all(Kind::POD), Timestamp::now());
        let size = record.spec().storage.size.units();
        let is_growing =
            |claim| events::growth(claim, &[]).is_some_and(|it| it.present_bytes < size);
        let started = pods().filter(|pod| pod["status"]["phase"] != "Pending");
        let selector = if pods().any(|pod| events::is_slow_to_start(pod, now))
            || objects.all(Kind::CLAIM).any(is_growing)
        {
            ""
        } else if started.count() < objects.all(Kind::STATEFUL_SET).count() {
            "type=Warning"
        } else {
            return Ok(Vec::new());
        };
        self.api
            .list_where(Kind::EVENT, "fieldSelector", selector)
            .await
    }

    /// A node is read once for its zone, and again while a pod on it is not ready.
    async fn read_nodes(&self, pods: &[&Value]) -> Result<(), Error> {
        let is_known_up = |node: &str| self.memory().nodes.get(node).is_some_and(is_ready);
        let bound = pods
            .iter()
            .filter_map(|pod| Some((pod["spec"]["nodeName"].as_str()?, *pod)));
        let names: BTreeSet<&str> = bound
            .filter(|(node, pod)| !is_ready(pod) || !is_known_up(node))
            .map(|(node, _)| node)
            .collect();
        let nodes = try_join_all(
            names
                .iter()
                .map(|name| self.node_reads.read(name, self.api.get(Kind::NODE, name)))
                .collect::<Vec<_>>(),
        )
        .await?;
        self.memory().nodes.extend(
            names
                .into_iter()
                .map(str::to_owned)
                .zip(nodes.into_iter().map(Option::unwrap_or_default)),
        );
        Ok(())
    }

    /// The pod's zone, and its node if that is down.
    pub(super) fn whereabouts<'a>(
        &self,
        record: &Record,
        pod: &'a Value,
    ) -> (Option<String>, Option<&'a str>) {
        let (memory, name) = (self.memory(), text(&pod["spec"]["nodeName"]));
        memory.nodes.get(name).map_or((None, None), |node| {
            let zone = crate::inventory::zone_of(node, &record.layout.topology_key);
            (zone.map(str::to_owned), (!is_ready(node)).then_some(name))
        })
    }

    async fn member(&self, around: &Surroundings<'_>, seat: &Seat) -> MemberState {
        let Surroundings {
            record,
            objects,
            events,
            vault,
            old,
        } = around;
        if let Some(member) = record.old_member(seat.member) {
            return self
                .old_state(record, seat.member, member, old, vault)
                .await;
        }
        let name = seat.member.name(&self.name);
        let workload = objects
            .get(Kind::STATEFUL_SET, &name)
            .filter(|workload| !is_deleting(workload));
        let pod = objects.get(Kind::POD, &seat.member.pod_name(&self.name));
        let claim = objects.get(Kind::CLAIM, &seat.member.claim_name(&self.name));
        let (zone, down_node) = pod.map_or((None, None), |pod| self.whereabouts(record, pod));
        let presence = match pod {
            Some(pod) if is_running(pod, SERVER_CONTAINER) && down_node.is_none() => {
                self.ask_server(record, seat.member, pod, vault).await
            }
            _ => Presence::Absent,
        };
        let answers = matches!(presence, Presence::Serving(_) | Presence::Loading);
        let mut trouble = match (pod, down_node) {
            (_, Some(node)) => trouble::of_down_node(node),
            (Some(pod), _) if is_deleting(pod) => None,
            (Some(pod), _) => trouble::of_pod(pod, claim, events, answers),
            (None, _) => workload.and_then(|workload| trouble::of_missing_pod(workload, events)),
        };
        if let Some(trouble) = &mut trouble {
            trouble.message = vault.redact(&trouble.message);
        }
        let now = Timestamp::now();
        let born = objects
            .get(Kind::CONFIG_MAP, &names::record(&self.name))
            .map_or("", created);
        MemberState {
            workload: workload.map(|workload| workload_state(record, seat, workload, pod)),
            config_revision: objects
                .get(Kind::CONFIG_MAP, &name)
                .map(|map| digest::short(text(&map["data"][CONFIG_KEY]))),
            claim: claim.map(|claim| claim_state(claim, born, events)),
            latest_event: pod
                .and_then(|pod| events::of_slow_pod(pod, claim, events, now))
                .map(|event| vault.redact(&event)),
            exits: pod.map(|pod| trouble::exits(pod, now)).unwrap_or_default(),
            pod: pod.map(|pod| pod_state(pod, zone)),
            trouble,
            presence,
        }
    }
}

fn shared_drift(record: &Record, objects: &Objects) -> Vec<String> {
    let wanted = render::shared(record);
    let changed = wanted.iter().filter_map(|object| {
        let how = match objects.get(object.kind, object.name()) {
            Some(live) => drift(&object.body, live)?.to_string(),
            None => "is missing".to_owned(),
        };
        Some(format!("{} {} {how}", object.kind.name, object.name()))
    });
    changed
        .chain(
            objects
                .left_over(&wanted)
                .map(|(kind, name)| format!("{} {name} is no longer needed", kind.name)),
        )
        .collect()
}

fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
}

fn created(object: &Value) -> &str {
    text(&object["metadata"]["creationTimestamp"])
}

fn revision(pod_or_template: &Value) -> String {
    text(&pod_or_template["metadata"]["annotations"][REVISION_ANNOTATION]).to_owned()
}

fn workload_state(record: &Record, seat: &Seat, workload: &Value, pod: Option<&Value>) -> Workload {
    let template = &workload["spec"]["template"];
    let drift = drift(
        &render::stateful_set(record, seat, Pin::None).body,
        workload,
    );
    let is_from_template = pod.is_some_and(|pod| {
        workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
            && pod["metadata"]["labels"]["controller-revision-hash"]
                == workload["status"]["updateRevision"]
    });
    Workload {
        revision: revision(template),
        pinned: Pin::of(&template["spec"]) != Pin::None,
        uses_claim: render::uses_claim(&template["spec"]),
        pod_is_edited: is_from_template
            && matches!(&drift, Some(Drift::Edited(path)) if path.starts_with("spec.template")),
        drift: drift.map(|drift| drift.to_string()),
    }
}

fn claim_state(claim: &Value, cluster_created: &str, events: &[Value]) -> Claim {
    let size = text(&claim["spec"]["resources"]["requests"]["storage"]).parse::<Quantity>();
    Claim {
        requested_bytes: size.map_or(0, |size| size.units()),
        growth: events::growth(claim, events),
        class: claim["spec"]["storageClassName"]
            .as_str()
            .map(str::to_owned),
        bound: claim["status"]["phase"] == "Bound",
        was_kept: cluster_created.is_empty() || created(claim) < cluster_created,
        lost: claim["status"]["phase"] == "Lost",
        deleting: is_deleting(claim),
    }
}

pub(super) fn pod_state(pod: &Value, zone: Option<String>) -> Pod {
    Pod {
        uid: text(&pod["metadata"]["uid"]).to_owned(),
        revision: revision(pod),
        node: pod["spec"]["nodeName"].as_str().map(str::to_owned),
        zone,
        address: pod["status"]["podIP"].as_str().map(str::to_owned),
        pinned: Pin::of(&pod["spec"]) == Pin::Required,
        ready: is_ready(pod),
        deleting: is_deleting(pod),
    }
}
