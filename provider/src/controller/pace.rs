//! What the controller remembers of an object between passes. Losing it only makes it wait longer.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rediskube_reconcile::repair::Ages;

use super::api::conditions::State;

const FIRST_DELAY: Duration = Duration::from_secs(5);
const MAX_DELAY: Duration = Duration::from_mins(5);
/// An entry that no pass has used for this many polls is of an object that has gone.
const POLLS_TO_FORGET: u32 = 3;

#[derive(Default)]
pub struct Pace {
    pub ages: Ages,
    /// The renewal time in the cluster's Lease, and since when it has been seen.
    renewal: Option<(String, Instant)>,
    /// The reason of the last event, for an object with no status.
    pub told: Option<&'static str>,
    last: Option<Attempt>,
}

struct Attempt {
    occasion: String,
    count: u32,
    ended: Instant,
    outcome: Option<State>,
}

impl Pace {
    /// How long the next attempt must wait. A new occasion never waits.
    pub fn delay(&self, occasion: &str, now: Instant) -> Option<Duration> {
        let last = self.last.as_ref().filter(|it| it.occasion == occasion)?;
        let delay = FIRST_DELAY.saturating_mul(2u32.saturating_pow(last.count - 1));
        let left = (last.ended + delay.min(MAX_DELAY)).saturating_duration_since(now);
        (!left.is_zero()).then_some(left)
    }

    pub fn last_failure(&self, occasion: &str) -> Option<&State> {
        self.last
            .as_ref()
            .filter(|it| it.occasion == occasion)?
            .outcome
            .as_ref()
    }

    /// One that succeeded counts too, since it may leave the same occasion behind.
    pub fn attempted(&mut self, occasion: String, failure: Option<State>, now: Instant) {
        let same = self.last.as_ref().filter(|it| it.occasion == occasion);
        self.last = Some(Attempt {
            count: same.map_or(1, |it| it.count.saturating_add(1)),
            occasion,
            ended: now,
            outcome: failure,
        });
    }

    /// For how long the Lease has shown this renewal time. The holder's clock may differ from ours.
    pub fn silence_of_holder(&mut self, renewed: Option<&str>, now: Instant) -> Duration {
        let same = self
            .renewal
            .take()
            .filter(|it| Some(it.0.as_str()) == renewed);
        self.renewal = same.or_else(|| Some((renewed?.to_owned(), now)));
        (self.renewal.as_ref()).map_or(Duration::ZERO, |it| now.saturating_duration_since(it.1))
    }

    /// For what is settled after each attempt, even while someone keeps undoing it.
    pub fn rest_if_quiet(&mut self, now: Instant) {
        self.last
            .take_if(|it| now.saturating_duration_since(it.ended) > MAX_DELAY);
    }

    pub fn rest(&mut self) {
        self.last = None;
    }
}

/// By the object's uid.
#[derive(Default)]
pub struct Paces(Mutex<BTreeMap<String, (Instant, Pace)>>);

impl Paces {
    pub fn take(&self, uid: &str) -> Pace {
        self.all().remove(uid).map(|it| it.1).unwrap_or_default()
    }

    pub fn keep(&self, uid: String, pace: Pace, poll_interval: Duration) {
        let mut all = self.all();
        all.retain(|_, (used, _)| used.elapsed() < poll_interval.saturating_mul(POLLS_TO_FORGET));
        all.insert(uid, (Instant::now(), pace));
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<String, (Instant, Pace)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_looks_between_renewals_do_not_make_a_holder_dead() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut look = |renewed, millis| {
            let now = start + Duration::from_millis(millis);
            pace.silence_of_holder(Some(renewed), now).as_millis()
        };
        assert_eq!(
            [
                look("a", 0),
                look("a", 200),
                look("b", 1100),
                look("b", 9100)
            ],
            [0, 200, 0, 8000]
        );
    }

    #[test]
    fn the_same_attempt_waits_twice_as_long_each_time_and_a_new_one_not_at_all() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        let mut delays = Vec::new();
        for _ in 0..40 {
            pace.attempted("same".into(), None, now);
            delays.push(pace.delay("same", now).unwrap().as_secs());
        }
        delays.dedup();
        assert_eq!(delays, [5, 10, 20, 40, 80, 160, 300]);
        assert!(pace.delay("same", now + MAX_DELAY).is_none());
        assert!(pace.delay("another", now).is_none());
        pace.rest_if_quiet(now + FIRST_DELAY);
        assert!(pace.delay("same", now).is_some());
        pace.rest_if_quiet(now + 2 * MAX_DELAY);
        assert!(pace.delay("same", now).is_none());
    }
}
