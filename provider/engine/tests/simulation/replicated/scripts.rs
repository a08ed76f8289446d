//! What a pod does by itself outside cluster mode: it gathers the facts, and acts on `rules::sentinel`.

use rediskube_model::layout::MemberId;

use super::Upstream;
use super::roles::USUAL_PRIORITY;
use super::sentinel::Watch;
use crate::rules::{self, Answer, Decision, Facts, Is, sentinel};
use crate::world::{SECOND, Time, World};

const TICK: Time = 3 * SECOND;
const HANDOVER_TIME: Time = 15 * SECOND;

/// What a data member's script remembers.
#[derive(Default)]
pub struct Watcher {
    last_beat: Time,
    next_tick: Time,
    ticks_without_primary: u64,
    ticks_replaced: u32,
    /// When its preStop hook asked for a failover.
    handing_over_since: Option<Time>,
    /// Whom that hook will then follow, and when.
    stepping_down: Option<(MemberId, Time)>,
}

impl Watcher {
    pub fn new(last_beat: Time) -> Self {
        Self {
            last_beat,
            ..Self::default()
        }
    }
}

impl World {
    pub fn run_replicated_scripts(&mut self) {
        for at in 0..self.sentinels.len() {
            if self.sentinels[at].watch.is_none() {
                let member = self.sentinels[at].member;
                if let Some(watch) = self.find_primary(member) {
                    note!(self, "  {member} watches {}", watch.primary);
                    let sentinel = &mut self.sentinels[at];
                    (sentinel.watch, sentinel.started) = (Some(watch), self.clock.now);
                    self.clock.stir();
                }
            }
        }
        for at in 0..self.servers.len() {
            let now = self.clock.now;
            let standing = self.standing_mut(at);
            if now < standing.watcher.next_tick {
                continue;
            }
            let upstream = standing.upstream;
            let pause = if upstream == Upstream::Parked {
                SECOND
            } else {
                TICK
            };
            standing.watcher.next_tick = now + pause;
            if upstream != Upstream::Nobody {
                standing.watcher.ticks_replaced = 0;
            }
            match upstream {
                Upstream::Parked => self.find_role(at),
                Upstream::Nobody => self.step_down_if_replaced(at),
                Upstream::Member(_) => self.offer_to_sentinels(at),
            }
        }
    }

    fn listed_sentinels(&self) -> Vec<MemberId> {
        let members = self.roster.iter().map(|(member, _)| *member);
        members.filter(|it| it.shard().is_none()).collect()
    }

    /// The facts as the pod of `asker` finds them, and the members that their numbers stand for.
    fn ask_around(&self, asker: MemberId, last_beat: Time) -> (Facts, Vec<MemberId>) {
        let listed = self.roster.iter().map(|(member, _)| *member);
        let others = listed.filter(|it| it.shard().is_some() && *it != asker);
        let team: Vec<MemberId> = [asker].into_iter().chain(others).collect();
        let number = |member| team.iter().position(|it| *it == member);
        let answer = |sentinel: MemberId| {
            let at = self.sentinel_of(sentinel);
            let Some(at) = at.filter(|_| self.is_connected(asker, sentinel)) else {
                return Answer::Silent;
            };
            let named = self.sentinels[at]
                .watch
                .as_ref()
                .and_then(|it| number(it.primary));
            named.map_or(Answer::Nobody, Answer::Names)
        };
        let describe = |member: &MemberId| {
            let mut watches = self.watches_near(asker);
            let heard = watches.any(|(_, watch)| {
                watch.heard.contains_key(member) && !watch.is_down(*member, self.clock.now)
            });
            let mut found = self.describe(asker, *member, last_beat);
            found.heard = Some(heard);
            if let Some(at) = self.reach(asker, *member) {
                let standing = self.standing(at);
                let role = standing.last_role;
                let since = Some(role.since).filter(|it| *it > 0);
                found.is = match standing.upstream {
                    Upstream::Parked => Is::Parked,
                    Upstream::Nobody => Is::Primary,
                    Upstream::Member(_) => Is::Replica,
                };
                match role.followed {
                    None => found.led_at = since,
                    // One that is no longer listed has a number of no member's.
                    Some(primary) => {
                        found.followed_at = since;
                        found.followed = Some(number(primary).unwrap_or(team.len()));
                    }
                }
            }
            found
        };
        let peers = self
            .listed_sentinels()
            .into_iter()
            .filter(|it| *it != asker);
        let mut members: Vec<rules::Member> = team.iter().map(describe).collect();
        let has_data = members[rules::ME].has_had_a_role();
        let facts = Facts {
            files: if has_data {
                rules::Files::Current
            } else {
                rules::Files::None
            },
            me: members.remove(rules::ME),
            siblings: members,
            home: self.home_among(&team),
            sentinels: peers.map(answer).collect(),
            ..Facts::default()
        };
        (facts, team)
    }

