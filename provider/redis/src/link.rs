//! A connection to one server.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, Pipeline, RedisConnectionInfo, Value};
use rediskube_model::cluster::Password;
use rediskube_model::version::Version;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::Trust;

/// How a connection that only reads shows in `CLIENT LIST`.
pub const READER_NAME: &str = "rediskube-plan";
pub(crate) const QUICK: Duration = Duration::from_secs(8);
/// For commands that carry data.
const SLOW: Duration = Duration::from_secs(120);

/// No variant's text holds what was sent.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub enum LinkError {
    #[error("{0}")]
    Broken(String),
    #[error(
        "it accepts none of the logins in the cluster's Secrets. If those were replaced, delete the pods one at a time"
    )]
    NoLogin,
    #[error("it accepts none of the logins that its pod holds, or that auth gives")]
    Locked,
    #[error("the server answered: {0}")]
    Refused(String),
}

pub struct Login<'a> {
    pub user: &'a str,
    pub password: &'a Password,
}

/// What to trust, and the name that the server's certificate must bear.
pub type Tls<'a> = Option<(&'a Trust, String)>;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

/// Cheap to clone. The connection closes with the last clone.
#[derive(Clone)]
pub struct Link {
    connection: MultiplexedConnection,
    version: Arc<OnceLock<Version>>,
    _driver: Arc<Driver>,
}

/// The task that owns the stream.
struct Driver(AbortHandle);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A command from its words.
pub fn command<W: AsRef<[u8]>>(words: impl IntoIterator<Item = W>) -> Cmd {
    let mut command = Cmd::new();
    for word in words {
        command.arg(word.as_ref());
    }
    command
}

