//! An original workload's shards and members.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Node, Pod};
use rediskube_kubernetes::inventory::{pod_size, zone_of};
use rediskube_kubernetes::object::{name_of, node_name};
use rediskube_model::cluster::Mode;
use rediskube_model::inventory::Size;
use rediskube_model::layout::{MemberId, MemberKind, Role, Seat};
use rediskube_model::names::{BUS_PORT, LEGACY_ZONE_LABEL, ZONE_LABEL};
use rediskube_model::observed::Entry;
use rediskube_model::slots::Slots;
use rediskube_model::takeover::OriginalMember;

use crate::metadata::label;
use crate::pods::{self, declared_ports, is_at};
use crate::probe::Probe;
use crate::refusals;
use crate::sources::Sources;

pub struct Shape<'a> {
    pub mode: Mode,
    /// The data member whose settings stand for all.
    pub lead: Option<&'a Probe<'a>>,
    pub members: BTreeMap<MemberId, OriginalMember>,
    pub seats: Vec<Seat>,
    pub sizes: BTreeMap<MemberId, Size>,
    pub slots: BTreeMap<u32, Slots>,
    pub topology_key: String,
    pub master_name: Option<String>,
    pub refusals: Vec<String>,
}

/// The new members are among `other_pods`.
pub fn of<'a>(
    probes: &'a [Probe<'a>],
    other_pods: &[Pod],
    nodes: &[Node],
    sources: &Sources,
) -> Shape<'a> {
    let data = || probes.iter().filter(|probe| !probe.is_sentinel());
    let lead = data().min_by_key(|probe| (!probe.is_primary(), probe.facts().is_none()));
    let is_sharded = lead.is_some_and(|lead| {
        lead.facts()
            .map_or_else(|| looks_sharded(lead, sources), |facts| facts.is_sharded)
    });
    let entries = entries(probes);
    let mut owners: Vec<&Entry> = entries
        .values()
        .copied()
        .filter(|entry| !entry.slots.is_empty())
        .collect();
    owners.sort_by_key(|entry| entry.slots.iter().next());
    let has_zones = |key| {
        nodes
            .iter()
            .any(|node| label(&node.metadata, key).is_some())
    };
    let topology_key = if !has_zones(ZONE_LABEL) && has_zones(LEGACY_ZONE_LABEL) {
        LEGACY_ZONE_LABEL
    } else {
        ZONE_LABEL
    };
    let master_names = master_names(probes);
    let mut shape = Shape {
        mode: match probes {
            _ if is_sharded => Mode::Cluster,
            [_] => Mode::Standalone,
            _ => Mode::Sentinel,
        },
        lead,
        members: BTreeMap::new(),
        seats: Vec::new(),
        sizes: BTreeMap::new(),
        slots: match is_sharded {
            true => (0..)
                .zip(owners.iter().map(|entry| entry.slots.clone()))
                .collect(),
            false => [(0, Slots::all())].into(),
        },
        topology_key: topology_key.to_owned(),
        master_name: master_names.first().copied().cloned(),
        refusals: [
            refusals::of_servers(probes),
            if is_sharded {
                refusals::of_cluster(probes, other_pods, &entries)
            } else {
                refusals::of_replication(probes, &master_names)
            },
        ]
        .concat(),
    };
    for (probe, position) in probes.iter().zip(0..) {
        let pod = probe.listener.pod;
        let role = probe.role();
        let kind = match role {
            Role::Sentinel => MemberKind::Sentinel,
            _ => MemberKind::Data {
                shard: shard_of(probe, &entries, &owners),
            },
        };
        let member = MemberId::Original { kind, position };
        let node = nodes
            .iter()
            .find(|node| node_name(pod) == Some(name_of(*node)));
        shape.seats.push(Seat {
            member,
            role,
            node: node.map(|node| name_of(node).to_owned()),
            zone: node
                .and_then(|node| zone_of(node, topology_key))
                .map(str::to_owned),
        });
        shape.members.insert(
            member,
            OriginalMember {
                pod: name_of(pod).to_owned(),
                container: probe.listener.container.name.clone(),
                port: probe.listener.port,
                controller: pods::controller(pod),
            },
        );
        shape
            .sizes
            .insert(member, pod_size(pod).unwrap_or_default());
    }
    shape.seats.sort_by_key(|seat| seat.member);
    shape
}

/// For when no server can be asked.
fn looks_sharded(probe: &Probe, sources: &Sources) -> bool {
    let listener = &probe.listener;
    sources
        .settings(listener, "cluster-enabled")
        .iter()
        .any(|value| value == "yes")
        || declared_ports(listener.container)
            .iter()
            .any(|port| port.container_port == i32::from(BUS_PORT))
        || label(&listener.pod.metadata, "redis_setup_type") == Some("cluster")
}

/// Every server of the Redis Cluster by id, in its own words where it has answered.
fn entries<'a>(probes: &'a [Probe]) -> BTreeMap<&'a str, &'a Entry> {
    let tables = || {
        probes
            .iter()
            .filter_map(Probe::facts)
            .filter(|facts| facts.is_sharded)
            .map(|facts| &facts.server.table)
    };
    let all = tables()
        .flat_map(|table| &table.others)
        .chain(tables().map(|table| &table.myself));
    all.filter(|entry| !entry.in_handshake)
        .map(|entry| (entry.id.as_str(), entry))
        .collect()
}

/// One that holds nothing that we know of goes with the last shard.
fn shard_of(probe: &Probe, entries: &BTreeMap<&str, &Entry>, owners: &[&Entry]) -> u32 {
    let by_address = || {
        entries.values().copied().find(|entry| {
            entry
                .address
                .as_ref()
                .is_some_and(|address| is_at(probe.listener.pod, address))
        })
    };
    let entry = probe
        .facts()
        .map(|facts| &facts.server.table.myself)
        .or_else(by_address);
    let primary = entry.map(|entry| entry.follows.as_ref().unwrap_or(&entry.id));
    let shard = owners.iter().position(|owner| Some(&owner.id) == primary);
    shard.unwrap_or(owners.len().saturating_sub(1)) as u32
}

fn master_names<'a>(probes: &'a [Probe]) -> BTreeSet<&'a String> {
    probes
        .iter()
        .filter_map(Probe::facts)
        .flat_map(|facts| facts.watched.keys())
        .collect()
}