    pub fn find_primary(&self, sentinel: MemberId) -> Option<Watch> {
        let (facts, team) = self.ask_around(sentinel, 0);
        let decisions = sentinel::find_primary(&facts);
        let Decision::Watch(primary) = *decisions.first()? else {
            return None;
        };
        let peers = self.watches_near(sentinel).map(|(_, watch)| watch);
        let agreeing = peers.filter(|it| it.primary == team[primary] && it.failover.is_none());
        let epoch = match decisions.get(1) {
            Some(Decision::Overrule) => self.clock.now / SECOND,
            _ => agreeing.map(|it| it.epoch).max().unwrap_or(0),
        };
        // Its name must resolve.
        self.objects.get(&team[primary])?.pod.as_ref()?.address?;
        let settings = self.sentinel_settings.clone();
        Some(Watch::new(team[primary], epoch, settings, self.clock.now))
    }

    fn is_failing_over(&self, asker: MemberId) -> bool {
        (self.watches_near(asker)).any(|(_, watch)| watch.failover.is_some())
    }

    fn find_role(&mut self, at: usize) {
        let member = self.servers[at].member;
        let (mut facts, team) = self.ask_around(member, self.standing(at).watcher.last_beat);
        let waited = &mut self.standing_mut(at).watcher.ticks_without_primary;
        *waited = if facts.any(Is::Primary) {
            0
        } else {
            *waited + 1
        };
        facts.waited = *waited;
        match sentinel::find_role(&facts) {
            Some(Decision::Follow(primary)) => self.step_down(at, team[primary]),
            Some(Decision::Failover(sentinel)) if facts.waited % 3 == 1 => {
                self.start_failover(member, sentinel);
            }
            Some(Decision::Promote(heir)) if !self.is_failing_over(member) => {
                note!(self, "  the script of {member} promotes {}", team[heir]);
                self.count("script chose a primary");
                for near in Vec::from_iter(self.watches_near(member).map(|(near, _)| near)) {
                    self.sentinels[near].watch = None;
                }
                let heir = self.server_of(team[heir]).unwrap();
                self.standing_mut(heir).priority = USUAL_PRIORITY;
                self.replica_of(heir, None);
            }
            _ => {}
        }
    }

    fn start_failover(&mut self, asker: MemberId, sentinel: usize) -> bool {
        let at = self.sentinel_of(self.listed_sentinels()[sentinel]).unwrap();
        self.is_failing_over(asker) || self.force_failover(at).is_ok()
    }

    fn step_down_if_replaced(&mut self, at: usize) {
        let server = &self.servers[at];
        let is_alone = !self.servers.iter().any(|it| it.is_fed_by(server.process));
        let successor = (is_alone && !self.is_failing_over(server.member)).then(|| {
            let (facts, team) = self.ask_around(server.member, 0);
            sentinel::successor(&facts).map(|it| team[it])
        });
        let ticks = &mut self.standing_mut(at).watcher.ticks_replaced;
        *ticks = successor.flatten().map_or(0, |_| *ticks + 1);
        if let Some(successor) = successor.flatten().filter(|_| *ticks >= 2) {
            self.step_down(at, successor);
        }
    }

    fn offer_to_sentinels(&mut self, at: usize) {
        let (server, priority) = (&self.servers[at], self.standing(at).priority);
        let is_due = priority == 0 || priority != USUAL_PRIORITY && !self.is_applying;
        if is_due && server.is_linked() && server.rewrite.is_none() {
            self.standing_mut(at).priority = USUAL_PRIORITY;
            self.clock.stir();
        }
    }

    /// Whether the pod's preStop hook has ended.
    pub fn hand_over_to_sentinels(&mut self, member: MemberId, since: Time) -> bool {
        let (Some(at), now) = (self.server_of(member), self.clock.now) else {
            return true;
        };
        let (mut facts, team) = self.ask_around(member, now);
        let watcher = &self.standing(at).watcher;
        if let (Some(begun), None) = (watcher.handing_over_since, watcher.stepping_down) {
            let successor = sentinel::named(&facts).filter(|(it, _)| *it != rules::ME);
            let Some((successor, _)) = successor else {
                return now > begun + HANDOVER_TIME;
            };
            let due = now + self.time_for_proxies();
            self.standing_mut(at).watcher.stepping_down = Some((team[successor], due));
        }
        if let Some((successor, due)) = self.standing(at).watcher.stepping_down {
            if now >= due {
                self.step_down(at, successor);
            }
            self.clock.stir();
            return now >= due;
        }
        let process = self.servers[at].process;
        for (sibling, member) in facts.siblings.iter_mut().zip(&team[1..]) {
            let server = self.server_of(*member).map(|it| &self.servers[it]);
            sibling.in_sync = server.is_some_and(|it| it.is_fed_by(process));
        }
        let has_replica = facts.siblings.iter().any(|it| it.in_sync);
        if !self.servers[at].is_primary() || facts.sentinels.is_empty() || !has_replica {
            return true;
        }
        if sentinel::named(&facts).is_some_and(|(it, is_agreed)| is_agreed && it != rules::ME) {
            return true;
        }
        self.pause_writes(at);
        if let Some(Decision::Failover(sentinel)) = sentinel::hand_over(&facts)
            && self.start_failover(member, sentinel)
        {
            self.standing_mut(at).watcher.handing_over_since = Some(now);
            return false;
        }
        self.unpause(at);
        now > since + HANDOVER_TIME
    }
}