impl Link {
    /// Logs in with the first of `logins` that works.
    ///
    /// `dial` gives the stream, and a future that says why if the way to the server fails while the
    /// stream stays open.
    pub async fn open<S: Stream, F: Future<Output = Option<String>>>(
        dial: impl Future<Output = Result<(S, F), impl Display>>,
        tls: Tls<'_>,
        logins: &[Login<'_>],
        name: &str,
    ) -> Result<Self, LinkError> {
        Self::connect(
            dial,
            tls,
            |link| async move { link.log_in(logins, name).await },
        )
        .await
    }

    /// Succeeds if the other end answers as Redis does, even with a refusal.
    pub async fn open_anonymously<S: Stream, F: Future<Output = Option<String>>>(
        dial: impl Future<Output = Result<(S, F), impl Display>>,
        tls: Tls<'_>,
    ) -> Result<Self, LinkError> {
        Self::connect(dial, tls, |link| async move {
            link.batch([command(["PING"])]).await.map(drop)
        })
        .await
    }

    async fn connect<
        S: Stream,
        F: Future<Output = Option<String>>,
        G: Future<Output = Result<(), LinkError>>,
    >(
        dial: impl Future<Output = Result<(S, F), impl Display>>,
        tls: Tls<'_>,
        greet: impl FnOnce(Self) -> G,
    ) -> Result<Self, LinkError> {
        over(dial, tls, |stream| async move {
            let settings = AsyncConnectionConfig::new().set_response_timeout(None);
            let info = RedisConnectionInfo::default().set_skip_set_lib_name();
            let (connection, driver) =
                MultiplexedConnection::new_with_config(&info, stream, settings)
                    .await
                    .map_err(broken)?;
            let link = Self {
                connection,
                version: Arc::default(),
                _driver: Arc::new(Driver(tokio::spawn(driver).abort_handle())),
            };
            greet(link.clone()).await.map(|()| link)
        })
        .await
    }

    async fn log_in(&self, logins: &[Login<'_>], name: &str) -> Result<(), LinkError> {
        let set_name = command(["CLIENT", "SETNAME", name]);
        for login in logins {
            let replies = self
                .batch([
                    command(["AUTH", login.user, login.password.expose()]),
                    set_name.clone(),
                ])
                .await?;
            match replies.into_iter().next() {
                Some(Err(refusal)) if refusal.starts_with("WRONGPASS") => {}
                Some(Err(refusal)) => return Err(LinkError::Refused(refusal)),
                _ => return Ok(()),
            }
        }
        // With auth off and the internal Secret lost, there is no login and none is needed.
        self.run(command(["PING"]))
            .await
            .map(drop)
            .map_err(|_| LinkError::NoLogin)
    }

    /// Known after the first look, which saves later ones a round trip.
    pub fn version(&self) -> Option<Version> {
        self.version.get().copied()
    }

    pub fn remember(&self, version: Version) {
        self.version.get_or_init(|| version);
    }

    /// One round trip. Each reply is a value or the server's refusal.
    pub async fn batch(
        &self,
        commands: impl IntoIterator<Item = Cmd>,
    ) -> Result<Vec<Result<Value, String>>, LinkError> {
        self.send(commands.into_iter().collect(), QUICK).await
    }

    /// One round trip, for commands that may take long. Any refusal is an error.
    pub async fn run_all(&self, commands: Vec<Cmd>) -> Result<Vec<Value>, LinkError> {
        self.send(commands, SLOW)
            .await?
            .into_iter()
            .map(|reply| reply.map_err(LinkError::Refused))
            .collect()
    }

    pub async fn run(&self, command: Cmd) -> Result<Value, LinkError> {
        self.batch([command])
            .await?
            .pop()
            .unwrap_or(Ok(Value::Nil))
            .map_err(LinkError::Refused)
    }

    /// As `batch`, with a deadline of its own.
    pub async fn send(
        &self,
        commands: Vec<Cmd>,
        deadline: Duration,
    ) -> Result<Vec<Result<Value, String>>, LinkError> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let mut pipeline = Pipeline::with_capacity(commands.len());
        for command in commands {
            pipeline.add_command(command);
        }
        let mut connection = self.connection.clone();
        let sent = connection.send_packed_commands(&pipeline, 0, pipeline.len());
        let replies = timeout(deadline, sent)
            .await
            .map_err(|_| silent(deadline))?
            .map_err(broken)?;
        let split = |reply| match reply {
            Value::ServerError(error) => Err(format!(
                "{} {}",
                error.code(),
                error.details().unwrap_or_default()
            )),
            value => Ok(value),
        };
        Ok(replies.into_iter().map(split).collect())
    }
}

/// Dials, shakes hands, and makes a connection of the stream.
pub(crate) async fn over<T, S: Stream, F, C>(
    dial: impl Future<Output = Result<(S, F), impl Display>>,
    tls: Tls<'_>,
    connect: impl FnOnce(Box<dyn Stream>) -> C,
) -> Result<T, LinkError>
where
    F: Future<Output = Option<String>>,
    C: Future<Output = Result<T, LinkError>>,
{
    let (stream, failure) = timeout(QUICK, dial)
        .await
        .map_err(|_| silent(QUICK))?
        .map_err(|error| LinkError::Broken(error.to_string()))?;
    let connect = async {
        let stream: Box<dyn Stream> = match tls {
            Some((trust, host)) => Box::new(shake_hands(stream, trust, host).await?),
            None => Box::new(stream),
        };
        connect(stream).await
    };
    tokio::select! {
        biased;
        Some(reason) = failure => Err(LinkError::Broken(reason)),
        outcome = connect => outcome,
    }
}

async fn shake_hands<S: Stream>(
    stream: S,
    trust: &Trust,
    host: String,
) -> Result<tokio_rustls::client::TlsStream<S>, LinkError> {
    let failed = |cause: &dyn std::fmt::Display| {
        LinkError::Broken(format!("the TLS handshake failed: {cause}"))
    };
    let name = rustls::pki_types::ServerName::try_from(host).map_err(|error| failed(&error))?;
    let handshake = tokio_rustls::TlsConnector::from(trust.config.clone()).connect(name, stream);
    timeout(QUICK, handshake)
        .await
        .map_err(|_| silent(QUICK))?
        .map_err(|error| failed(&error))
}

pub(crate) fn silent(deadline: Duration) -> LinkError {
    LinkError::Broken(format!("no answer in {deadline:?}"))
}

pub(crate) fn broken(error: impl Display) -> LinkError {
    LinkError::Broken(format!("the connection broke: {error}"))
}

/// A reply as text; `""` for one that is not.
pub fn text(value: &Value) -> String {
    match value {
        Value::BulkString(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::SimpleString(text) | Value::VerbatimString { text, .. } => text.clone(),
        Value::Int(number) => number.to_string(),
        _ => String::new(),
    }
}

pub fn bytes(value: &Value) -> &[u8] {
    match value {
        Value::BulkString(bytes) => bytes,
        _ => &[],
    }
}

pub fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        _ => &[],
    }
}

/// A flat list of names and values.
pub fn pairs(value: &Value) -> std::collections::BTreeMap<String, String> {
    list(value)
        .chunks_exact(2)
        .map(|pair| (text(&pair[0]), text(&pair[1])))
        .collect()
}
