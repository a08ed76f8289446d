//! The record and an observation, read together.

pub(crate) mod cluster;
mod memory;
pub(crate) mod replicated;
pub(crate) mod sentinels;

use std::borrow::Cow;
use std::collections::BTreeMap;

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::layout::{MemberId, MemberKind, Seat};
use rediskube_model::observed::{MemberState, Observed, Presence, Reach, Server};
use rediskube_model::record::Record;
use rediskube_model::slots::Slots;
use rediskube_model::step::Disruption;

use crate::revisions::Revisions;

static NOTHING: MemberState = MemberState {
    workload: None,
    config_revision: None,
    config_differences: Vec::new(),
    claim: None,
    pod: None,
    pod_error: None,
    node_down_seconds: None,
    latest_event: None,
    exits: Vec::new(),
    presence: Presence::Absent,
};

pub(crate) struct View<'a> {
    pub record: &'a Record,
    pub spec: &'a ClusterSpec,
    pub observed: &'a Observed,
    pub cap: Disruption,
    /// The member that each shard's others should follow, where one is serving.
    pub leaders: BTreeMap<u32, MemberId>,
    /// The slots that serving primaries claim.
    pub served: Slots,
    revisions: Cow<'a, Revisions>,
    by_id: BTreeMap<&'a str, MemberId>,
}

impl<'a> View<'a> {
    pub fn new(record: &'a Record, observed: &'a Observed) -> Self {
        Self::with_revisions(record, Cow::default(), observed, Disruption::None)
    }

    pub fn with_revisions(
        record: &'a Record,
        revisions: Cow<'a, Revisions>,
        observed: &'a Observed,
        cap: Disruption,
    ) -> Self {
        let mut view = Self {
            record,
            spec: record.spec(),
            observed,
            cap,
            leaders: BTreeMap::new(),
            served: observed
                .servers()
                .map(|(_, server)| &server.table.myself.slots)
                .sum(),
            revisions,
            by_id: observed
                .servers()
                .map(|(member, server)| (server.table.myself.id.as_str(), member))
                .collect(),
        };
        let leader = if view.is_sharded() {
            cluster::leader
        } else {
            replicated::leader
        };
        let leaders = record
            .shards()
            .into_iter()
            .filter_map(|shard| Some((shard, leader(&view, shard)?)));
        view.leaders = leaders.collect();
        view
    }

    pub fn is_sharded(&self) -> bool {
        self.spec.mode == Mode::Cluster
    }

    pub fn name(&self, member: MemberId) -> String {
        self.record.name_of(member)
    }

