//! Gives a cluster to another owner. Only the record changes.

use rediskube_model::record::{Owner, Record};
use rediskube_reconcile::maintenance::check_settled;
use rediskube_reconcile::plan::check_owner;

use super::job::Job;
use super::{Error, Run};

/// `seen` is the record on which the caller has decided, and the run's owner is the present one.
pub async fn hand_over(run: &Run<'_>, seen: &Record, heir: Owner) -> Result<(), Error> {
    let job = Job::new(run, seen.spec());
    job.exclusively(Box::pin(async {
        let record = job.reader.stored().await?;
        check_owner(&record, run.scope.owner)?;
        if record.target != seen.target {
            return Err(Error::ChangedSincePlan);
        }
        // A controller would go on with an unfinished change at once, where Terraform shows it first.
        if heir != Owner::Terraform && record.settled.as_ref() != Some(&record.target) {
            check_settled(&record)?;
        }
        let record = Record {
            owner: heir,
            ..record
        };
        job.save(&record).await
    }))
    .await
}
