//! What a pod of a Redis Cluster does by itself: it gathers the facts, and acts on `rules::cluster`.

use std::collections::BTreeMap;

use rediskube_model::layout::{MemberId, Role};
use rediskube_model::slots::Slots;
use rediskube_model::step::Promotion;

use crate::kubernetes::Phase;
use crate::rules::{self, Decision, Facts, Health, Is, Shard, cluster};
use crate::server::{Id, Link, Peer, Server, Table};
use crate::world::{SECOND, Time, World};

const HOME_AFTER: Time = 30 * SECOND;

fn is_lost(peer: &Peer) -> bool {
    peer.silent_since.is_some() || peer.is_failing || peer.address.is_none()
}

fn role_in_shard(server: &Server) -> Is {
    match server.table.primary() {
        _ if !server.table.slots.is_empty() => Is::Primary,
        _ if server.is_primary() => Is::Empty,
        Some(primary) if !primary.slots.is_empty() => Is::Replica,
        _ => Is::Stray,
    }
}

impl World {
    /// What the pod of `asker` finds out about a member in every mode. A replica was in sync if
    /// its link lasted until about `last_beat`.
    pub fn describe(&self, asker: MemberId, member: MemberId, last_beat: Time) -> rules::Member {
        let name = member.index();
        let Some(server) = self.reach(asker, member).map(|at| &self.servers[at]) else {
            let pod = self.objects.get(&member).and_then(|it| it.pod.as_ref());
            let is_loading = pod.is_some_and(|pod| matches!(pod.phase, Phase::Loading(_)))
                && self.is_severed(asker) == self.is_severed(member);
            return rules::Member {
                name,
                is: if is_loading { Is::Loading } else { Is::Silent },
                ..rules::Member::default()
            };
        };
        let is_recent = |time| time + 15 * SECOND >= last_beat;
        rules::Member {
            name,
            is: Is::Replica,
            in_sync: server.is_linked() || server.replication.broke_at.is_some_and(is_recent),
            offset: server.replication.offset,
            keys: Some(!server.keys.is_empty()),
            ..rules::Member::default()
        }
    }

    pub fn home_among(&self, team: &[MemberId]) -> Option<usize> {
        (team.iter()).position(|it| self.roster.contains(&(*it, Role::Primary)))
    }

    /// The facts as the pod of `asker` finds them, and the members that their numbers stand for.
    fn ask_shard(
        &self,
        asker: MemberId,
        last_beat: Time,
        role_of: impl Fn(&Server) -> Is,
    ) -> (Facts, Vec<MemberId>) {
        let listed = || self.roster.iter().map(|(member, _)| *member);
        let siblings = listed().filter(|it| it.shard() == asker.shard() && *it != asker);
        let team: Vec<MemberId> = [asker].into_iter().chain(siblings).collect();
        let describe = |member: &MemberId| {
            let mut found = self.describe(asker, *member, last_beat);
            if let Some(at) = self.reach(asker, *member) {
                found.is = role_of(&self.servers[at]);
            }
            found
        };
        let mut other_shards: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for member in listed().filter(|it| it.shard() != asker.shard()) {
            other_shards.entry(member.shard()).or_default().push(member);
        }
        let state = |members: &Vec<MemberId>| {
            let found = members.iter().filter_map(|it| self.reach(asker, *it));
            let found: Vec<&Server> = found.map(|at| &self.servers[at]).collect();
            if found.iter().any(|it| !it.table.slots.is_empty()) {
                Shard::Led
            } else if found.is_empty() {
                Shard::Silent
            } else if found.len() == members.len() && found.iter().all(|it| it.keys.is_empty()) {
                Shard::Empty
            } else {
                Shard::Orphaned
            }
        };
        let facts = Facts {
            me: describe(&asker),
            siblings: team[1..].iter().map(describe).collect(),
            home: self.home_among(&team),
            other_shards: other_shards.values().map(state).collect(),
            cache: asker
                .shard()
                .is_some_and(|it| self.may_serve_empty.contains_key(&it)),
            applying: self.is_applying,
            ..Facts::default()
        };
        (facts, team)
    }

    fn claims_moved_slots(&self, heir: usize) -> bool {
        let heir = &self.servers[heir];
        heir.table.primary().is_some_and(|claim| {
            self.servers.iter().any(|other| {
                other.member.shard() != heir.member.shard()
                    && other.is_beside(heir)
                    && other.table.epoch > claim.epoch
                    && other.table.slots.overlaps(&claim.slots)
            })
        })
    }

