//! Orders to a running testbed, one line of JSON each way over a Unix socket.

use std::io::{BufRead, BufReader, Write};
use std::net::IpAddr;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::net::UnixListener;

use crate::paths;

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Creates the objects of a scenario file.
    Load(PathBuf),
    Cause(Fault),
    Outside(OutsideOrder),
}

/// The first of these makes the outside host.
#[derive(Debug, Serialize, Deserialize)]
pub enum OutsideOrder {
    /// Does nothing more.
    Connect,
    /// From now on, each Service of type LoadBalancer gets an address that leads to its endpoints.
    StartLoadBalancers,
    /// Cuts their connections and refuses new ones. The addresses and names stay.
    StopLoadBalancers,
    /// Gives the testbed a new public address, to which this name and all names under it resolve.
    Publish { domain: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Fault {
    /// Cuts the power of these nodes at the same moment.
    StopNodes(Vec<String>),
    StartNodes(Vec<String>),
    /// Cuts the power of every running node, then restores it.
    PowerCycle,
    /// Cuts the pods of these nodes off from all other pods, also those that start later.
    Partition(Vec<String>),
    /// Ends every partition.
    Heal,
    /// Sends SIGSTOP to every process of a container.
    Freeze(Container),
    Thaw(Container),
    /// Sends SIGKILL to a container's main process.
    Kill(Container),
    /// Keeps an address for the next pod of this name to start, which waits until it is free.
    ReserveAddress {
        namespace: String,
        pod: String,
        address: IpAddr,
    },
    /// Running pods see a changed ConfigMap or Secret after half to all of this time, by node.
    LagMounts(Duration),
    /// Pods get the same DNS answer, or the same lack of one, for this long.
    CacheDns(Duration),
    /// Leaves one in so many of a pod's DNS questions unanswered, or none if 0.
    DropDnsQuestions {
        one_in: u32,
    },
}

#[derive(Debug, clap::Args, Serialize, Deserialize)]
pub struct Container {
    pub pod: String,
    #[arg(value_name = "CONTAINER")]
    pub name: String,
    #[arg(short, long, default_value = "default")]
    pub namespace: String,
}

impl Container {
    pub(crate) fn is_not_running(&self) -> String {
        let Self {
            namespace,
            pod,
            name,
        } = self;
        format!("pod {namespace}/{pod} has no running container {name}")
    }
}

type Answer = Result<(), String>;

fn socket() -> PathBuf {
    paths::state("control.sock")
}

/// Returns once the order has been carried out. The caller must be inside the testbed.
pub fn send(order: &Order) -> Result<()> {
    let mut stream = UnixStream::connect(socket()).context("cannot reach the testbed")?;
    writeln!(stream, "{}", serde_json::to_string(order)?)?;
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    let answer: Answer = serde_json::from_str(&line).context("the testbed did not answer")?;
    answer.map_err(anyhow::Error::msg)
}

/// Carries out orders, one at a time.
pub(crate) fn serve<F>(obey: impl Fn(Order) -> F + Send + Sync + 'static) -> Result<()>
where
    F: Future<Output = Result<()>> + Send,
{
    let listener = UnixListener::bind(socket())?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut stream = tokio::io::BufReader::new(stream);
            let mut line = String::new();
            let done = async {
                stream.read_line(&mut line).await?;
                obey(serde_json::from_str(&line)?).await
            };
            let answer: Answer = done.await.map_err(|error| format!("{error:#}"));
            let _ = stream
                .write_all(format!("{}\n", serde_json::json!(answer)).as_bytes())
                .await;
        }
    });
    Ok(())
}
