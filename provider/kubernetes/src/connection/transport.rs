//! Sends a request: with fresh credentials, a deadline, and retries where they are safe.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::error::describe;
use super::settings::Environment;
use super::{Error, Settings, credentials, resolve};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// For a reply to start, and for each further part of it.
const REPLY_DEADLINE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(10);
const RETRIES_WHEN_BROKEN: u32 = 3;
const RETRIES_WHEN_BUSY: u32 = 6;
/// Credentials are renewed this long before they expire.
const EXPIRY_MARGIN: SignedDuration = SignedDuration::from_secs(10);

pub struct Transport {
    settings: Settings,
    environment: Environment,
    login: Mutex<Option<Arc<Login>>>,
}

/// A client with one set of credentials.
struct Login {
    client: kube::Client,
    server: String,
    expires: Option<Timestamp>,
}

impl Login {
    fn unreachable(&self, cause: impl Into<String>) -> Error {
        Error::Unreachable {
            server: self.server.clone(),
            cause: cause.into(),
        }
    }

    fn silent(&self) -> Error {
        self.unreachable(format!("no answer in {REPLY_DEADLINE:?}"))
    }

    fn failed(&self, error: kube::Error) -> Error {
        match error {
            kube::Error::Service(cause) => self.unreachable(describe(&*cause)),
            kube::Error::HyperError(cause) => self.unreachable(describe(&cause)),
            other => other.into(),
        }
    }
}

impl Transport {
    pub fn new(settings: Settings, environment: Environment) -> Self {
        Self {
            settings,
            environment,
            login: Mutex::default(),
        }
    }

    /// Callers that were `refused` with the same credentials share one renewal.
    async fn login(&self, refused: Option<&Arc<Login>>) -> Result<Arc<Login>, Error> {
        let mut current = self.login.lock().await;
        if let Some(login) = &*current
            && refused.is_none_or(|refused| !Arc::ptr_eq(refused, login))
            && login
                .expires
                .is_none_or(|expires| Timestamp::now() + EXPIRY_MARGIN < expires)
        {
            return Ok(login.clone());
        }
        let mut config = resolve::resolve(&self.settings, &self.environment)?;
        let expires = credentials::fetch(&mut config.auth_info).await?;
        config.connect_timeout = Some(CONNECT_DEADLINE);
        config.default_retry = false;
        // The client would fail on a machine with no CA certificates, though it needs none.
        if config.cluster_url.scheme_str() == Some("http") && config.proxy_url.is_none() {
            config.root_cert = Some(Vec::new());
        }
        let mut server = address(&config.cluster_url);
        if let Some(proxy) = &config.proxy_url {
            server = format!("{server} through the proxy {}", address(proxy));
        }
        tracing::debug!("connecting to {server}");
        let login = Login {
            client: config.try_into()?,
            server,
            expires,
        };
        Ok(current.insert(Arc::new(login)).clone())
    }

    pub async fn server(&self) -> Result<String, Error> {
        Ok(self.login(None).await?.server.clone())
    }

    pub async fn send(
        &self,
        request: Request<Body>,
    ) -> Result<Response<UnsyncBoxBody<Bytes, Error>>, Error> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let mut login = self.login(None).await?;
        let (mut renewed, mut retries) = (false, 0);
        loop {
            let request = Request::from_parts(head.clone(), body.clone().into());
            let sent = timeout(REPLY_DEADLINE, login.client.send(request)).await;
            let outcome = sent
                .map_err(|_| login.silent())?
                .map_err(|error| login.failed(error));
            let status = outcome.as_ref().ok().map(Response::status);
            tracing::trace!(?status, "{} {}", head.method, head.uri.path());

            if status == Some(StatusCode::UNAUTHORIZED) && !renewed {
                (login, renewed) = (self.login(Some(&login)).await?, true);
            } else if retries < retries_allowed(&head, status) {
                let asked = outcome.ok().as_ref().and_then(retry_after);
                sleep(asked.unwrap_or(FIRST_PAUSE * (1 << retries)).min(MAX_PAUSE)).await;
                retries += 1;
            } else {
                let may_idle = has_option(&head, "watch=true") || has_option(&head, "follow=true");
                return Ok(outcome?.map(|body| with_deadline(body, login, may_idle)));
            }
        }
    }
}

/// Without the user and password that an address may hold.
fn address(uri: &http::Uri) -> String {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    format!(
        "{}://{}",
        uri.scheme_str().unwrap_or_default(),
        authority.rsplit('@').next().unwrap_or_default()
    )
}

fn has_option(head: &Parts, option: &str) -> bool {
    let query = head.uri.query().unwrap_or_default();
    query.split('&').any(|each| each == option)
}

/// A write is repeated only when the server says that it did not take it. No status is no reply.
fn retries_allowed(head: &Parts, status: Option<StatusCode>) -> u32 {
    let changes_nothing = head.method == Method::GET || has_option(head, "dryRun=All");
    match status.map(|status| status.as_u16()) {
        Some(429 | 503) => RETRIES_WHEN_BUSY,
        None | Some(500 | 502 | 504) if changes_nothing => RETRIES_WHEN_BROKEN,
        _ => 0,
    }
}

fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let header = response.headers().get(http::header::RETRY_AFTER)?;
    header.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

fn with_deadline(body: Body, login: Arc<Login>, may_idle: bool) -> UnsyncBoxBody<Bytes, Error> {
    let deadline = if may_idle {
        Duration::MAX
    } else {
        REPLY_DEADLINE
    };
    let frames = futures::stream::try_unfold(
        (BodyStream::new(body), login),
        move |(mut frames, login)| async move {
            let frame = timeout(deadline, frames.next())
                .await
                .map_err(|_| login.silent())?;
            let frame = frame.transpose().map_err(|error| login.failed(error))?;
            Ok(frame.map(|frame| (frame, (frames, login))))
        },
    );
    StreamBody::new(frames).boxed_unsync()
}
