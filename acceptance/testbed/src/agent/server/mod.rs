//! The part of the kubelet's HTTPS API that the API server calls: logs, port-forward and exec.

pub(super) mod logs;
mod streams;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::Agent;
use crate::paths::pki;

pub(super) const PORT: u16 = 10250;
/// How long Linux asks for a neighbour before it gives up.
const NO_ROUTE_AFTER: Duration = Duration::from_secs(3);

type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub(super) async fn start(agent: Arc<Agent>) -> Result<()> {
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_file(pki("server.crt"))?],
                PrivateKeyDer::from_pem_file(pki("server.key"))?,
            )?;
    let tls = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind((agent.network.subnet.gateway(), PORT)).await?;
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (agent, tls) = (agent.clone(), tls.clone());
            let service = hyper::service::service_fn(move |request| {
                let agent = agent.clone();
                async move { Ok::<_, Infallible>(respond(&agent, request).await) }
            });
            tokio::spawn(async move {
                let _ = stream.set_nodelay(true);
                if let Ok(stream) = tls.accept(stream).await {
                    let connection = hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service);
                    let _ = connection.with_upgrades().await;
                }
            });
        }
    });
    Ok(())
}

async fn respond(agent: &Agent, request: Request<Incoming>) -> Response {
    let is_upgrade = request.headers().contains_key(hyper::header::UPGRADE);
    answer(agent, request).await.unwrap_or_else(|error| {
        let message = format!("{error:#}");
        // The refusal of an upgrade reaches kubectl as it is, and kubectl shows only a Status.
        let status = serde_json::json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 400, "message": message,
        });
        text(StatusCode::BAD_REQUEST, if is_upgrade { status.to_string() } else { message })
    })
}

async fn answer(agent: &Agent, request: Request<Incoming>) -> Result<Response> {
    let path = request.uri().path().to_owned();
    let query = Query(
        form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect(),
    );
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let [action, namespace, pod, rest @ ..] = &segments[..] else {
        bail!("the testbed does not implement {path}");
    };
    let worker = match agent.worker(namespace, pod) {
        Ok(worker) => worker,
        Err(error) => return Ok(text(StatusCode::NOT_FOUND, error.to_string())),
    };
    if !agent.power.is_on(&worker.node) {
        tokio::time::sleep(NO_ROUTE_AFTER).await;
        let message = format!(
            "error dialing backend: node {}: no route to host",
            worker.node
        );
        return Ok(text(StatusCode::INTERNAL_SERVER_ERROR, message));
    }
    match (*action, rest) {
        ("containerLogs", [container]) => logs::serve(&worker, container, &query),
        ("portForward", []) => streams::port_forward(worker, request, &query),
        ("exec", [container]) => streams::exec(&worker, container, request, &query),
        _ => bail!("the testbed does not implement {path}"),
    }
}

fn text(status: StatusCode, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    *response.status_mut() = status;
    response
}

struct Query(Vec<(String, String)>);

impl Query {
    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    fn is_set(&self, name: &'static str) -> bool {
        self.all(name).any(|value| !matches!(value, "0" | "false"))
    }

    fn number(&self, name: &'static str) -> Result<Option<usize>> {
        Ok(self.all(name).next().map(str::parse).transpose()?)
    }
}
