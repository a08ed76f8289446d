//! The life of a plugin process: listen, announce, serve, and stop.

use std::io::{self, Write};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use futures::{Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::{Connected, Router, Server, TcpIncoming};

use crate::proto::controller::grpc_controller_server::GrpcControllerServer;
use crate::proto::provider_server::ProviderServer;
use crate::provider::Plugin;
use crate::service::Service;
use crate::{logs, tls};

const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
/// A plan request holds a resource's values three times over.
const MAX_MESSAGE: usize = 256 << 20;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(30);
const ORPHAN_CHECK: Duration = Duration::from_millis(500);
/// How long cancelled calls get to leave things tidy once Terraform has gone.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(
        "this provider speaks plugin protocol 6, which needs Terraform 1.0 or later, or OpenTofu"
    )]
    Protocol,
    #[error("cannot set up TLS with Terraform: {0}")]
    Tls(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot listen for Terraform: {0}")]
    Listen(#[from] io::Error),
    #[error("cannot serve Terraform: {0}")]
    Serve(#[from] tonic::transport::Error),
}

pub fn started_by_terraform() -> bool {
    std::env::var("TF_PLUGIN_MAGIC_COOKIE").is_ok_and(|cookie| cookie == MAGIC_COOKIE)
}

/// Serves until Terraform is done or gone. Only crates whose names start with one of
/// `logging_crates` reach the log.
pub async fn serve(plugin: Plugin, logging_crates: &[&str]) -> Result<(), ServeError> {
    logs::init(logging_crates);
    logs::catch_panics();
    if std::env::var("PLUGIN_PROTOCOL_VERSIONS")
        .is_ok_and(|list| !list.split(',').any(|version| version == "6"))
    {
        return Err(ServeError::Protocol);
    }
    let service = Service::new(plugin);
    cancel_on_signals(&service.cancel)?;

    #[cfg(unix)]
    if let Ok((folder, listener)) = private_socket() {
        let address = format!("unix|{}", folder.path().join("s").display());
        let incoming = futures::stream::poll_fn(move |cx| {
            listener
                .poll_accept(cx)
                .map(|accepted| Some(accepted.map(|(stream, _)| stream)))
        });
        return run(service, &address, incoming).await;
    }
    // On Windows, or where the temporary folder's path is too long for a socket.
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into())?.with_nodelay(Some(true));
    run(
        service,
        &format!("tcp|{}", incoming.local_addr()?),
        incoming,
    )
    .await
}

#[cfg(unix)]
fn private_socket() -> io::Result<(tempfile::TempDir, tokio::net::UnixListener)> {
    use std::os::unix::fs::PermissionsExt;

    let folder = (tempfile::Builder::new().prefix("plugin"))
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()?;
    let listener = tokio::net::UnixListener::bind(folder.path().join("s"))?;
    Ok((folder, listener))
}

async fn run<S>(
    service: Service,
    address: &str,
    incoming: impl Stream<Item = io::Result<S>>,
) -> Result<(), ServeError>
where
    S: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    let tls = match std::env::var("PLUGIN_CLIENT_CERT") {
        Ok(pem) if !pem.is_empty() => Some(tls::acceptor(&pem).map_err(ServeError::Tls)?),
        _ => None,
    };
    let certificate = tls.as_ref().map(|(_, ours)| STANDARD_NO_PAD.encode(ours));
    writeln!(
        io::stdout(),
        "1|6|{address}|grpc|{}",
        certificate.unwrap_or_default()
    )?;

    let shutdown = service.shutdown.cancelled();
    let serving = async {
        match tls {
            Some((acceptor, _)) => {
                router(&service)
                    .serve_with_incoming_shutdown(secure(incoming, acceptor), shutdown)
                    .await
            }
            None => {
                router(&service)
                    .serve_with_incoming_shutdown(incoming, shutdown)
                    .await
            }
        }
    };
    let outcome = tokio::select! {
        outcome = serving => outcome,
        () = orphaned() => Ok(()),
    };
    service.cancel.cancel();
    let _ = tokio::time::timeout(GRACE, service.idle()).await;
    Ok(outcome?)
}

fn router(service: &Service) -> Router {
    Server::builder()
        .add_service(ProviderServer::new(service.clone()).max_decoding_message_size(MAX_MESSAGE))
        .add_service(GrpcControllerServer::new(service.clone()))
}

/// Drops the connections whose handshake fails, and lets none of them hold up another.
fn secure<S: AsyncRead + AsyncWrite + Unpin>(
    incoming: impl Stream<Item = io::Result<S>>,
    acceptor: TlsAcceptor,
) -> impl Stream<Item = io::Result<tokio_rustls::server::TlsStream<S>>> {
    let handshakes = incoming.map(move |stream| {
        let acceptor = acceptor.clone();
        async move { tokio::time::timeout(HANDSHAKE_DEADLINE, acceptor.accept(stream?)).await? }
    });
    handshakes
        .buffer_unordered(64)
        .filter(|stream| std::future::ready(stream.is_ok()))
}

/// Terraform discards what follows the handshake on stdout, and the pipe breaks when it dies. That
/// works on every system, whereas a closed connection may only be an idle one.
async fn orphaned() {
    loop {
        tokio::time::sleep(ORPHAN_CHECK).await;
        if writeln!(io::stdout()).is_err() {
            return;
        }
    }
}

/// A signal to the process group must not kill us, or the results of running calls are lost.
fn cancel_on_signals(cancel: &CancellationToken) -> io::Result<()> {
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]
    };
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c()?];
    for mut signal in signals {
        let cancel = cancel.clone();
        tokio::spawn(async move {
            while signal.recv().await.is_some() {
                cancel.cancel();
            }
        });
    }
    Ok(())
}
