//! A byte stream to a pod's port, through the API server.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use k8s_openapi::api::core::v1::Pod;
use kube::api::Portforwarder;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::api::{Api, escape};
use crate::connection::Error;

#[derive(Debug, thiserror::Error)]
pub enum ForwardError {
    #[error("the port-forward failed: {0}")]
    Api(Error),
    #[error("the port-forward has no stream")]
    NoStream,
}

/// The port-forward ends when this is dropped.
pub struct PortForward<S> {
    stream: S,
    forwarder: Portforwarder,
}

impl Api {
    /// Why a port-forward failed arrives beside its stream, which may stay open. The future gives it.
    pub async fn port_forward(
        &self,
        pod: &str,
        port: u16,
    ) -> Result<
        (
            impl AsyncRead + AsyncWrite + Unpin + Send + use<>,
            impl Future<Output = Option<String>> + use<>,
        ),
        ForwardError,
    > {
        let pods = kube::Api::<Pod>::namespaced(self.client(), self.namespace());
        // A record names the original pods, and the client puts a name into the path as it is.
        let mut forwarder = (pods.portforward(&escape(pod), &[port]).await)
            .map_err(|error| ForwardError::Api(error.into()))?;
        let (stream, failure) = (forwarder.take_stream(port))
            .zip(forwarder.take_error(port))
            .ok_or(ForwardError::NoStream)?;
        Ok((PortForward { stream, forwarder }, failure))
    }
}

impl<S> Drop for PortForward<S> {
    fn drop(&mut self) {
        self.forwarder.abort();
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for PortForward<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for PortForward<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
