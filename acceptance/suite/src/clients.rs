//! Real Redis clients, as an application in the cluster would use them.

use std::process::Command;
use std::time::Duration;

use redis::cluster::{ClusterClient, ClusterConnection};
use redis::{Connection, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisResult};

use crate::process::{self, Outcome};

/// A stopped node answers nothing, so every call needs a limit.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Where a server is, and the default user's password.
#[derive(Clone)]
pub struct Endpoint {
    host: String,
    port: u16,
    password: Option<String>,
}

impl Endpoint {
    /// A name or an address, on port 6379 and with no password.
    pub fn new(host: impl ToString) -> Self {
        Self {
            host: host.to_string(),
            port: 6379,
            password: None,
        }
    }

    #[must_use]
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    #[must_use]
    pub fn password(self, password: &str) -> Self {
        Self {
            password: Some(password.into()),
            ..self
        }
    }

    /// A connection to this one server.
    pub fn connect(&self) -> RedisResult<Connection> {
        let connection = redis::Client::open(self.info()?)?.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }

    /// A cluster client, seeded with this server.
    pub fn connect_cluster(&self) -> RedisResult<ClusterConnection> {
        let client = ClusterClient::builder([self.info()?])
            .connection_timeout(TIMEOUT)
            .retries(5)
            .build()?;
        let connection = client.get_connection()?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }

    /// `redis-cli` against this server. An error reply makes it fail.
    pub fn cli(&self, args: &[&str]) -> Outcome {
        process::run(
            self.redis_cli()
                .args(["-e", "-h", &self.host, "-p", &self.port.to_string()])
                .args(args),
        )
    }

    /// `redis-cli --cluster check`.
    pub fn check_cluster(&self) -> Outcome {
        process::run(self.redis_cli().args([
            "--cluster",
            "check",
            &format!("{}:{}", self.host, self.port),
        ]))
    }

    fn redis_cli(&self) -> Command {
        let mut command = Command::new("redis-cli");
        // It colours its output by this variable, even when that goes to a file.
        command.env_remove("TERM");
        command.env_remove("REDISCLI_AUTH").envs(
            self.password
                .iter()
                .map(|password| ("REDISCLI_AUTH", password)),
        );
        command
    }

    fn info(&self) -> RedisResult<redis::ConnectionInfo> {
        let mut settings = RedisConnectionInfo::default();
        if let Some(password) = &self.password {
            settings = settings.set_password(password);
        }
        Ok(ConnectionAddr::Tcp(self.host.clone(), self.port)
            .into_connection_info()?
            .set_redis_settings(settings))
    }
}
