//! A failover or a restart: it takes the Lease, checks the request, and runs the loop.
//!
//! It leaves the record as it is, so anyone may ask for it, and not only the cluster's owner.

use rediskube_model::record::{Record, Terms};
use rediskube_model::step::Disruption;
use rediskube_reconcile::maintenance::{self, Note, Request, Task};
use rediskube_reconcile::plan::Refusal;

use super::driver::Purpose;
use super::job::{Goal, Job, parse_timeout};
use super::read::{Found, Reader, all_findings};
use super::{ClusterId, Error, Run};
use crate::Scope;

/// `timeout` defaults to the cluster's `timeouts.update`.
pub async fn maintain(
    run: &Run<'_>,
    id: &ClusterId,
    request: &Request,
    timeout: Option<&str>,
) -> Result<Vec<Note>, Error> {
    let stored = Reader::new(run.scope, id, Purpose::Read).stored().await?;
    let timeout = timeout.unwrap_or(&stored.spec().timeouts.update);
    parse_timeout(timeout)?;
    let job = Job::new(run, stored.spec());
    job.exclusively(Box::pin(async {
        run.scope.forget_inventory().await;
        let (found, task) = check(&job.reader, request).await?;
        for note in maintenance::notes_before(&task, &found.snapshot.record) {
            run.report(&note.to_string());
        }
        let goal = Goal {
            // A member restarts on the node where it is now.
            target: Record {
                layout: found.snapshot.existing().layout_as_it_is(),
                ..found.snapshot.record.clone()
            },
            cap: match request {
                Request::Failover { .. } => Disruption::Failover,
                Request::Restart { .. } => Disruption::Restart,
            },
            timeout,
            cannot_move: None,
        };
        let after = job.run_loop(Some(&found), goal, Some(&task)).await?;
        let notes = maintenance::notes_after(&task, &after.record, &after.observed);
        Ok(notes)
    }))
    .await
}

/// What `maintain` would refuse, or say first, if it ran now. It changes nothing.
pub async fn preview_maintenance(
    scope: Scope<'_>,
    id: &ClusterId,
    request: &Request,
) -> Result<Vec<Note>, Error> {
    let (found, task) = check(&Reader::new(scope, id, Purpose::Read), request).await?;
    Ok(maintenance::notes_before(&task, &found.snapshot.record))
}

async fn check(reader: &Reader<'_>, request: &Request) -> Result<(Found, Task), Error> {
    maintenance::check_settled(&reader.stored().await?)?;
    let found = reader.found().await?;
    let (snapshot, record) = (&found.snapshot, &found.snapshot.record);
    let task = maintenance::task(request, record, &snapshot.observed)?;
    if matches!(request, Request::Restart { .. }) {
        // With no pool or spread to go by, the findings would say nothing of the seats.
        let catalog = reader.scope.catalog_for(record.spec()).await;
        Terms::of(record.spec(), &catalog.map_err(Error::unreadable)?)
            .map_err(Refusal::InvalidArgument)?;
        let findings = all_findings(reader.scope, snapshot).await;
        maintenance::check_seats(&task, record, &findings.map_err(Error::Unreadable)?)?;
    }
    Ok((found, task))
}
