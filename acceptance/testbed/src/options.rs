use std::path::PathBuf;

use serde::{Deserialize, Serialize};

const DEFAULT_DOMAIN: &str = "cluster.local";

/// What kind of testbed to start.
#[derive(Clone, Debug, clap::Args, Serialize, Deserialize)]
pub struct Options {
    /// Nodes and other objects to start with, as `kubectl get -o yaml` or `-o json` prints them
    #[arg(long, value_name = "FILE")]
    pub nodes: Option<PathBuf>,
    /// Start only the control plane: pods are scheduled but never run
    #[arg(long)]
    pub no_agent: bool,
    /// Run each node as a container with a real kubelet, which needs a Docker engine
    #[arg(long, conflicts_with_all = ["no_agent", "ipv6"])]
    pub real_nodes: bool,
    /// Run the oldest control plane that the provider supports
    #[arg(long, conflicts_with = "real_nodes")]
    pub oldest_kubernetes: bool,
    /// The DNS suffix of Services
    #[arg(long, value_name = "DOMAIN", default_value = DEFAULT_DOMAIN)]
    pub cluster_domain: String,
    /// Give pods IPv6 addresses in place of IPv4 ones
    #[arg(long)]
    pub ipv6: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            nodes: None,
            no_agent: false,
            real_nodes: false,
            oldest_kubernetes: false,
            cluster_domain: DEFAULT_DOMAIN.into(),
            ipv6: false,
        }
    }
}

impl Options {
    /// The command line that parses back to these options.
    pub fn to_args(&self) -> Vec<String> {
        let mut args = vec![format!("--cluster-domain={}", self.cluster_domain)];
        args.extend(
            self.nodes
                .iter()
                .map(|file| format!("--nodes={}", file.display())),
        );
        args.extend(self.no_agent.then(|| "--no-agent".into()));
        args.extend(self.real_nodes.then(|| "--real-nodes".into()));
        args.extend(self.oldest_kubernetes.then(|| "--oldest-kubernetes".into()));
        args.extend(self.ipv6.then(|| "--ipv6".into()));
        args
    }
}

/// What the three stages of a starting testbed hand down to each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub options: Options,
    /// The testbed ends with this command. With none, it runs until it is killed.
    pub command: Vec<String>,
}

impl std::str::FromStr for Launch {
    type Err = serde_json::Error;

    fn from_str(json: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(json)
    }
}