    pub fn state(&self, member: MemberId) -> &'a MemberState {
        self.observed.members.get(&member).unwrap_or(&NOTHING)
    }

    pub fn server(&self, member: MemberId) -> Option<&'a Server> {
        self.observed.server(member)
    }

    /// The layout's members, without the retiring ones.
    pub fn seats(&self) -> impl Iterator<Item = (&'a Seat, &'a MemberState)> {
        self.record
            .layout
            .seats
            .iter()
            .map(|seat| (seat, self.state(seat.member)))
    }

    /// The layout's data members that are serving.
    pub fn data_servers(&self) -> impl Iterator<Item = (&'a Seat, &'a Server)> {
        self.seats()
            .filter(|(seat, _)| seat.member.shard().is_some())
            .filter_map(|(seat, state)| Some((seat, state.server()?)))
    }

    /// A shard's members, with the retiring ones.
    pub fn shard(&self, shard: u32) -> impl Iterator<Item = (MemberId, &'a MemberState)> + use<'a> {
        self.observed
            .members
            .range(MemberId::all_of_shard(shard))
            .map(|(member, state)| (*member, state))
    }

    /// The serving member with this Redis Cluster id.
    pub fn member_with_id(&self, id: &str) -> Option<MemberId> {
        self.by_id.get(id).copied()
    }

    pub fn leader(&self, shard: u32) -> Option<(MemberId, &'a Server)> {
        let member = *self.leaders.get(&shard)?;
        Some((member, self.server(member)?))
    }

    pub fn leader_of(&self, member: MemberId) -> Option<(MemberId, &'a Server)> {
        self.leader(member.shard()?)
    }

    pub fn leads(&self, member: MemberId) -> bool {
        self.leader_of(member)
            .is_some_and(|(leader, _)| leader == member)
    }

    /// The memory that the shard's data takes. `None` if no member answers.
    pub fn data_bytes(&self, shard: u32) -> Option<u64> {
        let servers = self.shard(shard).filter_map(|(_, state)| state.server());
        servers
            .map(|server| {
                if server.keys == 0 {
                    0
                } else {
                    server.data_bytes
                }
            })
            .max()
    }

    /// Also when someone rebalances by hand.
    pub fn slots_are_moving(&self) -> bool {
        let mut tables = self.observed.servers().map(|(_, server)| &server.table);
        tables.any(|table| table.is_moving || !table.open.is_empty())
    }

    pub fn serves_all_slots(&self) -> bool {
        self.served == Slots::all()
    }

    /// Whether all of the shard's data is on a serving primary.
    pub fn is_led(&self, shard: u32) -> bool {
        if !self.is_sharded() {
            return self.leader(shard).is_some();
        }
        let owns_slots = |(_, server): (MemberId, &Server)| !server.table.myself.slots.is_empty();
        let receives = self
            .record
            .moving
            .iter()
            .any(|slot_move| slot_move.to == shard);
        self.leader(shard).is_some_and(owns_slots) || (self.serves_all_slots() && !receives)
    }

    pub fn follows_leader(&self, member: MemberId) -> bool {
        let (Some(server), Some((leader, primary))) = (self.server(member), self.leader_of(member))
        else {
            return false;
        };
        if self.is_sharded() {
            server.table.myself.follows.as_ref() == Some(&primary.table.myself.id)
        } else {
            server
                .upstream
                .as_ref()
                .is_some_and(|upstream| upstream.host == self.spec.member_host(leader))
        }
    }

    pub fn is_in_sync(&self, member: MemberId) -> bool {
        let upstream = self
            .server(member)
            .and_then(|server| server.upstream.as_ref());
        self.follows_leader(member) && upstream.is_some_and(|upstream| upstream.link_is_up)
    }

    /// Doing its job, and not about to stop.
    pub fn is_healthy(&self, member: MemberId) -> bool {
        let Some(pod) = self.state(member).pod.as_ref().filter(|pod| !pod.deleting) else {
            return false;
        };
        match member.kind() {
            MemberKind::Data { .. } => self.leads(member) || self.is_in_sync(member),
            MemberKind::Sentinel => sentinels::blind_spot(self, member).is_none(),
            MemberKind::Proxy => pod.ready,
        }
    }

    /// Whether a retiring member has neither a process nor a volume to come back with.
    pub fn is_removed(&self, member: MemberId) -> bool {
        let state = self.state(member);
        self.record.is_retiring(member)
            && !member.is_original()
            && state.workload.is_none()
            && state.pod.is_none()
            && state.claim.as_ref().is_none_or(|claim| claim.deleting)
    }

    pub fn revision(&self, seat: &Seat) -> &str {
        self.revisions.of_pod(self.record, seat.role)
    }

    pub fn config_revision(&self) -> &str {
        self.revisions.of_config(self.record)
    }

    /// Whether the member has a config file, and not the target's.
    pub fn has_other_file(&self, member: MemberId) -> bool {
        let file = self.state(member).config_revision.as_ref();
        file.is_some_and(|file| file != self.config_revision())
    }

    /// Whether the member has a pod that must be replaced.
    pub fn is_outdated(&self, seat: &Seat) -> bool {
        let state = self.state(seat.member);
        state.pod.as_ref().is_some_and(|pod| {
            pod.revision != self.revision(seat)
                || self.record.stale_pods.contains_key(&pod.uid)
                || state.claim.as_ref().is_some_and(|claim| claim.deleting)
                || self.replicates_on_other_port(state)
        })
    }

    /// A member of a Redis Cluster keeps the protocol of replication with which it has started,
    /// and that may have been during a switch of ports.
    fn replicates_on_other_port(&self, state: &MemberState) -> bool {
        let is_settled = self.spec.has_both_ports() && self.record.port_switch.is_none();
        let server = state.server().filter(|_| is_settled && self.is_sharded());
        let live = server.and_then(|it| it.reach.settings.get(Reach::TLS_REPLICATION));
        live.is_some_and(|it| (it == "yes") != self.spec.peer_listener().is_tls)
    }
}