    /// Holds the election that the rule calls for, and returns what it decides beyond that.
    fn elect(
        &mut self,
        (mut facts, team): (Facts, Vec<MemberId>),
        rule: fn(&Facts) -> Vec<Decision>,
    ) -> Vec<Decision> {
        if let Some(Decision::Force(heir)) = rule(&facts).first() {
            note!(self, "  the script of {} promotes {}", team[0], team[*heir]);
            let at = self.server_of(team[*heir]).unwrap();
            facts.slots_have_moved = self.claims_moved_slots(at);
            facts.voted = self.fail_over(at, Promotion::Forced).is_ok();
            if rule(&facts).contains(&Decision::Takeover(*heir)) {
                let _ = self.fail_over(at, Promotion::Unilateral);
            }
        }
        let mut rest = rule(&facts);
        rest.retain(|it| !matches!(it, Decision::Force(_) | Decision::Takeover(_)));
        rest
    }

    pub fn before_start(&mut self, member: MemberId) -> Decision {
        let files = self.objects[&member].files().unwrap();
        let Some(table) = files.table.as_ref().filter(|table| !table.slots.is_empty()) else {
            return Decision::Start;
        };
        let (mut facts, team) =
            self.ask_shard(member, files.heartbeat, |other| match other.table.follows {
                Some(id) if id == table.id => Is::Replica,
                Some(_) => Is::Stray,
                None if other.table.slots.is_empty() => Is::Empty,
                None if other.table.epoch > table.epoch => Is::Primary,
                None => Is::StalePrimary,
            });
        if files.data.is_none() {
            facts.files = rules::Files::None;
        }
        let decisions = self.elect((facts, team), cluster::before_start);
        let (now, pod) = (self.clock.now, self.pod(member));
        let since = pod.held_since.take().unwrap_or(now);
        let has_waited = now >= since + rules::ELECTION_SECONDS * SECOND;
        let decision = decisions[if has_waited { decisions.len() - 1 } else { 0 }];
        pod.held_since = matches!(decision, Decision::Wait | Decision::Refuse).then_some(since);
        match decision {
            Decision::Wait => return decision,
            Decision::Join => self.objects_of(member).files_mut().unwrap().table = None,
            Decision::Refuse => self.count("start refused"),
            _ => {}
        }
        note!(self, "  the script of {member} decides: {decision:?}");
        decision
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
            let is_stopping = server.is_stopping;
            if !is_stopping {
                self.stand_again(at);
                self.mind_primary(at);
            }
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
            if is_stopping {
                continue;
            }
            if !has_joined {
                self.join_shard(at);
            } else if !std::mem::replace(&mut self.servers[at].feeds_replicas, true) {
                self.clock.stir();
            }
        }
    }

    /// A replica that a move has held back stands again once it has heard from every other primary.
    fn stand_again(&mut self, at: usize) {
        let server = &self.servers[at];
        let Some(since) = server.held_back_since else {
            return;
        };
        let table = &server.table;
        let mut others = (table.peers.iter())
            .filter(|(id, peer)| peer.follows.is_none() && Some(**id) != table.follows);
        if self.clock.has_reached(since + 5 * SECOND) && !others.any(|(_, peer)| is_lost(peer)) {
            self.servers[at].held_back_since = None;
            self.clock.stir();
        }
    }

    fn meet_moved_members(&mut self, at: usize) {
        self.meet_all(at, |own, other| own.peers.contains_key(&other));
    }

    fn meet_all(&mut self, at: usize, is_wanted: impl Fn(&Table, Id) -> bool) {
        let server = &self.servers[at];
        let strangers = self.servers.iter().filter(|other| {
            other.process != server.process
                && other.is_beside(server)
                && !server.reaches(other)
                && is_wanted(&server.table, other.table.id)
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
        let (lost, healthy): (Vec<_>, Vec<_>) = peers.partition(|(_, peer)| is_lost(peer));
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
        let (mut facts, team) = self.ask_shard(member, 0, role_in_shard);
        let found = team[1..].iter().filter_map(|it| self.reach(member, *it));
        let mut followed = found.filter_map(|it| self.servers[it].table.primary());
        if followed.any(|it| !it.slots.is_empty() && !is_lost(it)) {
            facts.old_primary = Health::Healthy;
        }
        let mut found = team[1..].iter().filter_map(|it| self.reach(member, *it));
        if let Some(primary) = found.find(|it| !self.servers[*it].table.slots.is_empty()) {
            let theirs = &self.servers[primary].table;
            let owners: Vec<Id> = theirs
                .owners()
                .map(|(id, _)| *id)
                .chain([theirs.id])
                .collect();
            facts.hears_most_primaries = 2 * self.servers[at].table.owners().count() > owners.len();
            self.meet_all(at, |_, other| owners.contains(&other));
        }
        match self.elect((facts, team.clone()), cluster::join).first() {
            Some(Decision::Follow(primary)) => {
                let id = self.servers[self.server_of(team[*primary]).unwrap()]
                    .table
                    .id;
                if self.servers[at].replicate(id, self.clock.now).is_ok() {
                    self.meet_all(at, |_, _| true);
                    note!(self, "  a script has {member} follow {}", team[*primary]);
                    self.clock.stir();
                }
            }
            Some(Decision::Claim) => self.serve_lost_slots(at),
            Some(other) => self.violate(format!("the script of {member} decides to {other:?}")),
            None => {}
        }
    }

    /// No fault here takes a shard's last copy, so the invariants object to any slot that this takes.
    fn serve_lost_slots(&mut self, at: usize) {
        let member = self.servers[at].member;
        let found = self
            .roster
            .iter()
            .filter_map(|(it, _)| self.reach(member, *it));
        let found: Vec<&Server> = found.map(|it| &self.servers[it]).collect();
        let is_led = |shard| {
            found
                .iter()
                .any(|it| it.member.shard() == shard && !it.table.slots.is_empty())
        };
        let reserved = (self.may_serve_empty.iter())
            .filter(|(shard, _)| Some(**shard) != member.shard() && !is_led(Some(**shard)))
            .map(|(_, slots)| slots);
        let peers = found.iter().flat_map(|it| it.table.peers.values());
        let healthy = peers.filter(|it| !it.is_failing && it.address.is_some());
        let owned = found
            .iter()
            .map(|it| &it.table.slots)
            .chain(healthy.map(|it| &it.slots));
        let lost = owned.chain(reserved).sum::<Slots>().complement();
        let epoch = found.iter().map(|it| it.table.current_epoch).max();
        if !lost.is_empty() {
            note!(self, "  the script of {member} serves slots {lost} empty");
            self.meet_all(at, |_, _| true);
            let table = &mut self.servers[at].table;
            table.current_epoch = table.current_epoch.max(epoch.unwrap_or(0));
            table.assign(&lost, table.id);
            table.bump_epoch();
            self.broadcast(at);
        }
    }

    fn mind_primary(&mut self, at: usize) {
        let server = &self.servers[at];
        let Some(has_lost_address) = server.table.primary().map(|it| it.address.is_none()) else {
            return;
        };
        if self.follow_successor(at) {
            return;
        }
        let server = &self.servers[at];
        if let Link::Up { since, .. } = server.replication.link {
            let is_away = self.roster.contains(&(server.member, Role::Primary));
            if is_away && self.clock.has_reached(since + HOME_AFTER) {
                self.go_home(at);
            }
            return;
        }
        self.follow_moved_primary(at);
        let server = &self.servers[at];
        if has_lost_address
            && (server.replication.broke_at)
                .is_some_and(|it| self.clock.has_reached(it + 10 * SECOND))
        {
            self.elect(
                self.ask_shard(server.member, 0, role_in_shard),
                cluster::mind_primary,
            );
            self.clock.has_reached(self.clock.now + 3 * SECOND);
        }
    }

    /// A replica that first hears of a failover from the old primary can go on following that one.
    fn follow_successor(&mut self, at: usize) -> bool {
        let server = &mut self.servers[at];
        let successor = server.table.primary().and_then(|it| it.follows);
        let is_sound = |id: &_| {
            server
                .table
                .peers
                .get(id)
                .is_some_and(|it| !is_lost(it) && !it.slots.is_empty())
        };
        let follows = (successor.filter(is_sound))
            .is_some_and(|id| server.replicate(id, self.clock.now).is_ok());
        if follows {
            self.count("successor followed");
            self.clock.stir();
        }
        follows
    }

    /// Redis goes on calling its primary's old address when it has heard the new one from a third member.
    fn follow_moved_primary(&mut self, at: usize) {
        let server = &mut self.servers[at];
        let has_moved = |it: &Peer| !is_lost(it) && it.address != server.replication.source;
        let moved = server
            .table
            .follows
            .filter(|_| server.table.primary().is_some_and(has_moved));
        if moved.is_some_and(|id| server.replicate(id, self.clock.now).is_ok()) {
            self.count("moved primary followed");
            self.clock.stir();
        }
    }

    fn go_home(&mut self, at: usize) {
        let server = &self.servers[at];
        let primary = server.table.follows.and_then(|id| self.server_with_id(id));
        let is_closed = primary.is_some_and(|it| !self.servers[it].table.has_open_slots());
        let is_fit = server.rewrite.is_none() && server.held_back_since.is_none();
        if !self.is_applying && is_closed && is_fit {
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
        self.servers[at].is_stopping = true;
        let (table, process) = (&self.servers[at].table, self.servers[at].process);
        if self.movers.contains(&process) {
            return false;
        }
        let heir = self.servers.iter().position(|it| it.is_fed_by(process));
        let Some(heir) = heir.filter(|_| !table.slots.is_empty()) else {
            return true;
        };
        let known = self.servers[heir].table.primary();
        if known.is_some_and(|it| it.slots != table.slots) && self.clock.now < since + 5 * SECOND {
            return false;
        }
        let marks = table.migrating.clone();
        if self.fail_over(heir, Promotion::Coordinated).is_err() {
            return false;
        }
        if !marks.is_empty() {
            self.count("marks handed over");
        }
        self.servers[heir].table.migrating = marks;
        true
    }
}
