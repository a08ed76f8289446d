//! Carries out one step.

use futures::future::join_all;
use rediskube_kubernetes::cluster::write::Writer;
use rediskube_kubernetes::cluster::{ClusterApi, secrets};
use rediskube_kubernetes::render::Pin;
use rediskube_model::cluster::Mode;
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::names;
use rediskube_model::observed::{MemberState, Observed, PodErrorKind, Server};
use rediskube_model::record::Record;
use rediskube_model::secrets::client_data;
use rediskube_model::step::{Action, Step};
use rediskube_model::takeover::OriginalMember;
use rediskube_reconcile::bus_setting;
use rediskube_redis::{self as redis, Link, Peer, Replication, Sentinel, Wanted, replication};
use rediskube_takeover::steps::{self as original_steps, OriginalServer};

use super::failover::promote;
use super::moves::move_slots;
use super::{Access, CallError, MoveLog, Progress, Verified, restore};

/// All that a step may use: the observation on which it was decided, and nothing newer.
#[derive(Clone, Copy)]
pub struct Executor<'a> {
    pub cluster: &'a ClusterApi,
    pub record: &'a Record,
    pub observed: &'a Observed,
    pub access: &'a Access,
    pub moves: &'a MoveLog,
    /// What the record's restore loads.
    pub verified: Option<&'a Verified>,
    pub report: Progress<'a>,
}

impl<'a> Executor<'a> {
    pub async fn execute(&self, step: &Step) -> Result<(), CallError> {
        match step {
            Step::WriteLogins => self.write_logins().await,
            Step::SettleLogins => self.settle_logins().await,
            Step::WriteShared => {
                original_steps::redirect_services(&self.cluster.api, self.record).await?;
                self.writer().shared().await?;
                self.writer().refresh_scripts(self.observed).await;
                Ok(())
            }
            Step::WriteSchedule => Ok(self.writer().schedule().await?),
            Step::WriteRoutes => Ok(Box::pin(self.writer().routes()).await?),
            Step::SwitchBus => Box::pin(self.switch_bus()).await,
            Step::Restore => Box::pin(restore::load(self)).await,
            Step::EndRestore => Box::pin(restore::end(self)).await,
            Step::On(member, action) => {
                let seat = self.record.seats().find(|seat| seat.member == *member);
                let seat = seat.ok_or(CallError::NotInRecord(*member))?;
                match self.record.original_member(*member) {
                    Some(original) => self.act_on_original(seat, original, action).await,
                    None => self.act(seat, action).await,
                }
            }
        }
    }

    async fn act_on_original(
        &self,
        seat: &Seat,
        member: &OriginalMember,
        action: &Action,
    ) -> Result<(), CallError> {
        let (api, record) = (&self.cluster.api, self.record);
        match action {
            Action::Remove => original_steps::remove(api, member).await?,
            Action::DropReplicationUser => {
                let link = &self.link(seat.member)?;
                OriginalServer {
                    api,
                    record,
                    member,
                    link,
                }
                .drop_replication_user()
                .await?;
            }
            Action::WriteUsers | Action::FeedReplicas => {
                let (link, login) = (
                    &self.link(seat.member)?,
                    self.replication_login(seat.member)?,
                );
                OriginalServer {
                    api,
                    record,
                    member,
                    link,
                }
                .add_replication_user(&login)
                .await?;
            }
            Action::Meet(_)
            | Action::Forget(_)
            | Action::Promote(_)
            | Action::Unwatch
            | Action::Rediscover
            | Action::Close(_) => {
                self.act(seat, action).await?;
            }
            _ => return Err(CallError::NotAllowedOnOriginal(member.pod.clone())),
        }
        Ok(())
    }

