//! The third stage: starts everything in order, and ends when the command or a server does.

use std::io::Write;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use kube::Client;

use crate::agent::Agent;
use crate::control::{self, Order};
use crate::control_plane::ControlPlane;
use crate::network::{self, Subnet};
use crate::options::{Launch, Options};
use crate::real::{self, RealNodes};
use crate::{daemon, environment, isolation, paths, pki, scenario, storage, tools};

pub(crate) fn supervise(launch: &Launch) -> Result<i32> {
    let runtime = tokio::runtime::Runtime::new()?;
    let (failures, mut failed) = tokio::sync::mpsc::unbounded_channel();
    let control_plane = ControlPlane { failures };
    let result = runtime.block_on(async {
        tokio::select! {
            result = run(launch, &control_plane) => result,
            Some(failure) = failed.recv() => Err(failure),
        }
    });
    // The kernel cleans up when init ends; unwinding the tasks would only be slower.
    std::mem::forget(runtime);
    result
}

async fn run(launch: &Launch, control_plane: &ControlPlane) -> Result<i32> {
    start(&launch.options, control_plane).await?;
    if launch.command.is_empty() {
        // This fails, and so ends the testbed, if `up` was interrupted.
        writeln!(std::io::stdout(), "{}", daemon::READY)?;
        return std::future::pending().await;
    }
    let status = tokio::process::Command::from(environment::command(&launch.command)?)
        .status()
        .await;
    status
        .map(isolation::exit_code)
        .with_context(|| format!("cannot run {}", launch.command[0]))
}

async fn start(options: &Options, control_plane: &ControlPlane) -> Result<()> {
    tools::check()?;
    let objects = options
        .nodes
        .as_deref()
        .map(scenario::read)
        .transpose()?
        .unwrap_or_default();
    let subnet = Subnet { ipv6: options.ipv6 };
    let address = match options.real_nodes {
        true => real::own_address()?.into(),
        false => subnet.gateway(),
    };
    network::start_loopback()?;
    pki::generate(address)?;
    environment::prepare(paths::STATE.as_ref())?;
    environment::record_own_address(match options.no_agent {
        true => Ipv4Addr::LOCALHOST.into(),
        false => address,
    })?;

    let client = control_plane.start_api_server(options, address).await?;
    scenario::load(&client, objects).await?;
    storage::start(client.clone(), options.real_nodes).await?;
    let domain = &options.cluster_domain;
    let nodes = if options.no_agent {
        Nodes::None
    } else if options.real_nodes {
        Nodes::Real(RealNodes::start(client.clone(), control_plane, domain).await?)
    } else {
        Nodes::StandIn(Agent::start(client.clone(), subnet, domain).await?)
    };
    control_plane.start_controllers(&client, options).await?;
    control::serve(move |order| obey(order, client.clone(), nodes.clone()))
}

#[derive(Clone)]
enum Nodes {
    None,
    StandIn(Arc<Agent>),
    Real(Arc<RealNodes>),
}

async fn obey(order: Order, client: Client, nodes: Nodes) -> Result<()> {
    match (order, nodes) {
        (Order::Load(file), _) => scenario::load(&client, scenario::read(&file)?).await,
        (_, Nodes::None) => bail!("this testbed has no node agent"),
        (Order::Cause(fault), Nodes::StandIn(agent)) => agent.cause(fault).await,
        (Order::Cause(fault), Nodes::Real(nodes)) => nodes.cause(fault).await,
        (Order::Outside(order), Nodes::StandIn(agent)) => agent.outside().await?.obey(order).await,
        (Order::Outside(_), Nodes::Real(_)) => bail!("real nodes have no outside host"),
    }
}
