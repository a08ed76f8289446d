//! One look at the members of a workload that is being taken over.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use rediskube_engine::Fault;
use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::credentials::Inheritance;
use rediskube_model::layout::MemberId;
use rediskube_model::observed::{MemberState, Presence, Server, Trouble, TroubleKind, Workload};
use rediskube_model::record::Record;
use rediskube_model::takeover::{Controller, OldMember, Survey};
use serde_json::Value;

use super::logins::Vault;
use super::observe::pod_state;
use super::{Deployment, trouble};
use crate::api::{Kind, is_deleting, text};
use crate::connection::Error;
use crate::foreign::pods::{self, Listener};
use crate::foreign::sources::Sources;
use crate::foreign::{self, Search, access};
use crate::redis::{self, Link, LinkError, Sentinel};

/// The objects of the old members that still exist.
#[derive(Default)]
pub(super) struct OldObjects {
    pub pods: BTreeMap<MemberId, Value>,
    controllers: BTreeSet<Controller>,
}

impl Deployment {
    /// Whether a Redis that something else made goes by the cluster's name.
    pub async fn has_namesake(&self) -> Result<bool, Fault> {
        foreign::exists(&self.api, &self.name).await
    }

    /// The foreign workload of this name. What it finds of its logins is kept for our members.
    pub async fn survey(
        &self,
        spec: Option<&ClusterSpec>,
        known: Option<&Record>,
    ) -> Result<Option<Survey>, Fault> {
        let logins = match spec {
            Some(spec) => access::given(&self.api, spec).await?,
            None => Vec::new(),
        };
        let members = known
            .and_then(Record::lingering)
            .into_iter()
            .flat_map(|old| old.members.values());
        let search = Search {
            namespace: &self.namespace,
            name: &self.name,
            pods: members.map(|old| old.pod.as_str()).collect(),
            spec,
            logins: &logins,
        };
        let survey = Box::pin(foreign::survey(&self.api, search)).await?;
        let answered = survey.as_ref().filter(|survey| survey.silence.is_none());
        let mut memory = self.memory();
        memory.inheritance = answered.map(|survey| Inheritance {
            password: survey.password.clone(),
            users: survey.users.clone(),
        });
        memory.given = logins;
        Ok(survey)
    }

    pub(super) async fn old_objects(&self, record: &Record) -> Result<OldObjects, Error> {
        let members: Vec<(MemberId, &OldMember)> = record
            .retiring
            .iter()
            .filter_map(|seat| Some((seat.member, record.old_member(seat.member)?)))
            .collect();
        let controllers: BTreeSet<&Controller> = members
            .iter()
            .filter_map(|(_, old)| old.controller.as_ref())
            .collect();
        let pods: Vec<_> = members
            .iter()
            .map(|(_, old)| self.api.get(Kind::POD, &old.pod))
            .collect();
        let live: Vec<_> = controllers
            .iter()
            .map(|each| self.api.get(Kind::of_controller(each.kind), &each.name))
            .collect();
        let (pods, live) = tokio::try_join!(try_join_all(pods), try_join_all(live))?;
        Ok(OldObjects {
            pods: members
                .iter()
                .zip(pods)
                .filter_map(|((member, _), pod)| Some((*member, pod?)))
                .collect(),
            controllers: controllers
                .into_iter()
                .zip(live)
                .filter(|(_, live)| live.is_some())
                .map(|(each, _)| each.clone())
                .collect(),
        })
    }

    pub(super) async fn old_state(
        &self,
        record: &Record,
        member: MemberId,
        old: &OldMember,
        objects: &OldObjects,
        vault: &Vault,
    ) -> MemberState {
        let workload = old
            .controller
            .as_ref()
            .filter(|each| objects.controllers.contains(each))
            .map(|_| Workload::default());
        let Some(pod) = objects.pods.get(&member) else {
            let trouble = Trouble {
                kind: TroubleKind::NotCreated,
                message: "the pod is gone".into(),
            };
            // A controller may have started another, under a name that we do not know.
            return MemberState {
                trouble: workload.is_none().then_some(trouble),
                workload,
                ..MemberState::default()
            };
        };
        let (zone, down_node) = self.whereabouts(record, pod);
        // Outside cluster mode, one that restarted as a primary must not be taken for the leader.
        let matters = record.awaits_handover() || record.spec().mode == Mode::Cluster;
        let presence = match matters && down_node.is_none() && pods::is_running(pod, &old.container)
        {
            true => self
                .ask_old(record, member, old, pod, vault)
                .await
                .unwrap_or_else(|error| Presence::Unreachable(error.to_string())),
            false => Presence::Absent,
        };
        let trouble = match down_node {
            Some(node) => trouble::of_down_node(node),
            None if is_deleting(pod) || presence != Presence::Absent => None,
            // A foreign server's log may quote its config, passwords and all.
            None => trouble::of_pod(pod, None, &[], false).map(|trouble| Trouble {
                message: trouble
                    .message
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
                ..trouble
            }),
        };
        MemberState {
            workload,
            pod: Some(pod_state(pod, zone)),
            trouble,
            presence,
            ..MemberState::default()
        }
    }

