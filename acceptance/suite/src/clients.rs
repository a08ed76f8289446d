//! Real Redis clients, as an application in the cluster would use them.

use std::process::Command;
use std::time::Duration;

use redis::cluster::{ClusterClient, ClusterConnection};
use redis::sentinel::{SentinelClientBuilder, SentinelServerType};
use redis::{
    Connection, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisResult, TlsMode,
};

use crate::Certificate;
use crate::process::{self, Outcome};

/// A stopped node answers nothing, so every call needs a limit.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Where a server is, and the default user's password.
#[derive(Clone)]
pub struct Endpoint {
    host: String,
    port: u16,
    password: Option<String>,
    user: Option<String>,
    tls: Option<Certificate>,
    connect_timeout: Duration,
}

impl Endpoint {
    /// A name or an address, on port 6379 and with no password.
    pub fn new(host: impl ToString) -> Self {
        crate::backend::needs_pod_network();
        Self {
            host: host.to_string(),
            port: 6379,
            password: None,
            user: None,
            tls: None,
            connect_timeout: TIMEOUT,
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

    #[must_use]
    pub fn user(self, user: &str) -> Self {
        Self {
            user: Some(user.into()),
            ..self
        }
    }

    #[must_use]
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self {
            connect_timeout,
            ..self
        }
    }

    /// Trusts the certificate's CA, and shows the certificate.
    #[must_use]
    pub fn tls(self, certificate: Option<&Certificate>) -> Self {
        Self {
            tls: certificate.cloned(),
            ..self
        }
    }

    /// A Sentinel client that asks this sentinel for the primary.
    pub fn connect_primary(&self, master_name: &str) -> RedisResult<Connection> {
        let mut builder = SentinelClientBuilder::new(
            [self.info()?.addr().clone()],
            master_name,
            SentinelServerType::Master,
        )?;
        if let Some(password) = &self.password {
            builder = builder
                .set_client_to_sentinel_password(password)
                .set_client_to_redis_password(password);
        }
        if let Some(tls) = &self.tls {
            builder = builder
                .set_client_to_sentinel_tls_mode(TlsMode::Secure)
                .set_client_to_sentinel_certificates(tls.for_client())
                .set_client_to_redis_tls_mode(TlsMode::Secure)
                .set_client_to_redis_certificates(tls.for_client());
        }
        // The client sets no limits of its own, so it is asked only of sentinels that answer.
        self.connect_named(master_name)?;
        limited(builder.build()?.get_connection()?)
    }

    /// A connection to the server that this sentinel names, as most libraries find it. redis-rs
    /// reads `SENTINEL MASTERS` instead, which changes only when the failover has ended.
    pub fn connect_named(&self, master_name: &str) -> RedisResult<Connection> {
        let (host, port): (String, u16) = redis::cmd("SENTINEL")
            .arg("GET-MASTER-ADDR-BY-NAME")
            .arg(master_name)
            .query(&mut self.connect()?)?;
        Self {
            host,
            port,
            ..self.clone()
        }
        .connect()
    }

    /// A connection to this one server.
    pub fn connect(&self) -> RedisResult<Connection> {
        let client = match &self.tls {
            Some(tls) => redis::Client::build_with_tls(self.info()?, tls.for_client())?,
            None => redis::Client::open(self.info()?)?,
        };
        limited(client.get_connection_with_timeout(self.connect_timeout)?)
    }

    /// A cluster client, seeded with this server.
    pub fn connect_cluster(&self) -> RedisResult<ClusterConnection> {
        let mut builder = ClusterClient::builder([self.info()?])
            .connection_timeout(self.connect_timeout)
            .retries(5);
        if let Some(tls) = &self.tls {
            builder = builder.certs(tls.for_client());
        }
        let connection = builder.build()?.get_connection()?;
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
        command.args(self.user.iter().flat_map(|user| ["--user", user]));
        command.args(self.tls.iter().flat_map(Certificate::cli_flags));
        command
    }

    fn info(&self) -> RedisResult<redis::ConnectionInfo> {
        let mut settings = RedisConnectionInfo::default();
        if let Some(password) = &self.password {
            settings = settings.set_password(password);
        }
        if let Some(user) = &self.user {
            settings = settings.set_username(user);
        }
        let (host, port) = (self.host.clone(), self.port);
        let address = match self.tls {
            Some(_) => ConnectionAddr::TcpTls {
                host,
                port,
                insecure: false,
                tls_params: None,
            },
            None => ConnectionAddr::Tcp(host, port),
        };
        Ok(address.into_connection_info()?.set_redis_settings(settings))
    }
}

fn limited(connection: Connection) -> RedisResult<Connection> {
    connection.set_read_timeout(Some(TIMEOUT))?;
    connection.set_write_timeout(Some(TIMEOUT))?;
    Ok(connection)
}
