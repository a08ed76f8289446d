//! The time for which this process is certain to be the only leader.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Instant;

/// A process has at most one, and it is over for good once it has run out.
#[derive(Clone, Default)]
pub struct Term(Arc<Mutex<Option<Instant>>>);

impl Term {
    /// Begins it, or makes it longer.
    pub fn extend(&self, until: Instant) {
        let mut end = self.lock();
        if end.is_none_or(|it| Instant::now() < it) {
            *end = Some(until);
        }
    }

    pub fn end(&self) {
        *self.lock() = Some(Instant::now());
    }

    /// `None` unless it is running.
    pub fn ends_at(&self) -> Option<Instant> {
        self.lock().filter(|it| Instant::now() < *it)
    }

    /// `work` stands still outside the term. A timer would not do: when a frozen process thaws, its
    /// other tasks may run before the one that the timer wakes.
    pub fn confine<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        let (term, mut work) = (self.clone(), Box::pin(work));
        std::future::poll_fn(move |task| match term.ends_at() {
            Some(_) => work.as_mut().poll(task),
            None => Poll::Pending,
        })
    }

    fn lock(&self) -> MutexGuard<'_, Option<Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn work_goes_on_only_within_the_term_which_a_late_renewal_does_not_revive() {
        let (term, later) = (Term::default(), Instant::now() + Duration::from_hours(1));
        let runs = || term.confine(async {}).now_or_never().is_some();
        assert!(!runs());
        term.extend(later);
        assert!(runs());

        let (wake, woken) = futures::channel::oneshot::channel();
        let mut begun = Box::pin(term.confine(woken));
        assert_eq!(begun.as_mut().now_or_never(), None);
        term.extend(Instant::now());
        wake.send(()).unwrap();
        assert_eq!(begun.now_or_never(), None);

        term.extend(later);
        assert!(!runs());
    }
}
