//! Asks and tells an original server: one that something else has set up.

use std::collections::BTreeMap;

use crate::Error;
use redis::Value;
use rediskube_model::acl::{DEFAULT_USER, REPLICATION_USER_PREFIX, Users};
use rediskube_model::cluster::{Mode, Password};
use rediskube_model::config::{Config, hidden_names};
use rediskube_model::observed::{Presence, Server};

use super::inspect::{Info, inspect, or_unknown, users_in};
use super::link::{Link, LinkError, command, list, pairs, text};
use super::replication::{Member, fail_over_to};
use super::settings::{Replication, set_user};

/// All that a server says of itself. It has no `Debug`, since its settings hold passwords.
pub struct Portrait {
    pub server: Server,
    pub is_sentinel: bool,
    pub is_sharded: bool,
    /// The same on a primary and the replicas that are in sync with it.
    pub replication_id: String,
    /// Empty where `CONFIG` has been renamed.
    pub config: Config,
    /// Without the replication user.
    pub users: Users,
    pub modules: Vec<String>,
    /// Whether `FAILOVER` and `CONFIG` go by their names.
    pub can_hand_over: bool,
    /// On a sentinel, by master name.
    pub watched: BTreeMap<String, Watched>,
}

const SENTINEL_DEFAULTS: [(&str, &str); 4] = [
    ("failover-timeout", "180000"),
    ("parallel-syncs", "1"),
    ("notification-script", ""),
    ("client-reconfig-script", ""),
];

pub struct Watched {
    pub host: String,
    pub quorum: u32,
    pub down_after_ms: u32,
    /// The names of its other settings that are not at their defaults.
    pub changed: Vec<&'static str>,
}

/// Stays as the first login, or none, that may read the users.
pub async fn log_in(
    link: &Link,
    logins: &[(&str, &Password)],
    name: &str,
) -> Result<(), LinkError> {
    let auth = |(user, password): &(&str, &Password)| match *user {
        // The only form before Redis 6.
        DEFAULT_USER => command(["AUTH", password.expose()]),
        user => command(["AUTH", user, password.expose()]),
    };
    for auth in [None].into_iter().chain(logins.iter().map(auth).map(Some)) {
        let checks = [
            command(["CLIENT", "SETNAME", name]),
            command(["INFO", "server"]),
            command(["ACL", "LIST"]),
        ];
        let mut replies = link
            .batch(auth.into_iter().chain(checks))
            .await?
            .into_iter()
            .rev();
        if replies
            .next()
            .is_some_and(|users| or_unknown(users).is_ok())
            && replies.next().is_some_and(|info| info.is_ok())
        {
            return Ok(());
        }
    }
    Err(LinkError::Locked)
}

pub async fn portrait(link: &Link) -> Result<Portrait, LinkError> {
    let info = Info::read(link).await?;
    let is_sentinel = [info.get("redis_mode"), info.get("server_mode")].contains(&"sentinel");
    let is_sharded = info.number("cluster_enabled") == 1;
    let questions = match is_sentinel {
        true => vec![command(["ACL", "LIST"]), command(["SENTINEL", "MASTERS"])],
        false => vec![
            command(["ACL", "LIST"]),
            command(["MODULE", "LIST"]),
            command(["CONFIG", "GET", "*"]),
            // Redis 6 refuses several names, and hides no setting.
            command(["CONFIG", "GET"].into_iter().chain(hidden_names())),
            command(["COMMAND", "INFO", "FAILOVER"]),
        ],
    };
    let mut replies = link
        .batch(questions)
        .await?
        .into_iter()
        .map(Result::unwrap_or_default);
    let mut reply = || replies.next().unwrap_or(Value::Nil);
    let mut users = users_in(&reply());
    users.retain(|name, _| !name.starts_with(REPLICATION_USER_PREFIX));
    let named: Vec<Config> = list(&reply()).iter().map(pairs).collect();
    let field = |entry: &Config, name: &str| entry.get(name).cloned().unwrap_or_default();
    let watched = named.iter().filter(|_| is_sentinel).map(|entry| {
        let number = |name| field(entry, name).parse().unwrap_or(0);
        (
            field(entry, "name"),
            Watched {
                host: field(entry, "ip"),
                quorum: number("quorum"),
                down_after_ms: number("down-after-milliseconds"),
                changed: (SENTINEL_DEFAULTS.into_iter())
                    .filter(|(name, default)| entry.get(*name).is_some_and(|it| it != default))
                    .map(|(name, _)| name)
                    .collect(),
            },
        )
    });
    let server = match is_sentinel {
        true => info.server()?,
        false => match inspect(
            link,
            if is_sharded {
                Mode::Cluster
            } else {
                Mode::Standalone
            },
            None,
        )
        .await?
        {
            Presence::Serving(server) => *server,
            _ => return Err(LinkError::Broken("it is loading its data".into())),
        },
    };
    let mut config = pairs(&reply());
    config.extend(pairs(&reply()));
    Ok(Portrait {
        can_hand_over: !config.is_empty() && list(&reply()) != [Value::Nil],
        server,
        is_sentinel,
        is_sharded,
        replication_id: info.get("master_replid").to_owned(),
        config,
        users,
        modules: named
            .iter()
            .filter(|_| !is_sentinel)
            .map(|entry| field(entry, "name"))
            .collect(),
        watched: watched.collect(),
    })
}

/// Whether the new members can log in to copy from it.
pub async fn has_replication_user(link: &Link, login: &Replication) -> Result<bool, LinkError> {
    let users = users_in(&link.run(command(["ACL", "LIST"])).await?);
    Ok(users
        .get(&login.name)
        .is_some_and(|user| user.logs_in_like(&login.user)))
}

/// The user lives in the server's memory only, so a restart takes it away.
pub async fn add_replication_user(link: &Link, login: &Replication) -> Result<(), LinkError> {
    link.run(set_user(&login.name, &login.user)).await.map(drop)
}

pub async fn drop_replication_user(link: &Link) -> Result<(), LinkError> {
    let users = link.run(command(["ACL", "USERS"])).await?;
    let added = list(&users)
        .iter()
        .map(text)
        .filter(|name| name.starts_with(REPLICATION_USER_PREFIX));
    link.run_all(
        added
            .map(|name| command(["ACL", "DELUSER", &name]))
            .collect(),
    )
    .await
    .map(drop)
}

pub async fn setting(link: &Link, key: &str) -> Result<String, LinkError> {
    Ok(pairs(&link.run(command(["CONFIG", "GET", key])).await?)
        .remove(key)
        .unwrap_or_default())
}

pub async fn set(link: &Link, key: &str, value: &str) -> Result<(), LinkError> {
    link.run(command(["CONFIG", "SET", key, value]))
        .await
        .map(drop)
}

/// The original primary does it all by itself, so nothing is lost if we are cut off.
pub async fn hand_over(
    original: &Link,
    candidate: &Member,
    login: &Replication,
    is_tls: bool,
) -> Result<(), Error> {
    // It will follow the candidate, where the new sentinels see it.
    set(original, "replica-priority", "0").await?;
    set(original, "masteruser", &login.name).await?;
    set(original, "masterauth", login.password.expose()).await?;
    if is_tls {
        set(original, "tls-replication", "yes").await?;
    }
    fail_over_to(original, candidate).await?;
    candidate.link.run(command(["CONFIG", "REWRITE"])).await?;
    original
        .run(command(["CLIENT", "KILL", "TYPE", "normal"]))
        .await?;
    Ok(())
}
