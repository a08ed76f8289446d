//! The HTTP listener, for probes and for Prometheus.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinHandle;

use super::metrics;

pub const PORT: u16 = 8080;
pub const LIVENESS_PATH: &str = "/healthz";
pub const READINESS_PATH: &str = "/readyz";

const MAX_CONNECTIONS: usize = 128;
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// A connection carries one request.
const CONNECTION_LIFE: Duration = Duration::from_secs(10);
const WEDGED_AFTER: Duration = Duration::from_secs(30);
const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Health {
    last_beat: Mutex<Instant>,
    is_ready: AtomicBool,
}

impl Default for Health {
    fn default() -> Self {
        Self {
            last_beat: Mutex::new(Instant::now()),
            is_ready: AtomicBool::new(false),
        }
    }
}

impl Health {
    /// From the task that holds the election and hands out the passes, whether or not Kubernetes answers.
    pub fn beat(&self) {
        *(self.last_beat.lock()).unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Ordering::Relaxed);
    }

    fn is_live(&self, now: Instant) -> bool {
        let last = *(self.last_beat.lock()).unwrap_or_else(PoisonError::into_inner);
        now.saturating_duration_since(last) < WEDGED_AFTER
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}. Choose another address with --listen")]
pub struct CannotListen {
    address: SocketAddr,
    cause: io::Error,
}

/// With no address it takes all, or those of IPv4 on a machine that has no IPv6.
pub fn listen(address: Option<SocketAddr>) -> Result<TcpListener, CannotListen> {
    let at = |address| bind(address).map_err(|cause| CannotListen { address, cause });
    match at(address.unwrap_or((Ipv6Addr::UNSPECIFIED, PORT).into())) {
        Err(error) if address.is_none() && error.cause.kind() != io::ErrorKind::AddrInUse => {
            at((Ipv4Addr::UNSPECIFIED, PORT).into())
        }
        outcome => outcome,
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => {
            let socket = TcpSocket::new_v6()?;
            socket2::SockRef::from(&socket).set_only_v6(false)?;
            socket
        }
    };
    // On Windows this would take a port that is in use.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let listener = socket.listen(1024)?;
    tracing::info!("listening on {}", listener.local_addr()?);
    Ok(listener)
}

/// It never returns. The oldest connection makes room for a new one, so idle ones keep no probe out.
pub async fn serve(listener: TcpListener, health: Arc<Health>) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // It may have run out of file descriptors.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|it| !it.is_finished());
        if open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tokio::spawn(converse(stream, health.clone())));
    }
}

async fn converse(stream: TcpStream, health: Arc<Health>) {
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let (method, path) = (request.method(), request.uri().path());
        std::future::ready(Ok::<_, Infallible>(answer(
            method,
            path,
            &health,
            Instant::now(),
        )))
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    // A client's faults are not worth a line in the log.
    let _ = tokio::time::timeout(CONNECTION_LIFE, connection).await;
}

fn answer(method: &Method, path: &str, health: &Health, now: Instant) -> Response<String> {
    let text = |status, line: &str| (status, TEXT, format!("{line}\n"));
    let probe = |is_well, otherwise| match is_well {
        true => text(StatusCode::OK, "ok"),
        false => text(StatusCode::SERVICE_UNAVAILABLE, otherwise),
    };
    let (status, content_type, body) = match path {
        _ if ![Method::GET, Method::HEAD].contains(method) => {
            text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD")
        }
        LIVENESS_PATH => probe(health.is_live(now), "its main task is stuck"),
        READINESS_PATH => probe(
            health.is_ready.load(Ordering::Relaxed),
            "it has not reached the leader's Lease, or is stopping",
        ),
        "/metrics" => (StatusCode::OK, OPEN_METRICS, metrics::render()),
        _ => text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn liveness_fails_once_the_beats_have_stopped() {
        let (now, health) = (Instant::now(), Health::default());
        let status = |at| answer(&Method::GET, LIVENESS_PATH, &health, at).status();
        assert_eq!(status(now), StatusCode::OK);
        let later = Instant::now() + WEDGED_AFTER;
        assert_eq!(status(later), StatusCode::SERVICE_UNAVAILABLE);
    }
}
