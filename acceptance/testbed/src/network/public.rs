//! The addresses of load balancers and gateways. The pods and the outside host both reach them.

use std::fs::File;
use std::net::IpAddr;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

use super::netlink::{self, Peer};
use super::{Subnet, host};

const BRIDGE: &str = "public";
const INTERFACE: &str = "eth0";
/// The host parts of the addresses.
const OWN: u8 = 1;
const OUTSIDE_HOST: u8 = 2;
const FOR_SERVERS: Range<u8> = 3..u8::MAX;

/// That of the outside host of the running testbed.
pub fn outside_address() -> Result<IpAddr> {
    let ipv6 = crate::own_address()?.is_ipv6();
    Ok(Subnet { ipv6 }.public_address(OUTSIDE_HOST))
}

pub(super) struct PublicNetwork {
    subnet: Subnet,
    unused: Mutex<Range<u8>>,
}

impl PublicNetwork {
    /// `outside` gets an address on it, and no route to anywhere else.
    pub fn start(subnet: Subnet, outside: &File) -> Result<Self> {
        let prefix_len = subnet.public_prefix_len();
        let peer = Peer {
            name: INTERFACE,
            mac: [2, 3, 0, 0, 0, OUTSIDE_HOST],
            namespace: outside,
        };
        netlink::add_bridge(BRIDGE, [2, 3, 0, 0, 0, OWN])?;
        netlink::add_address(BRIDGE, subnet.public_address(OWN), prefix_len)?;
        netlink::add_cable("outside", BRIDGE, peer)?;
        host::in_namespace(outside, || {
            netlink::set_up(INTERFACE)?;
            netlink::add_address(INTERFACE, subnet.public_address(OUTSIDE_HOST), prefix_len)
        })?;
        Ok(Self {
            subnet,
            unused: Mutex::new(FOR_SERVERS),
        })
    }

    /// One that was never given out before. Any process of the testbed can listen on it.
    pub fn new_address(&self) -> Result<IpAddr> {
        let mut unused = self.unused.lock().unwrap_or_else(PoisonError::into_inner);
        let number = unused.next().context("no public address is left")?;
        let address = self.subnet.public_address(number);
        netlink::add_address(BRIDGE, address, self.subnet.address_len())?;
        Ok(address)
    }
}
