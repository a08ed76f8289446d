//! The answers that all pods share, as they share CoreDNS's cache.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

/// CoreDNS usually has 30 s, which most tests have no time for.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(5);

pub(super) struct Cache {
    lifetime: Duration,
    /// By name, with the time of the look-up. An empty answer is kept like any other.
    answers: BTreeMap<String, (Instant, BTreeSet<IpAddr>)>,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            lifetime: DEFAULT_LIFETIME,
            answers: BTreeMap::new(),
        }
    }
}

impl Cache {
    /// Also for the answers that it holds, though none that has expired comes back.
    pub fn set_lifetime(&mut self, lifetime: Duration, now: Instant) {
        self.expire(now);
        self.lifetime = lifetime;
    }

    pub fn answer(
        &mut self,
        name: &str,
        now: Instant,
        look_up: impl FnOnce() -> BTreeSet<IpAddr>,
    ) -> BTreeSet<IpAddr> {
        self.expire(now);
        let (_, addresses) = self
            .answers
            .entry(name.into())
            .or_insert_with(|| (now, look_up()));
        addresses.clone()
    }

    fn expire(&mut self, now: Instant) {
        self.answers
            .retain(|_, (since, _)| now - *since < self.lifetime);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_lasts_five_seconds_and_never_comes_back() {
        let (mut cache, start) = (Cache::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let found = || BTreeSet::from([IpAddr::from([10, 244, 0, 2])]);
        assert!(cache.answer("a", at(0), BTreeSet::new).is_empty());
        assert!(cache.answer("a", at(4), found).is_empty());
        assert_eq!(cache.answer("a", at(5), found), found());
        assert_eq!(cache.answer("a", at(9), BTreeSet::new), found());
        cache.set_lifetime(Duration::from_secs(30), at(10));
        assert!(cache.answer("a", at(11), BTreeSet::new).is_empty());
        assert!(cache.answer("a", at(40), found).is_empty());
    }
}
