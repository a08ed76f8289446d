//! Observes the original servers as members of the cluster that replaces them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use rediskube_kubernetes::api::{Api, Kind};
use rediskube_kubernetes::cluster::locations::Location;
use rediskube_kubernetes::connection;
use rediskube_kubernetes::object::is_deleting;
use rediskube_kubernetes::states::{self, pod_error};
use rediskube_model::layout::MemberId;
use rediskube_model::observed::{MemberState, PodError, PodErrorKind, Presence, Server, Workload};
use rediskube_model::record::Record;
use rediskube_model::takeover::{Controller, OriginalMember};
use rediskube_redis::{self as redis, Link, LinkError, Replication, Sentinel};

use crate::sources::Sources;
use crate::{Logins, access, listeners, pods};

/// The objects of the original members that still exist.
#[derive(Default)]
pub struct OriginalObjects {
    pub pods: BTreeMap<MemberId, Pod>,
    controllers: BTreeSet<Controller>,
}

impl OriginalObjects {
    pub async fn read(api: &Api, record: &Record) -> Result<Self, connection::Error> {
        let members: Vec<(MemberId, &OriginalMember)> = (record.retiring.iter())
            .filter_map(|seat| Some((seat.member, record.original_member(seat.member)?)))
            .collect();
        let controllers: BTreeSet<&Controller> = members
            .iter()
            .filter_map(|(_, it)| it.controller.as_ref())
            .collect();
        let pods: Vec<_> = (members.iter())
            .map(|(member, original)| async move {
                let pod = api.of::<Pod>().get(&original.pod).await;
                pod.map(|pod| Some((*member, pod?)))
            })
            .collect();
        let controllers: Vec<_> = (controllers.into_iter())
            .map(|controller| async move {
                let live = api
                    .of_kind(Kind::of_controller(controller.kind))
                    .get(&controller.name)
                    .await;
                live.map(|live| live.map(|_| controller.clone()))
            })
            .collect();
        let (pods, controllers) = tokio::try_join!(try_join_all(pods), try_join_all(controllers))?;
        Ok(Self {
            pods: pods.into_iter().flatten().collect(),
            controllers: controllers.into_iter().flatten().collect(),
        })
    }

    pub fn member(
        &self,
        member: MemberId,
        original: &OriginalMember,
        location: Location,
        presence: Presence,
    ) -> MemberState {
        let workload = (original.controller.as_ref())
            .filter(|it| self.controllers.contains(it))
            .map(|_| Workload::default());
        let Some(pod) = self.pods.get(&member) else {
            let gone = PodError {
                kind: PodErrorKind::NotCreated,
                message: "the pod is gone".into(),
            };
            // A controller may have started another, under a name that we do not know.
            return MemberState {
                pod_error: workload.is_none().then_some(gone),
                workload,
                ..MemberState::default()
            };
        };
        let pod_error = match &location.down_node {
            Some(node) => Some(pod_error::of_down_node(node)),
            None if is_deleting(pod) || presence != Presence::Absent => None,
            // An original server's log may quote its config, passwords and all.
            None => pod_error::of_pod(pod, None, &[], false).map(|error| PodError {
                message: error.message.lines().next().unwrap_or_default().to_owned(),
                ..error
            }),
        };
        MemberState {
            workload,
            pod: Some(states::of_pod(pod, location.zone)),
            pod_error,
            presence,
            ..MemberState::default()
        }
    }
}

/// Logs in with what the pod holds, or with what the arguments give.
pub async fn connect(
    api: &Api,
    record: &Record,
    (original, pod): (&OriginalMember, &Pod),
    logins: &Logins,
    client_name: &str,
) -> Result<Link, LinkError> {
    let unread = |error: connection::Error| LinkError::Broken(error.to_string());
    let sources = Sources::read(api, &[pod]).await.map_err(unread)?;
    // A survey may not have run.
    let mut given = access::given(api, record.spec()).await.map_err(unread)?;
    given.extend(logins.given.clone());
    let listener = listeners::of_member(pod, original);
    let candidates = access::candidates(&listener, &sources, &given);
    let (link, _) = access::connect(api, &listener, &sources, &candidates, client_name).await?;
    Ok(link)
}

/// `login` is the one with which the new members copy from this one.
pub async fn inspect(
    record: &Record,
    member: MemberId,
    link: Link,
    login: Option<&Replication>,
) -> Result<Presence, LinkError> {
    let mut presence = match member.shard() {
        Some(_) => redis::inspect(&link, record.spec().mode, None).await?,
        None => {
            let sentinel = Sentinel {
                link: link.clone(),
                master_name: record.spec().master_name(),
            };
            sentinel.inspect(None).await?
        }
    };
    if let Presence::Serving(server) = &mut presence {
        // Its settings and users are its owner's business.
        server.config.clear();
        server.rules.clear();
        if let Some(login) = login.filter(|_| record.awaits_handover()) {
            let has_user = redis::original::has_replication_user(&link, login).await?;
            server.users_drift =
                (!has_user).then(|| "the new members' replication user is missing".to_owned());
        }
    }
    Ok(presence)
}

/// Decisions compare members by `member_host`, and original servers go by any name or address.
pub fn unify_hosts(
    record: &Record,
    objects: &OriginalObjects,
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
            // An original replica may follow a Service.
            let only = match &primaries[..] {
                [only]
                    if member.is_original() && upstream.link_is_up && record.awaits_handover() =>
                {
                    Some(only.clone())
                }
                _ => None,
            };
            upstream.host = known(&upstream.host, false)
                .or(only)
                .unwrap_or(upstream.host.clone());
        }
        if let Some(seen) = watch.take_if(|_| member.is_original()) {
            let renamed = |peers: BTreeMap<String, bool>, is_sentinel| {
                peers
                    .into_iter()
                    .map(|(host, is_up)| (known(&host, is_sentinel).unwrap_or(host), is_up))
                    .collect()
            };
            // One that watches none of the members, as after a restart with no operator, has no say.
            let only = primaries
                .first()
                .filter(|_| primaries.len() == 1 && !seen.primary_is_down);
            *watch = known(&seen.primary, false)
                .or(only.cloned())
                .map(|primary| rediskube_model::observed::Watch {
                    primary,
                    replicas: renamed(seen.replicas, false),
                    sentinels: renamed(seen.sentinels, true),
                    ..seen
                });
        }
    }
}
