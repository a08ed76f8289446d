//! What the service would report of the world.

use rediskube_model::cluster::{ClusterSpec, Engine};
use rediskube_model::layout::MemberId;
use rediskube_model::observed::{
    self, Entry, Logins, MemberState, Observed, OpenSlot, Parked, PodError, PodErrorKind, Presence,
    Upstream, Workload,
};
use rediskube_model::record::Record;
use rediskube_model::version::Version;

use crate::kubernetes::{Phase, Pod};
use crate::replicated::{self, Sentinel};
use crate::resize::Support;
use crate::server::{Id, Link, Peer, Server};
use crate::steps::may_serve_empty;
use crate::world::{SECOND, World};

const BYTES_PER_KEY: u64 = 100;

impl World {
    pub fn look(&self, record: &Record) -> Observed {
        let roster = record.seats().map(|seat| (seat.member, seat.role));
        let has_drifted = !roster.eq(self.roster.iter().copied())
            || self.sentinel_settings != record.spec().sentinel_settings()
            || self.may_serve_empty != may_serve_empty(record);
        let state = |member| (member, self.member_state(record.spec(), member));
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

    fn member_state(&self, spec: &ClusterSpec, member: MemberId) -> MemberState {
        let Some(objects) = self.objects.get(&member) else {
            return MemberState::default();
        };
        let (pod, at) = (objects.pod.as_ref(), self.server_of(member));
        let sentinel = self.sentinel_of(member).map(|at| &self.sentinels[at]);
        let is_ready = at.is_some_and(|at| self.is_ready(&self.servers[at]))
            || sentinel.is_some_and(|it| it.watch.is_some());
        let server = (at.map(|at| self.server_state(spec, at)))
            .or_else(|| sentinel.map(|it| self.sentinel_state(spec, it)));
        let is_down = pod.is_some_and(|pod| self.is_down(pod.node.as_ref()));
        let pod_error = match pod {
            _ if is_down => Some(PodErrorKind::NodeDown),
            Some(pod) if pod.deleted_at.is_none() => pod.pod_error,
            _ => None,
        };
        let is_loading = pod.is_some_and(|pod| matches!(pod.phase, Phase::Loading(_)));
        MemberState {
            workload: objects.template.as_ref().map(|template| Workload {
                revision: template.revision.clone(),
                pinned: template.pinned,
                uses_claim: template.uses_claim,
                drift: (template.revision != self.revisions.of_pod(member))
                    .then(|| "is outdated".into()),
                pod_is_edited: false,
            }),
            config_revision: objects
                .config
                .as_ref()
                .map(|(revision, _)| revision.clone()),
            claim: objects.claim.as_ref().map(|(claim, _)| claim.clone()),
            pod: pod.map(|pod| pod_state(pod, is_ready, self.resizes)),
            pod_error: pod_error.map(|kind| PodError {
                kind,
                message: format!("{kind:?}"),
            }),
            presence: match server {
                Some(_) if self.is_cut_off(member) => Presence::Unreachable("no answer".into()),
                Some(server) => Presence::Serving(Box::new(server)),
                None if is_loading => Presence::Loading,
                None => Presence::Absent,
            },
            ..MemberState::default()
        }
    }

    fn is_ready(&self, server: &Server) -> bool {
        match &server.standing {
            Some(_) if server.is_primary() => true,
            Some(it) => !self.sentinels.is_empty() && server.is_linked() && it.priority > 0,
            None => server.table.knows_all_slots() && (server.is_primary() || server.is_linked()),
        }
    }

    fn server_state(&self, spec: &ClusterSpec, at: usize) -> observed::Server {
        let server = &self.servers[at];
        let (version, link) = (server.version, server.replication.link);
        let standing = server.standing.as_ref();
        let parked = standing.filter(|it| it.upstream == replicated::Upstream::Parked);
        observed::Server {
            upstream: (!server.is_primary()).then(|| Upstream {
                seconds_behind: 0,
                host: match standing.map(|it| it.upstream) {
                    Some(replicated::Upstream::Member(primary)) => spec.member_host(primary),
                    _ => String::new(),
                },
                link_is_up: server.is_linked(),
                has_synced: server.has_synced(),
                is_syncing: matches!(link, Link::Syncing { .. }),
            }),
            offset: server.replication.offset,
            keys: server.keys.count(),
            data_bytes: server.keys.count() * BYTES_PER_KEY,
            files_are_whole: server.rewrite.is_none(),
            feeds_replicas: server.feeds_replicas,
            config: server.config.clone(),
            parked: parked.map(|it| Parked {
                since: it.last_role.since,
                followed: it.last_role.followed.map(|it| spec.member_host(it)),
            }),
            table: match standing {
                Some(_) => observed::Table::default(),
                None => observed::Table {
                    moves_atomically: match version.engine {
                        Engine::Redis => (version.major, version.minor) >= (8, 4),
                        Engine::Valkey => version.major >= 9,
                    },
                    is_moving: self.is_moving(at),
                    ..table_state(server)
                },
            },
            ..blank_server(version, (self.clock.now - server.started) / SECOND)
        }
    }

    fn sentinel_state(&self, spec: &ClusterSpec, sentinel: &Sentinel) -> observed::Server {
        let now = self.clock.now;
        let blank = blank_server(sentinel.version, (now - sentinel.started) / SECOND);
        let Some(watch) = &sentinel.watch else {
            return blank;
        };
        let is_up = |it| self.is_connected(sentinel.member, it) && !watch.is_down(it, now);
        let entry = |it| (spec.member_host(it), is_up(it));
        let silence = |it| (spec.member_host(it), (now - watch.heard[&it]) / SECOND);
        observed::Server {
            config: (watch.settings.clone().into_iter())
                .chain([("config-epoch".into(), watch.epoch.to_string())])
                .collect(),
            watch: Some(observed::Watch {
                primary: spec.member_host(watch.primary),
                primary_is_down: !is_up(watch.primary),
                is_failing_over: sentinel.is_failing_over(),
                replicas: watch.replicas().map(entry).collect(),
                sentinels: watch.peers().map(entry).collect(),
                silences: watch.replicas().chain(watch.peers()).map(silence).collect(),
            }),
            ..blank
        }
    }
}

fn blank_server(version: Version, uptime_seconds: u64) -> observed::Server {
    observed::Server {
        version,
        full_version: version.to_string(),
        uptime_seconds,
        upstream: None,
        offset: 0,
        keys: 0,
        data_bytes: 0,
        resident_bytes: 0,
        files_are_whole: true,
        failed_write: None,
        usage: Default::default(),
        feeds_replicas: false,
        config: Default::default(),
        users_drift: None,
        members_revision: String::new(),
        rules: Default::default(),
        table: observed::Table::default(),
        watch: None,
        parked: None,
        reach: Default::default(),
    }
}

fn pod_state(pod: &Pod, ready: bool, resizes: Support) -> observed::Pod {
    let mut sizing = pod.live.sizing.clone();
    if resizes == Support::TooOld || pod.node.is_none() {
        sizing.actual.clear();
    }
    observed::Pod {
        uid: pod.uid.to_string(),
        revision: pod.live.revision.clone(),
        sizing,
        node: pod.node.clone(),
        zone: pod.node.as_ref().map(|_| pod.template.zone.clone()),
        address: pod.address.map(|address| address.to_string()),
        pinned: pod.template.pinned,
        ready,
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
