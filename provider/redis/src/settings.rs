//! Changes a running server's settings and users.

use std::time::Duration;

use crate::Error;
use redis::Cmd;
use rediskube_model::acl::{self, ADMIN_USER, REVISION_USER, User, Users};
use rediskube_model::cluster::Password;
use rediskube_model::config::{Config, on_one_line};

use super::inspect::Info;
use super::link::{Link, LinkError, command, list, text};

/// Exists for one round trip, and can never log in.
const TRIAL_USER: &str = "rediskube-trial";

/// The users that one server should have.
pub struct Wanted {
    pub users: Users,
    pub admin_password: Password,
    /// `None` for a sentinel.
    pub replication: Option<Replication>,
}

/// The login with which the members of one shard copy from each other.
pub struct Replication {
    pub name: String,
    pub user: User,
    pub password: Password,
}

impl Wanted {
    pub(super) fn drift(&self, live: &Users, settings: &Config) -> Option<String> {
        if acl::revision_of(live) != acl::revision_of(&self.users) {
            return Some("the users are not the current ones".into());
        }
        // Whether the replication user is on is judged apart.
        let replication = self
            .replication
            .as_ref()
            .map(|Replication { name, user, .. }| {
                (
                    name,
                    User {
                        enabled: live.get(name).is_some_and(|user| user.enabled),
                        ..user.clone()
                    },
                )
            });
        for (name, user) in self
            .users
            .iter()
            .chain(replication.iter().map(|(name, user)| (*name, user)))
        {
            match live.get(name) {
                None => return Some(format!("user {name} was deleted")),
                Some(live) if live.enabled != user.enabled => {
                    let state = if live.enabled { "on" } else { "off" };
                    return Some(format!("user {name} was turned {state}"));
                }
                Some(live) if !live.logs_in_like(user) => {
                    return Some(format!("the password of user {name} was changed"));
                }
                Some(_) => {}
            }
        }
        let is_set = |key: &str, value: &str| settings.get(key).is_some_and(|live| live == value);
        if let Some(name) = live.keys().find(|name| !self.has(name)) {
            Some(format!("user {name} was added"))
        } else if self.replication.as_ref().is_some_and(|login| {
            !is_set("masteruser", &login.name) || !is_set("masterauth", login.password.expose())
        }) {
            Some("the login for replication was changed".into())
        } else {
            None
        }
    }

    fn has(&self, name: &str) -> bool {
        self.users.contains_key(name)
            || self
                .replication
                .as_ref()
                .is_some_and(|login| login.name == name)
    }
}

pub(super) fn set_user(name: &str, user: &User) -> Cmd {
    command(
        ["ACL", "SETUSER", name]
            .into_iter()
            .map(str::to_owned)
            .chain(user.words()),
    )
}

/// Each user changes in one command, so that no client finds it half made.
pub async fn write_users(link: &Link, wanted: &Wanted) -> Result<(), Error> {
    let (marker, users): (Vec<_>, Vec<_>) = wanted
        .users
        .iter()
        .partition(|(name, _)| *name == REVISION_USER);
    // The admin goes first and takes over, since we may be here as a default user that is about to be restricted.
    let admin = wanted
        .users
        .get(ADMIN_USER)
        .map(|admin| set_user(ADMIN_USER, admin));
    let mut commands: Vec<Cmd> = admin
        .into_iter()
        .chain([command([
            "AUTH",
            ADMIN_USER,
            wanted.admin_password.expose(),
        ])])
        .collect();
    commands.extend(users.into_iter().map(|(name, user)| set_user(name, user)));
    if let Some(login) = &wanted.replication {
        commands.extend([
            set_user(&login.name, &login.user),
            command(["CONFIG", "SET", "masteruser", &login.name]),
            command(["CONFIG", "SET", "masterauth", login.password.expose()]),
        ]);
    }
    commands.push(command(["ACL", "USERS"]));
    let live = link
        .run_all(commands)
        .await
        .map_err(of_users)?
        .pop()
        .unwrap_or_default();
    let extra = list(&live)
        .iter()
        .map(text)
        .filter(|name| !wanted.has(name) && name != acl::PEER_USER);
    let removals = extra.map(|name| command(["ACL", "DELUSER", &name]));
    link.run_all(
        removals
            .chain(marker.into_iter().map(|(name, user)| set_user(name, user)))
            .collect(),
    )
    .await?;
    Ok(())
}

/// Has the server check every user's rules.
pub async fn try_users(link: &Link, users: &Users) -> Result<(), Error> {
    let trials = users.values().map(|user| {
        set_user(
            TRIAL_USER,
            &User {
                rules: user.rules.clone(),
                ..User::default()
            },
        )
    });
    let commands: Vec<Cmd> = trials
        .chain([command(["ACL", "DELUSER", TRIAL_USER])])
        .collect();
    let replies = link.batch(commands).await?;
    match users
        .keys()
        .zip(replies)
        .find_map(|(name, reply)| Some((name, reply.err()?)))
    {
        Some((name, refusal)) => Err(Error::RulesRefused {
            user: name.clone(),
            refusal,
        }),
        None => Ok(()),
    }
}

pub async fn configure(link: &Link, settings: &[(String, String)]) -> Result<(), Error> {
    for (key, value) in settings {
        match link.run(command(["CONFIG", "SET", key, value])).await {
            Err(LinkError::Refused(refusal)) if refusal.starts_with("ERR") => {
                return Err(Error::SettingRefused {
                    key: key.clone(),
                    refusal,
                });
            }
            outcome => drop(outcome?),
        }
    }
    // Until the other kind of file is written, a restart with this setting would find no data.
    match settings
        .iter()
        .find(|(key, _)| key == "appendonly")
        .map(|(_, value)| value.as_str())
    {
        Some("yes") => await_files(link).await,
        Some(_) => {
            await_files(link).await?;
            link.run(command(["BGSAVE"])).await?;
            await_files(link).await
        }
        None => Ok(()),
    }
}

/// Has the server write its files anew. Until then they hold keys that it has since dropped, and
/// loading them takes the memory that the data once took.
pub async fn rewrite_files(link: &Link, appends: bool) -> Result<(), Error> {
    let (rewrite, status) = match appends {
        true => ("BGREWRITEAOF", "aof_last_bgrewrite_status"),
        false => ("BGSAVE", "rdb_last_bgsave_status"),
    };
    await_files(link).await?;
    link.run(command([rewrite])).await?;
    await_files(link).await?;
    let info = Info::section(link, "persistence").await?;
    match info.get(status) {
        "err" => Err(Error::FilesNotRewritten),
        _ => Ok(()),
    }
}

async fn await_files(link: &Link) -> Result<(), Error> {
    loop {
        let info = Info::section(link, "persistence").await?;
        if !info.is_saving() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Has a server that is about to restart leave the kind of file that its successor will read.
pub async fn switch_files(link: &Link, live: &Config, wanted: &Config) -> Result<(), Error> {
    let changed = ["save", "appendonly"]
        .into_iter()
        .filter_map(|key| wanted.get_key_value(key));
    let changed = changed
        .map(|(key, value)| (key.clone(), on_one_line(key, value)))
        .filter(|(key, value)| live.get(key) != Some(value));
    configure(link, &changed.collect::<Vec<_>>()).await
}

fn of_users(error: LinkError) -> Error {
    match &error {
        LinkError::Refused(refusal)
            if refusal.starts_with("ERR") || refusal.starts_with("NOPERM") =>
        {
            Error::UsersRefused(refusal.clone())
        }
        _ => error.into(),
    }
}