    async fn act(&self, seat: &Seat, action: &Action) -> Result<(), CallError> {
        let (record, writer, member) = (self.record, self.writer(), seat.member);
        let link = || self.link(member);
        let pod = (self.observed.members.get(&member)).and_then(|state| state.pod.as_ref());
        let planned_pin = Pin::planned(record, seat, pod.and_then(|pod| pod.node.as_deref()));
        let pod = pod.map(|pod| pod.uid.as_str());
        let running_pod = || pod.ok_or(CallError::NotServing(member));
        match action {
            Action::DropReplicationUser => {}
            Action::Create => {
                tokio::try_join!(writer.config(member), writer.claim(member))?;
                writer
                    .stateful_set(seat, pod.map_or(planned_pin, |_| Pin::None))
                    .await?;
            }
            Action::WriteWorkload => writer.stateful_set(seat, Pin::None).await?,
            Action::WriteClaim => writer.claim(member).await?,
            Action::Restart { pinned } => {
                if let Some(server) = self
                    .observed
                    .server(member)
                    .filter(|_| member.shard().is_some())
                {
                    redis::switch_files(&link()?, &server.config, &record.target.server_config())
                        .await?;
                }
                self.fit_files(member).await?;
                writer.config(member).await?;
                let pin = if *pinned { planned_pin } else { Pin::None };
                writer.stateful_set_for_restart(seat, pin).await?;
                writer.delete_pod(member, pod).await?;
            }
            Action::Resize(sizes) => {
                // A refusal should cost no fork, and leave no mark.
                writer.try_resize(member, sizes).await?;
                self.fit_files(member).await?;
                writer.resize(seat, running_pod()?, sizes).await?;
            }
            Action::FinishResize => writer.finish_resize(seat, running_pod()?).await?,
            Action::AbandonResize => writer.revert_resize(member, running_pod()?).await?,
            Action::Rebuild => {
                writer.delete_claim(member).await?;
                writer.delete_pod(member, pod).await?;
            }
            Action::Remove => {
                writer.delete_member(member, pod).await?;
                let state = self.observed.members.get(&member);
                if state.and_then(MemberState::pod_error_kind) == Some(PodErrorKind::NodeDown) {
                    writer.abandon_pod(member, pod).await?;
                }
            }
            Action::Configure(settings) if member.shard().is_none() => {
                self.sentinel(member)?.configure(settings).await?
            }
            Action::Unwatch => self.sentinel(member)?.unwatch().await?,
            Action::Rediscover => self.sentinel(member)?.rediscover().await?,
            Action::Configure(settings) => {
                if !settings.is_empty() {
                    redis::configure(&link()?, settings).await?;
                }
                writer.config(member).await?;
                writer.refresh_config(member).await;
            }
            Action::Tune(settings) => redis::configure(&link()?, settings).await?,
            Action::WriteUsers | Action::FeedReplicas => {
                let feeds = *action == Action::FeedReplicas || self.server(member)?.feeds_replicas;
                let wanted = self.wanted(member, feeds)?;
                redis::write_users(&link()?, &wanted).await?;
            }
            Action::Meet(peers) => {
                let addresses = peers.iter().filter_map(|peer| {
                    let bus_port = (!peer.is_original()).then_some(names::BUS_PORT);
                    Some((self.address(*peer)?, self.port(*peer), bus_port))
                });
                redis::meet(&link()?, addresses.collect()).await?;
            }
            Action::Forget(ids) => redis::forget(&link()?, ids).await?,
            Action::Claim(slots) => {
                redis::claim(&link()?, slots, member.shard().unwrap_or_default()).await?
            }
            Action::Follow(primary) => self.follow(&link()?, *primary).await?,
            Action::Promote(how) => promote(self, member, *how).await?,
            Action::Close(slots) => redis::close(&self.peer(member)?, slots).await?,
            Action::Move {
                to,
                slots,
                atomically,
            } => move_slots(self, (member, *to), slots, *atomically).await?,
        }
        Ok(())
    }

    /// Should this be cut off, the pods' scripts follow the first member, so that one goes first.
    async fn switch_bus(&self) -> Result<(), CallError> {
        let setting = &[bus_setting(self.record.spec())];
        let links = self.record.seats().map(|seat| self.link(seat.member));
        let links = links.collect::<Result<Vec<_>, _>>()?;
        let Some((first, others)) = links.split_first() else {
            return Ok(());
        };
        redis::configure(first, setting).await?;
        let switches = Vec::from_iter(others.iter().map(|it| redis::configure(it, setting)));
        Ok(join_all(switches)
            .await
            .into_iter()
            .collect::<Result<(), _>>()?)
    }

