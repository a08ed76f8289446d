//! Carries out one step.

use rediskube_engine::Fault;
use rediskube_model::digest;
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::names;
use rediskube_model::observed::{Observed, Server};
use rediskube_model::quantity::Quantity;
use rediskube_model::record::Record;
use rediskube_model::step::{Action, Step};
use serde_json::{Value, json};

use super::drift::drift;
use super::logins::client_secret;
use super::{CONTROLLER_PATIENCE, Deployment, PAUSE, is_ours};
use crate::api::{Kind, is_deleting, text};
use crate::connection::retried;
use crate::redis;
use crate::render::{self, Object, Pin};

const SCRIPTS_ANNOTATION: &str = "rediskube.io/mounted-scripts";
const CONFIG_ANNOTATION: &str = "rediskube.io/mounted-config";

impl Deployment {
    pub(super) async fn take_step(
        &self,
        record: &Record,
        observed: &Observed,
        step: &Step,
    ) -> Result<(), Fault> {
        match step {
            Step::WriteLogins => self.write_logins(record, observed).await,
            Step::SettleLogins => self.settle_logins(record).await,
            Step::WriteShared => {
                self.write_shared(record).await?;
                self.hasten_scripts(record, observed).await;
                Ok(())
            }
            Step::On(member, action) => {
                let seat = record.seats().find(|seat| seat.member == *member);
                let seat =
                    seat.ok_or_else(|| Fault::Final(format!("{member} is not in the record")))?;
                self.act(record, observed, seat, action).await
            }
        }
    }

    async fn act(
        &self,
        record: &Record,
        observed: &Observed,
        seat: &Seat,
        action: &Action,
    ) -> Result<(), Fault> {
        let member = seat.member;
        let link = || self.link(observed, member);
        let pod = observed
            .members
            .get(&member)
            .and_then(|state| state.pod.as_ref());
        let planned_pin = Pin::planned(record, seat, pod.and_then(|pod| pod.node.as_deref()));
        let pod = pod.map(|pod| pod.uid.as_str());
        match (record.old_member(member), action) {
            (Some(old), Action::Remove) => return self.remove_old(old).await,
            (Some(old), Action::Dismiss) => return self.dismiss_old(record, old, &link()?).await,
            (Some(old), Action::WriteUsers | Action::FeedReplicas) => {
                return self.prepare_old(record, member, old, &link()?).await;
            }
            (
                Some(_),
                Action::Meet(_)
                | Action::Forget(_)
                | Action::Promote(_)
                | Action::Unwatch
                | Action::Rediscover
                | Action::Close(_),
            )
            | (None, _) => {}
            (Some(old), _) => {
                return Err(Fault::Final(format!(
                    "pod {} is not ours to change in that way",
                    old.pod
                )));
            }
        }
        match action {
            Action::Dismiss => Ok(()),
            Action::Create => {
                tokio::try_join!(
                    self.write_config(record, member),
                    self.write_claim(record, member)
                )?;
                let pin = pod.map_or(planned_pin, |_| Pin::None);
                self.write(&render::stateful_set(record, seat, pin))
                    .await
                    .map(drop)
            }
            Action::WriteWorkload => self
                .write(&render::stateful_set(record, seat, Pin::None))
                .await
                .map(drop),
            Action::WriteClaim => self.write_claim(record, member).await,
            Action::Restart { pinned } => {
                if let Some(server) = observed.server(member).filter(|_| member.shard().is_some()) {
                    redis::switch_files(&link()?, &server.config, &record.target.server_config())
                        .await?;
                }
                self.write_config(record, member).await?;
                let pin = if *pinned { planned_pin } else { Pin::None };
                let workload = self.write(&render::stateful_set(record, seat, pin)).await?;
                self.await_controller(&workload).await?;
                self.delete_pod(member, pod).await
            }
            Action::Rebuild => {
                self.api
                    .delete(Kind::CLAIM, &member.claim_name(&self.name), None)
                    .await?;
                self.delete_pod(member, pod).await
            }
            Action::Remove => {
                let name = member.name(&self.name);
                self.api.delete(Kind::STATEFUL_SET, &name, None).await?;
                self.delete_pod(member, pod).await?;
                self.api
                    .delete(Kind::CLAIM, &member.claim_name(&self.name), None)
                    .await?;
                Ok(self.api.delete(Kind::CONFIG_MAP, &name, None).await?)
            }
            Action::Configure(settings) if member.shard().is_none() => {
                self.sentinel(record, observed, member)?
                    .configure(settings)
                    .await
            }
            Action::Unwatch => self.sentinel(record, observed, member)?.unwatch().await,
            Action::Rediscover => self.sentinel(record, observed, member)?.rediscover().await,
            Action::Configure(settings) => {
                if !settings.is_empty() {
                    redis::configure(&link()?, settings).await?;
                }
                self.write_config(record, member).await?;
                self.hasten_mounts(member, CONFIG_ANNOTATION, &record.config_revision())
                    .await;
                Ok(())
            }
            Action::Tune(settings) => redis::configure(&link()?, settings).await,
            Action::WriteUsers | Action::FeedReplicas => {
                let feeds =
                    *action == Action::FeedReplicas || server(observed, member)?.feeds_replicas;
                let wanted = self
                    .memory()
                    .vault
                    .wanted(record.spec(), member, feeds)
                    .ok_or_else(no_logins)?;
                redis::write_users(&link()?, &wanted).await
            }
            Action::Meet(peers) => {
                let addresses = peers.iter().filter_map(|peer| {
                    Some((
                        observed.members.get(peer)?.address()?,
                        port_of(record, *peer),
                    ))
                });
                redis::meet(&link()?, addresses.collect()).await
            }
            Action::Forget(ids) => redis::forget(&link()?, ids).await,
            Action::Claim(slots) => {
                redis::claim(&link()?, slots, member.shard().unwrap_or_default()).await
            }
            Action::Follow(primary) => self.follow(record, observed, member, *primary).await,
            Action::Promote(how) => self.promote(record, observed, member, *how).await,
            Action::Close(slots) => redis::close(&self.peer(observed, member)?, slots).await,
            Action::Move {
                to,
                slots,
                atomically,
            } => {
                self.move_slots(record, observed, (member, *to), slots, *atomically)
                    .await
            }
        }
    }

