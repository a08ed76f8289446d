//! Tells from the servers and the Lease, and not from its output, how far a command has come.

use std::time::Duration;

use redis::{Connection, InfoDict};
use rediskube_acceptance::{Cache, Running};

use crate::aim::host;
use crate::route::{Access, command};

/// A pause may last only some milliseconds.
const POLL: Duration = Duration::from_millis(2);
const REPLY_TIMEOUT: Duration = Duration::from_secs(3);

/// Returns when the condition holds or the command has ended.
pub fn run_until(running: &mut Running, mut condition: impl FnMut() -> bool) {
    while running.is_running() && !condition() {
        std::thread::sleep(POLL);
    }
}

pub fn lease_holder(cache: &Cache) -> Option<String> {
    let leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
    let lease = cache.bed.read(&format!("{leases}/{}-record", cache.name))?;
    lease["spec"]["holderIdentity"].as_str().map(Into::into)
}

/// The data members that answer.
pub struct Servers {
    primaries: Vec<Connection>,
    replicas: Vec<Connection>,
}

impl Servers {
    pub fn connect(cache: &Cache, access: &Access) -> Self {
        let members = cache.data_members().into_iter();
        let (mut primaries, mut replicas) = (Vec::new(), Vec::new());
        for mut server in members.filter_map(|it| access.connect(&host(cache, &it)).ok()) {
            match field(&mut server, "replication", "role").as_deref() {
                Some("master") => primaries.push(server),
                _ => replicas.push(server),
            }
        }
        Self {
            primaries,
            replicas,
        }
    }

    /// It rises when a backup asks for the data.
    pub fn full_syncs(&mut self) -> u64 {
        sum(&mut self.replicas, "sync_full") + sum(&mut self.primaries, "sync_full")
    }

    pub fn bytes_received(&mut self) -> u64 {
        sum(&mut self.primaries, "total_net_input_bytes")
    }

    pub fn keys(&mut self) -> usize {
        self.primaries.iter_mut().map(keys).sum()
    }

    pub fn keys_of_replicas(&mut self) -> usize {
        self.replicas.iter_mut().map(keys).sum()
    }

    /// Whether a primary holds back writes. If one does, these connections are of no further use.
    pub fn is_paused(&mut self) -> bool {
        self.primaries.iter_mut().any(is_paused)
    }
}

fn field(server: &mut Connection, section: &str, name: &str) -> Option<String> {
    let info: InfoDict = command("INFO", section).query(server).ok()?;
    info.get(name)
}

fn sum(servers: &mut [Connection], statistic: &str) -> u64 {
    let read = |server| field(server, "stats", statistic)?.parse::<u64>().ok();
    servers.iter_mut().filter_map(read).sum()
}

fn keys(server: &mut Connection) -> usize {
    redis::cmd("DBSIZE").query(server).unwrap_or_default()
}

/// Few versions report a pause. But a script counts as a write, and a server that is merely slow
/// would send its reply together with that of the `PING` before it.
fn is_paused(server: &mut Connection) -> bool {
    let both = [redis::cmd("PING"), command("EVAL", ("return 1", 0))];
    let both = both.map(|it| it.get_packed_command()).concat();
    let mut ask = || {
        server.set_read_timeout(Some(REPLY_TIMEOUT))?;
        server.send_packed_command(&both)?;
        server.recv_response()?;
        server.set_read_timeout(Some(Duration::from_millis(1)))?;
        redis::RedisResult::Ok(server.recv_response().is_err_and(|it| it.is_timeout()))
    };
    ask().unwrap_or(false)
}
