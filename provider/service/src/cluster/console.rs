//! A logged-in session with a cluster's members, for commands that a person gives.
//!
//! It takes no Lease and works during an unfinished change, which is when it is needed most.

use std::collections::BTreeMap;

use rediskube_kubernetes::cluster::ClusterApi;
use rediskube_kubernetes::cluster::objects::Workloads;
use rediskube_model::layout::{MemberId, MemberKind, Role};
use rediskube_model::names::quoted;
use rediskube_model::record::Record;
use rediskube_reconcile::maintenance::{Refusal, find_member};
use rediskube_redis::console::{self, Effect, Reply, Words};
use rediskube_redis::{Link, LinkError};

use super::driver::{Logins, Purpose};
use super::read::Reader;
use super::{CallError, ClusterId, Error};
use crate::Scope;

/// How its connections show in `CLIENT LIST`.
const CLIENT_NAME: &str = "rediskube-cli";
const MAX_REDIRECTS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum ConsoleError {
    #[error("cannot connect to {member}: {cause}")]
    NotConnected {
        member: String,
        cause: Box<CallError>,
    },
    #[error("the connection to {member} failed, and the command may or may not have run: {cause}")]
    Broken { member: String, cause: LinkError },
    #[error("the server redirects to {}, which is not a member of this cluster", quoted(.0))]
    RedirectToStranger(String),
    #[error("the members keep redirecting to each other")]
    RedirectLoop,
    #[error(
        "this key is on {0}, and a transaction cannot follow a redirect. Connect to that member"
    )]
    RedirectInTransaction(String),
    #[error("this command is not supported, because it does not get exactly one reply")]
    Streams,
}

pub struct Answer {
    pub reply: Reply,
    /// The member that gave it, after a redirect.
    pub redirected_to: Option<String>,
}

/// Every command goes to one member first, so those that name no key never go elsewhere.
pub struct Console {
    cluster: ClusterApi,
    record: Record,
    logins: Logins,
    member: MemberId,
    links: BTreeMap<MemberId, Link>,
    /// The commands that chose the user and the database, for each further connection to repeat.
    setup: Vec<Words>,
    is_in_transaction: bool,
}

impl Console {
    /// With no `member`, it goes to the first primary that answers.
    pub async fn open(
        scope: Scope<'_>,
        id: &ClusterId,
        member: Option<&str>,
    ) -> Result<Self, Error> {
        let reader = Reader::new(scope, id, Purpose::Read);
        let record = reader.stored().await?;
        let member = match member {
            Some(name) => find_member(&record, name)?,
            // The primaries may be original servers, which have logins of their own.
            None if record.awaits_handover() => return Err(Refusal::TakeoverUnderWay.into()),
            None => first_primary(&reader).await?,
        };
        if member.kind() == MemberKind::Proxy {
            let member = record.name_of(member);
            return Err(Refusal::NotADataMember { member }.into());
        }
        let logins = Logins::read(&reader.cluster, record.spec(), None).await;
        Ok(Self {
            logins: logins.map_err(Error::Unreadable)?,
            cluster: reader.cluster,
            record,
            member,
            links: BTreeMap::new(),
            setup: Vec::new(),
            is_in_transaction: false,
        })
    }

    pub fn member(&self) -> String {
        self.record.name_of(self.member)
    }

    /// `send` does this too. It tells of a failure before anyone has typed a command.
    pub async fn connect(&mut self) -> Result<(), ConsoleError> {
        self.link(self.member).await.map(drop)
    }