    /// Never takes over an object of the same name that something else made.
    pub(super) async fn write(&self, object: &Object) -> Result<Value, Fault> {
        if self
            .api
            .get(object.kind, object.name())
            .await?
            .is_some_and(|live| !is_ours(&live, &self.name))
        {
            return Err(Fault::Final(taken(object.kind, object.name())));
        }
        match self.api.apply(object.kind, &object.body).await {
            Err(error)
                if error.is_not_found() && object.kind.api_version.starts_with("monitoring.") =>
            {
                Err(Fault::Final(format!(
                    "this Kubernetes cluster has no kind {}: install the Prometheus Operator, or unset exporter.monitor",
                    object.kind.name
                )))
            }
            written => Ok(written?),
        }
    }

    async fn write_config(&self, record: &Record, member: MemberId) -> Result<(), Fault> {
        if member.shard().is_some() {
            self.write(&render::config_map(record, member)).await?;
        }
        Ok(())
    }

    /// A claim that exists is adopted as it is: only its size can change, and only upwards.
    async fn write_claim(&self, record: &Record, member: MemberId) -> Result<(), Fault> {
        let spec = record.spec();
        if !spec.has_claim(member) {
            return Ok(());
        }
        let claim = render::claim(record, member);
        let Some(live) = self.api.get(Kind::CLAIM, claim.name()).await? else {
            return Ok(self.api.create(Kind::CLAIM, &claim.body).await.map(drop)?);
        };
        let mut patch = json!({"metadata": {"labels": claim.body["metadata"]["labels"]}});
        if let Some(annotations) = claim.body["metadata"].get("annotations") {
            patch["metadata"]["annotations"] = annotations.clone();
        }
        let size = text(&live["spec"]["resources"]["requests"]["storage"]).parse::<Quantity>();
        let is_labelled = is_ours(&live, &self.name);
        if is_labelled
            && live["status"]["phase"] == "Bound"
            && !is_deleting(&live)
            && size.is_ok_and(|size| size < spec.storage.size)
        {
            patch["spec"] = json!({"resources": claim.body["spec"]["resources"]});
        }
        Ok(self
            .api
            .merge(Kind::CLAIM, claim.name(), &patch)
            .await
            .map(drop)?)
    }

