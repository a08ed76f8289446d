//! Real nodes: containers with a kubelet, containerd, runc, CNI and kube-proxy each.
//!
//! One more container holds the control plane, CoreDNS, a registry and the testbed's command. All are
//! on an internal network of the engine, and share one volume for the testbed's files.

mod engine;
mod images;
mod launch;
mod node;
mod registry;
mod services;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Client, ResourceExt};
use nix::sys::signal::Signal;
use tokio::sync::{Mutex, MutexGuard};

use crate::control::{Container, Fault};
use crate::control_plane::ControlPlane;
use crate::store::{self, Store};
use engine::Site;
pub use launch::lack;
pub(crate) use launch::{build_images, launch};
use node::{RealNode, Setting};
pub(crate) use services::own_address;

/// Tells the supervisor the name of its testbed.
const SITE: &str = "REDISKUBE_TESTBED_SITE";
const PATIENCE: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(100);

pub(crate) struct RealNodes {
    client: Client,
    setting: Setting,
    subnet: String,
    objects: Store<Node>,
    /// One that was deleted stays, with no power, so that no pod range is given out twice.
    nodes: Mutex<BTreeMap<String, RealNode>>,
}

impl RealNodes {
    /// Returns once the nodes that exist are ready.
    pub async fn start(client: Client, plane: &ControlPlane, domain: &str) -> Result<Arc<Self>> {
        let site = Site {
            name: std::env::var(SITE)?,
        };
        let subnet = site.subnet(&engine::connect().await?).await?;
        let control = own_address()?;
        registry::start(control, &images::Images::current().folder()).await?;
        let objects = store::follow(&client).await?;
        services::start(plane, control, domain, objects.clone())?;
        let domain = domain.into();
        let nodes = Arc::new(Self {
            client,
            setting: Setting {
                site,
                control,
                domain,
            },
            subnet,
            objects,
            nodes: Mutex::default(),
        });
        nodes.catch_up().await?;
        let (follower, failures) = (nodes.clone(), plane.failures.clone());
        tokio::spawn(async move {
            let mut news = follower.objects.clone();
            while news.changed().await.is_ok() {
                if let Err(error) = follower.catch_up().await {
                    let _ = failures.send(error);
                }
            }
        });
        Ok(nodes)
    }

    /// Gives each new Node a container, unless it is stated not to be ready, and stops a deleted one.
    async fn catch_up(&self) -> Result<()> {
        let mut nodes = self.nodes.lock().await;
        let objects = store::snapshot(&mut self.objects.clone());
        let mut new = Vec::new();
        for object in &objects {
            if !nodes.contains_key(&object.name_any()) {
                let range = pod_range(&self.subnet, nodes.len())?;
                nodes.insert(object.name_any(), RealNode::new(object, range)?);
                new.extend((ready_condition(object) != Some(false)).then(|| object.name_any()));
            }
        }
        for (name, node) in nodes.iter_mut() {
            if node.is_on && !objects.iter().any(|it| it.name_any() == *name) {
                node.kill().await?;
            }
        }
        separate(&nodes).await?;
        self.power_on(&mut nodes, &new).await
    }

    async fn power_on(
        &self,
        nodes: &mut BTreeMap<String, RealNode>,
        names: &[String],
    ) -> Result<()> {
        let named = nodes.iter_mut().filter(|(name, _)| names.contains(name));
        try_join_all(named.map(async |(name, node)| {
            node.start(&self.setting).await?;
            let mut objects = self.objects.clone();
            let key = (String::new(), name.clone());
            let is_ready = objects.wait_for(|all| all.get(&key).is_none_or(|it| has_reported(it)));
            match tokio::time::timeout(PATIENCE, is_ready).await {
                Ok(_) => Ok(()),
                Err(_) => bail!("node {name} did not become ready:\n{}", node.last_words()),
            }
        }))
        .await
        .map(drop)
    }

    /// Returns once the nodes' addresses are silent and their processes dead.
    async fn stop_nodes(&self, names: &[String]) -> Result<()> {
        let mut nodes = self.named(names).await?;
        let is_named = |name: &String| names.contains(name);
        let named = nodes.iter().filter(|(name, _)| is_named(name));
        try_join_all(named.map(|(_, node)| node.unplug())).await?;
        let named = nodes.iter_mut().filter(|(name, _)| is_named(name));
        try_join_all(named.map(|(_, node)| node.kill())).await?;
        Ok(())
    }

    /// Returns once no pod's status is from before the power cut, so that "ready" can be believed.
    async fn start_nodes(&self, names: &[String]) -> Result<()> {
        let mut nodes = self.named(names).await?;
        let was_off = |pod: &Pod| {
            let name = pod.spec.as_ref().and_then(|it| it.node_name.as_ref());
            name.is_some_and(|it| names.contains(it) && !nodes[it].is_on)
        };
        let pods = Api::<Pod>::all(self.client.clone());
        let mut stale = pods.list(&Default::default()).await?.items;
        stale.retain(|pod| was_off(pod) && crate::agent::is_ready(pod));
        self.power_on(&mut nodes, names).await?;
        let reported = async {
            while !stale.is_empty() {
                tokio::time::sleep(POLL).await;
                let now = pods.list(&Default::default()).await?.items;
                stale.retain(|old| {
                    now.iter()
                        .any(|it| it.uid() == old.uid() && it.status == old.status)
                });
            }
            Ok(())
        };
        let reported = tokio::time::timeout(PATIENCE, reported).await;
        reported.context("the nodes did not report on their pods")?
    }

