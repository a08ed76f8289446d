//! Stands in for a cloud's load balancers: one for each Service of type LoadBalancer.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{Api, Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use super::forwarding::Route;
use super::public::PublicNetwork;
use crate::store::{self, Store};

const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Balancers {
    client: Client,
    network: Arc<PublicNetwork>,
    services: Store<Service>,
    slices: Store<EndpointSlice>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_on: bool,
    /// By the Service's uid, so that one that is made again gets a new address.
    addresses: BTreeMap<String, IpAddr>,
    /// Each task owns its connections, which end with it.
    listeners: BTreeMap<SocketAddr, JoinHandle<()>>,
}

impl State {
    async fn close_all_but(&mut self, wanted: &[SocketAddr]) {
        let all = std::mem::take(&mut self.listeners);
        for (front, task) in all {
            if wanted.contains(&front) {
                self.listeners.insert(front, task);
            } else {
                task.abort();
                let _ = task.await;
            }
        }
    }
}

impl Balancers {
    /// They do nothing until [`Self::start`].
    pub async fn watch(client: &Client, network: Arc<PublicNetwork>) -> Result<Arc<Self>> {
        let balancers = Arc::new(Self {
            client: client.clone(),
            network,
            services: store::follow(client).await?,
            slices: store::follow(client).await?,
            state: Mutex::default(),
        });
        let (follower, mut news) = (balancers.clone(), balancers.services.clone());
        tokio::spawn(async move {
            while news.changed().await.is_ok() {
                while let Err(error) = follower.catch_up().await {
                    eprintln!("testbed: load balancers: {error:#}");
                    tokio::time::sleep(RETRY).await;
                }
            }
        });
        Ok(balancers)
    }

    pub async fn start(&self) -> Result<()> {
        self.state.lock().await.is_on = true;
        self.catch_up().await
    }

    pub async fn stop(&self) {
        let mut state = self.state.lock().await;
        state.is_on = false;
        state.close_all_but(&[]).await;
    }

    /// A Service's status names its address only once that is listening.
    async fn catch_up(&self) -> Result<()> {
        let mut state = self.state.lock().await;
        if !state.is_on {
            return Ok(());
        }
        let mut wanted = Vec::new();
        for service in store::snapshot(&mut self.services.clone()) {
            let Some(spec) = balanced(&service) else {
                continue;
            };
            let address = match state.addresses.entry(service.uid().unwrap_or_default()) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(self.network.new_address()?),
            };
            for port in spec.ports.iter().flatten() {
                let front = SocketAddr::new(address, port.port.try_into()?);
                wanted.push(front);
                if let Entry::Vacant(new) = state.listeners.entry(front) {
                    new.insert(self.listen(&service, front).await?);
                }
            }
            self.report(&service, address).await?;
        }
        state.close_all_but(&wanted).await;
        Ok(())
    }

    async fn listen(&self, service: &Service, front: SocketAddr) -> Result<JoinHandle<()>> {
        let listener = TcpListener::bind(front)
            .await
            .with_context(|| format!("cannot listen on {front}"))?;
        let route = Route {
            services: self.services.clone(),
            slices: self.slices.clone(),
            namespace: service.namespace().unwrap_or_default(),
            service: service.name_any(),
            port: front.port(),
            ranges: |spec| spec.load_balancer_source_ranges.as_deref(),
        };
        Ok(tokio::spawn(route.serve(listener)))
    }

    async fn report(&self, service: &Service, address: IpAddr) -> Result<()> {
        if ingress(service) == Some(address) {
            return Ok(());
        }
        let namespace = service.namespace().unwrap_or_default();
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": address}]}}});
        let written = Api::<Service>::namespaced(self.client.clone(), &namespace)
            .patch_status(
                &service.name_any(),
                &PatchParams::default(),
                &Patch::Merge(status),
            )
            .await;
        match written {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            other => Ok(other.map(drop)?),
        }
    }
}

fn balanced(service: &Service) -> Option<&ServiceSpec> {
    let spec = service.spec.as_ref();
    spec.filter(|spec| spec.type_.as_deref() == Some("LoadBalancer"))
}

/// The address in the Service's status.
pub(super) fn ingress(service: &Service) -> Option<IpAddr> {
    let balancer = service.status.as_ref()?.load_balancer.as_ref()?;
    balancer
        .ingress
        .as_ref()?
        .first()?
        .ip
        .as_ref()?
        .parse()
        .ok()
}
