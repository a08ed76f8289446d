//! A client that keeps writing numbered keys, and remembers which writes were acknowledged.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use redis::{ConnectionLike, RedisError, RedisResult};

use crate::{Outside, eventually, wait_until};

/// Leaves most of a small machine to the cluster.
const PACE: Duration = Duration::from_millis(15);
const BACK_OFF: Duration = Duration::from_millis(200);

/// Keys share this many slots, so that few requests read them all back.
const TAGS: u64 = 97;

/// Numbers are never reused, also by another writer.
static NEXT: AtomicU64 = AtomicU64::new(0);

type Connect = Arc<dyn Fn() -> RedisResult<Box<dyn ConnectionLike>> + Send + Sync>;

#[derive(Default)]
struct Log {
    acknowledged: Vec<u64>,
    errors: Vec<String>,
    error_replies: Vec<String>,
    last_reply: Option<Instant>,
    longest_pause: Duration,
}

impl Log {
    fn acknowledge(&mut self, number: u64) {
        self.acknowledged.push(number);
        if let Some(before) = self.last_reply.replace(Instant::now()) {
            self.longest_pause = self.longest_pause.max(before.elapsed());
        }
    }

    fn fail(&mut self, error: &RedisError) {
        self.errors.push(error.to_string());
        self.error_replies
            .extend(error.code().map(|_| error.to_string()));
    }
}

pub struct Writer {
    connect: Connect,
    /// Where it runs, if not beside the test. Its writes are read back from there too.
    pub(crate) outside: Option<Outside>,
    log: Arc<Mutex<Log>>,
    stop: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

/// What a writer that has stopped was told.
pub struct Written {
    connect: Connect,
    outside: Option<Outside>,
    pub acknowledged: Vec<u64>,
    /// The requests and connections that failed.
    pub errors: Vec<String>,
    /// Those of the errors that a server sent, as opposed to broken connections.
    pub error_replies: Vec<String>,
    /// The longest time from one acknowledged write to the next.
    pub longest_pause: Duration,
}

fn key(number: u64) -> String {
    format!("key:{{{}}}:{number}", number % TAGS)
}

impl Writer {
    /// Connects again after each error. Returns once the first writes have been acknowledged.
    #[track_caller]
    pub fn start(
        connect: impl Fn() -> RedisResult<Box<dyn ConnectionLike>> + Send + Sync + 'static,
    ) -> Self {
        Self::backing_off(BACK_OFF, connect)
    }

    /// As `start`, with this wait after each error.
    #[track_caller]
    pub fn backing_off(
        back_off: Duration,
        connect: impl Fn() -> RedisResult<Box<dyn ConnectionLike>> + Send + Sync + 'static,
    ) -> Self {
        let (connect, log, stop): (Connect, Arc<Mutex<Log>>, Arc<AtomicBool>) =
            (Arc::new(connect), Arc::default(), Arc::default());
        let shared = (connect.clone(), log.clone(), stop.clone());
        let thread = std::thread::spawn(move || {
            let (connect, log, stop) = shared;
            let write = || -> RedisResult<()> {
                let mut connection = connect()?;
                while !stop.load(Ordering::Relaxed) {
                    let number = NEXT.fetch_add(1, Ordering::Relaxed);
                    redis::cmd("SET")
                        .arg(key(number))
                        .arg(number)
                        .exec(&mut *connection)?;
                    log.lock().expect("no panic").acknowledge(number);
                    std::thread::sleep(PACE);
                }
                Ok(())
            };
            while let Err(error) = write() {
                log.lock().expect("no panic").fail(&error);
                if stop.load(Ordering::Relaxed) {
                    break;
                }
                std::thread::sleep(back_off);
            }
        });
        let writer = Self {
            connect,
            outside: None,
            log,
            stop,
            thread,
        };
        writer.makes_progress();
        writer
    }

    /// Waits for enough acknowledged writes in a row to have reached every shard.
    #[track_caller]
    pub fn makes_progress(&self) {
        let counts = || {
            self.log
                .lock()
                .map(|log| (log.acknowledged.len(), log.errors.len()))
                .expect("no panic")
        };
        let mut since = counts();
        wait_until("writes to succeed", || {
            let now = counts();
            if now.1 != since.1 {
                since = now;
            }
            now.0 >= since.0 + 60
        });
    }

    #[track_caller]
    pub fn stop(self) -> Written {
        self.makes_progress();
        self.stop.store(true, Ordering::Relaxed);
        self.thread.join().expect("the writer does not panic");
        let Log {
            acknowledged,
            errors,
            error_replies,
            longest_pause,
            ..
        } = std::mem::take(&mut *self.log.lock().expect("no panic"));
        Written {
            connect: self.connect,
            outside: self.outside,
            acknowledged,
            errors,
            error_replies,
            longest_pause,
        }
    }
}

impl Written {
    /// The acknowledged writes that cannot be read back. Waits for as long as reads fail.
    #[track_caller]
    pub fn missing(&self) -> Vec<u64> {
        self.missing_through(&*self.connect)
    }

    /// For when the way to the data has changed, such as its password.
    #[track_caller]
    pub fn missing_through(
        &self,
        connect: &dyn Fn() -> RedisResult<Box<dyn ConnectionLike>>,
    ) -> Vec<u64> {
        let mut left: Vec<Vec<u64>> = (0..TAGS)
            .map(|tag| {
                self.acknowledged
                    .iter()
                    .copied()
                    .filter(|number| number % TAGS == tag)
                    .collect()
            })
            .collect();
        left.retain(|numbers| !numbers.is_empty());
        let mut missing = Vec::new();
        let _visit = self.outside.as_ref().map(Outside::enter);
        eventually("every key to be readable", || -> RedisResult<()> {
            let mut connection = connect()?;
            while let Some(numbers) = left.last() {
                let keys: Vec<String> = numbers.iter().copied().map(key).collect();
                let values: Vec<Option<u64>> =
                    redis::cmd("MGET").arg(keys).query(&mut *connection)?;
                assert_eq!(values.len(), numbers.len());
                missing.extend(
                    numbers
                        .iter()
                        .zip(values)
                        .filter(|(number, value)| Some(**number) != *value)
                        .map(|(number, _)| *number),
                );
                left.pop();
            }
            Ok(())
        });
        missing
    }

    #[track_caller]
    pub fn is_all_there(&self) -> &Self {
        let missing = self.missing();
        let some = &missing[..missing.len().min(10)];
        assert!(
            missing.is_empty(),
            "{} of {} acknowledged writes are missing, such as {some:?}",
            missing.len(),
            self.acknowledged.len()
        );
        self
    }
}
