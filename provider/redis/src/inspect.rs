//! Asks a server for its state, with commands that change nothing.

use std::collections::BTreeMap;

use redis::Value;
use rediskube_model::acl::{self, Users};
use rediskube_model::cluster::{Engine, Mode};
use rediskube_model::config;
use rediskube_model::observed::{
    FailedWrite, Parked, Presence, Reach, Server, Table, Upstream, Usage,
};
use rediskube_model::version::Version;

use super::link::{Link, LinkError, command, list, pairs, text};
use super::migrate::{is_under_way, status_command};
use super::settings::Wanted;
use super::table;

/// Where the start script points a member that has yet to learn its role.
const PARKING_PORT: &str = "1";

/// The fields of `INFO`.
pub struct Info(BTreeMap<String, String>);

impl Info {
    pub fn parse(reply: &Value) -> Self {
        let text = text(reply);
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        Self(
            fields
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
        )
    }

    pub(crate) async fn read(link: &Link) -> Result<Self, LinkError> {
        Ok(Self::parse(&link.run(command(["INFO"])).await?))
    }

    pub(crate) async fn section(link: &Link, name: &str) -> Result<Self, LinkError> {
        Ok(Self::parse(&link.run(command(["INFO", name])).await?))
    }

    /// The memory that counts against `maxmemory`.
    pub(crate) fn used_bytes(&self) -> u64 {
        (self.number("used_memory")).saturating_sub(self.number("mem_not_counted_for_evict"))
    }

