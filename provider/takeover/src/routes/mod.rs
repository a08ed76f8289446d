//! The ways in which clients reach the original pods, and what becomes of each.

mod haproxy;
mod mentions;
mod neighbours;
mod selecting;
mod service;
#[cfg(test)]
mod tests;
mod unselecting;

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use rediskube_kubernetes::api::{Api, unless_forbidden};
use rediskube_kubernetes::connection::Error;
use rediskube_kubernetes::object::name_of;
use rediskube_model::cluster::Mode;
use rediskube_model::layout::Role;
use rediskube_model::survey::When;
use rediskube_model::takeover::KeptService;

use crate::pods::spec_of;
use crate::probe::Probe;
use crate::sources::Sources;
use service::ServiceWithoutStatus;

/// An original server.
pub struct Server<'a> {
    pod: &'a Pod,
    port: u16,
    role: Role,
}

impl<'a> Server<'a> {
    pub fn of(probe: &Probe<'a>) -> Self {
        Self {
            pod: probe.listener.pod,
            port: probe.listener.port,
            role: probe.role(),
        }
    }
}

/// An original workload, and all that may lead to it.
pub struct Routes<'a> {
    /// That of the cluster that replaces it.
    name: &'a str,
    namespace: &'a str,
    /// The Kubernetes cluster's own.
    domain: &'a str,
    mode: Mode,
    servers: Vec<Server<'a>>,
    /// The other pods of the namespace that we do not manage.
    neighbours: Vec<&'a Pod>,
    services: Vec<ServiceWithoutStatus>,
    /// The `ExternalName` Services of other namespaces.
    distant: Vec<ServiceWithoutStatus>,
    /// `None` where we may not list them.
    slices: Option<Vec<EndpointSlice>>,
    /// What the neighbours refer to.
    sources: Sources,
}

#[derive(Default)]
struct Kept {
    services: Vec<KeptService>,
    losses: Vec<String>,
}

impl<'a> Routes<'a> {
    /// `pods` are all those of the namespace that may be original.
    pub async fn read(
        api: &'a Api,
        (name, domain): (&'a str, &'a str),
        mode: Mode,
        servers: Vec<Server<'a>>,
        pods: &'a [Pod],
    ) -> Result<Self, Error> {
        let is_original = |pod: &Pod| servers.iter().any(|it| name_of(it.pod) == name_of(pod));
        let neighbours = Vec::from_iter(pods.iter().filter(|pod| !is_original(pod)));
        let (services, slices) =
            tokio::try_join!(api.of::<ServiceWithoutStatus>().list(""), async {
                unless_forbidden(api.of::<EndpointSlice>().list("").await)
            })?;
        let mut routes = Self {
            name,
            namespace: api.namespace(),
            domain,
            mode,
            servers,
            neighbours,
            services,
            distant: Vec::new(),
            slices,
            sources: Sources::default(),
        };
        let proxies = routes.neighbours.iter().filter(|pod| routes.is_proxy(pod));
        routes.sources = Sources::of(api, &Vec::from_iter(proxies.map(|pod| spec_of(pod)))).await?;
        Ok(routes)
    }

    /// Adds what only a plan's notes need, and costs too much for a list of workloads. It reads no
    /// application's Secrets.
    pub async fn look_further(&mut self, api: &Api) -> Result<(), Error> {
        let is_distant = |service: &ServiceWithoutStatus| {
            service.external_name().is_some()
                && service.metadata.namespace.as_deref() != Some(api.namespace())
        };
        let everywhere = api.widest();
        let all = everywhere.of::<ServiceWithoutStatus>();
        let distant = all.scan(|service| Some(service).filter(is_distant)).await;
        self.distant = unless_forbidden(distant)?.unwrap_or_default();
        self.sources.add_config_maps(api, &self.neighbours).await
    }

    /// Whether a Service has the cluster's name.
    pub fn has_namesake(&self) -> bool {
        self.services.iter().any(|it| it.name() == self.name)
    }

    /// The Services to keep, and what may be lost. `has_proxy` is whether the new members get one
    /// in Sentinel mode.
    pub fn outcome(&self, has_proxy: bool) -> (Vec<KeptService>, Vec<(When, String)>) {
        let neighbours = self.naming_neighbours();
        let [with, without] = [true, false].map(|it| self.judge(&neighbours, it));
        let services = if has_proxy {
            with.services
        } else {
            without.services
        };
        let (with, without) = (with.losses, without.losses);
        let mut seen = BTreeSet::new();
        let all = with.iter().chain(&without).filter(|it| seen.insert(*it));
        let when = |loss| match (with.contains(loss), without.contains(loss)) {
            (true, false) => When::WithProxy,
            (false, true) => When::WithoutProxy,
            _ => When::Always,
        };
        (
            services,
            all.map(|loss| (when(loss), loss.clone())).collect(),
        )
    }

    fn judge(&self, neighbours: &[neighbours::Neighbour], has_proxy: bool) -> Kept {
        let mut kept = Kept::default();
        self.keep_selecting(neighbours, has_proxy, &mut kept);
        self.keep_neighbours(neighbours, has_proxy, &mut kept);
        self.keep_unselecting(has_proxy, &mut kept);
        kept
    }

    /// The component of the new pods that takes every command, as an original primary does.
    fn writable_component(&self, has_proxy: bool) -> Option<&'static str> {
        match self.mode {
            Mode::Sentinel => has_proxy.then_some("proxy"),
            Mode::Cluster | Mode::Standalone => Some("data"),
        }
    }
}
