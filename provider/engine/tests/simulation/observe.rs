//! What the runtime would report of the world.

use rediskube_model::cluster::Engine;
use rediskube_model::layout::MemberId;
use rediskube_model::observed::{
    self, Entry, Logins, MemberState, Observed, OpenSlot, Presence, Trouble, TroubleKind, Upstream,
    Workload,
};
use rediskube_model::record::Record;

use crate::kubernetes::{Phase, Pod};
use crate::server::{Id, Link, Peer, Server};
use crate::world::World;

const BYTES_PER_KEY: u64 = 100;

impl World {
    pub fn look(&self, record: &Record) -> Observed {
        let roster = record.seats().map(|seat| (seat.member, seat.role));
        let has_drifted = !roster.eq(self.roster.iter().copied());
        let state = |member| (member, self.member_state(member));
        Observed {
            members: record.seats().map(|seat| state(seat.member)).collect(),
            shared_drift: Vec::from_iter(has_drifted.then(|| "the list of members is old".into())),
            logins: if self.has_logins {
                Logins::Settled
            } else {
                Logins::Outdated("the Secret is missing".into())
            },
            ..Observed::default()
        }
    }

    fn member_state(&self, member: MemberId) -> MemberState {
        let Some(objects) = self.objects.get(&member) else {
            return MemberState::default();
        };
        let (pod, at) = (objects.pod.as_ref(), self.server_of(member));
        let is_down = pod.is_some_and(|pod| self.is_down(pod.node.as_ref()));
        let trouble = match pod {
            _ if is_down => Some(TroubleKind::NodeDown),
            Some(pod) if pod.deleted_at.is_none() => pod.trouble,
            _ => None,
        };
        let is_loading = pod.is_some_and(|pod| matches!(pod.phase, Phase::Loading(_)));
        MemberState {
            workload: objects.template.as_ref().map(|template| Workload {
                revision: template.revision.clone(),
                pinned: template.pinned,
                uses_claim: template.uses_claim,
                drift: (template.revision != self.revisions.0).then(|| "is outdated".into()),
                pod_is_edited: false,
            }),
            config_revision: objects
                .config
                .as_ref()
                .map(|(revision, _)| revision.clone()),
            claim: objects.claim.as_ref().map(|(claim, _)| claim.clone()),
            pod: pod.map(|pod| pod_state(pod, at.map(|at| &self.servers[at]))),
            trouble: trouble.map(|kind| Trouble {
                kind,
                message: format!("{kind:?}"),
            }),
            presence: match at {
                Some(_) if self.is_cut_off(member) => Presence::Unreachable("no answer".into()),
                Some(at) => Presence::Serving(Box::new(self.server_state(at))),
                None if is_loading => Presence::Loading,
                None => Presence::Absent,
            },
        }
    }

    fn server_state(&self, at: usize) -> observed::Server {
        let server = &self.servers[at];
        let (version, link) = (server.version, server.replication.link);
        observed::Server {
            version,
            full_version: version.to_string(),
            upstream: server.table.follows.map(|_| Upstream {
                host: String::new(),
                link_is_up: server.is_linked(),
                has_synced: server.has_synced(),
                is_syncing: matches!(link, Link::Syncing { .. }),
            }),
            offset: server.replication.offset,
            keys: server.keys.count(),
            data_bytes: server.keys.count() * BYTES_PER_KEY,
            uptime_seconds: 0,
            files_are_whole: server.rewrite.is_none(),
            feeds_replicas: server.feeds_replicas,
            config: server.config.clone(),
            users_drift: None,
            watch: None,
            parked: None,
            rules: Default::default(),
            table: observed::Table {
                moves_atomically: match version.engine {
                    Engine::Redis => (version.major, version.minor) >= (8, 4),
                    Engine::Valkey => version.major >= 9,
                },
                is_moving: self.is_moving(at),
                ..table_state(server)
            },
        }
    }
}

fn pod_state(pod: &Pod, server: Option<&Server>) -> observed::Pod {
    observed::Pod {
        uid: pod.uid.to_string(),
        revision: pod.template.revision.clone(),
        node: pod.node.clone(),
        zone: pod.node.as_ref().map(|_| pod.template.zone.clone()),
        address: pod.address.map(|address| address.to_string()),
        pinned: pod.template.pinned,
        ready: server.is_some_and(|server| {
            server.table.knows_all_slots() && (server.table.is_primary() || server.is_linked())
        }),
        deleting: pod.deleted_at.is_some(),
    }
}

fn table_state(server: &Server) -> observed::Table {
    let table = &server.table;
    let is_known = |id: &Id| *id == table.id || table.peers.contains_key(id);
    let entry = |(id, peer): (&Id, &Peer)| Entry {
        id: id.to_string(),
        address: peer.address.map(|address| address.to_string()),
        follows: peer.follows.filter(is_known).map(|id| id.to_string()),
        epoch: peer.epoch,
        slots: peer.slots.clone(),
        is_failing: peer.is_failing,
        in_handshake: false,
    };
    let handshake = |address: &u32| Entry {
        id: format!("handshake with {address}"),
        address: Some(address.to_string()),
        in_handshake: true,
        ..Entry::default()
    };
    let mut open = Vec::new();
    for (importing, marks) in [(true, &table.importing), (false, &table.migrating)] {
        for (id, slots) in marks {
            let peer = id.to_string();
            open.extend(slots.iter().map(|slot| OpenSlot {
                slot,
                importing,
                peer: peer.clone(),
            }));
        }
    }
    let handshakes = server.handshakes.iter().map(handshake);
    observed::Table {
        myself: Entry {
            id: table.id.to_string(),
            address: Some(server.address.to_string()),
            follows: table.follows.map(|id| id.to_string()),
            epoch: table.epoch,
            slots: table.slots.clone(),
            ..Entry::default()
        },
        others: table.peers.iter().map(entry).chain(handshakes).collect(),
        open,
        is_ok: table.is_ok(),
        ..observed::Table::default()
    }
}
