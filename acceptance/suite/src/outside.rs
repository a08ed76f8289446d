//! A host outside Kubernetes. It reaches load balancers and gateways, and has no route to the pods.

use std::fs::File;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;

use nix::sched::{CloneFlags, setns};
use redis::{ConnectionLike, RedisResult};
use rediskube_testbed::control::{Order, OutsideOrder};

use crate::{Endpoint, Testbed, Writer, needs_stand_in, paths};

#[derive(Clone)]
pub struct Outside {
    namespace: Arc<File>,
}

impl Testbed {
    /// Every call gives the same host.
    #[track_caller]
    pub fn outside(&self) -> Outside {
        self.order_outside(OutsideOrder::Connect);
        let namespace = File::open(paths::outside_namespace()).expect("the outside host");
        Outside {
            namespace: Arc::new(namespace),
        }
    }

    #[track_caller]
    pub(crate) fn order_outside(&self, order: OutsideOrder) {
        needs_stand_in("have a network outside Kubernetes");
        self.order(Order::Outside(order));
    }
}

impl Outside {
    /// The sockets, threads and processes that `work` starts are on this host, and stay there.
    /// It cannot use the [`Testbed`], since the API server is out of reach.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let _visit = self.enter();
        work()
    }

    /// The source address that a load balancer sees.
    pub fn address(&self) -> IpAddr {
        rediskube_testbed::outside_address().expect("the outside host's address")
    }

    /// What the name resolves to there. The names of Services resolve to nothing.
    pub fn resolve(&self, name: &str) -> Option<IpAddr> {
        self.run(|| Some((name, 0).to_socket_addrs().ok()?.next()?.ip()))
    }

    /// A plain client that keeps writing.
    #[track_caller]
    pub fn writer(&self, endpoint: &Endpoint) -> Writer {
        let endpoint = endpoint.clone();
        self.start_writer(move || Ok(Box::new(endpoint.connect()?)))
    }

    /// A cluster client that keeps writing. With TLS, it sends and verifies each member's own name.
    #[track_caller]
    pub fn cluster_writer(&self, seed: &Endpoint) -> Writer {
        let seed = seed.clone();
        self.start_writer(move || Ok(Box::new(seed.connect_cluster()?)))
    }

    /// As [`Writer::start`], on this host.
    #[track_caller]
    pub fn start_writer(
        &self,
        connect: impl Fn() -> RedisResult<Box<dyn ConnectionLike>> + Send + Sync + 'static,
    ) -> Writer {
        let _visit = self.enter();
        let mut writer = Writer::start(connect);
        writer.outside = Some(self.clone());
        writer
    }

    pub(crate) fn enter(&self) -> Visit {
        let home = File::open("/proc/thread-self/ns/net").expect("the thread's network");
        setns(&*self.namespace, CloneFlags::CLONE_NEWNET).expect("a way to the outside host");
        Visit { home }
    }
}

/// The thread is on the outside host until this is dropped.
pub(crate) struct Visit {
    home: File,
}

impl Drop for Visit {
    fn drop(&mut self) {
        setns(&self.home, CloneFlags::CLONE_NEWNET).expect("a way back from the outside host");
    }
}
