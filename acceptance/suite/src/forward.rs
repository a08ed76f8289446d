//! A port on loopback that leads to a pod, as with `kubectl port-forward`, which the stand-in refuses.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::Testbed;

const BUFFER_BYTES: usize = 1 << 16;

/// Dropping it ends its connections.
pub struct Forward {
    pub port: u16,
    _server: JoinSet<()>,
}

impl Testbed {
    /// Each connection gets a port-forward of the API server, over WebSocket as the provider's are.
    pub fn forward(&self, pod: &str, port: u16) -> Forward {
        let (pods, pod) = (Api::namespaced(self.client(), "default"), pod.to_owned());
        self.block_on(async {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
            let listener = listener.expect("a free port");
            let address = listener.local_addr().expect("an address");
            let mut server = JoinSet::new();
            server.spawn(async move {
                let mut connections = JoinSet::new();
                while let Ok((client, _)) = listener.accept().await {
                    connections.spawn(serve(client, pods.clone(), pod.clone(), port));
                }
            });
            Forward {
                port: address.port(),
                _server: server,
            }
        })
    }
}

async fn serve(mut client: TcpStream, pods: Api<Pod>, pod: String, port: u16) -> Result<()> {
    client.set_nodelay(true)?;
    let mut forwarder = pods.portforward(&pod, &[port]).await?;
    let mut server = forwarder.take_stream(port).context("no stream")?;
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_BYTES, BUFFER_BYTES)
        .await?;
    Ok(())
}
