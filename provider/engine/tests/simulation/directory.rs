//! Finds a server with no search, which a cluster of a thousand members could not afford.

use std::collections::BTreeMap;

use rediskube_model::layout::MemberId;

use crate::server::Server;

/// Positions in the list of servers that it was made of.
#[derive(Default)]
pub struct Directory {
    members: BTreeMap<MemberId, usize>,
    /// Addresses are small numbers. A server on a lost node may share one with its successor.
    addresses: Vec<Vec<usize>>,
}

impl Directory {
    pub fn of(servers: &[Server]) -> Self {
        let highest = servers.iter().map(|it| it.address).max().unwrap_or(0);
        let mut directory = Self {
            members: BTreeMap::new(),
            addresses: vec![Vec::new(); highest as usize + 1],
        };
        for (at, server) in servers.iter().enumerate() {
            directory.members.entry(server.member).or_insert(at);
            directory.addresses[server.address as usize].push(at);
        }
        directory
    }

    pub fn of_member(&self, member: MemberId) -> Option<usize> {
        self.members.get(&member).copied()
    }

    pub fn at_address(&self, address: u32) -> &[usize] {
        self.addresses.get(address as usize).map_or(&[], |it| it)
    }
}
