//! A Terraform and OpenTofu provider that runs Redis and Valkey on Kubernetes.
//!
//! What is public here serves the program, its tests and its reference, and is no interface.

mod actions;
pub mod cli;
pub mod controller;
mod data_sources;
mod holdings;
pub mod lists;
mod resources;
pub mod session;
pub mod typed;

use rediskube_plugin::Plugin;
use typed::Registry;

/// Everything that the provider offers.
pub fn plugin() -> Plugin {
    Registry::default()
        .resource::<resources::cluster::Cluster>()
        .resource::<resources::node_pool::NodePool>()
        .resource::<resources::taint::Taint>()
        .resource::<resources::zone_spread::ZoneSpread>()
        .data_source::<data_sources::backups::Backups>()
        .data_source::<data_sources::capacity::Capacity>()
        .data_source::<data_sources::placement::Placement>()
        .data_source::<resources::cluster::sources::ClusterSource>()
        .ephemeral_resource::<resources::cluster::sources::CredentialsSource>()
        .action::<actions::Backup>()
        .action::<actions::Failover>()
        .action::<actions::Restart>()
        .list_resource::<lists::Clusters>()
        .finish()
}
