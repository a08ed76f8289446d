//! Healthy clusters, and the ways to spoil them. Members are named as they are written: `0-1`.

use rediskube_model::cluster::{ClusterSpec, Engine, Mode};
use rediskube_model::layout::{Layout, MemberId, MemberKind, Role, Seat, Survives};
use rediskube_model::observed::{
    Claim, Entry, MemberState, Observed, Parked, Pod, PodError, PodErrorKind, Presence, Server,
    Table, Upstream, Watch, Workload,
};
use rediskube_model::record::{Arguments, Baseline, Record, Terms};
use rediskube_model::slots::Slots;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::{Original, OriginalMember, Progress, Takeover};
use rediskube_model::version::Version;
use rediskube_reconcile::{Next, Revisions, next};

const VERSION: Version = Version {
    engine: Engine::Redis,
    major: 8,
    minor: 8,
};

pub fn id(text: &str) -> MemberId {
    text.parse().unwrap()
}

pub struct Cluster {
    pub record: Record,
    pub observed: Observed,
    cap: Disruption,
}

/// Three shards, each with the primary `N-0` and the replica `N-1`.
pub fn sharded() -> Cluster {
    Cluster::healthy(Mode::Cluster, None, 1)
}

/// Nine shards that survive a zone. The primary of shard N is in zone N % 3. Zone 0 has the replicas
/// of 2, 4 and 8, zone 1 those of 0, 5 and 6, and zone 2 those of 1, 3 and 7.
pub fn in_three_zones() -> Cluster {
    Cluster::healthy(Mode::Cluster, Some(9), 1).record(|it| {
        it.layout.survives = Survives::Zone;
        for seat in &mut it.layout.seats {
            let shard = seat.member.shard().unwrap();
            let zone = shard + seat.member.index() * (1 + shard / 3 % 2);
            seat.zone = Some((zone % 3).to_string());
        }
    })
}

/// The primary `0-0`, the replicas `0-1` and `0-2`, and three sentinels.
pub fn with_sentinels() -> Cluster {
    Cluster::healthy(Mode::Sentinel, None, 2)
}

pub fn standalone() -> Cluster {
    Cluster::healthy(Mode::Standalone, None, 0)
}

impl Cluster {
    pub fn next(&self) -> Next {
        next(
            &self.record,
            &Revisions::default(),
            &self.observed,
            self.cap,
        )
    }

    fn healthy(mode: Mode, shards: Option<u32>, replicas: u32) -> Self {
        let spec = ClusterSpec {
            mode,
            shards,
            replicas_per_shard: Some(replicas),
            ..ClusterSpec::named("a")
        };
        let (shards, sentinels) = (spec.shard_count(), spec.sentinel_count());
        let target = Arguments::new(spec);
        let record = Record {
            settled: Some(target.clone()),
            finished: true,
            slots: (0..shards)
                .map(|it| (it, Slots::even_share(it, shards)))
                .collect(),
            baseline: Some(Baseline {
                server: VERSION.to_string(),
                config_revision: target.config_revision(),
                config: target.server_config(),
                defaults: Default::default(),
                users_revision: String::new(),
                rules: Default::default(),
                data_version: VERSION,
            }),
            ..Record::new(target, Terms::default(), Layout::default())
        };
        let mut cluster = Self {
            record,
            observed: Observed::default(),
            cap: Disruption::Move,
        };
        for shard in 0..shards {
            for index in 0..=replicas {
                let role = if index == 0 {
                    Role::Primary
                } else {
                    Role::Replica
                };
                let seat = cluster.start(MemberId::Data { shard, index }, role);
                cluster.record.layout.seats.push(seat);
            }
        }
        for index in 0..sentinels {
            let seat = cluster.start(MemberId::Sentinel(index), Role::Sentinel);
            cluster.record.layout.seats.push(seat);
        }
        (0..shards).fold(cluster, |it, shard| it.led_by(&format!("{shard}-0")))
    }