    async fn ask_old(
        &self,
        record: &Record,
        member: MemberId,
        old: &OldMember,
        pod: &Value,
        vault: &Vault,
    ) -> Result<Presence, LinkError> {
        let key = (text(&pod["metadata"]["uid"]).to_owned(), member);
        let known = self.memory().links.remove(&key);
        if let Some(link) = known
            && let Ok(presence) = inspect(record, member, link.clone(), vault).await
        {
            self.memory().links.insert(key, link);
            return Ok(presence);
        }
        let sources = Sources::read(&self.api, &[pod]).await?;
        // A survey may not have run, and its arguments may name another Secret than the record.
        let mut given = access::given(&self.api, record.spec()).await?;
        given.extend(self.memory().given.clone());
        let listener = listener(pod, old);
        let logins = access::candidates(&listener, &sources, &given);
        let (link, _) =
            access::connect(&self.api, &listener, &sources, &logins, self.client_name()).await?;
        let presence = inspect(record, member, link.clone(), vault).await?;
        self.memory().links.insert(key, link);
        Ok(presence)
    }
}

pub(super) fn listener<'a>(pod: &'a Value, old: &OldMember) -> Listener<'a> {
    let container = pods::containers(pod)
        .iter()
        .find(|container| container["name"] == old.container);
    Listener {
        pod,
        container: container.unwrap_or(&Value::Null),
        port: old.port,
    }
}

async fn inspect(
    record: &Record,
    member: MemberId,
    link: Link,
    vault: &Vault,
) -> Result<Presence, LinkError> {
    let mut presence = match member.shard() {
        Some(_) => redis::inspect(&link, record.spec().mode, None).await?,
        None => {
            Sentinel {
                link: link.clone(),
                master_name: record.spec().master_name(),
            }
            .inspect(None)
            .await?
        }
    };
    if let Presence::Serving(server) = &mut presence {
        // Its settings and users are its owner's business.
        server.config.clear();
        server.rules.clear();
        if let Some(login) = vault
            .wanted(record.spec(), member, true)
            .and_then(|wanted| wanted.replication)
            .filter(|_| record.awaits_handover())
        {
            let admits = redis::foreign::admits(&link, &login).await?;
            server.users_drift =
                (!admits).then(|| "the user with which ours copy is missing".to_owned());
        }
    }
    Ok(presence)
}

/// Decisions compare members by `member_host`, and foreign servers go by any name or address.
pub(super) fn unify_hosts(
    record: &Record,
    objects: &OldObjects,
    members: &mut BTreeMap<MemberId, MemberState>,
) {
    if objects.pods.is_empty() {
        return;
    }
    let spec = record.spec();
    let known = |host: &str, is_sentinel: bool| {
        let mut pods = objects
            .pods
            .iter()
            .filter(|(member, _)| member.shard().is_none() == is_sentinel);
        pods.find(|(_, pod)| pods::is_at(pod, host))
            .map(|(member, _)| spec.member_host(*member))
    };
    let leads = |member: &&MemberId| {
        member.shard().is_some()
            && members
                .get(member)
                .and_then(MemberState::server)
                .is_some_and(|server| server.upstream.is_none())
    };
    let primaries: Vec<String> = objects
        .pods
        .keys()
        .filter(leads)
        .map(|member| spec.member_host(*member))
        .collect();
    for (member, state) in members {
        let Presence::Serving(server) = &mut state.presence else {
            continue;
        };
        let Server {
            upstream, watch, ..
        } = &mut **server;
        if let Some(upstream) = upstream {
            // An old replica may follow a Service.
            let only = match &primaries[..] {
                [only] if member.is_old() && upstream.link_is_up && record.awaits_handover() => {
                    Some(only.clone())
                }
                _ => None,
            };
            upstream.host = known(&upstream.host, false)
                .or(only)
                .unwrap_or(upstream.host.clone());
        }
        if let Some(old) = watch.take_if(|_| member.is_old()) {
            let renamed = |peers: BTreeMap<String, bool>, is_sentinel| {
                peers
                    .into_iter()
                    .map(|(host, is_up)| (known(&host, is_sentinel).unwrap_or(host), is_up))
                    .collect()
            };
            // One that watches none of the members, as after a restart with no operator, has no say.
            let only = primaries
                .first()
                .filter(|_| primaries.len() == 1 && !old.primary_is_down);
            *watch = known(&old.primary, false).or(only.cloned()).map(|primary| {
                rediskube_model::observed::Watch {
                    primary,
                    replicas: renamed(old.replicas, false),
                    sentinels: renamed(old.sentinels, true),
                    ..old
                }
            });
        }
    }
}