    /// Until then the controller would make the next pod from the old template.
    async fn await_controller(&self, workload: &Value) -> Result<(), Fault> {
        let generation = workload["metadata"]["generation"].as_i64();
        for _ in 0..CONTROLLER_PATIENCE {
            let live = self
                .api
                .get(Kind::STATEFUL_SET, crate::api::name_of(workload))
                .await?
                .unwrap_or_default();
            if live["status"]["observedGeneration"].as_i64() >= generation {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
        }
        Err(Fault::Passing(
            "the StatefulSet controller has not seen the new template".into(),
        ))
    }

    async fn delete_pod(&self, member: MemberId, uid: Option<&str>) -> Result<(), Fault> {
        match uid {
            Some(uid) => Ok(self
                .api
                .delete(Kind::POD, &member.pod_name(&self.name), Some(uid))
                .await?),
            None => Ok(()),
        }
    }

    async fn write_shared(&self, record: &Record) -> Result<(), Fault> {
        self.redirect_services(record).await?;
        let live = self
            .objects(
                render::shared_kinds(Some(record))
                    .into_iter()
                    .chain([Kind::CONFIG_MAP])
                    .collect::<Vec<_>>(),
            )
            .await?;
        let wanted = render::shared(record);
        let is_current = |object: &&Object| {
            live.get(object.kind, object.name())
                .is_some_and(|live| drift(&object.body, live).is_none())
        };
        let writes: Vec<_> = wanted
            .iter()
            .filter(|object| !is_current(object))
            .map(|object| self.write(object))
            .collect();
        futures::future::try_join_all(writes).await?;
        for (kind, name) in live.left_over(&wanted).collect::<Vec<_>>() {
            self.api.delete(kind, name, None).await?;
        }
        Ok(())
    }

    /// A kubelet refreshes a pod's files within a minute or two, or at once when the pod changes.
    /// So a refusal is no fault.
    async fn hasten_mounts(&self, member: MemberId, annotation: &str, revision: &str) {
        let patch = json!({"metadata": {"annotations": {annotation: revision}}});
        let pod = member.pod_name(&self.name);
        if let Err(error) = self.api.merge(Kind::POD, &pod, &patch).await {
            tracing::debug!("{pod} will get its files at the kubelet's own pace: {error}");
        }
    }

    async fn hasten_scripts(&self, record: &Record, observed: &Observed) {
        let revision = digest::short(render::scripts(record).body.to_string());
        let patches: Vec<_> = (observed.members.iter())
            .filter(|(member, state)| !member.is_old() && state.pod.is_some())
            .map(|(member, _)| self.hasten_mounts(*member, SCRIPTS_ANNOTATION, &revision))
            .collect();
        futures::future::join_all(patches).await;
    }

    /// A server tries the rules first, since a bad one in the Secret would keep every pod from starting.
    async fn write_logins(&self, record: &Record, observed: &Observed) -> Result<(), Fault> {
        let (spec, vault) = (record.spec(), self.memory().vault.clone());
        let credentials = vault.next(spec);
        let data_member = observed
            .servers()
            .map(|(member, _)| member)
            .find(|member| member.shard().is_some() && !member.is_old());
        if let Some(member) = data_member {
            redis::try_users(
                &self.link(observed, member)?,
                &vault.users_of(spec, &credentials),
            )
            .await?;
        }
        self.write(&vault.internal_secret(spec, &credentials))
            .await
            .map(drop)
    }

    async fn settle_logins(&self, record: &Record) -> Result<(), Fault> {
        let (spec, vault) = (record.spec(), self.memory().vault.clone());
        let settled = vault.stored.as_ref().ok_or_else(no_logins)?.settled(spec);
        let name = names::client_secret(&self.name);
        match client_secret(spec, &settled) {
            Some(secret) => drop(self.write(&secret).await?),
            None if vault.published.is_some() && spec.auth.secret_name.as_ref() != Some(&name) => {
                self.api.delete(Kind::SECRET, &name, None).await?;
            }
            None => {}
        }
        self.write(&vault.internal_secret(spec, &settled))
            .await
            .map(drop)
    }

    /// The controller waits ever longer after a pod was refused. Any change makes it try again now.
    pub async fn nudge(&self, observed: &Observed) -> Result<(), Fault> {
        let patch = json!({"metadata": {"annotations": {"rediskube.io/retried": k8s_openapi::jiff::Timestamp::now().to_string()}}});
        for (member, state) in &observed.members {
            if state.workload.is_some() && state.pod.is_none() && !member.is_old() {
                let name = member.name(&self.name);
                retried(|| self.api.merge(Kind::STATEFUL_SET, &name, &patch)).await?;
            }
        }
        Ok(())
    }
}

pub(super) fn taken(kind: Kind, name: &str) -> String {
    format!(
        "{} {name} exists, and belongs to something else: remove it, or choose another name for the cluster",
        kind.name
    )
}

pub(super) fn server(observed: &Observed, member: MemberId) -> Result<&Server, Fault> {
    observed
        .server(member)
        .ok_or_else(|| Fault::Passing(format!("{member} is not serving")))
}

pub(super) fn port_of(record: &Record, member: MemberId) -> u16 {
    record
        .old_member(member)
        .map_or(names::REDIS_PORT, |old| old.port)
}

pub(super) fn no_logins() -> Fault {
    Fault::Passing("the internal Secret is missing".into())
}
