//! Repairs a cluster of Terraform's that has `auto_repair`. It tells of that in events on the record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ConfigMap, ObjectReference};
use kube::core::PartialObjectMeta;
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};
use rediskube_kubernetes::connection;
use rediskube_model::record::Owner;
use rediskube_reconcile::repair::{Decision, check_repairable};
use rediskube_service::cluster::{self as service, ClusterId, Error, Lookup, Reading, Run};

use super::api::conditions::{Note, State};
use super::context::Context;
use super::pace::Pace;
use super::queue::cluster_of;
use super::tending::{self, LEASE_POLL};
use super::words;

pub async fn run(
    cx: Arc<Context>,
    record: Arc<PartialObjectMeta<ConfigMap>>,
) -> Result<Option<Duration>, connection::Error> {
    let Some(id) = cluster_of(&*record) else {
        return Ok(None);
    };
    let uid = record.uid().unwrap_or_default();
    let mut pass = Pass {
        pace: cx.paces.take(&uid),
        record: record.object_ref(&()),
        cx: &cx,
        id,
    };
    let again = match Box::pin(pass.tend()).await {
        Ok(again) => again,
        Err(error) => {
            pass.tell(words::failure(&pass.id, error)).await;
            Some(cx.settings.repair_after.max(LEASE_POLL))
        }
    };
    cx.paces.keep(uid, pass.pace, cx.settings.poll_interval);
    Ok(again)
}

struct Pass<'a> {
    cx: &'a Context,
    id: ClusterId,
    record: ObjectReference,
    pace: Pace,
}

impl Pass<'_> {
    async fn tend(&mut self) -> Result<Option<Duration>, Error> {
        if tending::is_busy(self.cx, &self.id, &mut self.pace).await? {
            return Ok(Some(LEASE_POLL));
        }
        let (cx, id) = (self.cx, &self.id);
        let reading = service::read(cx.scope(&Owner::Terraform), id, Lookup::default()).await;
        let reading = reading.map_err(Error::Unreadable)?;
        let Some(reading) = reading.filter(|it| it.snapshot.record.invites_repair()) else {
            return Ok(None);
        };
        // What an apply that began meanwhile has left undone is no trouble.
        if !reading.findings.is_empty()
            && tending::is_busy(self.cx, &self.id, &mut self.pace).await?
        {
            return Ok(Some(LEASE_POLL));
        }
        let decision = tending::decide(cx, &reading, &mut self.pace);
        let bar = check_repairable(&reading.snapshot.record).err();
        if decision.due.is_empty() || bar.is_some() {
            let hold = bar.filter(|_| !decision.due.is_empty()).or(decision.hold);
            self.pace.rest();
            self.tell(hold.map(|it| words::held(it, &reading.findings)))
                .await;
            return Ok(decision.wait);
        }
        let nodes = cx.nodes.borrow().revision;
        let occasion = format!("{nodes} {}", tending::troubles(&decision));
        if let Some(left) = self.pace.delay(&occasion, Instant::now()) {
            return Ok(Some(decision.wait.map_or(left, |it| it.min(left))));
        }
        let outcome = self.repair(&reading, &decision).await;
        let failure = outcome.err().and_then(|it| words::failure(&self.id, it));
        self.tell(failure.clone()).await;
        self.pace.attempted(occasion, failure, Instant::now());
        Ok(Some(Duration::ZERO))
    }

    async fn repair(&self, reading: &Reading, decision: &Decision) -> Result<(), Error> {
        let cx = self.cx;
        let begun = Note::new("Repairing", words::found(&reading.findings));
        cx.event(&self.record, EventType::Normal, &begun).await;
        let interrupt = cx.stop.child_token();
        let run = Run::new(cx.scope(&Owner::Terraform), &interrupt);
        let prior = tending::prior(reading, reading.snapshot.record.spec(), decision);
        let mut nodes = cx.nodes.subscribe();
        let stop_in_outage = async {
            drop(nodes.wait_for(|it| it.counts.are_mostly_down()).await);
            interrupt.cancel();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = Box::pin(service::repair(&run, prior, decision.seats)) => outcome,
            never = stop_in_outage => never,
        };
        super::metrics::operation(begun.reason, &outcome);
        for warning in run.into_warnings() {
            let note = words::warning(&self.id, warning);
            cx.event(&self.record, EventType::Warning, &note).await;
        }
        outcome?;
        let ended = Note::new("Repaired", "The repair has ended.");
        cx.event(&self.record, EventType::Normal, &ended).await;
        Ok(())
    }

    /// Only once for as long as it lasts.
    async fn tell(&mut self, state: Option<State>) {
        let note = state.as_ref().and_then(State::note);
        if let Some(note) = note.filter(|it| Some(it.reason) != self.pace.told) {
            (self.cx.event(&self.record, EventType::Warning, note)).await;
        }
        self.pace.told = note.map(|it| it.reason);
    }
}
