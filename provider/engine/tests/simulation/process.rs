//! A server's start from its files, and its end.

use rediskube_model::cluster::Mode;
use rediskube_model::config::Config;
use rediskube_model::layout::MemberId;
use rediskube_model::version::Version;

use crate::directory::Directory;
use crate::kubernetes::Phase;
use crate::replicated::{Sentinel, Standing};
use crate::server::{Replication, Server, Table};
use crate::world::World;

/// A setting that no spec has unless it asks for it.
pub const DEFAULT_HZ: &str = "10";

impl World {
    pub fn start_sentinel(&mut self, member: MemberId) {
        let pod = self.pod(member);
        pod.phase = Phase::Running;
        let version = Version::of_image(&pod.template.image).unwrap();
        let sentinel = Sentinel {
            member,
            process: self.fresh(),
            version,
            started: self.clock.now,
            watch: self.find_primary(member),
        };
        note!(self, "  {member} starts: {sentinel}");
        self.sentinels.push(sentinel);
    }

    pub fn start_server(&mut self, member: MemberId, mut config: Config) {
        let (process, is_severed) = (self.fresh(), self.is_severed(member));
        let (started, is_sharded) = (self.clock.now, self.mode == Mode::Cluster);
        let files = self.objects_of(member).files_mut().unwrap();
        let (saved, data) = (files.table.take(), files.data.take());
        let last_role = data.as_ref().map(|_| files.last_role).unwrap_or_default();
        let standing = (!is_sharded).then(|| Standing::parked(last_role, files.heartbeat));
        let keys = data.map(|(_, keys)| keys).unwrap_or_default();
        let has_joined = |it: &Table| {
            let is_followed = it.peers.values().any(|peer| peer.follows == Some(it.id));
            !it.is_primary() || !it.slots.is_empty() || !it.importing.is_empty() || is_followed
        };
        let feeds_replicas = saved.as_ref().is_some_and(has_joined) || !is_sharded;
        let mut table = saved.unwrap_or(Table {
            id: process,
            ..Table::default()
        });
        for peer in table.peers.values_mut() {
            (peer.silent_since, peer.vote_rests_until) = (None, 0);
        }
        if is_sharded && table.is_primary() {
            // It marks the keys in others' slots as on their way in, and takes the slots that are nobody's.
            let mut stray = keys.slots().without(&table.slots);
            stray = stray.without(&table.importing.values().sum());
            for (id, peer) in &table.peers {
                let theirs = stray.intersection(&peer.slots);
                stray = stray.without(&theirs);
                if !theirs.is_empty() {
                    let open = table.importing.entry(*id).or_default();
                    *open = open.union(&theirs);
                }
            }
            table.slots = table.slots.union(&stray);
        }
        let source = table.primary().and_then(|it| it.address);
        config.entry("hz".into()).or_insert(DEFAULT_HZ.into());
        let pod = self.pod(member);
        pod.phase = Phase::Running;
        let server = Server {
            member,
            process,
            address: pod.address.unwrap(),
            version: Version::of_image(&pod.template.image).unwrap(),
            is_severed,
            is_stopping: false,
            started,
            standing,
            config,
            feeds_replicas,
            held_back_since: None,
            table,
            keys,
            replication: Replication {
                source,
                history: process,
                ..Replication::default()
            },
            rewrite: None,
            atomic_move: None,
            handshakes: Vec::new(),
            bans: Default::default(),
        };
        note!(self, "  {member} starts: {server}");
        self.servers.push(server);
        self.directory = Directory::of(&self.servers);
        self.clock.stir();
    }

    pub fn stop_server(&mut self, member: MemberId) {
        let now = self.clock.now;
        self.pod(member).phase = Phase::Waiting;
        self.has_dropped_keys = true;
        self.clock.stir();
        self.sentinels.retain(|it| it.member != member);
        let Some(at) = self.server_of(member) else {
            return;
        };
        let server = self.servers.remove(at);
        self.directory = Directory::of(&self.servers);
        for replica in self
            .servers
            .iter_mut()
            .filter(|it| it.is_fed_by(server.process))
        {
            replica.break_link(now);
        }
        let appends = server.appends();
        let keys = server.rewrite.map_or(server.keys, |(_, old)| old);
        let files = self.objects_of(member).files_mut().unwrap();
        match server.standing {
            Some(standing) => files.last_role = standing.last_role,
            None => files.table = Some(server.table),
        }
        files.data = appends.then_some((server.version, keys));
        files.heartbeat = now;
    }
}

impl Server {
    pub fn appends(&self) -> bool {
        self.config["appendonly"] == "yes"
    }
}
