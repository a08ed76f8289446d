//! A pod's place on the network.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use anyhow::{Context, Result, anyhow};
use nix::sched::{CloneFlags, setns, unshare};
use tokio::sync::watch;

use super::netlink::{self, Peer};
use super::sides::Sides;
use super::{BRIDGE, Subnet, mac};

const INTERFACE: &str = "eth0";
/// The host parts of pod addresses. The gateway has 1.
const FOR_PODS: std::ops::Range<u16> = 2..u16::MAX;

/// Hands out addresses in rising order, so that a new pod has a new one.
#[derive(Default)]
struct Addresses {
    last: u16,
    in_use: BTreeSet<u16>,
    reserved: BTreeMap<String, u16>,
}

impl Addresses {
    fn take(&mut self, pod: &str) -> Option<u16> {
        let is_free = |number: &u16| !self.in_use.contains(number);
        let number = match self.reserved.get(pod) {
            Some(number) => Some(*number).filter(is_free)?,
            None => {
                let later = FOR_PODS.filter(|number| *number > self.last);
                let mut free = later.chain(FOR_PODS).filter(is_free);
                self.last =
                    free.find(|number| !self.reserved.values().any(|kept| kept == number))?;
                self.last
            }
        };
        self.reserved.remove(pod);
        self.in_use.insert(number);
        Some(number)
    }
}

#[derive(Clone)]
pub(crate) struct Network {
    pub subnet: Subnet,
    addresses: watch::Sender<Addresses>,
    sides: Arc<Mutex<Sides>>,
}

impl Network {
    pub fn start(subnet: Subnet) -> Result<Self> {
        let sides = netlink::add_bridge(BRIDGE, mac(1))
            .and_then(|()| netlink::add_address(BRIDGE, subnet.gateway(), subnet.prefix_len()))
            .and_then(|()| Sides::start())
            .context("cannot create a bridge: see \"Requirements\" in docs/testing.md")?;
        Ok(Self {
            subnet,
            addresses: watch::Sender::default(),
            sides: Arc::new(Mutex::new(sides)),
        })
    }

    pub fn partition(&self, nodes: &[String]) -> Result<()> {
        self.sides().partition(nodes)
    }

    pub fn heal(&self) -> Result<()> {
        self.sides().heal()
    }

    fn sides(&self) -> MutexGuard<'_, Sides> {
        self.sides.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reserve(&self, pod: String, address: IpAddr) -> Result<()> {
        let number = FOR_PODS
            .into_iter()
            .find(|number| self.subnet.address(*number) == address);
        let number = number.with_context(|| format!("{address} is no address for a pod"))?;
        self.addresses
            .send_modify(|addresses| _ = addresses.reserved.insert(pod, number));
        Ok(())
    }

    /// Waits if the pod's reserved address is still taken.
    pub async fn connect(&self, pod: &str, node: &str) -> Result<Host> {
        let namespace = new_namespace()?;
        let mut releases = self.addresses.subscribe();
        let mut taken = None;
        let number = loop {
            self.addresses.send_if_modified(|addresses| {
                taken = addresses.take(pod);
                false
            });
            match taken {
                Some(number) => break number,
                None => releases.changed().await?,
            }
        };
        let host = Host {
            network: self.clone(),
            number,
            namespace,
            unplugged: Once::new(),
        };
        let peer = Peer {
            name: INTERFACE,
            mac: mac(number),
            namespace: &host.namespace,
        };
        self.sides()
            .plug(host.cable(), node, peer)
            .context("cannot create a veth pair")?;
        host.inside(|| {
            netlink::set_up("lo")?;
            netlink::set_up(INTERFACE)?;
            netlink::add_address(INTERFACE, host.address(), self.subnet.prefix_len())?;
            netlink::add_route(
                self.subnet.first_service_address(),
                self.subnet.prefix_len(),
                self.subnet.gateway(),
            )?;
            netlink::add_route(
                self.subnet.public_address(0),
                self.subnet.public_prefix_len(),
                self.subnet.gateway(),
            )
        })?;
        Ok(host)
    }
}

/// A network namespace with one address on the bridge.
pub(crate) struct Host {
    network: Network,
    number: u16,
    namespace: File,
    unplugged: Once,
}

impl Host {
    pub fn address(&self) -> IpAddr {
        self.network.subnet.address(self.number)
    }

    /// Sockets and processes that `work` creates belong to this host.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        in_namespace(&self.namespace, work)
    }

    /// From now on no packet comes or goes, and the address is free.
    pub async fn unplug(self: Arc<Self>) {
        let _ = tokio::task::spawn_blocking(move || self.unplug_now()).await;
    }

    fn unplug_now(&self) {
        self.unplugged.call_once(|| {
            self.network.sides().forget(&self.cable());
            if let Err(error) = netlink::delete(&self.cable()) {
                eprintln!("testbed: cannot unplug {}: {error:#}", self.address());
            }
            self.network
                .addresses
                .send_modify(|addresses| _ = addresses.in_use.remove(&self.number));
        });
    }

    fn cable(&self) -> String {
        format!("pod{}", self.number)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.unplug_now();
    }
}

pub(super) fn new_namespace() -> Result<File> {
    on_own_thread(|| {
        unshare(CloneFlags::CLONE_NEWNET)?;
        Ok(File::open("/proc/thread-self/ns/net")?)
    })
}

pub(super) fn in_namespace<T: Send>(
    namespace: &File,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let runtime = tokio::runtime::Handle::current();
    on_own_thread(|| {
        setns(namespace, CloneFlags::CLONE_NEWNET)?;
        let _context = runtime.enter();
        work()
    })
}

/// A network namespace belongs to a thread, so one that changes it is never used again.
fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| scope.spawn(work).join())
        .map_err(|_| anyhow!("a thread panicked"))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_returns_only_by_reservation() {
        let mut addresses = Addresses::default();
        assert_eq!(addresses.take("a"), Some(2));
        addresses
            .reserved
            .extend([("b".into(), 2), ("c".into(), 3)]);
        assert_eq!(addresses.take("b"), None);
        addresses.in_use.remove(&2);
        assert_eq!(addresses.take("a"), Some(4));
        assert_eq!(addresses.take("b"), Some(2));
        assert_eq!(addresses.take("b"), Some(5));
    }
}
