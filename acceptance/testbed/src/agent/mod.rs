//! Stands in for the kubelet of every node. It knows nothing of Redis or of the provider.

mod container;
mod env;
mod freezer;
mod image;
mod nodes;
mod probe;
mod process;
mod resize;
mod sandbox;
mod server;
mod sources;
mod state;
mod status;
mod support;
mod volumes;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, Service};
use kube::{Client, ResourceExt};
use nix::sys::signal::Signal;
use tokio::sync::{OnceCell, watch};

use crate::control::{Container, Fault};
use crate::network::dns::{self, Dns};
use crate::network::{Network, Outside, Subnet, cluster_ips};
use crate::store::{self, Store};
use nodes::Power;
use process::Process;
pub(crate) use status::is_ready;
use volumes::Lag;
use worker::Worker;

pub(crate) struct Agent {
    client: Client,
    network: Network,
    domain: String,
    dns: Arc<Dns>,
    outside: OnceCell<Outside>,
    power: Power,
    mount_lag: Lag,
    secrets: Store<Secret>,
    config_maps: Store<ConfigMap>,
    services: Store<Service>,
    /// By pod uid. One stays until its pod is gone and its processes have ended.
    workers: watch::Sender<BTreeMap<String, Arc<Worker>>>,
}

impl Agent {
    pub async fn start(client: Client, subnet: Subnet, domain: &str) -> Result<Arc<Self>> {
        let network = Network::start(subnet)?;
        image::prepare()?;
        let services = store::follow(&client).await?;
        let slices = store::follow(&client).await?;
        cluster_ips::serve(subnet, services.clone(), slices.clone());
        let dns = Dns::start(subnet.gateway(), domain, services.clone(), slices).await?;
        dns::use_for_commands(subnet.gateway(), domain)?;
        let agent = Arc::new(Self {
            network,
            domain: domain.into(),
            dns,
            outside: OnceCell::new(),
            power: nodes::start(&client, subnet.gateway()).await?,
            mount_lag: Lag::default(),
            secrets: store::follow(&client).await?,
            config_maps: store::follow(&client).await?,
            services,
            workers: watch::Sender::default(),
            client,
        });
        server::start(agent.clone()).await?;
        tokio::spawn(agent.clone().dispatch(store::follow(&agent.client).await?));
        Ok(agent)
    }

    /// It is made on first use, since few tests need it.
    pub async fn outside(&self) -> Result<&Outside> {
        let start = || Outside::start(&self.client, self.network.subnet, self.dns.clone());
        self.outside.get_or_try_init(start).await
    }

    /// Returns once the nodes' addresses are silent and their processes dead.
    async fn stop_nodes(&self, names: &[String]) -> Result<()> {
        self.power.switch(names, false).await?;
        for worker in self
            .all_workers()
            .iter()
            .filter(|worker| names.contains(&worker.node))
        {
            worker.when(|state| !state.powered).await;
        }
        Ok(())
    }

    /// Returns once no pod's status is from before the power cut, so that "ready" can be believed.
    async fn start_nodes(&self, names: &[String]) -> Result<()> {
        let was_stopped =
            |worker: &Arc<Worker>| names.contains(&worker.node) && !self.power.is_on(&worker.node);
        let stopped: Vec<_> = self.all_workers().into_iter().filter(was_stopped).collect();
        let reports = stopped
            .iter()
            .filter(|worker| !worker.is_placeholder())
            .map(|worker| {
                let before = worker.pod();
                until(&worker.observed, move |seen| {
                    seen.is_gone || !status::is_ready(&before) || seen.pod.status != before.status
                })
            });
        let reports = futures::future::join_all(reports);
        self.power.switch(names, true).await?;
        let limit = Duration::from_secs(60);
        tokio::time::timeout(limit, reports)
            .await
            .map(drop)
            .context("the nodes did not report on their pods")
    }

    pub async fn cause(&self, fault: Fault) -> Result<()> {
        match fault {
            Fault::StopNodes(names) => self.stop_nodes(&names).await,
            Fault::StartNodes(names) => self.start_nodes(&names).await,
            Fault::PowerCycle => {
                let running = self.power.running();
                self.stop_nodes(&running).await?;
                self.start_nodes(&running).await
            }
            Fault::Partition(nodes) => {
                self.power.check_names(&nodes).await?;
                self.network.partition(&nodes)
            }
            Fault::Heal => self.network.heal(),
            Fault::Freeze(container) => self.process(&container)?.freeze().await,
            Fault::Thaw(container) => self.process(&container)?.thaw(),
            Fault::Kill(container) => {
                let process = self.process(&container)?;
                process.signal(Signal::SIGKILL);
                process.wait().await;
                Ok(())
            }
            Fault::ReserveAddress {
                namespace,
                pod,
                address,
            } => self.network.reserve(format!("{namespace}/{pod}"), address),
            Fault::LagMounts(longest) => {
                self.mount_lag.set(longest);
                Ok(())
            }
            Fault::CacheDns(lifetime) => {
                self.dns.cache_for(lifetime);
                Ok(())
            }
            Fault::DropDnsQuestions { one_in } => {
                self.dns.drop_questions(one_in);
                Ok(())
            }
        }
    }

    fn all_workers(&self) -> Vec<Arc<Worker>> {
        self.workers.borrow().values().cloned().collect()
    }

    fn worker(&self, namespace: &str, pod: &str) -> Result<Arc<Worker>> {
        let mut workers = self.all_workers().into_iter();
        workers
            .find(|worker| worker.namespace == namespace && worker.name == pod && !worker.is_gone())
            .with_context(|| format!("no node has the pod {namespace}/{pod}"))
    }

    fn process(&self, container: &Container) -> Result<Arc<Process>> {
        let worker = self.worker(&container.namespace, &container.pod)?;
        worker
            .process(&container.name)
            .with_context(|| container.is_not_running())
    }

    /// Gives each bound pod a worker, and each worker the news of its pod.
    async fn dispatch(self: Arc<Self>, mut pods: Store<Pod>) {
        loop {
            let mut bound: BTreeMap<_, _> = store::snapshot(&mut pods)
                .into_iter()
                .filter(|pod| {
                    pod.spec
                        .as_ref()
                        .is_some_and(|spec| spec.node_name.is_some())
                })
                .filter_map(|pod| Some((pod.uid()?, pod)))
                .collect();
            for worker in self.all_workers() {
                worker.observe(bound.remove(&worker.uid));
            }
            for (uid, pod) in bound {
                let worker = Arc::new(Worker::new(self.clone(), pod));
                self.workers
                    .send_modify(|workers| _ = workers.insert(uid.clone(), worker.clone()));
                tokio::spawn(async move {
                    worker.run().await;
                    worker
                        .agent
                        .workers
                        .send_modify(|workers| _ = workers.remove(&uid));
                });
            }
            if pods.changed().await.is_err() {
                return;
            }
        }
    }

    /// Waits before something that lacked a Secret, a ConfigMap or a volume is tried again.
    async fn pause_before_retry(&self) {
        let (mut secrets, mut config_maps) = (self.secrets.clone(), self.config_maps.clone());
        secrets.mark_unchanged();
        config_maps.mark_unchanged();
        tokio::select! {
            _ = secrets.changed() => {}
            _ = config_maps.changed() => {}
            () = tokio::time::sleep(Duration::from_secs(1)) => {}
        }
    }
}

/// Waits until a watched value passes a test.
async fn until<T>(watched: &watch::Sender<T>, test: impl FnMut(&T) -> bool) {
    // The borrowed sender keeps the channel open, so this cannot fail.
    let _ = watched.subscribe().wait_for(test).await;
}
