//! Finds the server of a key. A cluster client would hide which connection took a write, and
//! `WAIT` speaks only of its own connection's writes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use redis::{Cmd, Connection, FromRedisValue, RedisResult, ServerErrorKind};
use rediskube_acceptance::{Cache, Endpoint};

const REDIRECTS: usize = 4;
/// A stopped node answers nothing.
const REPLY_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Router {
    service: Endpoint,
    password: String,
    /// In Sentinel mode.
    master_name: Option<String>,
    /// The host that last served each hash tag.
    hosts: HashMap<u64, String>,
    connections: HashMap<String, Connection>,
}

impl Router {
    pub fn new(cache: &Cache) -> Self {
        Self {
            service: cache.endpoint(),
            password: cache.password(),
            master_name: cache
                .has_sentinels()
                .then(|| format!("{}.default", cache.name)),
            hosts: HashMap::new(),
            connections: HashMap::new(),
        }
    }

    /// Runs a command on keys with this hash tag. Returns the connection that took it too.
    pub fn run<T: FromRedisValue>(
        &mut self,
        tag: u64,
        command: &Cmd,
    ) -> RedisResult<(T, &mut Connection)> {
        match self.follow_redirects(tag, command) {
            Ok((reply, host)) => Ok((reply, self.connection(&host)?)),
            Err(error) => {
                self.forget();
                Err(error)
            }
        }
    }

    /// After any error, since a late reply may still arrive.
    pub fn forget(&mut self) {
        self.hosts.clear();
        self.connections.clear();
    }

    fn follow_redirects<T: FromRedisValue>(
        &mut self,
        tag: u64,
        command: &Cmd,
    ) -> RedisResult<(T, String)> {
        let known = self.hosts.get(&tag).or(self.hosts.values().next());
        let mut host = known.cloned().map_or_else(|| self.any_host(), Ok)?;
        self.hosts.insert(tag, host.clone());
        let mut redirects = 0;
        loop {
            let error = match command.query(self.connection(&host)?) {
                Ok(reply) => return Ok((reply, host)),
                Err(error) => error,
            };
            let target = error.redirect_node().filter(|_| redirects < REDIRECTS);
            let Some((next, _)) = target.and_then(|(address, _)| address.rsplit_once(':')) else {
                return Err(error);
            };
            (host, redirects) = (next.to_owned(), redirects + 1);
            if error.kind() == ServerErrorKind::Ask.into() {
                redis::cmd("ASKING").exec(self.connection(&host)?)?;
            } else {
                self.hosts.insert(tag, host.clone());
            }
        }
    }

    /// The primary, or any member of a sharded cluster.
    fn any_host(&self) -> RedisResult<String> {
        let mut service = self.service.connect()?;
        if let Some(name) = &self.master_name {
            let mut ask = redis::cmd("SENTINEL");
            let ask = ask.arg("GET-MASTER-ADDR-BY-NAME").arg(name);
            return ask.query(&mut service).map(|(host, _): (String, u16)| host);
        }
        let nodes: String = redis::cmd("CLUSTER").arg("NODES").query(&mut service)?;
        let own = nodes.lines().find(|line| line.contains("myself"));
        let host = own.and_then(|line| line.split([' ', ':']).nth(1));
        Ok(host.unwrap_or_default().to_owned())
    }

    fn connection(&mut self, host: &str) -> RedisResult<&mut Connection> {
        Ok(match self.connections.entry(host.to_owned()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => {
                let connection = Endpoint::new(host).password(&self.password).connect()?;
                connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
                place.insert(connection)
            }
        })
    }
}