    pub async fn cause(&self, fault: Fault) -> Result<()> {
        match fault {
            Fault::StopNodes(names) => self.stop_nodes(&names).await,
            Fault::StartNodes(names) => self.start_nodes(&names).await,
            Fault::PowerCycle => {
                let running = self.running().await;
                self.stop_nodes(&running).await?;
                self.start_nodes(&running).await
            }
            Fault::Partition(names) => self.partition(&names).await,
            Fault::Heal => self.heal().await,
            Fault::Freeze(container) => self.signal(&container, Signal::SIGSTOP).await,
            Fault::Thaw(container) => self.signal(&container, Signal::SIGCONT).await,
            Fault::Kill(container) => self.signal(&container, Signal::SIGKILL).await,
            Fault::ReserveAddress { .. } => bail!("on real nodes, CNI chooses the addresses"),
            // The kubelet and CoreDNS have their real delays.
            Fault::LagMounts(_) | Fault::CacheDns(_) => Ok(()),
            Fault::DropDnsQuestions { .. } => {
                bail!("on real nodes, CoreDNS answers every question")
            }
        }
    }

    async fn running(&self) -> Vec<String> {
        let nodes = self.nodes.lock().await;
        let on = nodes.iter().filter(|(_, node)| node.is_on);
        on.map(|(name, _)| name.clone()).collect()
    }

    async fn partition(&self, names: &[String]) -> Result<()> {
        let mut nodes = self.named(names).await?;
        let side = nodes.values().map(|it| it.side).max().unwrap_or(0) + 1;
        for (_, node) in nodes.iter_mut().filter(|(name, _)| names.contains(name)) {
            node.side = side;
        }
        separate(&nodes).await
    }

    async fn heal(&self) -> Result<()> {
        let mut nodes = self.nodes.lock().await;
        nodes.values_mut().for_each(|node| node.side = 0);
        separate(&nodes).await
    }

    /// To every process of the container. After SIGKILL it returns once the container is dead.
    async fn signal(&self, container: &Container, signal: Signal) -> Result<()> {
        let found = Api::<Pod>::namespaced(self.client.clone(), &container.namespace)
            .get(&container.pod)
            .await?;
        let statuses = found.status.and_then(|it| it.container_statuses);
        let status = statuses
            .into_iter()
            .flatten()
            .find(|it| it.name == container.name);
        let id = status.and_then(|it| Some(it.container_id?.rsplit_once('/')?.1.to_owned()));
        let (id, node) = id
            .zip(found.spec.and_then(|it| it.node_name))
            .with_context(|| container.is_not_running())?;
        let mut script = format!("ctr -n k8s.io task kill --all --signal {signal} {id}");
        if signal == Signal::SIGKILL {
            script += &format!(
                "; while ctr -n k8s.io task list | grep -q '^{id}.*RUNNING'; do sleep 0.05; done"
            );
        }
        let names = [node];
        self.named(&names).await?[&names[0]].run(&script).await
    }

    /// Fails on a name that no node has.
    async fn named(&self, names: &[String]) -> Result<MutexGuard<'_, BTreeMap<String, RealNode>>> {
        let nodes = self.nodes.lock().await;
        if let Some(name) = names.iter().find(|name| !nodes.contains_key(*name)) {
            let known: Vec<_> = nodes.keys().map(String::as_str).collect();
            bail!(
                "there is no node {name}; the nodes include {}",
                known.join(", ")
            );
        }
        Ok(nodes)
    }
}

async fn separate(nodes: &BTreeMap<String, RealNode>) -> Result<()> {
    try_join_all(nodes.values().map(async |node| {
        let beyond = nodes.values().filter(|other| other.side != node.side);
        let ranges: Vec<&str> = beyond.map(|it| it.pod_range.as_str()).collect();
        node.drop_packets_from(&ranges).await
    }))
    .await
    .map(drop)
}

fn ready_condition(node: &Node) -> Option<bool> {
    let mut conditions = node.status.as_ref()?.conditions.iter().flatten();
    Some(conditions.find(|it| it.type_ == "Ready")?.status == "True")
}

/// A scenario's nodes are ready by their file's word, before any kubelet runs.
fn has_reported(node: &Node) -> bool {
    let info = node.status.as_ref().and_then(|it| it.node_info.as_ref());
    info.is_some_and(|it| !it.boot_id.is_empty()) && ready_condition(node) == Some(true)
}

/// The engine drops packets with addresses from outside its network, so the pods' are inside. The
/// first 256 are left to the containers.
fn pod_range(subnet: &str, number: usize) -> Result<String> {
    const PREFIX: u32 = 25;
    let (first, prefix) = subnet.split_once('/').context("a subnet has a prefix")?;
    let (first, prefix): (Ipv4Addr, u32) = (first.parse()?, prefix.parse()?);
    let offset = 256 + (u32::try_from(number)? << (32 - PREFIX));
    ensure!(
        offset >> (32 - prefix) == 0,
        "the engine's network, {subnet}, has no room for the pods of {} nodes",
        number + 1
    );
    let start = Ipv4Addr::from_bits(first.to_bits() + offset);
    Ok(format!("{start}/{PREFIX}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pod_ranges_lie_within_the_engines_network() {
        let range = |number| pod_range("192.168.16.0/20", number).ok();
        assert_eq!(range(0).as_deref(), Some("192.168.17.0/25"));
        assert_eq!(range(29).as_deref(), Some("192.168.31.128/25"));
        assert_eq!(range(30), None);
    }
}
