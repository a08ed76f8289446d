//! A server's start from its files, and its end.

use rediskube_model::config::Config;
use rediskube_model::layout::MemberId;
use rediskube_model::version::Version;

use crate::kubernetes::Phase;
use crate::server::{Replication, Server, Table};
use crate::world::World;

/// A setting that no spec has unless it asks for it.
pub const DEFAULT_HZ: &str = "10";

impl World {
    pub fn start_server(&mut self, member: MemberId, mut config: Config) {
        let process = self.fresh();
        let files = self.objects_of(member).files_mut().unwrap();
        let (saved, data) = (files.table.take(), files.data.take());
        let keys = data.map(|(_, keys)| keys).unwrap_or_default();
        let feeds_replicas = saved.is_some();
        let mut table = saved.unwrap_or(Table {
            id: process,
            ..Table::default()
        });
        for peer in table.peers.values_mut() {
            (peer.silent_since, peer.vote_rests_until) = (None, 0);
        }
        if table.is_primary() {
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
        config.entry("hz".into()).or_insert(DEFAULT_HZ.into());
        let pod = self.pod(member);
        pod.phase = Phase::Running;
        let server = Server {
            member,
            process,
            address: pod.address.unwrap(),
            version: Version::of_image(&pod.template.image).unwrap(),
            config,
            feeds_replicas,
            table,
            keys,
            replication: Replication {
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
        self.clock.stir();
    }

    pub fn stop_server(&mut self, member: MemberId) {
        let now = self.clock.now;
        self.pod(member).phase = Phase::Waiting;
        self.has_dropped_keys = true;
        self.clock.stir();
        let Some(at) = self.server_of(member) else {
            return;
        };
        let server = self.servers.remove(at);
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
        files.table = Some(server.table);
        files.data = appends.then_some((server.version, keys));
        files.heartbeat = now;
    }
}

impl Server {
    pub fn appends(&self) -> bool {
        self.config["appendonly"] == "yes"
    }
}
