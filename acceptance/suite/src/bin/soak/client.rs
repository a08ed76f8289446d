//! A client that keeps appending, incrementing and deleting, and remembers each answer.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rediskube_acceptance::wait_until;

use crate::check::{Action, Answer, History, Write};
use crate::data::Kind;
use crate::route::{Access, Failure, Router, command, transaction};

/// Threads, each with keys of its own, so that one silent server does not stop all writes.
const LANES: usize = 4;
const PACE: Duration = Duration::from_millis(30);
const BACK_OFF: Duration = Duration::from_millis(100);
const WAIT: Duration = Duration::from_millis(50);
/// This many writes of each lane are all but sure to reach every shard.
const STREAK: u64 = 15;
/// An item is its client's number times this, plus its lane's count of writes.
const ITEMS_OF_A_CLIENT: u64 = 1_000_000;

#[derive(Default)]
struct Log {
    replicas: usize,
    acknowledged_in_a_row: [u64; LANES],
    confirmed_in_a_row: [u64; LANES],
    last_acknowledged: [Option<Instant>; LANES],
    longest_stall: Duration,
}

/// It stops when it is dropped.
pub struct Client {
    log: Arc<Mutex<Log>>,
    lanes: Vec<JoinHandle<History>>,
}

impl Client {
    pub fn start(access: &Access, number: usize, replicas: usize) -> Self {
        let log = Arc::new(Mutex::new(Log {
            replicas,
            ..Log::default()
        }));
        let start_lane = |lane| {
            let (router, log) = (Router::new(access), Arc::downgrade(&log));
            std::thread::spawn(move || keep_writing(router, number, lane, &log))
        };
        Self {
            lanes: (0..LANES).map(start_lane).collect(),
            log,
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().expect("no panic")
    }

    /// A write is confirmed by this many replicas, or by all that are connected if those are more.
    pub fn expect_replicas(&self, replicas: usize) {
        self.log().replicas = replicas;
    }

    /// The longest time from one acknowledged write of a lane to its next.
    pub fn longest_stall(&self) -> Duration {
        self.log().longest_stall
    }

    pub fn await_acknowledgements(&self) {
        self.await_streaks("every shard to take writes", |log| {
            &mut log.acknowledged_in_a_row
        });
    }

    pub fn await_confirmations(&self) {
        self.await_streaks("every replica to confirm writes", |log| {
            &mut log.confirmed_in_a_row
        });
    }

    fn await_streaks(&self, what: &str, streaks: fn(&mut Log) -> &mut [u64; LANES]) {
        streaks(&mut self.log()).fill(0);
        wait_until(what, || {
            streaks(&mut self.log())
                .iter()
                .all(|streak| *streak >= STREAK)
        });
    }

    pub fn stop(self) -> History {
        drop(self.log);
        let lanes = self.lanes.into_iter();
        lanes
            .flat_map(|lane| lane.join().expect("the client does not panic"))
            .collect()
    }
}

fn keep_writing(mut router: Router, number: usize, lane: usize, log: &Weak<Mutex<Log>>) -> History {
    let kinds = [Kind::List, Kind::Queue, Kind::Counter].into_iter();
    let all = kinds.flat_map(|kind| kind.keys().map(move |key| (kind, key)));
    let keys: Vec<_> = all.skip(lane).step_by(LANES).collect();
    let mut history = History::new();
    for (item, (kind, key)) in (number as u64 * ITEMS_OF_A_CLIENT..).zip(keys.iter().cycle()) {
        // Holding the log during a write could keep it alive for ever, with the other lanes' help.
        let Some(replicas) = log
            .upgrade()
            .map(|log| log.lock().expect("no panic").replicas)
        else {
            break;
        };
        let action = match kind {
            Kind::Counter => Action::Increment,
            Kind::Queue if rand::random_ratio(1, 3) => Action::Delete(Vec::new()),
            _ => Action::Append(item),
        };
        let (write, is_confirmed) = send(&mut router, key, action, replicas);
        let is_acknowledged = write
            .as_ref()
            .is_some_and(|write| write.answer != Answer::Missing);
        history.entry(key.clone()).or_default().extend(write);
        if let Some(log) = log.upgrade() {
            let mut log = log.lock().expect("no panic");
            let extend =
                |streak: &mut u64, goes_on| *streak = if goes_on { *streak + 1 } else { 0 };
            extend(&mut log.acknowledged_in_a_row[lane], is_acknowledged);
            extend(&mut log.confirmed_in_a_row[lane], is_confirmed);
            if is_acknowledged
                && let Some(last) = log.last_acknowledged[lane].replace(Instant::now())
            {
                log.longest_stall = log.longest_stall.max(last.elapsed());
            }
        }
        std::thread::sleep(if is_acknowledged { PACE } else { BACK_OFF });
    }
    history
}

/// Returns the write unless it was refused, and whether `WAIT` counted every replica.
fn send(
    router: &mut Router,
    key: &str,
    mut action: Action,
    replicas: usize,
) -> (Option<Write>, bool) {
    let commands = match action {
        Action::Append(item) => vec![command("RPUSH", (key, item))],
        Action::Increment => vec![command("INCR", key)],
        Action::Delete(_) => transaction([command("LRANGE", (key, 0, -1)), command("DEL", key)]),
    };
    let (reply, host) = match router.run(key, &commands) {
        Ok(answered) => answered,
        Err(Failure::Refused(_)) => return (None, false),
        Err(Failure::Unanswered(_)) => {
            return (
                Some(Write {
                    action,
                    answer: Answer::Missing,
                }),
                false,
            );
        }
    };
    if let Action::Delete(held) = &mut action {
        (*held, _) = redis::from_redis_value::<(Vec<u64>, u64)>(reply).expect("a list and a count");
    }
    let is_confirmed = router.confirm(&host, replicas, WAIT);
    // A deletion of nothing sends the replicas nothing to confirm.
    let answer = match is_confirmed && action != Action::Delete(Vec::new()) {
        true => Answer::Confirmed,
        false => Answer::Acknowledged,
    };
    (Some(Write { action, answer }), is_confirmed)
}
