//! What a record says of its cluster's CronJob.

use super::Record;
use crate::cluster::Schedule;

impl Record {
    /// `None` also while a backup would fail: until a new cluster has its data and its first
    /// baseline, and while there are original servers, which the CronJob may not reach.
    pub fn active_schedule(&self) -> Option<Schedule<'_>> {
        let has_formed =
            self.settled.is_some() || (self.baseline.is_some() && !self.awaits_its_data());
        let is_all_ours = !self.awaits_handover() && self.remaining_original().is_none();
        self.spec().schedule().filter(|_| has_formed && is_all_ours)
    }

    pub fn may_have_cron_job(&self) -> bool {
        self.had_schedule || (self.settled_and_target()).any(|it| it.spec.schedule().is_some())
    }
}
