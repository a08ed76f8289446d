//! Names and Services, for the pods and for the testbed's own command.

use std::fs::{self, File};
use std::net::{Ipv4Addr, ToSocketAddrs};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node;

use crate::control_plane::ControlPlane;
use crate::network::{Subnet, dns};
use crate::store::Store;
use crate::{paths, tools};

/// That of this container on the engine's network.
pub(crate) fn own_address() -> Result<Ipv4Addr> {
    let name = fs::read_to_string("/etc/hostname")?;
    let mut addresses = (name.trim(), 0).to_socket_addrs()?;
    let first = addresses.find_map(|it| it.ip().to_string().parse().ok());
    first.context("the container has no address")
}

pub(super) fn start(
    plane: &ControlPlane,
    address: Ipv4Addr,
    domain: &str,
    nodes: Store<Node>,
) -> Result<()> {
    let server = |address: Ipv4Addr, cache: &str| {
        format!(
            ".:53 {{
  bind {address}
  errors
  kubernetes {domain} in-addr.arpa {{
    kubeconfig {}
    ttl 30
  }}
  {cache}
}}
",
            paths::kubeconfig().display()
        )
    };
    // Pods get the cache and the time to live that kubeadm gives CoreDNS. The command gets no cache,
    // so that a test neither waits for it nor fills it.
    let corefile = server(address, "cache 30") + &server(Ipv4Addr::LOCALHOST, "");
    let file = paths::state("Corefile");
    fs::write(&file, corefile)?;
    plane.spawn(
        tools::COREDNS,
        "coredns",
        &[format!("-conf={}", file.display())],
    )?;
    dns::use_for_commands(Ipv4Addr::LOCALHOST.into(), domain)?;

    // kube-proxy rewrites a packet only once it has a route.
    let services = Subnet { ipv6: false }.service_range();
    let route = ["route", "add", services, "dev", "eth0"];
    let status = Command::new("ip").args(route).status()?;
    ensure!(status.success(), "cannot add a route to the Services");
    fs::write(paths::state("proxy.sh"), include_str!("proxy.sh"))?;
    tokio::spawn(run_proxy(nodes));
    Ok(())
}

/// It must go by the name of some node.
async fn run_proxy(mut nodes: Store<Node>) -> Result<()> {
    let first = nodes
        .wait_for(|all| !all.is_empty())
        .await?
        .keys()
        .next()
        .cloned();
    let log = File::create(paths::state("logs/kube-proxy.log"))?;
    tokio::process::Command::new("sh")
        .arg(paths::state("proxy.sh"))
        .args(first.map(|(_, name)| name))
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .status()
        .await?;
    Ok(())
}
