//! Asks and tells one sentinel.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Error;
use redis::{Cmd, Value};

use rediskube_model::observed::{Presence, Reach, Server, Watch};

use super::inspect::{Info, members_revision_in, or_unknown, users_in};
use super::link::{Link, LinkError, command, list, pairs, text};
use super::settings::Wanted;

const NO_PRIMARY: &str = "No such master";

pub struct Sentinel {
    pub link: Link,
    pub master_name: String,
}

impl Sentinel {
    fn about(&self, verb: &str) -> Cmd {
        command(["SENTINEL", verb, &self.master_name])
    }

    /// For what has no meaning, and does no harm, while it knows no primary.
    async fn run_if_watching(&self, command: Cmd) -> Result<(), Error> {
        match self.link.run(command).await {
            Err(LinkError::Refused(refusal)) if refusal.contains(NO_PRIMARY) => Ok(()),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    pub async fn inspect(&self, wanted: Option<&Wanted>) -> Result<Presence, LinkError> {
        let commands = [
            command(["INFO"]),
            command(["ACL", "LIST"]),
            self.about("MASTER"),
            self.about("REPLICAS"),
            self.about("SENTINELS"),
        ];
        let mut replies = self.link.batch(commands).await?.into_iter();
        let mut reply = || replies.next().unwrap_or(Ok(Value::Nil));
        let info = Info::parse(&reply().map_err(LinkError::Refused)?);
        let access = or_unknown(reply())?;
        let users = users_in(&access);
        let primary = match reply() {
            Err(refusal) if refusal.contains(NO_PRIMARY) => None,
            other => Some(pairs(&other.map_err(LinkError::Refused)?)),
        };
        let (replicas, sentinels) = (reply().unwrap_or_default(), reply().unwrap_or_default());
        let watch = primary.as_ref().map(|primary| Watch {
            primary: field(primary, "ip").to_owned(),
            primary_is_down: !is_up(primary),
            is_failing_over: field(primary, "flags").contains("failover_in_progress"),
            replicas: peers(&replicas, is_up).collect(),
            sentinels: peers(&sentinels, is_up).collect(),
            silences: peers(&replicas, silence)
                .chain(peers(&sentinels, silence))
                .collect(),
        });
        Ok(Presence::Serving(Box::new(Server {
            reach: Reach {
                primary_port: (primary.as_ref()).and_then(|it| field(it, "port").parse().ok()),
                ..Reach::default()
            },
            config: primary.unwrap_or_default(),
            users_drift: wanted.and_then(|wanted| wanted.drift(&users, &BTreeMap::new())),
            members_revision: members_revision_in(&access),
            watch,
            ..info.server()?
        })))
    }

    pub async fn configure(&self, settings: &[(String, String)]) -> Result<(), Error> {
        let words = settings
            .iter()
            .flat_map(|(key, value)| [key.as_str(), value]);
        self.run_if_watching(command(
            ["SENTINEL", "SET", &self.master_name]
                .into_iter()
                .chain(words),
        ))
        .await
    }

    /// Its own script then finds the primary.
    pub async fn unwatch(&self) -> Result<(), Error> {
        self.run_if_watching(self.about("REMOVE")).await
    }

    pub async fn rediscover(&self) -> Result<(), Error> {
        self.run_if_watching(self.about("RESET")).await
    }

    pub async fn fail_over(&self) -> Result<(), LinkError> {
        self.link.run(self.about("FAILOVER")).await.map(drop)
    }

    pub(super) async fn primary(&self) -> Result<String, Error> {
        let address = self.link.run(self.about("GET-MASTER-ADDR-BY-NAME")).await?;
        list(&address)
            .first()
            .map(text)
            .ok_or(Error::SentinelKnowsNoPrimary)
    }

    /// Since it last read that replica's `INFO`.
    pub(super) async fn time_since_look_at(&self, host: &str) -> Result<Option<Duration>, Error> {
        let replicas = self.replicas().await?;
        let mut ages = peers(&replicas, |it| field(it, "info-refresh").parse().ok());
        let millis = ages.find(|(name, _)| name == host).and_then(|(_, age)| age);
        Ok(millis.map(Duration::from_millis))
    }

    pub(super) async fn replicas(&self) -> Result<Value, Error> {
        Ok(self.link.run(self.about("REPLICAS")).await?)
    }
}

fn field<'a>(instance: &'a BTreeMap<String, String>, name: &str) -> &'a str {
    instance.get(name).map_or("", String::as_str)
}

fn is_up(instance: &BTreeMap<String, String>) -> bool {
    !["s_down", "disconnected"]
        .iter()
        .any(|flag| field(instance, "flags").contains(flag))
}

fn silence(instance: &BTreeMap<String, String>) -> u64 {
    let millis = field(instance, "last-ok-ping-reply").parse::<u64>();
    millis.unwrap_or(0) / 1000
}

fn peers<T>(
    reply: &Value,
    fact: fn(&BTreeMap<String, String>) -> T,
) -> impl Iterator<Item = (String, T)> {
    let peers = list(reply).iter().map(pairs);
    peers.map(move |peer| (field(&peer, "ip").to_owned(), fact(&peer)))
}
