//! A client that keeps writing, and remembers what it was promised of each write.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use redis::{Connection, RedisResult};
use rediskube_acceptance::{eventually, wait_until};

use crate::route::Router;

const PACE: Duration = Duration::from_millis(20);
const BACK_OFF: Duration = Duration::from_millis(100);
const WAIT_MS: u64 = 100;
/// Keys take turns among this many slots, which reach every shard.
const TAGS: u64 = 41;

#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub number: u64,
    /// Whether `WAIT` counted every replica.
    pub is_confirmed: bool,
}

#[derive(Default)]
struct Log {
    replicas: usize,
    acknowledged: Vec<Write>,
    acknowledged_in_a_row: u64,
    confirmed_in_a_row: u64,
}

/// It stops when it is dropped.
pub struct Client {
    log: Arc<Mutex<Log>>,
    thread: JoinHandle<()>,
}

fn key(round: usize, number: u64) -> String {
    format!("{{{}}}:{round}:{number}", number % TAGS)
}

impl Client {
    pub fn start(router: Router, round: usize, replicas: usize) -> Self {
        let log = Arc::new(Mutex::new(Log {
            replicas,
            ..Log::default()
        }));
        let shared = Arc::downgrade(&log);
        let thread = std::thread::spawn(move || keep_writing(router, round, &shared));
        Self { log, thread }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().expect("no panic")
    }

    /// A write is confirmed by this many replicas, or by all that are connected if those are more.
    pub fn expect_replicas(&self, replicas: usize) {
        self.log().replicas = replicas;
    }

    pub fn await_acknowledgements(&self) {
        self.log().acknowledged_in_a_row = 0;
        wait_until("every shard to take writes", || {
            self.log().acknowledged_in_a_row > TAGS
        });
    }

    pub fn await_confirmations(&self) {
        self.log().confirmed_in_a_row = 0;
        wait_until("every replica to confirm writes", || {
            self.log().confirmed_in_a_row > TAGS
        });
    }

    /// The acknowledged writes.
    pub fn stop(self) -> Vec<Write> {
        let writes = std::mem::take(&mut self.log().acknowledged);
        drop(self.log);
        self.thread.join().expect("the client does not panic");
        writes
    }
}

fn keep_writing(mut router: Router, round: usize, log: &Weak<Mutex<Log>>) {
    for number in 0.. {
        let Some(log) = log.upgrade() else { return };
        let replicas = log.lock().expect("no panic").replicas;
        let mut set = redis::cmd("SET");
        let outcome = router
            .run(number % TAGS, set.arg(key(round, number)).arg(number))
            .map(|((), connection)| confirm(connection, replicas));
        let is_confirmed = matches!(outcome, Ok(Ok(true)));
        let mut log = log.lock().expect("no panic");
        let extend = |run: u64, goes_on: bool| if goes_on { run + 1 } else { 0 };
        log.acknowledged_in_a_row = extend(log.acknowledged_in_a_row, outcome.is_ok());
        log.confirmed_in_a_row = extend(log.confirmed_in_a_row, is_confirmed);
        log.acknowledged.extend(outcome.is_ok().then_some(Write {
            number,
            is_confirmed,
        }));
        drop(log);
        if matches!(outcome, Ok(Ok(_))) {
            std::thread::sleep(PACE);
        } else {
            router.forget();
            std::thread::sleep(BACK_OFF);
        }
    }
}

fn confirm(connection: &mut Connection, replicas: usize) -> RedisResult<bool> {
    let info: redis::InfoDict = redis::cmd("INFO").arg("replication").query(connection)?;
    let all = replicas.max(info.get("connected_slaves").unwrap_or(0));
    let reached: usize = redis::cmd("WAIT").arg(all).arg(WAIT_MS).query(connection)?;
    Ok(reached >= all)
}

fn by_tag(writes: &[Write]) -> BTreeMap<u64, Vec<Write>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for write in writes {
        groups.entry(write.number % TAGS).or_default().push(*write);
    }
    groups
}

fn on_keys<T: redis::FromRedisValue>(
    router: &mut Router,
    verb: &str,
    round: usize,
    tag: u64,
    writes: &[Write],
) -> T {
    let keys: Vec<String> = writes
        .iter()
        .map(|write| key(round, write.number))
        .collect();
    eventually(verb, || {
        router
            .run(tag, redis::cmd(verb).arg(&keys))
            .map(|(reply, _)| reply)
    })
}

/// The writes that cannot be read back.
pub fn missing(router: &mut Router, round: usize, writes: &[Write]) -> Vec<Write> {
    let mut missing = Vec::new();
    for (tag, writes) in by_tag(writes) {
        let values: Vec<Option<u64>> = on_keys(router, "MGET", round, tag, &writes);
        assert_eq!(values.len(), writes.len());
        let wrong = writes
            .iter()
            .zip(values)
            .filter(|(write, value)| *value != Some(write.number));
        missing.extend(wrong.map(|(write, _)| *write));
    }
    missing.sort_by_key(|write| write.number);
    missing
}

pub fn delete(router: &mut Router, round: usize, writes: &[Write]) {
    for (tag, writes) in by_tag(writes) {
        let _: u64 = on_keys(router, "DEL", round, tag, &writes);
    }
}
