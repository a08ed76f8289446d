//! Lets callers who want the same thing at the same time share one read of it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

/// Nobody gets an answer from a read that began before they asked, so this is never a stale cache.
pub(crate) struct SharedReads<V>(Mutex<BTreeMap<String, Queue<V>>>);

struct Queue<V> {
    /// Held during a read.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// What the next read to begin will give.
    next: Arc<tokio::sync::OnceCell<V>>,
}

impl<V> Default for SharedReads<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone> SharedReads<V> {
    pub async fn read(&self, key: &str, read: impl Future<Output = V>) -> V {
        let (turn, answer) = self.queue(key, |queue| (queue.turn.clone(), queue.next.clone()));
        let in_turn = || async {
            let _turn = turn.lock().await;
            self.queue(key, |queue| queue.next = Arc::default());
            read.await
        };
        answer.get_or_init(in_turn).await.clone()
    }

    fn queue<T>(&self, key: &str, with: impl FnOnce(&mut Queue<V>) -> T) -> T {
        let mut queues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A controller outlives many nodes. Each caller holds a share of its queue's `turn`.
        queues.retain(|_, queue| Arc::strong_count(&queue.turn) > 1);
        with(queues.entry(key.to_owned()).or_insert_with(|| Queue {
            turn: Arc::default(),
            next: Arc::default(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;

    async fn numbered(begun: &Cell<u32>) -> u32 {
        let number = begun.replace(begun.get() + 1);
        tokio::task::yield_now().await;
        number
    }

    #[tokio::test]
    async fn those_who_ask_during_a_read_share_the_next() {
        let (reads, begun) = (SharedReads::default(), Cell::new(0));
        let callers = ["a", "a", "b", "a", "a"].map(|key| reads.read(key, numbered(&begun)));
        assert_eq!(join_all(callers).await, [0, 2, 1, 2, 2]);
        assert_eq!(reads.read("a", numbered(&begun)).await, 3);
    }

    #[tokio::test]
    async fn what_nobody_waits_for_is_forgotten() {
        let reads = SharedReads::default();
        for key in ["a", "b", "c"] {
            reads.read(key, async {}).await;
        }
        assert_eq!(Vec::from_iter(reads.0.lock().unwrap().keys()), ["c"]);
    }

    #[tokio::test]
    async fn a_caller_who_gives_up_holds_up_nobody() {
        let reads = SharedReads::default();
        let mut first = Box::pin(reads.read("a", std::future::pending()));
        let mut second = Box::pin(reads.read("a", std::future::pending()));
        let mut third = Box::pin(reads.read("a", async { 7 }));
        assert_eq!((&mut first).now_or_never(), None);
        assert_eq!((&mut second).now_or_never(), None);
        assert_eq!((&mut third).now_or_never(), None);
        drop((first, second));
        assert_eq!(third.await, 7);
    }
}
