//! Whether another test may start.
//!
//! A testbed keeps a core busy while it starts or applies, and otherwise mostly waits. Any fixed
//! number of them either leaves the machine idle or overloads it, and overload causes failovers.

use std::time::Duration;

/// Above this, the bursts of the running tests need the rest.
const ROOMY_PERCENT: u64 = 65;
/// Real nodes take as many places as this many testbeds with the stand-in.
const REAL_NODES_WEIGHT: usize = 3;

#[derive(Clone, Copy)]
pub struct Limits {
    /// This many tests run however busy the machine is.
    fewest: usize,
    /// These bound the memory, and the load when all tests wake at once.
    places: usize,
    real_nodes_weight: usize,
    /// How long it takes for a new test to show in the load.
    settling: Duration,
}

/// The tests that are running.
#[derive(Clone, Copy, Default)]
pub struct Occupancy {
    pub tests: usize,
    pub with_real_nodes: usize,
    pub age_of_newest: Duration,
    pub percent_busy: Option<u64>,
}

impl Limits {
    pub fn for_cores(cores: usize) -> Self {
        Self {
            fewest: (cores / 2 + 2).min(6),
            places: (cores * 4).min(12),
            real_nodes_weight: REAL_NODES_WEIGHT,
            settling: Duration::from_secs(10) / cores.min(5) as u32,
        }
    }

    pub fn exactly(tests: usize) -> Self {
        Self {
            fewest: tests,
            places: tests,
            real_nodes_weight: 1,
            settling: Duration::ZERO,
        }
    }

    pub fn admit(self, now: Occupancy, has_real_nodes: bool) -> bool {
        let with_real_nodes = now.with_real_nodes + usize::from(has_real_nodes);
        let places = now.tests + 1 + with_real_nodes * (self.real_nodes_weight - 1);
        let has_room = now.age_of_newest >= self.settling
            && now.percent_busy.is_some_and(|busy| busy < ROOMY_PERCENT);
        places <= self.places && (now.tests < self.fewest || has_room)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn running(tests: usize, with_real_nodes: usize, age: u64, busy: Option<u64>) -> Occupancy {
        Occupancy {
            tests,
            with_real_nodes,
            age_of_newest: Duration::from_secs(age),
            percent_busy: busy,
        }
    }

    #[test]
    fn beyond_the_fewest_a_test_needs_room_and_a_place() {
        for (case, now, has_real_nodes, starts) in [
            ("too few", running(2, 0, 0, Some(100)), false, true),
            ("busy", running(3, 0, 60, Some(65)), false, false),
            ("room", running(7, 0, 5, Some(64)), false, true),
            ("just started", running(3, 0, 4, Some(0)), false, false),
            ("load unknown", running(3, 0, 60, None), false, false),
            ("no place", running(8, 0, 60, Some(0)), false, false),
            ("second real", running(1, 1, 0, Some(100)), true, true),
            ("third real", running(2, 2, 60, Some(0)), true, false),
            ("beside real", running(3, 2, 60, Some(0)), false, true),
            ("real took them", running(4, 2, 60, Some(0)), false, false),
        ] {
            let admitted = Limits::for_cores(2).admit(now, has_real_nodes);
            assert_eq!(admitted, starts, "{case}");
        }
    }

    #[test]
    fn an_empty_pool_takes_any_test() {
        let by_cores = (1..=64).map(Limits::for_cores);
        for limits in by_cores.chain([Limits::exactly(1)]) {
            assert!(limits.admit(Occupancy::default(), true));
        }
    }

    #[test]
    fn a_stated_number_holds_whatever_the_load() {
        assert!(Limits::exactly(5).admit(running(4, 4, 0, Some(100)), true));
        assert!(!Limits::exactly(5).admit(running(5, 0, 60, Some(0)), false));
    }
}
