//! Who the members are before the change, and which ids are free for new ones.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::inventory::{MemberPod, Reach};
use rediskube_model::layout::{MemberId, Role};

use crate::request::Request;
use crate::site::Site;

pub struct Roster<'a> {
    /// The shards, then the sentinels, then the proxies.
    pub teams: Vec<Team<'a>>,
    /// The cluster's bound pods.
    pub pods: BTreeMap<MemberId, &'a MemberPod>,
    /// The members that have a claim, needed or not.
    pub claims: BTreeSet<MemberId>,
    /// The members that are current or have a pod.
    pub present: BTreeSet<MemberId>,
}

/// A shard, the sentinels or the proxies.
pub struct Team<'a> {
    /// The id with index 0.
    pub first: MemberId,
    pub roles: Vec<Role>,
    pub wanted: usize,
    pub incumbents: Vec<Incumbent<'a>>,
}

/// A member that exists, or whose claim does.
pub struct Incumbent<'a> {
    pub id: MemberId,
    pub home: bool,
    pub host: Option<usize>,
    pub pod: Option<&'a MemberPod>,
    /// The zone that it is held to, if it is held to one.
    pub zone: Option<&'a str>,
    pub volume: Volume,
    pub restarts: bool,
    /// Its data can be copied from a running shard, so a new member can take its place.
    pub replaceable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Volume {
    None,
    New,
    Existing(Reach),
}

impl<'a> Roster<'a> {
    pub fn new(site: &'a Site<'a>, request: &'a Request) -> Self {
        let spec = site.spec;
        let pods = site.inventory.pods_of(&spec.namespace, &spec.name);
        let pods: BTreeMap<_, _> = pods.map(|pod| (pod.member, pod)).collect();
        let claims: BTreeSet<_> = (site.namespace.claims.keys())
            .filter_map(|name| MemberId::from_claim_name(&spec.name, name))
            .filter(|id| id.shard().is_some())
            .collect();
        let current = request.current.iter().map(|member| member.seat.member);
        let present = current.chain(pods.keys().copied()).collect();
        let mut roster = Self {
            teams: teams(site),
            pods,
            claims,
            present,
        };
        let mut incumbents = match request.current[..] {
            [] => roster.left_over(site, request),
            _ => roster.running(site, request),
        };
        incumbents.sort_by_key(|incumbent| incumbent.id);
        incumbents.dedup_by_key(|incumbent| incumbent.id);
        for incumbent in incumbents {
            let first = MemberId::with_index(incumbent.id.kind(), 0);
            if let Ok(team) = roster.teams.binary_search_by_key(&first, |team| team.first) {
                roster.teams[team].incumbents.push(incumbent);
            }
        }
        roster
    }

    fn running(&self, site: &'a Site<'a>, request: &'a Request) -> Vec<Incumbent<'a>> {
        let kept = request.current.iter().filter(|member| !member.replace);
        kept.map(|member| {
            let (seat, id) = (&member.seat, member.seat.member);
            let host = seat
                .node
                .as_ref()
                .and_then(|node| site.inventory.node_index(node));
            let on_node = |pod: &&MemberPod| Some(&pod.node) == seat.node.as_ref();
            Incumbent {
                id,
                home: seat.role == Role::Primary,
                host,
                pod: self.pods.get(&id).copied().filter(on_node),
                // The node knows best: the topology key may have changed since the seat was given.
                zone: match host {
                    Some(host) => site.zones[site.hosts[host].zone].as_deref(),
                    None => seat.zone.as_deref(),
                },
                volume: volume(site, id),
                restarts: member.restarts,
                replaceable: true,
            }
        })
        .collect()
    }

    /// With no record of the cluster, what bears its name is taken over as it is.
    fn left_over(&self, site: &Site, request: &Request) -> Vec<Incumbent<'a>> {
        let usable = |id: &&MemberId| {
            let claim = site
                .namespace
                .claims
                .get(&id.claim_name(&request.spec.name));
            site.spec.storage.enabled && claim.is_some_and(|claim| !claim.deleting)
        };
        let ids = self.claims.iter().filter(usable).chain(self.pods.keys());
        ids.map(|&id| {
            let pod = self.pods.get(&id).copied();
            Incumbent {
                id,
                home: false,
                host: pod.and_then(|pod| site.inventory.node_index(&pod.node)),
                pod,
                zone: None,
                volume: volume(site, id),
                restarts: false,
                replaceable: false,
            }
        })
        .collect()
    }

    /// The team's ids that no member, pod or claim has, lowest first.
    pub fn free_ids(&self, team: &Team) -> impl Iterator<Item = MemberId> {
        let kind = team.first.kind();
        ((0..).map(move |index| MemberId::with_index(kind, index)))
            .filter(|id| !self.present.contains(id) && !self.claims.contains(id))
    }
}

fn teams<'a>(site: &Site) -> Vec<Team<'a>> {
    let spec = site.spec;
    let team = |first, roles: &[Role], wanted: u32| Team {
        first,
        roles: (roles
            .iter()
            .copied()
            .filter(|role| site.demands.contains_key(role)))
        .collect(),
        wanted: wanted as usize,
        incumbents: Vec::new(),
    };
    let shards = (0..spec.shard_count()).map(|shard| {
        let first = MemberId::Data { shard, index: 0 };
        team(
            first,
            &[Role::Primary, Role::Replica],
            spec.replica_count() + 1,
        )
    });
    let others = [
        team(
            MemberId::Sentinel(0),
            &[Role::Sentinel],
            spec.sentinel_count(),
        ),
        team(MemberId::Proxy(0), &[Role::Proxy], spec.proxy_count()),
    ];
    shards
        .chain(others)
        .filter(|team| team.wanted > 0)
        .collect()
}

/// What the member's claim, if it has one, asks of a node.
pub fn volume(site: &Site, member: MemberId) -> Volume {
    if !site.spec.has_claim(member) {
        return Volume::None;
    }
    let Some(claim) = site
        .namespace
        .claims
        .get(&member.claim_name(&site.spec.name))
    else {
        return Volume::New;
    };
    let storage = &site.inventory.storage;
    let class = claim
        .class
        .as_ref()
        .and_then(|name| storage.classes.get(name));
    Volume::Existing(match (&claim.volume, &claim.selected_node, class) {
        (Some(name), ..) => {
            (storage.volumes.get(name).map(|it| it.reach.clone())).unwrap_or_default()
        }
        (None, Some(node), _) => Reach::only_node(node),
        (None, None, Some(class)) if Some(class) != site.supply.class => {
            class.allowed_topologies.clone()
        }
        (None, None, _) => return Volume::New,
    })
}
