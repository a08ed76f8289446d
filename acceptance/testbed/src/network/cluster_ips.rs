//! Serves the ClusterIP of a Service that maps a port to another number. Any other Service needs
//! none, since its name resolves to its pods.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::forwarding::Route;
use super::{BRIDGE, Subnet, netlink};
use crate::store::{self, Store};

pub(super) fn served_address(service: &Service) -> Option<IpAddr> {
    let spec = service.spec.as_ref()?;
    let mut ports = spec.ports.iter().flatten();
    let maps =
        ports.any(|it| matches!(it.target_port, Some(IntOrString::Int(to)) if to != it.port));
    spec.cluster_ip.as_ref().filter(|_| maps)?.parse().ok()
}

struct Listeners {
    subnet: Subnet,
    services: Store<Service>,
    slices: Store<EndpointSlice>,
    addresses: Vec<IpAddr>,
    tasks: BTreeMap<SocketAddr, JoinHandle<()>>,
}

pub(crate) fn serve(subnet: Subnet, services: Store<Service>, slices: Store<EndpointSlice>) {
    let mut listeners = Listeners {
        subnet,
        services,
        slices,
        addresses: Vec::new(),
        tasks: BTreeMap::new(),
    };
    tokio::spawn(async move {
        loop {
            if let Err(error) = listeners.catch_up().await {
                eprintln!("testbed: ClusterIPs: {error:#}");
            }
            if listeners.services.changed().await.is_err() {
                return;
            }
        }
    });
}

impl Listeners {
    async fn catch_up(&mut self) -> Result<()> {
        let mut wanted = Vec::new();
        for service in store::snapshot(&mut self.services) {
            let Some(address) = served_address(&service) else {
                continue;
            };
            if !self.addresses.contains(&address) {
                netlink::add_address(BRIDGE, address, self.subnet.address_len())?;
                self.addresses.push(address);
            }
            let ports = service.spec.as_ref().and_then(|it| it.ports.as_deref());
            for port in ports.unwrap_or_default() {
                let front = SocketAddr::new(address, port.port.try_into()?);
                wanted.push(front);
                if !self.tasks.contains_key(&front) {
                    let route = Route {
                        services: self.services.clone(),
                        slices: self.slices.clone(),
                        namespace: service.namespace().unwrap_or_default(),
                        service: service.name_any(),
                        port: front.port(),
                        ranges: |_| None,
                    };
                    let task = tokio::spawn(route.serve(TcpListener::bind(front).await?));
                    self.tasks.insert(front, task);
                }
            }
        }
        for (_, task) in self
            .tasks
            .extract_if(.., |front, _| !wanted.contains(front))
        {
            task.abort();
        }
        Ok(())
    }
}
