//! Passes connections on to a Service's ready endpoints.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use rand::seq::IndexedRandom;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::endpoints;
use crate::store::{self, Store};

/// A pod that has lost power answers nothing.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// One port of one Service. Each new connection goes by the objects as they are then.
pub(super) struct Route {
    pub services: Store<Service>,
    pub slices: Store<EndpointSlice>,
    pub namespace: String,
    pub service: String,
    pub port: u16,
    /// The sources that it admits. None is all.
    pub ranges: fn(&ServiceSpec) -> Option<&[String]>,
}

impl Route {
    pub async fn serve(self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            if let Ok((client, source)) = listener.accept().await
                && let Some(target) = self.target_for(source.ip())
            {
                connections.spawn(forward(client, target));
            }
            while connections.try_join_next().is_some() {}
        }
    }

    fn target_for(&self, source: IpAddr) -> Option<SocketAddr> {
        let service = store::find(&self.services, &self.namespace, &self.service)?;
        let spec = service.spec.as_ref()?;
        if !admits((self.ranges)(spec).unwrap_or_default(), source) {
            return None;
        }
        let mut ports = spec.ports.iter().flatten();
        let port = ports.find(|port| port.port == i32::from(self.port))?;
        let name = port.name.as_deref().unwrap_or_default();
        let slices = self.slices.borrow();
        let targets: Vec<_> = endpoints::slices_of(&slices, &self.namespace, &self.service)
            .flat_map(|slice| endpoints::ready_targets(slice, name))
            .collect();
        targets.choose(&mut rand::rng()).copied()
    }
}

async fn forward(mut client: TcpStream, target: SocketAddr) -> std::io::Result<()> {
    let mut server = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(target)).await??;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server)
        .await
        .map(drop)
}

fn admits(ranges: &[String], source: IpAddr) -> bool {
    let holds_source = |range: &String| {
        let (first, prefix_len) = range.trim().split_once('/')?;
        let shared_bits = match (first.parse().ok()?, source) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return None,
        };
        Some(shared_bits >= prefix_len.parse::<u32>().ok()?)
    };
    ranges.is_empty() || ranges.iter().any(|range| holds_source(range) == Some(true))
}
