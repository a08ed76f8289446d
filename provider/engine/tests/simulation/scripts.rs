//! What a pod does by itself. Each function stands for the one of its name in `scripts/cluster.sh`.

use rediskube_model::layout::{MemberId, Role};
use rediskube_model::step::Promotion;

use crate::server::Link;
use crate::world::{SECOND, Time, World};

const HOME_AFTER: Time = 30 * SECOND;

impl World {
    fn siblings(&self, member: MemberId) -> impl Iterator<Item = MemberId> {
        let members = self.roster.iter().map(|(member, _)| *member);
        members.filter(move |other| other.shard() == member.shard() && *other != member)
    }

    pub fn before_start(&mut self, member: MemberId) {
        let files = self.objects[&member].files().unwrap();
        let Some(table) = files.table.as_ref().filter(|table| !table.slots.is_empty()) else {
            return;
        };
        if self.siblings(member).next().is_none() {
            return;
        }
        let has_data = files.data.is_some();
        let running = self.siblings(member).filter_map(|it| self.server_of(it));
        let heirs = running.filter(|at| {
            let heir = &self.servers[*at];
            let is_recent = |time| time + 15 * SECOND >= files.heartbeat;
            heir.table.follows == Some(table.id)
                && (heir.is_linked() || heir.replication.broke_at.is_some_and(is_recent))
        });
        if let Some(heir) = heirs.max_by_key(|at| self.servers[*at].replication.offset) {
            self.promote(heir);
        }
        if !has_data {
            self.objects_of(member).files_mut().unwrap().table = None;
        }
    }

    fn promote(&mut self, heir: usize) {
        note!(self, "  a script promotes {}", self.servers[heir].member);
        if self.fail_over(heir, Promotion::Forced).is_err() {
            let _ = self.fail_over(heir, Promotion::Unilateral);
        }
    }

    /// Each pod's turn comes every other second.
    pub fn run_scripts(&mut self) {
        for at in 0..self.servers.len() {
            let server = &self.servers[at];
            let table = &server.table;
            let has_joined = !table.is_primary() || !table.slots.is_empty();
            let misses_a_peer = (table.peers.values())
                .any(|peer| peer.silent_since.is_some() || peer.address.is_none());
            let has_chores = misses_a_peer || !has_joined || !server.feeds_replicas;
            let is_resting =
                (self.clock.now / SECOND + u64::from(server.process)).is_multiple_of(2);
            self.mind_primary(at);
            if has_chores {
                self.clock.has_reached(self.clock.now + SECOND);
            }
            if is_resting {
                continue;
            }
            if misses_a_peer {
                self.meet_moved_members(at);
                self.forget_replaced_members(at);
            }
            if !has_joined {
                self.join_shard(at);
            } else if !std::mem::replace(&mut self.servers[at].feeds_replicas, true) {
                self.clock.stir();
            }
        }
    }

    fn meet_moved_members(&mut self, at: usize) {
        self.meet_all(at, true);
    }

    fn meet_all(&mut self, at: usize, only_known: bool) {
        let server = &self.servers[at];
        let strangers = self.servers.iter().filter(|other| {
            let is_known = server.table.peers.contains_key(&other.table.id);
            other.process != server.process && !server.reaches(other) && (is_known || !only_known)
        });
        let addresses: Vec<u32> = strangers.map(|other| other.address).collect();
        if !addresses.is_empty() {
            self.servers[at].handshakes.extend(addresses);
            self.clock.stir();
        }
    }

    fn forget_replaced_members(&mut self, at: usize) {
        let server = &mut self.servers[at];
        let peers = server.table.peers.iter();
        let (lost, healthy): (Vec<_>, Vec<_>) = peers.partition(|(_, peer)| {
            peer.silent_since.is_some() || peer.is_failing || peer.address.is_none()
        });
        if healthy.len() + 1 < self.roster.len() {
            return;
        }
        let spent = lost.into_iter().filter(|(_, peer)| {
            peer.slots.is_empty() && (peer.is_failing || peer.address.is_none())
        });
        for id in spent.map(|(id, _)| *id).collect::<Vec<_>>() {
            if server.forget(id, self.clock.now).is_ok() {
                self.clock.stir();
            }
        }
    }

    fn join_shard(&mut self, at: usize) {
        let member = self.servers[at].member;
        let (mut orphans, mut all_answer) = (Vec::new(), true);
        for sibling in self.siblings(member).collect::<Vec<_>>() {
            let Some(other) = self.server_of(sibling) else {
                all_answer = false;
                continue;
            };
            let server = &self.servers[other];
            if !server.table.slots.is_empty() {
                let id = server.table.id;
                self.meet_all(at, false);
                if self.servers[at].replicate(id, self.clock.now).is_ok() {
                    note!(self, "  a script has {member} follow {sibling}");
                    self.clock.stir();
                }
                return;
            }
            if let Some(primary) = server.table.primary().filter(|it| !it.slots.is_empty()) {
                all_answer &= primary.silent_since.is_some() || primary.address.is_none();
                orphans.extend((server.has_synced() || !server.keys.is_empty()).then_some(other));
            }
        }
        let best = orphans
            .into_iter()
            .max_by_key(|it| self.servers[*it].replication.offset);
        if let Some(orphan) = best.filter(|_| all_answer) {
            self.promote(orphan);
        }
    }

    fn mind_primary(&mut self, at: usize) {
        let server = &self.servers[at];
        let Some(primary) = server.table.primary() else {
            return;
        };
        if let Link::Up { since, .. } = server.replication.link {
            let is_away = self.roster.contains(&(server.member, Role::Primary));
            if is_away && self.clock.has_reached(since + HOME_AFTER) {
                self.go_home(at);
            }
        } else if primary.address.is_none()
            && (server.replication.broke_at)
                .is_some_and(|it| self.clock.has_reached(it + 10 * SECOND))
        {
            let _ = self.fail_over(at, Promotion::Forced);
        }
    }

    fn go_home(&mut self, at: usize) {
        let server = &self.servers[at];
        let primary = server.table.follows.and_then(|id| self.server_with_id(id));
        let is_closed = primary.is_some_and(|it| !self.servers[it].table.has_open_slots());
        if !self.is_applying && is_closed && server.rewrite.is_none() {
            let _ = self.fail_over(at, Promotion::Coordinated);
        }
        if !self.is_applying {
            self.clock.has_reached(self.clock.now + SECOND);
        }
    }

    /// Whether the pod's preStop hook has ended.
    pub fn hand_over(&mut self, member: MemberId, since: Time) -> bool {
        let Some(at) = self.server_of(member) else {
            return true;
        };
        let (table, process) = (&self.servers[at].table, self.servers[at].process);
        if table.has_open_slots() && self.clock.now < since + 10 * SECOND {
            return false;
        }
        let heir = self.servers.iter().position(|it| it.is_fed_by(process));
        let heir = heir.filter(|_| !table.slots.is_empty());
        heir.is_none_or(|heir| self.fail_over(heir, Promotion::Coordinated).is_ok())
    }
}
