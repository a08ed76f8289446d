//! One bridged network with no route out, and a network namespace on it for each pod.

mod balancers;
pub(crate) mod cluster_ips;
pub(crate) mod dns;
mod endpoints;
mod forwarding;
mod host;
mod netlink;
mod outside;
mod public;
mod sides;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result};

pub(crate) use host::{Host, Network};
pub(crate) use outside::Outside;
pub use public::outside_address;

/// The gateway's bridge. Pods are on the bridges of [`sides`].
const BRIDGE: &str = "pods";

/// The ClusterIP of the Service `kubernetes` on real nodes: the first of [`Subnet::service_range`].
pub(crate) const API_SERVICE: &str = "10.96.0.1";

/// The addresses of a testbed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Subnet {
    pub ipv6: bool,
}

impl Subnet {
    /// The testbed's own address: its DNS server, and every node.
    pub fn gateway(self) -> IpAddr {
        self.address(1)
    }

    /// Services get addresses from here. Only those of [`cluster_ips`] answer.
    pub fn service_range(self) -> &'static str {
        if self.ipv6 {
            "fd00:10:96::/112"
        } else {
            "10.96.0.0/16"
        }
    }

    fn first_service_address(self) -> IpAddr {
        match self.ipv6 {
            true => Ipv6Addr::new(0xfd00, 0x10, 0x96, 0, 0, 0, 0, 0).into(),
            false => Ipv4Addr::new(10, 96, 0, 0).into(),
        }
    }

    fn address(self, host: u16) -> IpAddr {
        let [high, low] = host.to_be_bytes();
        match self.ipv6 {
            true => Ipv6Addr::new(0xfd00, 0x10, 0x244, 0, 0, 0, 0, host).into(),
            false => Ipv4Addr::new(10, 244, high, low).into(),
        }
    }

    fn prefix_len(self) -> u8 {
        if self.ipv6 { 112 } else { 16 }
    }

    /// An address that the outside host reaches too, from the ranges that are kept for examples.
    fn public_address(self, host: u8) -> IpAddr {
        match self.ipv6 {
            true => Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, host.into()).into(),
            false => Ipv4Addr::new(198, 51, 100, host).into(),
        }
    }

    fn public_prefix_len(self) -> u8 {
        self.address_len() - 8
    }

    fn address_len(self) -> u8 {
        if self.ipv6 { 128 } else { 32 }
    }
}

/// It follows from the IP address, so that neighbours' caches stay right when that is reused.
fn mac(host: u16) -> [u8; 6] {
    let [high, low] = host.to_be_bytes();
    [2, 0, 10, 244, high, low]
}

pub(crate) fn start_loopback() -> Result<()> {
    netlink::set_up("lo").context("cannot bring up the loopback interface")
}