    /// Whether a snapshot or a rewrite runs or is due.
    pub(crate) fn is_saving(&self) -> bool {
        !self.files_are_whole() || self.number("rdb_bgsave_in_progress") == 1
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> u64 {
        self.get(name).parse().unwrap_or(0)
    }

    /// As much of a server as `INFO` tells.
    pub fn server(&self) -> Result<Server, LinkError> {
        // Valkey also reports a `redis_version`, which never changes.
        let (engine, full_version) = match self.get("valkey_version") {
            "" => (Engine::Redis, self.get("redis_version")),
            version => (Engine::Valkey, version),
        };
        Ok(Server {
            version: Version::parse(engine, full_version)
                .ok_or_else(|| LinkError::Broken("INFO gives no version".into()))?,
            full_version: format!("{engine:?} {full_version}"),
            uptime_seconds: self.number("uptime_in_seconds"),
            upstream: self.upstream(),
            offset: self.offset(),
            keys: self.keys(),
            data_bytes: self.data_bytes(),
            resident_bytes: self.number("used_memory_rss"),
            usage: self.usage(),
            files_are_whole: self.files_are_whole(),
            failed_write: None,
            feeds_replicas: false,
            config: BTreeMap::new(),
            users_drift: None,
            members_revision: String::new(),
            rules: BTreeMap::new(),
            table: Table::default(),
            watch: None,
            parked: None,
            reach: Reach::default(),
        })
    }

    pub fn offset(&self) -> u64 {
        self.number(if self.get("role") == "slave" {
            "slave_repl_offset"
        } else {
            "master_repl_offset"
        })
    }

    /// The databases that have keys, each with how many.
    pub fn databases(&self) -> Vec<(u32, u64)> {
        let databases = self.0.iter().filter_map(|(name, stats)| {
            let keys = stats.strip_prefix("keys=")?.split(',').next()?;
            Some((name.strip_prefix("db")?.parse().ok()?, keys.parse().ok()?))
        });
        databases.collect()
    }

    pub fn keys(&self) -> u64 {
        self.databases()
            .into_iter()
            .map(|(_, keys)| keys)
            .fold(0, u64::saturating_add)
    }

    fn data_bytes(&self) -> u64 {
        let buffers = [
            "used_memory_startup",
            "mem_replication_backlog",
            "mem_clients_slaves",
            "mem_clients_normal",
            "mem_aof_buffer",
        ];
        buffers
            .into_iter()
            .fold(self.number("used_memory"), |rest, name| {
                rest.saturating_sub(self.number(name))
            })
    }

    fn usage(&self) -> Usage {
        let errors = |code: &str| part(self.get(&format!("errorstat_{code}")), "count");
        let databases = self.databases().into_iter();
        let expiring = databases.map(|(it, _)| part(self.get(&format!("db{it}")), "expires"));
        Usage {
            used_bytes: self.used_bytes(),
            max_bytes: Some(self.number("maxmemory")).filter(|it| *it > 0),
            expiring_keys: expiring.fold(0, u64::saturating_add),
            evicted_keys: self.number("evicted_keys"),
            refused_for_memory: errors("OOM"),
            refused_writes: (["OOM", "NOREPLICAS", "MISCONF"].into_iter().map(errors))
                .fold(0, u64::saturating_add),
            clients: self.number("connected_clients"),
            refused_connections: self.number("rejected_connections"),
            good_replicas: self.get("min_slaves_good_slaves").parse().ok(),
        }
    }

    pub fn files_are_whole(&self) -> bool {
        self.number("aof_rewrite_in_progress") == 0 && self.number("aof_rewrite_scheduled") == 0
    }

    /// A failure stays on show until the next success, which never comes for files that are turned off.
    fn failed_write(&self, takes_snapshots: bool) -> Option<FailedWrite> {
        let appends = self.number("aof_enabled") == 1;
        let kinds = [
            (
                FailedWrite::AppendOnlyFile,
                "aof_last_write_status",
                appends,
            ),
            (
                FailedWrite::Snapshot,
                "rdb_last_bgsave_status",
                takes_snapshots,
            ),
            (FailedWrite::Rewrite, "aof_last_bgrewrite_status", appends),
        ];
        let mut failed = kinds.into_iter();
        let found = failed.find(|(_, field, is_on)| *is_on && self.get(field) == "err");
        found.map(|(kind, ..)| kind)
    }

    fn upstream(&self) -> Option<Upstream> {
        let link_is_up = self.get("master_link_status") == "up";
        // For "never", some versions give -1 and some the time since 1970.
        let down_for = self.get("master_link_down_since_seconds").parse::<u64>();
        let down_for = down_for.ok().filter(|seconds| *seconds < 1_000_000_000);
        (self.get("role") == "slave").then(|| Upstream {
            host: self.get("master_host").to_owned(),
            link_is_up,
            has_synced: link_is_up || down_for.is_some(),
            seconds_behind: down_for.unwrap_or(0),
            is_syncing: self.number("master_sync_in_progress") == 1,
        })
    }
}

/// One number of a field such as `keys=3,expires=1`.
fn part(field: &str, name: &str) -> u64 {
    let mut parts = field.split(',').filter_map(|it| it.split_once('='));
    let found = parts.find(|(key, _)| *key == name);
    found.and_then(|(_, value)| value.parse().ok()).unwrap_or(0)
}

/// How many full syncs a primary has begun since it started.
pub async fn full_syncs(link: &Link) -> Result<u64, LinkError> {
    Ok(Info::section(link, "stats").await?.number("sync_full"))
}

/// A foreign server may lack a command, or have it renamed.
pub(super) fn or_unknown(reply: Result<Value, String>) -> Result<Value, LinkError> {
    match reply {
        Err(refusal) if refusal.starts_with("ERR unknown command") => Ok(Value::Nil),
        other => other.map_err(LinkError::Refused),
    }
}

/// Reads the reply to `ACL LIST`, less the user that the pod's scripts keep.
pub(super) fn users_in(reply: &Value) -> Users {
    list(reply)
        .iter()
        .filter_map(|line| acl::parse_line(&text(line)))
        .filter(|(name, _)| name != acl::PEER_USER)
        .collect()
}

/// The scripts show it as the key pattern of their user, which has no command for keys.
pub(super) fn members_revision_in(reply: &Value) -> String {
    let mut users = list(reply)
        .iter()
        .filter_map(|line| acl::parse_line(&text(line)));
    let rules = users
        .find(|(name, _)| name == acl::PEER_USER)
        .map(|(_, user)| user.rules);
    let mut rules = rules.iter().flatten();
    rules
        .find_map(|rule| rule.strip_prefix('~'))
        .unwrap_or_default()
        .to_owned()
}

pub async fn inspect(
    link: &Link,
    mode: Mode,
    wanted: Option<&Wanted>,
) -> Result<Presence, LinkError> {
    let mut commands = vec![
        command(["INFO"]),
        command(["CONFIG", "GET", "*"]),
        command(["ACL", "LIST"]),
    ];
    if mode == Mode::Cluster {
        commands.extend([command(["CLUSTER", "NODES"]), command(["CLUSTER", "INFO"])]);
        commands.extend(link.version().and_then(status_command));
    }
    let mut replies = link.batch(commands).await?.into_iter();
    let mut reply = || or_unknown(replies.next().unwrap_or(Ok(Value::Nil)));
    let info = Info::parse(&reply()?);
    if info.number("loading") == 1 {
        return Ok(Presence::Loading);
    }
    let server = info.server()?;
    let version = server.version;
    let mut settings = pairs(&reply()?);
    let access = reply()?;
    let users = users_in(&access);
    let mut table = Table::default();
    let setting = |key: &str| Some((key.to_owned(), settings.get(key)?.clone()));
    let mut reach = Reach {
        settings: Reach::SETTINGS.into_iter().filter_map(setting).collect(),
        primary_port: info.get("master_port").parse().ok(),
        names: BTreeMap::new(),
    };
    if mode == Mode::Cluster {
        let nodes = text(&reply()?);
        table = table::parse(&nodes).map_err(LinkError::Broken)?;
        reach.names = table::host_names(&nodes);
        table.is_ok = Info::parse(&reply()?).get("cluster_state") == "ok";
        let moves = match (link.version(), status_command(version)) {
            (None, Some(status)) => link.run(status).await,
            _ => reply(),
        };
        link.remember(version);
        if let Ok(Value::Array(moves)) = moves {
            table.moves_atomically = true;
            table.is_moving = moves.iter().any(|each| is_under_way(&pairs(each)));
        }
    }
    let users_drift = wanted.and_then(|wanted| wanted.drift(&users, &settings));
    let parked = (info.get("master_port") == PARKING_PORT)
        .then(|| last_role(settings.get("pidfile").map_or("", String::as_str)));
    settings.retain(|key, _| !config::is_owned(key));
    let is_replication = |name: &str| name.starts_with(acl::REPLICATION_USER_PREFIX);
    let own = wanted.and_then(|wanted| wanted.replication.as_ref());
    let feeds_replicas = users.iter().any(|(name, user)| {
        user.enabled && own.map_or(is_replication(name), |own| own.name == *name)
    });
    // Each shard's replication user has another name, and the same rules.
    let rules = users.into_iter().map(|(name, mut user)| {
        // Before 7.2 the commands come in the order of a hash table, which differs in each process.
        if (version.major, version.minor) < (7, 2) {
            user.rules.sort();
        }

        (
            if is_replication(&name) {
                "rediskube-replication".to_owned()
            } else {
                name
            },
            user.rules.join(" "),
        )
    });
    Ok(Presence::Serving(Box::new(Server {
        feeds_replicas,
        failed_write: info.failed_write(settings.get("save").is_some_and(|it| !it.is_empty())),
        config: settings,
        users_drift,
        members_revision: members_revision_in(&access),
        rules: rules.collect(),
        table,
        parked,
        reach,
        ..server
    })))
}

/// The start script names the pid file `role+SINCE+FOLLOWED`, with `-` for a member that led.
fn last_role(pid_file: &str) -> Parked {
    let mut parts = pid_file.split('+').skip(1);
    Parked {
        since: parts
            .next()
            .and_then(|since| since.parse().ok())
            .unwrap_or(0),
        followed: parts.next().filter(|host| *host != "-").map(str::to_owned),
    }
}
