//! One sentinel process: what it knows, how that spreads, and how it fails over.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use rediskube_model::config::Config;
use rediskube_model::layout::MemberId;
use rediskube_model::version::Version;

use super::Upstream;
use crate::server::Link;
use crate::world::{SECOND, Time, World};

/// A second primary is demoted only when other sentinels have had time to name it.
const DEMOTE_AFTER: Time = 8 * SECOND;
/// How long past `down-after` a primary may say that it is a replica.
const WRONG_ROLE_FOR: Time = 20 * SECOND;
/// The chances that within a second it reads a member's `INFO`, and hears a peer's hello.
const INFO_RATE: f64 = 0.3;
const HELLO_RATE: f64 = 0.7;

pub struct Sentinel {
    pub member: MemberId,
    pub process: u32,
    pub version: Version,
    pub started: Time,
    pub watch: Option<Watch>,
}

pub struct Watch {
    pub primary: MemberId,
    pub settings: Config,
    /// The primary, the replicas and the other sentinels, each with when it last answered.
    pub heard: BTreeMap<MemberId, Time>,
    pub failover: Option<Failover>,
    /// That of the failover which chose the primary. The highest wins.
    pub epoch: u64,
    current_epoch: u64,
    rests_until: Time,
    /// Since when each data member has had another role than the sentinel thinks it should.
    astray_since: BTreeMap<MemberId, Time>,
}

#[derive(Clone, Copy)]
pub struct Failover {
    epoch: u64,
    begun: Time,
    promoted: Option<MemberId>,
}

impl Sentinel {
    pub fn is_failing_over(&self) -> bool {
        self.watch.as_ref().is_some_and(|it| it.failover.is_some())
    }
}

impl Watch {
    pub fn new(primary: MemberId, epoch: u64, settings: Config, now: Time) -> Self {
        Self {
            primary,
            settings,
            heard: [(primary, now)].into(),
            failover: None,
            epoch,
            current_epoch: epoch,
            rests_until: 0,
            astray_since: BTreeMap::new(),
        }
    }

    fn setting(&self, name: &str) -> u64 {
        self.settings[name].parse().unwrap()
    }

    fn down_after(&self) -> Time {
        self.setting("down-after-milliseconds")
    }

    pub fn is_down(&self, member: MemberId, now: Time) -> bool {
        let has_stepped_down = member == self.primary
            && (self.astray_since.get(&member))
                .is_some_and(|since| now > since + self.down_after() + WRONG_ROLE_FOR);
        has_stepped_down || now > self.heard[&member] + self.down_after()
    }

    pub fn replicas(&self) -> impl Iterator<Item = MemberId> {
        let known = self.heard.keys().copied();
        known.filter(|it| it.shard().is_some() && *it != self.primary)
    }

    pub fn peers(&self) -> impl Iterator<Item = MemberId> {
        self.heard.keys().copied().filter(|it| it.shard().is_none())
    }

    /// What the sentinel tells clients, from the moment at which it sees the promotion.
    fn switch(&mut self, primary: MemberId, epoch: u64, now: Time) {
        self.epoch = epoch;
        if self.primary != primary {
            (self.primary, self.failover, self.rests_until) = (primary, None, 0);
            self.heard.insert(primary, now);
            self.astray_since.clear();
        }
    }

    /// `SENTINEL RESET`.
    pub fn reset(&mut self, now: Time) {
        (self.heard, self.failover) = ([(self.primary, now)].into(), None);
        self.astray_since.clear();
    }
}

impl World {
    pub fn sentinel_of(&self, member: MemberId) -> Option<usize> {
        self.sentinels.iter().position(|it| it.member == member)
    }

    fn watch(&self, at: usize) -> &Watch {
        self.sentinels[at].watch.as_ref().unwrap()
    }

    fn watch_mut(&mut self, at: usize) -> &mut Watch {
        self.sentinels[at].watch.as_mut().unwrap()
    }

    /// The sentinels that the pod of `asker` can reach and that know a primary, itself among them.
    pub fn watches_near(&self, asker: MemberId) -> impl Iterator<Item = (usize, &Watch)> {
        let side = self.is_severed(asker);
        let near = (self.sentinels.iter().enumerate())
            .filter(move |(_, it)| self.is_severed(it.member) == side);
        near.filter_map(|(at, it)| Some((at, it.watch.as_ref()?)))
    }

    pub fn has_most_sentinels_near(&self, member: MemberId) -> bool {
        2 * self.watches_near(member).count() > self.sentinels.len()
    }

