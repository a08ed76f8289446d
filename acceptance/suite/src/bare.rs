//! A server by itself on this machine, for questions that need no Kubernetes.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use redis::{Connection, ConnectionAddr, IntoConnectionInfo, RedisResult};
use tempfile::TempDir;

use crate::tools::{self, Package};
use crate::wait_for;

/// It listens on a Unix socket, and on no port unless its settings name one.
pub struct BareServer {
    process: Child,
    folder: TempDir,
}

impl BareServer {
    /// Every pinned server, each engine's oldest first.
    pub fn packages() -> impl Iterator<Item = Package> {
        let (redis, valkey) = (tools::REDIS.into_iter(), tools::VALKEY.into_iter());
        redis.rev().chain(valkey.rev())
    }

    /// `settings` is the text of a `redis.conf` or a `sentinel.conf`. If the server exits, the error is its log.
    pub fn start(package: Package, settings: &str) -> Result<Self, String> {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let (file, log) = (folder.path().join("conf"), folder.path().join("log"));
        let socket = folder.path().join("socket");
        let own = format!("unixsocket {}\nbind 127.0.0.1\nport 0\n", socket.display());
        fs::write(&file, own + settings).expect("a writable folder");
        let output = File::create(&log).expect("a writable folder");
        let process = Command::new(package.program(package.name))
            .arg(file)
            .args(settings.starts_with("sentinel ").then_some("--sentinel"))
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stderr(output.try_clone().expect("a second handle"))
            .stdout(output)
            .spawn()
            .expect("the server, which `cargo xtask tools` installs");
        let mut server = Self { process, folder };
        wait_for("the server to answer or exit", || {
            if server.process.try_wait().expect("a child").is_some() {
                return Some(Err(fs::read_to_string(&log).expect("a log")));
            }
            let mut connection = server.connect().ok()?;
            redis::cmd("PING").exec(&mut connection).ok().map(Ok)
        })?;
        Ok(server)
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// What SAVE writes.
    pub fn dump(&self) -> PathBuf {
        self.folder.path().join("dump.rdb")
    }

    /// As the default user, with no password.
    pub fn connect(&self) -> RedisResult<Connection> {
        let address = ConnectionAddr::Unix(self.socket()).into_connection_info()?;
        redis::Client::open(address)?.get_connection()
    }
}

impl Drop for BareServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
