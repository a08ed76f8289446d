//! What the passes over the controller's clusters and over Terraform's have in common.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rediskube_model::cluster::ClusterSpec;
use rediskube_reconcile::plan::Prior;
use rediskube_reconcile::repair::{self, Decision, Situation};
use rediskube_service::cluster::{self as service, ClusterId, Error, Reading};

use super::context::Context;
use super::pace::Pace;

/// A holder renews its Lease every second.
pub const LEASE_POLL: Duration = Duration::from_secs(2);

/// Whether someone is changing the cluster now. A Lease that has not been renewed of late may be of a
/// process that has died, which only an attempt to take it finds out.
pub async fn is_busy(cx: &Context, id: &ClusterId, pace: &mut Pace) -> Result<bool, Error> {
    let holder = service::holder(&cx.connection, id).await;
    let holder = holder.map_err(Error::Unreadable)?;
    let renewed = holder.as_ref().map(|it| it.renewed.as_str());
    let silence = pace.silence_of_holder(renewed, Instant::now());
    Ok(holder.is_some() && silence < 2 * LEASE_POLL)
}

pub fn decide(cx: &Context, reading: &Reading, pace: &mut Pace) -> Decision {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    pace.ages.note(&reading.findings, START.elapsed());
    let situation = Situation {
        snapshot: &reading.snapshot,
        findings: &reading.findings,
        ages: &pace.ages,
        nodes: cx.nodes.borrow().counts,
    };
    repair::decide(&situation, &cx.settings.policy())
}

/// A repair that failed leaves the record unfinished, which must not pass for a new trouble.
pub fn troubles(decision: &Decision) -> String {
    let others = decision.due.iter().filter(|it| *it != "ApplyUnfinished");
    format!("{:?}", Vec::from_iter(others))
}

pub fn prior<'a>(reading: &Reading, spec: &'a ClusterSpec, decision: &'a Decision) -> Prior<'a> {
    Prior {
        spec,
        has_original: reading.snapshot.record.remaining_original().is_some(),
        has_members: true,
        repair: decision.cap,
        replaceable: &decision.replaceable,
    }
}