    /// A pause holds up a sentinel's hello, and with that all else that it sends.
    fn answering(&self, sentinel: MemberId, member: MemberId) -> Option<usize> {
        let at = self.reach(sentinel, member)?;
        (!self.standing(at).is_paused(self.clock.now)).then_some(at)
    }

    pub fn is_connected(&self, sentinel: MemberId, other: MemberId) -> bool {
        let is_running = self.server_of(other).or(self.sentinel_of(other)).is_some();
        is_running && self.is_severed(sentinel) == self.is_severed(other)
    }

    pub fn run_sentinels(&mut self) {
        for at in 0..self.sentinels.len() {
            if self.sentinels[at].watch.is_some() {
                self.ping(at);
                self.discover_replicas(at);
                self.hear_hellos(at);
                match self.watch(at).failover {
                    Some(failover) => self.advance_failover(at, failover),
                    None => {
                        self.correct_roles(at);
                        self.stand_for_election(at);
                    }
                }
            }
        }
    }

    fn ping(&mut self, at: usize) {
        let (me, now) = (self.sentinels[at].member, self.clock.now);
        let mut heard = std::mem::take(&mut self.watch_mut(at).heard);
        for (member, last) in &mut heard {
            let answers = match member.shard() {
                Some(_) => self.answering(me, *member).is_some(),
                None => self.is_connected(me, *member),
            };
            if answers {
                if *last + SECOND < now {
                    self.clock.stir();
                }
                *last = now;
            }
        }
        self.watch_mut(at).heard = heard;
    }

    fn discover_replicas(&mut self, at: usize) {
        let watch = self.watch(at);
        let Some(primary) = self.answering(self.sentinels[at].member, watch.primary) else {
            return;
        };
        let process = self.servers[primary].process;
        let unknown = self.servers.iter().filter(|it| {
            let is_listed = matches!(it.replication.link,
                Link::Up { from, .. } | Link::Syncing { from, .. } if from == process);
            is_listed && !watch.heard.contains_key(&it.member)
        });
        let unknown: Vec<_> = unknown.map(|it| (it.member, self.clock.now)).collect();
        if !unknown.is_empty() && self.chance(INFO_RATE) {
            self.watch_mut(at).heard.extend(unknown);
            self.clock.stir();
        }
    }

    /// Hellos go through the data members that both sentinels know.
    fn hear_hellos(&mut self, at: usize) {
        let (me, now) = (self.sentinels[at].member, self.clock.now);
        let own = self.watch(at);
        let news = self.watches_near(me).filter(|(from, said)| {
            let is_new = !own.heard.contains_key(&self.sentinels[*from].member)
                || said.epoch > own.epoch
                || said.current_epoch > own.current_epoch;
            let carries = |member: &MemberId| {
                own.heard.contains_key(member) && self.answering(me, *member).is_some()
            };
            *from != at && is_new && said.heard.keys().any(carries)
        });
        let news: Vec<_> = news
            .map(|(from, said)| (from, said.primary, said.epoch, said.current_epoch))
            .collect();
        for (from, primary, epoch, current_epoch) in news {
            if self.chance(HELLO_RATE) {
                let peer = self.sentinels[from].member;
                let own = self.watch_mut(at);
                own.heard.insert(peer, now);
                own.current_epoch = own.current_epoch.max(current_epoch);
                if epoch > own.epoch {
                    own.switch(primary, epoch, now);
                    note!(self, "  {me} hears that {primary} leads");
                }
                self.clock.stir();
            }
        }
    }

    fn correct_roles(&mut self, at: usize) {
        let (me, now) = (self.sentinels[at].member, self.clock.now);
        let primary = self.watch(at).primary;
        let is_sane = (self.answering(me, primary)).is_some_and(|it| self.servers[it].is_primary());
        for member in Vec::from_iter(self.watch(at).replicas().chain([primary])) {
            let due = if member == primary {
                Upstream::Nobody
            } else {
                Upstream::Member(primary)
            };
            let found = self.answering(me, member);
            let astray = found.filter(|it| self.standing(*it).upstream != due);
            let Some(astray) = astray else {
                self.watch_mut(at).astray_since.remove(&member);
                continue;
            };
            let since = *self.watch_mut(at).astray_since.entry(member).or_insert(now);
            let patience = if self.servers[astray].is_primary() {
                DEMOTE_AFTER
            } else {
                self.watch(at).setting("failover-timeout")
            };
            if is_sane && member != primary && now > since + patience {
                note!(self, "  {me} corrects {member}");
                self.replica_of(astray, Some(primary));
            }
        }
    }