    fn start(&mut self, member: MemberId, role: Role) -> Seat {
        let (spec, holds_data) = (self.record.spec(), member.shard().is_some());
        let (node, revision) = (
            Some(format!("node-{member}")),
            self.record.pod_revision(role),
        );
        let server = Server {
            version: VERSION,
            full_version: VERSION.to_string(),
            uptime_seconds: 3600,
            upstream: None,
            offset: 5000,
            keys: if holds_data { 100 } else { 0 },
            data_bytes: 0,
            resident_bytes: 0,
            files_are_whole: true,
            failed_write: None,
            usage: Default::default(),
            feeds_replicas: true,
            config: if holds_data {
                self.record.target.server_config()
            } else {
                spec.sentinel_settings()
            },
            users_drift: None,
            members_revision: String::new(),
            rules: Default::default(),
            table: Table::default(),
            watch: None,
            parked: None,
            reach: Default::default(),
        };
        let state = MemberState {
            workload: Some(Workload {
                revision: revision.clone(),
                uses_claim: holds_data,
                ..Workload::default()
            }),
            config_revision: holds_data.then(|| self.record.config_revision()),
            claim: holds_data.then(|| Claim {
                bound: true,
                requested_bytes: spec.storage.size.units(),
                ..Claim::default()
            }),
            pod: Some(Pod {
                uid: member.to_string(),
                revision,
                node: node.clone(),
                address: Some(member.to_string()),
                ready: true,
                ..Pod::default()
            }),
            presence: Presence::Serving(Box::new(server)),
            ..MemberState::default()
        };
        self.observed.members.insert(member, state);
        Seat {
            member,
            role,
            node,
            zone: None,
        }
    }

    fn servers(&mut self) -> impl Iterator<Item = (MemberId, &mut Server)> {
        let members = self.observed.members.iter_mut();
        members.filter_map(|(member, state)| match &mut state.presence {
            Presence::Serving(server) => Some((*member, &mut **server)),
            _ => None,
        })
    }

    /// Every table and sentinel agrees afterwards, so this comes before any damage.
    pub fn led_by(mut self, primary: &str) -> Self {
        let (primary, spec) = (id(primary), self.record.spec().clone());
        let shard = primary.shard().unwrap();
        let slots = self.record.slots[&shard].clone();
        for (member, server) in self.servers().filter(|(it, _)| it.shard() == Some(shard)) {
            let leads = member == primary;
            server.upstream = (!leads).then(|| Upstream {
                seconds_behind: 0,
                host: spec.member_host(primary),
                link_is_up: true,
                has_synced: true,
                is_syncing: false,
            });
            if spec.mode == Mode::Cluster {
                server.table.myself = Entry {
                    id: member.to_string(),
                    address: Some(member.to_string()),
                    follows: (!leads).then(|| primary.to_string()),
                    epoch: u64::from(shard) + 1,
                    slots: if leads {
                        slots.clone()
                    } else {
                        Slots::default()
                    },
                    ..Entry::default()
                };
            }
        }
        let entries = Vec::from_iter(
            self.servers()
                .map(|(member, it)| (member, it.table.myself.clone())),
        );
        for (member, server) in self.servers() {
            let others = || entries.iter().filter(|(other, _)| *other != member);
            let hosts = |kind| {
                let peers = others().filter(|(it, _)| it.kind() == kind && *it != primary);
                peers.map(|(it, _)| (spec.member_host(*it), true)).collect()
            };
            if spec.mode == Mode::Cluster {
                server.table.others = others().map(|(_, entry)| entry.clone()).collect();
                server.table.is_ok = true;
            } else if member.kind() == MemberKind::Sentinel {
                // Ours watch nothing before a handover.
                server.watch = (member.is_original() == primary.is_original()).then(|| Watch {
                    primary: spec.member_host(primary),
                    replicas: hosts(primary.kind()),
                    sentinels: hosts(MemberKind::Sentinel),
                    ..Watch::default()
                });
            }
        }
        self
    }

    /// Adds a member that is to go, as a replica of `primary`.
    pub fn with_retiring(mut self, member: &str, primary: &str) -> Self {
        let seat = self.start(id(member), Role::Replica);
        self.record.retiring.push(seat);
        self.led_by(primary)
    }

    /// Ours follow an original primary in each shard: `0-1000` in the pod `redis-0`, and so on. In
    /// Sentinel mode there is also `sentinel-1001`.
    pub fn taking_over(mut self, takeover: Takeover) -> Self {
        let spec = self.record.spec();
        let primaries =
            (0..spec.shard_count()).map(|shard| (MemberKind::Data { shard }, Role::Primary));
        let sentinel =
            (spec.mode == Mode::Sentinel).then_some((MemberKind::Sentinel, Role::Sentinel));
        let mut original = Original::default();
        for ((kind, role), position) in primaries.chain(sentinel).zip(0..) {
            let member = MemberId::Original { kind, position };
            let seat = self.start(member, role);
            self.record.retiring.push(seat);
            let pod = OriginalMember {
                pod: format!("redis-{position}"),
                container: "redis".into(),
                port: 6379,
                controller: None,
            };
            original.members.insert(member, pod);
        }
        let primaries = Vec::from_iter(
            original
                .members
                .keys()
                .copied()
                .filter(|it| it.shard().is_some()),
        );
        self.record.target.spec.takeover = takeover;
        self.record.original = Some(original);
        (primaries.iter()).fold(self, |it, primary| it.led_by(&primary.to_string()))
    }