    /// Before a server gets less memory, so that it can still start from its files.
    async fn fit_files(&self, member: MemberId) -> Result<(), CallError> {
        let target = &self.record.target;
        let state = self.observed.members.get(&member);
        let pod = state.and_then(|it| it.server().and(it.pod.as_ref()));
        let mut limits = pod.into_iter().flat_map(|pod| pod.sizing.memory_limits());
        let has_files = member.shard().is_some() && target.spec.is_persistent();
        if has_files && limits.any(|bytes| bytes > target.memory_limit()) {
            redis::rewrite_files(&self.link(member)?, target.spec.appends()).await?;
        }
        Ok(())
    }

    async fn follow(&self, link: &Link, primary: MemberId) -> Result<(), CallError> {
        let spec = self.record.spec();
        if spec.mode == Mode::Cluster {
            return Ok(redis::follow(link, &self.server(primary)?.table.myself.id).await?);
        }
        // An original pod may have no DNS name.
        let address = self.address(primary).filter(|_| primary.is_original());
        let host = address.map_or_else(|| spec.member_host(primary), str::to_owned);
        Ok(replication::follow(link, &host, self.port(primary)).await?)
    }

    /// A server tries the rules first, since a bad one in the Secret would keep every pod from starting.
    async fn write_logins(&self) -> Result<(), CallError> {
        let (spec, logins) = (self.record.spec(), &self.access.logins);
        let credentials = logins.next(spec);
        let mut serving = self.observed.servers().map(|(member, _)| member);
        if let Some(member) = serving.find(|it| it.shard().is_some() && !it.is_original()) {
            redis::try_users(
                &self.link(member)?,
                &logins.secrets.users_of(spec, &credentials),
            )
            .await?;
        }
        let data = logins.secrets.internal_data(spec, &credentials);
        Ok(secrets::write(&self.writer(), &names::internal_secret(&spec.name), data).await?)
    }

    async fn settle_logins(&self) -> Result<(), CallError> {
        let (spec, present) = (self.record.spec(), &self.access.logins.secrets);
        let settled = (present
            .stored
            .as_ref()
            .ok_or(CallError::InternalSecretIsMissing)?)
        .settled(spec);
        let name = names::client_secret(&spec.name);
        match client_data(spec, &settled) {
            Some(data) => secrets::write(&self.writer(), &name, data).await?,
            None if present.published.is_some()
                && spec.auth.secret_name.as_ref() != Some(&name) =>
            {
                secrets::delete(self.cluster, &name).await?;
            }
            None => {}
        }
        let data = present.internal_data(spec, &settled);
        Ok(secrets::write(&self.writer(), &names::internal_secret(&spec.name), data).await?)
    }

    fn writer(&self) -> Writer<'a> {
        Writer {
            cluster: self.cluster,
            record: self.record,
        }
    }

    fn link(&self, member: MemberId) -> Result<Link, CallError> {
        self.access.links.of(member)
    }

    fn server(&self, member: MemberId) -> Result<&'a Server, CallError> {
        self.observed
            .server(member)
            .ok_or(CallError::NotServing(member))
    }

    fn address(&self, member: MemberId) -> Option<&'a str> {
        self.observed.members.get(&member)?.address()
    }

    fn port(&self, member: MemberId) -> u16 {
        self.record
            .original_member(member)
            .map_or(self.record.members_listener().port, |it| it.port)
    }

    pub(super) fn peer(&self, member: MemberId) -> Result<Peer<'a>, CallError> {
        Ok(Peer {
            link: self.link(member)?,
            server: self.server(member)?,
            address: self.address(member).unwrap_or_default(),
            port: self.port(member),
        })
    }

    pub(super) fn sentinel(&self, member: MemberId) -> Result<Sentinel, CallError> {
        Ok(Sentinel {
            link: self.link(member)?,
            master_name: self.record.spec().master_name(),
        })
    }

    pub(super) fn wanted(
        &self,
        member: MemberId,
        feeds_replicas: bool,
    ) -> Result<Wanted, CallError> {
        let wanted = self
            .access
            .logins
            .wanted(self.record.spec(), member, feeds_replicas);
        wanted.ok_or(CallError::InternalSecretIsMissing)
    }

    pub(super) fn replication_login(&self, member: MemberId) -> Result<Replication, CallError> {
        self.access
            .logins
            .replication(member, true)
            .ok_or(CallError::InternalSecretIsMissing)
    }
}