    /// A command is sent again only when a server has said that it did not run it.
    pub async fn send(&mut self, words: &Words) -> Result<Answer, ConsoleError> {
        let effect = console::effect(words);
        if effect == Effect::Streams {
            return Err(ConsoleError::Streams);
        }
        let (mut member, mut is_ask) = (self.member, false);
        for _ in 0..MAX_REDIRECTS {
            if is_ask {
                self.send_to(member, &vec![b"ASKING".to_vec()]).await?;
            }
            let reply = self.send_to(member, words).await?;
            let Some(redirect) = reply.redirect() else {
                self.note(effect, words, &reply);
                let redirected_to = (member != self.member).then(|| self.record.name_of(member));
                return Ok(Answer {
                    reply,
                    redirected_to,
                });
            };
            (member, is_ask) = (self.member_at(redirect.host).await?, redirect.is_ask);
            if self.is_in_transaction {
                self.is_in_transaction = effect != Effect::EndsTransaction;
                let member = self.record.name_of(member);
                return Err(ConsoleError::RedirectInTransaction(member));
            }
            // It may have been idle for long, or its pod may have been replaced.
            if let Some(link) = self.links.get(&member)
                && !console::is_alive(link).await
            {
                self.links.remove(&member);
            }
        }
        Err(ConsoleError::RedirectLoop)
    }

    fn note(&mut self, effect: Effect, words: &Words, reply: &Reply) {
        match effect {
            Effect::EndsTransaction => self.is_in_transaction = false,
            _ if reply.has_error() => {}
            Effect::BeginsTransaction => self.is_in_transaction = true,
            Effect::SetsUp => {
                self.setup.push(words.clone());
                self.links.retain(|member, _| *member == self.member);
            }
            // The server has logged the connection out, so the next command logs in anew.
            Effect::Resets => {
                (self.links, self.setup) = Default::default();
                self.is_in_transaction = false;
            }
            Effect::None | Effect::Streams => {}
        }
    }

    async fn send_to(&mut self, member: MemberId, words: &Words) -> Result<Reply, ConsoleError> {
        let link = self.link(member).await?;
        console::send(&link, words).await.map_err(|cause| {
            self.links.remove(&member);
            self.is_in_transaction = false;
            let member = self.record.name_of(member);
            ConsoleError::Broken { member, cause }
        })
    }

    async fn link(&mut self, member: MemberId) -> Result<Link, ConsoleError> {
        if let Some(link) = self.links.get(&member) {
            return Ok(link.clone());
        }
        let link = self.dial(member).await;
        let link = link.map_err(|cause| self.not_connected(member, cause))?;
        self.links.insert(member, link.clone());
        Ok(link)
    }

    async fn dial(&self, member: MemberId) -> Result<Link, LinkError> {
        let (spec, logins) = (self.record.spec(), &self.logins);
        let pod = member.pod_name(&spec.name);
        let link = Box::pin(logins.open(&self.cluster, spec, (member, &pod), CLIENT_NAME)).await?;
        for words in &self.setup {
            if let Reply::Error(refusal) = console::send(&link, words).await? {
                return Err(LinkError::Refused(refusal));
            }
        }
        Ok(link)
    }

    /// The login goes only to the cluster's own pods, whatever a server names.
    async fn member_at(&self, host: &str) -> Result<MemberId, ConsoleError> {
        let spec = self.record.spec();
        let ours = || (self.record.seats().map(|it| it.member)).filter(|it| !it.is_original());
        if let Some(member) = ours().find(|it| spec.member_host(*it) == host) {
            return Ok(member);
        }
        let workloads = Workloads::read(&self.cluster).await;
        let workloads = workloads.map_err(|cause| self.not_connected(self.member, cause))?;
        let address = |member| workloads.pod(member)?.status.as_ref()?.pod_ip.as_deref();
        let found = ours().find(|it| address(*it) == Some(host));
        found.ok_or_else(|| ConsoleError::RedirectToStranger(host.to_owned()))
    }

    fn not_connected(&self, member: MemberId, cause: impl Into<CallError>) -> ConsoleError {
        ConsoleError::NotConnected {
            member: self.record.name_of(member),
            cause: Box::new(cause.into()),
        }
    }
}

/// A server that is busy with a script, or still loading, is tried when none serves.
async fn first_primary(reader: &Reader<'_>) -> Result<MemberId, Error> {
    let snapshot = reader.found().await?.snapshot;
    let members = snapshot.record.seats().zip(snapshot.members());
    let primaries =
        members.filter(|(seat, it)| it.role == Role::Primary && !seat.member.is_original());
    let first = (primaries.map(|(seat, _)| seat.member))
        .min_by_key(|member| snapshot.observed.server(*member).is_none());
    Ok(first.ok_or(Refusal::NoPrimary { shard: 0 })?)
}
