//! What lies outside Kubernetes: a host with no route to the pods, and its ways in.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use anyhow::{Context, Result};
use kube::Client;
use tokio::net::UdpSocket;

use super::balancers::Balancers;
use super::dns::Dns;
use super::public::PublicNetwork;
use super::{Subnet, host, netlink};
use crate::control::OutsideOrder;
use crate::paths;

pub(crate) struct Outside {
    /// [`paths::outside_namespace`] links to this descriptor.
    _namespace: File,
    network: Arc<PublicNetwork>,
    dns: Arc<Dns>,
    balancers: Arc<Balancers>,
}

impl Outside {
    pub async fn start(client: &Client, subnet: Subnet, dns: Arc<Dns>) -> Result<Self> {
        let namespace = host::new_namespace()?;
        let network = PublicNetwork::start(subnet, &namespace)
            .map(Arc::new)
            .context("cannot connect the outside host")?;
        // The host shares `resolv.conf` with the testbed's commands, so it gets a resolver of its
        // own at the address in that file.
        let resolver = host::in_namespace(&namespace, || {
            netlink::set_up("lo")?;
            netlink::add_address("lo", subnet.gateway(), subnet.address_len())?;
            let socket = std::net::UdpSocket::bind((subnet.gateway(), 53))?;
            socket.set_nonblocking(true)?;
            Ok(UdpSocket::from_std(socket)?)
        })?;
        dns.serve_outside(resolver);
        let descriptor = format!("/proc/{}/fd/{}", std::process::id(), namespace.as_raw_fd());
        std::os::unix::fs::symlink(descriptor, paths::outside_namespace())?;
        Ok(Self {
            _namespace: namespace,
            balancers: Balancers::watch(client, network.clone()).await?,
            network,
            dns,
        })
    }

    pub async fn obey(&self, order: OutsideOrder) -> Result<()> {
        match order {
            OutsideOrder::Connect => {}
            OutsideOrder::StartLoadBalancers => self.balancers.start().await?,
            OutsideOrder::StopLoadBalancers => self.balancers.stop().await,
            OutsideOrder::Publish { domain } => {
                self.dns.publish(&domain, self.network.new_address()?);
            }
        }
        Ok(())
    }
}
