//! What whoever installs the controller decides.

use std::time::Duration;

use rediskube_model::cluster::parse_duration;
use rediskube_model::names::check_dns_label;
use rediskube_reconcile::repair::Policy;
use rediskube_service::Confinement;
use rediskube_service::storage::parse_endpoint;

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// A namespace whose clusters it manages and repairs. Repeat it for more. Without it, all.
    #[arg(long = "namespace", value_name = "NAMESPACE", value_parser = namespace)]
    pub namespaces: Vec<String>,
    /// An object storage that it may reach for restores and last backups, beside those of AWS, Google and Azure. Repeat it for more.
    #[arg(long = "storage-endpoint", value_name = "URL", value_parser = parse_endpoint)]
    pub storage_endpoints: Vec<String>,
    /// The existing namespace in which pools, taints and spreads are recorded.
    #[arg(long, default_value = "default", value_parser = namespace)]
    pub catalog_namespace: String,
    /// Leaves pools, taints and spreads alone, and so needs no right to change nodes.
    #[arg(long)]
    pub no_catalog: bool,
    /// How often everything is read, beside when one of its objects or a node changes.
    #[arg(long, default_value = "1m", value_parser = parse_duration)]
    pub poll_interval: Duration,
    /// How long the pods and servers get to mend a fault by themselves.
    #[arg(long, default_value = "30s", value_parser = parse_duration)]
    pub repair_after: Duration,
    /// How long a node must be down, or a member badly placed, before that member gets a new seat.
    #[arg(long, default_value = "5m", value_parser = parse_duration)]
    pub replace_after: Duration,
    /// No member is replaced while more than one node, and more than this share of them, is down.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(0..=50))]
    pub max_down_percent: u8,
}

impl Settings {
    pub fn policy(&self) -> Policy {
        Policy {
            grace: self.repair_after,
            replace_after: self.replace_after,
            max_down_percent: self.max_down_percent,
        }
    }

    pub fn confinement(&self) -> Confinement {
        let installed = super::install::NAMESPACE.to_owned();
        let running = std::env::var("POD_NAMESPACE");
        Confinement {
            own_namespaces: [installed].into_iter().chain(running).collect(),
            storage_endpoints: self.storage_endpoints.clone(),
        }
    }

    /// The command line that gives these settings.
    pub fn as_flags(&self) -> Vec<String> {
        let namespaces = self.namespaces.iter().map(|it| format!("--namespace={it}"));
        let mut flags = Vec::from_iter(namespaces);
        let endpoints = self.storage_endpoints.iter();
        flags.extend(endpoints.map(|it| format!("--storage-endpoint={it}")));
        flags.extend(self.no_catalog.then(|| "--no-catalog".to_owned()));
        flags.extend([
            format!("--catalog-namespace={}", self.catalog_namespace),
            format!("--poll-interval={}s", self.poll_interval.as_secs()),
            format!("--repair-after={}s", self.repair_after.as_secs()),
            format!("--replace-after={}s", self.replace_after.as_secs()),
            format!("--max-down-percent={}", self.max_down_percent),
        ]);
        flags
    }

    /// Whether a namespace with clusters also holds the records that decide which nodes are tainted.
    pub fn shares_the_catalog(&self) -> bool {
        let is_own = self.catalog_namespace == super::install::NAMESPACE;
        let is_managed =
            self.namespaces.is_empty() || self.namespaces.contains(&self.catalog_namespace);
        !self.no_catalog && !is_own && is_managed
    }

    /// `None` stands for all.
    pub fn watched(&self) -> Vec<Option<&str>> {
        let mut named = Vec::from_iter(self.namespaces.iter().map(|it| Some(it.as_str())));
        named.sort();
        named.dedup();
        if named.is_empty() { vec![None] } else { named }
    }
}

pub fn namespace(name: &str) -> Result<String, String> {
    check_dns_label(name, 63).map(|()| name.to_owned())
}
