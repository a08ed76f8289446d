//! The world, as the loop sees it.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures::FutureExt;
use rediskube_engine::{CallError, Cluster, Limits, Stopped, converge};
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::{Action, Disruption, Step};
use rediskube_reconcile::Cause;

use crate::world::{Revisions, World};

const TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Passing(String),
    #[error("{0}")]
    Final(String),
}

impl CallError for Fault {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Passing(_))
    }
}

pub enum Halt {
    /// The provider's process is gone, and takes no further part of any step.
    Killed,
    Fault(Fault),
}

pub fn refused(why: &str) -> Halt {
    Halt::Fault(Fault::Passing(why.into()))
}

pub struct Applied {
    /// `None` when the apply was killed.
    pub outcome: Option<Result<(), Stopped>>,
    pub steps: usize,
}

pub fn apply(world: &mut World, mut record: Record, cap: Disruption) -> Applied {
    (world.is_applying, world.has_failed_to_resize) = (true, false);
    let driver = Driver {
        world: RefCell::new(world),
        cap,
        is_killed: Cell::new(false),
        steps: Cell::new(0),
        activity: RefCell::default(),
    };
    // Only a killed apply ever waits, so one poll runs it to its end.
    let outcome = converge(
        &driver,
        &mut record,
        Limits {
            cap,
            timeout: TIMEOUT,
        },
    )
    .now_or_never();
    let (outcome, steps) = (outcome.map(|ended| ended.map(drop)), driver.steps.get());
    world.is_applying = false;
    world.clock.stir();
    Applied { outcome, steps }
}

struct Driver<'a> {
    world: RefCell<&'a mut World>,
    cap: Disruption,
    is_killed: Cell<bool>,
    steps: Cell<usize>,
    activity: RefCell<String>,
}

impl Driver<'_> {
    async fn call<T>(&self, work: impl FnOnce(&mut World) -> Result<T, Halt>) -> Result<T, Fault> {
        if !self.is_killed.get() && self.world.borrow().violation.is_none() {
            let world = &mut **self.world.borrow_mut();
            match work(world) {
                Ok(value) => return Ok(value),
                Err(Halt::Fault(fault)) => {
                    note!(world, "  failed: {fault}");
                    return Err(fault);
                }
                Err(Halt::Killed) => self.is_killed.set(true),
            }
        }
        std::future::pending().await
    }
}

impl Cluster for Driver<'_> {
    type Error = Fault;
    type Access = ();

    async fn observe(&self, record: &Record) -> Result<(Observed, ()), Fault> {
        self.call(|world| {
            world.before_look()?;
            Ok((world.look(record), ()))
        })
        .await
    }

    async fn execute(
        &self,
        record: &Record,
        observed: &Observed,
        (): &(),
        step: &Step,
    ) -> Result<(), Fault> {
        self.call(|world| {
            match step {
                Step::On(member, Action::Move { to, slots, .. }) => {
                    note!(world, "{member}: Move {slots} to {to}");
                }
                Step::On(member, Action::Follow(primary)) => {
                    note!(world, "{member}: Follow {primary}")
                }
                Step::On(member, Action::Meet(peers)) => {
                    note!(world, "{member}: Meet {}", peers.len())
                }
                Step::On(member, action) => note!(world, "{member}: {action:?}"),
                shared => note!(world, "{shared:?}"),
            }
            self.steps.set(self.steps.get() + 1);
            world.check_step(record, observed, step, self.cap);
            let outcome = world.take_step(record, observed, step);
            world.clock.stir();
            world.check_copies();
            outcome
        })
        .await
    }

    async fn save(&self, record: &Record) -> Result<(), Fault> {
        self.call(|world| {
            world.interlude()?;
            if world
                .record
                .as_ref()
                .is_none_or(|stored| stored.target != record.target)
            {
                world.revisions = Revisions::of(record);
            }
            note!(
                world,
                "save: {} moves, {} retiring",
                record.moving.len(),
                record.retiring.len()
            );
            world.record = Some(record.clone());
            world.interlude()
        })
        .await
    }

    fn report(&self, activity: &str) {
        let world = &mut **self.world.borrow_mut();
        if world.trace.is_some()
            && self.activity.replace(activity.into()) != activity
            && activity.starts_with("waiting")
        {
            note!(world, "{activity}");
        }
    }

    fn report_unresized(&self, cause: &Cause) {
        let world = &mut **self.world.borrow_mut();
        note!(world, "not resized: {cause}");
        world.has_failed_to_resize = true;
    }

    fn now(&self) -> Duration {
        Duration::from_millis(self.world.borrow().clock.now)
    }

    async fn pause(&self) {
        self.world.borrow_mut().pass_until_changed(10);
    }
}
