//! Reads a cluster's CronJob, with its Jobs and their pods.

use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{Event, Pod};
use k8s_openapi::jiff::Timestamp;
use rediskube_model::names::{self, BACKUP_LABEL};
use rediskube_model::observed::{JobState, Runs};
use rediskube_model::record::Record;

use super::ClusterApi;
use crate::connection::Error;
use crate::states::runs;

/// `None` if there should be no CronJob, or if there is none, which is drift.
pub async fn read(cluster: &ClusterApi, record: &Record) -> Result<Option<Runs>, Error> {
    if record.active_schedule().is_none() {
        return Ok(None);
    }
    let ClusterApi { api, name } = cluster;
    let (own, selector) = (names::backup(name), format!("{BACKUP_LABEL}={name}"));
    let (cron_job, jobs, pods) = tokio::try_join!(
        api.of::<CronJob>().get(&own),
        api.of::<Job>().list(&selector),
        api.of::<Pod>().list(&selector)
    )?;
    let Some(cron_job) = cron_job else {
        return Ok(None);
    };
    let with = |events: &[Event]| runs::of(&cron_job, &jobs, &pods, events, Timestamp::now());
    let runs = with(&[]);
    if (runs.jobs.iter()).all(|it| it.state != JobState::Waiting(None)) {
        return Ok(Some(runs));
    }
    // Only events say why a pod was not created.
    let warnings = api.of::<Event>().list_by_fields("type=Warning").await?;
    Ok(Some(with(&warnings)))
}
