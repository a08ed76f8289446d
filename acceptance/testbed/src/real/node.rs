//! One node: a container with a kubelet.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use testcontainers::ImageExt;
use testcontainers::runners::AsyncRunner;

use super::engine::{self, Container, Site};
use super::registry;
use crate::{paths, storage};

/// What every node is told.
pub(super) struct Setting {
    pub site: Site,
    pub control: Ipv4Addr,
    pub domain: String,
}

pub(super) struct RealNode {
    name: String,
    pub pod_range: String,
    /// The pods of nodes on different sides cannot reach each other.
    pub side: usize,
    /// What keeps its allocatable memory down to what its object states.
    reserved_memory: u128,
    /// `None` until it first has power.
    container: Option<Container>,
    pub is_on: bool,
}

impl RealNode {
    pub fn new(node: &Node, pod_range: String) -> Result<Self> {
        let stated = (node.status.as_ref())
            .and_then(|status| storage::bytes(status.allocatable.as_ref()?.get("memory")?));
        let real = u128::from(nix::sys::sysinfo::sysinfo()?.ram_total());
        let node = Self {
            name: node.name_any(),
            pod_range,
            side: 0,
            reserved_memory: real.saturating_sub(stated.unwrap_or(real)),
            container: None,
            is_on: false,
        };
        fs::create_dir_all(node.folder())?;
        Ok(node)
    }

    fn folder(&self) -> PathBuf {
        paths::state("nodes").join(&self.name)
    }

    pub async fn start(&mut self, setting: &Setting) -> Result<()> {
        if std::mem::replace(&mut self.is_on, true) {
            return Ok(());
        }
        if let Some(container) = &self.container {
            return Ok(container.start().await?);
        }
        let command = ["sh", "-c", include_str!("node.sh"), "node.sh"];
        let mut request = setting.site.container(&self.name, &command);
        for (name, value) in [
            ("NODE", self.name.clone()),
            ("FOLDER", self.folder().display().to_string()),
            ("POD_RANGE", self.pod_range.clone()),
            ("RESERVED_MEMORY", self.reserved_memory.to_string()),
            ("CONTROL", setting.control.to_string()),
            ("REGISTRY_PORT", registry::PORT.to_string()),
            ("DOMAIN", setting.domain.clone()),
        ] {
            request = request.with_env_var(name, value);
        }
        let started = request.start().await;
        self.container = Some(started.with_context(|| format!("cannot start node {}", self.name))?);
        Ok(())
    }

    /// So that its dying processes close no connection, as in a power cut.
    pub async fn unplug(&self) -> Result<()> {
        match self.is_on {
            true => self.run("ip link set eth0 down").await,
            false => Ok(()),
        }
    }

    pub async fn kill(&mut self) -> Result<()> {
        self.is_on = false;
        match &self.container {
            Some(container) => Ok(container.stop_with_timeout(Some(0)).await?),
            None => Ok(()),
        }
    }

    /// The rules also hold after a restart.
    pub async fn drop_packets_from(&self, ranges: &[&str]) -> Result<()> {
        let rules: String = (ranges.iter().map(|it| format!("ip saddr {it} drop;"))).collect();
        let table = format!(
            "add table ip partition\nflush table ip partition\n\
             table ip partition {{ chain forward {{ type filter hook forward priority 0; {rules} }}; }}\n"
        );
        let file = self.folder().join("partition.nft");
        if fs::read_to_string(&file).is_ok_and(|present| present == table) {
            return Ok(());
        }
        fs::write(&file, table)?;
        match self.is_on {
            true => self.run(&format!("nft -f {}", file.display())).await,
            false => Ok(()),
        }
    }

    pub async fn run(&self, script: &str) -> Result<()> {
        let container = self.container.as_ref().filter(|_| self.is_on);
        let container = container.with_context(|| format!("node {} is off", self.name))?;
        engine::run(container, script).await
    }

    /// The end of what its start script and its kubelet have said.
    pub fn last_words(&self) -> String {
        crate::control_plane::last_lines(&self.folder().join("node.log"))
    }
}
