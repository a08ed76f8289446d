//! The testbed's stand-in for a cloud's load balancers.

use std::net::IpAddr;

use rediskube_testbed::control::OutsideOrder;

use crate::{Testbed, wait_for};

/// They go on running when this is dropped.
pub struct LoadBalancers<'a> {
    bed: &'a Testbed,
}

impl Testbed {
    /// Starts them. Until then, Services of type LoadBalancer stay pending.
    #[track_caller]
    pub fn load_balancers(&self) -> LoadBalancers<'_> {
        let balancers = LoadBalancers { bed: self };
        balancers.start();
        balancers
    }
}

impl LoadBalancers<'_> {
    /// Cuts every connection and refuses new ones. Services keep their addresses and names, and new
    /// ones stay pending.
    #[track_caller]
    pub fn stop(&self) {
        self.bed.order_outside(OutsideOrder::StopLoadBalancers);
    }

    #[track_caller]
    pub fn start(&self) {
        self.bed.order_outside(OutsideOrder::StartLoadBalancers);
    }

    /// Waits until the Service, `NAME` or `NAMESPACE/NAME`, has an address.
    #[track_caller]
    pub fn address(&self, service: &str) -> IpAddr {
        wait_for(&format!("a load balancer for {service}"), || {
            let service = self.bed.core_object("services", service);
            let ingress = &service["status"]["loadBalancer"]["ingress"][0];
            ingress["ip"].as_str()?.parse().ok()
        })
    }
}