    pub fn at(self, progress: Progress) -> Self {
        self.record(|it| it.original.as_mut().unwrap().progress = progress)
    }

    pub fn record(mut self, edit: impl FnOnce(&mut Record)) -> Self {
        edit(&mut self.record);
        self
    }

    pub fn observed(mut self, edit: impl FnOnce(&mut Observed)) -> Self {
        edit(&mut self.observed);
        self
    }

    pub fn state(self, member: &str, edit: impl FnOnce(&mut MemberState)) -> Self {
        self.observed(|it| edit(it.members.get_mut(&id(member)).unwrap()))
    }

    pub fn pod(self, member: &str, edit: impl FnOnce(&mut Pod)) -> Self {
        self.state(member, |it| edit(it.pod.as_mut().unwrap()))
    }

    pub fn workload(self, member: &str, edit: impl FnOnce(&mut Workload)) -> Self {
        self.state(member, |it| edit(it.workload.as_mut().unwrap()))
    }

    pub fn server(mut self, member: &str, edit: impl FnOnce(&mut Server)) -> Self {
        edit(self.servers().find(|(it, _)| *it == id(member)).unwrap().1);
        self
    }

    pub fn every_server(mut self, edit: impl Fn(&mut Server)) -> Self {
        self.servers().for_each(|(_, server)| edit(server));
        self
    }

    pub fn upstream(self, member: &str, edit: impl FnOnce(&mut Upstream)) -> Self {
        self.server(member, |it| edit(it.upstream.as_mut().unwrap()))
    }

    pub fn watch(self, sentinel: &str, edit: impl FnOnce(&mut Watch)) -> Self {
        self.server(sentinel, |it| edit(it.watch.as_mut().unwrap()))
    }

    /// Changes what every table says of the member, its own too.
    pub fn entry(self, member: &str, edit: impl Fn(&mut Entry)) -> Self {
        self.every_server(|Server { table, .. }| {
            let entries = table.others.iter_mut().chain([&mut table.myself]);
            entries.filter(|it| it.id == member).for_each(&edit);
        })
    }

    pub fn host(&self, member: &str) -> String {
        self.record.spec().member_host(id(member))
    }

    pub fn capped_at(self, cap: Disruption) -> Self {
        Self { cap, ..self }
    }

    pub fn accepting_data_loss(self) -> Self {
        self.record(|it| it.target.spec.accept_data_loss = true)
    }

    pub fn outdated(self, member: &str) -> Self {
        self.pod(member, |it| it.revision = "earlier".into())
            .workload(member, |it| it.revision = "earlier".into())
    }

    pub fn out_of_sync(self, member: &str) -> Self {
        self.upstream(member, |it| it.link_is_up = false)
    }

    /// It has started again, and has not been in sync since.
    pub fn restarted(self, member: &str) -> Self {
        (self.out_of_sync(member)).upstream(member, |it| it.has_synced = false)
    }

    /// It has started again outside cluster mode, and waits to learn its role.
    pub fn parked(self, member: &str, since: u64, followed: Option<&str>) -> Self {
        let followed = followed.map(|it| self.host(it));
        self.server(member, |it| {
            it.upstream = Some(Upstream::default());
            it.parked = Some(Parked { since, followed });
        })
    }

    /// Its node is down, and the other servers have noticed.
    pub fn down(self, member: &str) -> Self {
        self.failing(member, PodErrorKind::NodeDown)
    }

    pub fn failing(self, member: &str, kind: PodErrorKind) -> Self {
        let error = PodError {
            kind,
            message: "why".into(),
        };
        self.silent(member, Presence::Absent)
            .state(member, |it| it.pod_error = Some(error))
    }

    /// Nothing says that it has stopped, but nobody hears from it.
    pub fn unreachable(self, member: &str) -> Self {
        self.silent(member, Presence::Unreachable("timed out".into()))
    }

    fn silent(self, member: &str, presence: Presence) -> Self {
        let host = self.host(member);
        self.state(member, |it| it.presence = presence)
            .pod(member, |it| it.ready = false)
            .entry(member, |it| it.is_failing = true)
            .every_server(|server| {
                if let Some(upstream) = &mut server.upstream {
                    upstream.link_is_up &= upstream.host != host;
                }
                if let Some(watch) = &mut server.watch {
                    watch.primary_is_down |= watch.primary == host;
                    (watch.replicas.entry(host.clone())).and_modify(|is_up| *is_up = false);
                }
            })
    }
}