    fn stand_for_election(&mut self, at: usize) {
        let (me, now) = (self.sentinels[at].member, self.clock.now);
        let own = self.watch(at);
        if !own.is_down(own.primary, now) || now < own.rests_until {
            return;
        }
        let voters = self.watches_near(me).filter(|(other, theirs)| {
            let is_known = own.heard.contains_key(&self.sentinels[*other].member);
            *other == at || is_known && theirs.primary == own.primary
        });
        let voters: Vec<_> = voters.collect();
        let alarmed = voters.iter().filter(|(_, it)| it.is_down(it.primary, now));
        let quorum = own.setting("quorum") as usize;
        if alarmed.count() < quorum {
            return;
        }
        let has_won = 2 * voters.len() > own.peers().count() + 1;
        let epochs = voters.iter().map(|(_, it)| it.current_epoch);
        let epoch = epochs.max().unwrap_or(0) + 1;
        for voter in Vec::from_iter(voters.into_iter().map(|(voter, _)| voter)) {
            let watch = self.watch_mut(voter);
            watch.current_epoch = epoch;
            watch.rests_until = now + 2 * watch.setting("failover-timeout");
        }
        if has_won {
            self.begin_failover(at, epoch);
            self.count("sentinels elected a leader");
        }
    }

    /// `SENTINEL FAILOVER`, which asks no other sentinel.
    pub fn force_failover(&mut self, at: usize) -> Result<(), &'static str> {
        let watch = self.sentinels[at].watch.as_ref().ok_or("No such master")?;
        if watch.failover.is_some() {
            return Err("INPROG");
        }
        self.best_replica(at).ok_or("NOGOODSLAVE")?;
        self.begin_failover(at, watch.current_epoch + 1);
        Ok(())
    }

    fn begin_failover(&mut self, at: usize, epoch: u64) {
        let begun = self.clock.now;
        let watch = self.watch_mut(at);
        watch.current_epoch = epoch;
        watch.rests_until = begun + 2 * watch.setting("failover-timeout");
        watch.failover = Some(Failover {
            epoch,
            begun,
            promoted: None,
        });
        note!(self, "  {} begins a failover", self.sentinels[at].member);
        self.clock.stir();
    }

    /// The server that a failover would promote now.
    pub fn best_replica(&self, at: usize) -> Option<usize> {
        let (me, now) = (self.sentinels[at].member, self.clock.now);
        let watch = self.sentinels[at].watch.as_ref()?;
        let oldest_link = watch.heard[&watch.primary].saturating_sub(9 * watch.down_after());
        let candidates = watch.replicas().filter(|it| !watch.is_down(*it, now));
        candidates
            .filter_map(|it| self.answering(me, it))
            .filter(|it| {
                let server = &self.servers[*it];
                let broke_at = server.replication.broke_at.filter(|_| !server.is_linked());
                self.standing(*it).priority > 0 && broke_at.is_none_or(|it| it >= oldest_link)
            })
            .min_by_key(|it| {
                let server = &self.servers[*it];
                let offset = (!server.is_primary()).then_some(server.replication.offset);
                (self.standing(*it).priority, Reverse(offset))
            })
    }

    fn advance_failover(&mut self, at: usize, failover: Failover) {
        let (me, now) = (self.sentinels[at].member, self.clock.now);
        let Some(heir) = failover.promoted else {
            let heir = self.best_replica(at);
            let promoted = heir.map(|heir| self.servers[heir].member);
            self.watch_mut(at).failover = heir.map(|_| Failover {
                promoted,
                ..failover
            });
            if let Some(heir) = heir {
                self.replica_of(heir, None);
            }
            return self.clock.stir();
        };
        if (self.answering(me, heir)).is_some_and(|it| self.servers[it].is_primary()) {
            for other in Vec::from_iter(self.watch(at).replicas().filter(|it| *it != heir)) {
                if let Some(other) = self.answering(me, other) {
                    self.replica_of(other, Some(heir));
                }
            }
            self.watch_mut(at).switch(heir, failover.epoch, now);
            note!(self, "  {me} names {heir}");
            self.count("sentinel failover");
            self.clock.stir();
        } else if now > failover.begun + self.watch(at).setting("failover-timeout") {
            self.watch_mut(at).failover = None;
            note!(self, "  {me} gives up its failover");
            self.clock.stir();
        }
    }
}

impl fmt::Display for Sentinel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(watch) = &self.watch else {
            return write!(f, "{}, watches nobody", self.version);
        };
        let (primary, epoch) = (watch.primary, watch.epoch);
        write!(f, "{}, names {primary} in epoch {epoch},", self.version)?;
        write!(f, " knows")?;
        watch.heard.keys().try_for_each(|it| write!(f, " {it}"))
    }
}
