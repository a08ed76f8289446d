//! The steps outside cluster mode, in the parts that the service makes of them.

use rand::RngExt;
use rediskube_model::layout::MemberId;
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::{Action, Promotion};
use rediskube_reconcile::failover::{Method, method};

use super::roles::USUAL_PRIORITY;
use crate::driver::{Fault, Halt, refused};
use crate::world::{SECOND, World};

type Outcome = Result<(), Halt>;

impl World {
    pub fn command_sentinel(&mut self, member: MemberId, action: &Action) -> Outcome {
        let (at, now) = (self.sentinel_link(member)?, self.clock.now);
        match (action, &mut self.sentinels[at].watch) {
            (Action::Unwatch, watch) => *watch = None,
            (Action::Rediscover, Some(watch)) => watch.reset(now),
            (Action::Configure(settings), Some(watch)) => watch.settings.extend(settings.clone()),
            (Action::Rediscover | Action::Configure(_), None) => {}
            (other, _) => self.violate(format!("a sentinel cannot {other:?}")),
        }
        Ok(())
    }

    pub fn command_replicated(
        &mut self,
        record: &Record,
        observed: &Observed,
        member: MemberId,
        action: &Action,
    ) -> Outcome {
        match action {
            Action::Follow(primary) => {
                let at = self.link(observed, member)?;
                self.replica_of(at, Some(*primary));
            }
            Action::Promote(how) => self.promote_replica(record, observed, member, *how)?,
            other => self.violate(format!("nothing here calls for {other:?}")),
        }
        Ok(())
    }

    fn promote_replica(
        &mut self,
        record: &Record,
        observed: &Observed,
        heir: MemberId,
        how: Promotion,
    ) -> Outcome {
        let method = method(record, observed, heir, how);
        match method.ok_or(refused("its primary is not serving"))? {
            Method::Sentinel(sentinel) => {
                let begun = self.force_failover(self.sentinel_link(sentinel)?);
                begun.map_err(|refusal| match refusal {
                    "NOGOODSLAVE" => Halt::Fault(Fault::Final(refusal.into())),
                    _ => refused(refusal),
                })
            }
            Method::Unilateral { sentinels } => {
                for sentinel in sentinels {
                    self.command_sentinel(sentinel, &Action::Unwatch)?;
                    self.interlude()?;
                }
                let at = self.link(observed, heir)?;
                self.standing_mut(at).priority = USUAL_PRIORITY;
                self.replica_of(at, None);
                Ok(())
            }
            Method::Paused {
                primary,
                other_replicas,
                sentinel,
            } => self.hand_over_through(observed, primary, heir, &other_replicas, sentinel),
            Method::Direct { primary } => self.hand_over_alone(observed, primary, heir),
            other @ (Method::Cluster { .. } | Method::FromOriginal { .. }) => {
                self.violate(format!("nothing here calls for {other:?}"));
                Ok(())
            }
        }
    }

    /// `FAILOVER TO`.
    fn hand_over_alone(
        &mut self,
        observed: &Observed,
        primary: MemberId,
        heir: MemberId,
    ) -> Outcome {
        let (from, to) = (self.link(observed, primary)?, self.link(observed, heir)?);
        let old = &self.servers[from];
        if !old.is_primary() || !self.servers[to].is_fed_by(old.process) {
            return Err(refused("FAILOVER target replica is not online"));
        }
        self.replica_of(from, Some(heir));
        self.replica_of(to, None);
        self.count("handover with no sentinel");
        Ok(())
    }

    fn hand_over_through(
        &mut self,
        observed: &Observed,
        primary: MemberId,
        heir: MemberId,
        others: &[MemberId],
        sentinel: MemberId,
    ) -> Outcome {
        self.prefer(observed, heir, others, sentinel)?;
        self.await_best_moment()?;
        self.pause_writes(self.link(observed, primary)?);
        if let Err(halt) = self.await_catching_up(observed, primary, others.iter().chain([&heir])) {
            if !matches!(halt, Halt::Killed) {
                self.unpause(self.link(observed, primary)?);
            }
            return Err(halt);
        }
        match self.force_failover(self.sentinel_link(sentinel)?) {
            Ok(()) | Err("INPROG") => {}
            Err(refusal) => {
                self.unpause(self.link(observed, primary)?);
                return Err(refused(refusal));
            }
        }
        let successor = self.poll(15, "the sentinel named no new primary", |world| {
            let watch = world.sentinels[world.sentinel_link(sentinel)?]
                .watch
                .as_ref();
            let named = watch
                .ok_or(refused("the sentinel knows no primary"))?
                .primary;
            Ok((named != primary).then_some(named))
        })?;
        let wait = self.time_for_proxies();
        self.pass(wait);
        self.interlude()?;
        self.step_down(self.link(observed, primary)?, successor);
        Ok(())
    }

    /// The sentinel's next look at the heir is up to ten seconds away.
    fn await_best_moment(&mut self) -> Outcome {
        let wait = self.rng.random_range(0..10 * SECOND);
        self.pass(wait);
        self.interlude()
    }

    fn prefer(
        &mut self,
        observed: &Observed,
        heir: MemberId,
        others: &[MemberId],
        sentinel: MemberId,
    ) -> Outcome {
        let at = self.link(observed, heir)?;
        self.standing_mut(at).priority = if others.is_empty() { USUAL_PRIORITY } else { 1 };
        for other in others {
            let at = self.link(observed, *other)?;
            self.standing_mut(at).priority = USUAL_PRIORITY;
        }
        self.poll(
            15,
            "the sentinel did not take note of the replica",
            |world| {
                let best = world.best_replica(world.sentinel_link(sentinel)?);
                Ok(best
                    .filter(|best| world.servers[*best].member == heir)
                    .map(drop))
            },
        )
    }

    fn await_catching_up<'a>(
        &mut self,
        observed: &Observed,
        primary: MemberId,
        replicas: impl Iterator<Item = &'a MemberId>,
    ) -> Outcome {
        let offset = |world: &Self, member| {
            Ok(world.servers[world.link(observed, member)?]
                .replication
                .offset)
        };
        let due = offset(self, primary)?;
        for replica in replicas {
            self.poll(3, "a replica did not catch up", |world| {
                Ok((offset(world, *replica)? >= due).then_some(()))
            })?;
        }
        Ok(())
    }

    fn poll<T>(
        &mut self,
        seconds: u64,
        failure: &str,
        check: impl Fn(&Self) -> Result<Option<T>, Halt>,
    ) -> Result<T, Halt> {
        for _ in 0..=seconds {
            self.interlude()?;
            if let Some(found) = check(self)? {
                return Ok(found);
            }
            self.pass(SECOND);
        }
        Err(refused(failure))
    }

    fn sentinel_link(&self, member: MemberId) -> Result<usize, Halt> {
        let is_seen =
            |at: &usize| (self.faults.seen).contains(&(member, self.sentinels[*at].process));
        (self.sentinel_of(member).filter(is_seen))
            .filter(|_| !self.is_cut_off(member))
            .ok_or_else(|| refused("the connection is broken"))
    }
}
