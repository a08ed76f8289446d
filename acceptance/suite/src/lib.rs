//! Helpers for end-to-end tests. They panic, with all that they know, where a test should fail.
//!
//! ```no_run
//! use rediskube_acceptance::{Cli, scenario};
//!
//! scenario("three-zones").run(|bed| {
//!     let root = bed.root(Cli::Terraform, r#"resource "rediskube_cluster" "c" { name = "c" }"#);
//!     root.apply().succeeds();
//!     root.plan().is_empty_plan();
//!     assert_eq!(bed.list("pods").len(), 6);
//! });
//! ```

mod backend;
mod bare;
mod broken_webhook;
mod cache;
mod certificates;
mod clients;
mod controller;
pub mod dataset;
mod faulty_api;
mod first_release;
mod forward;
mod gateway;
mod load_balancers;
mod loan;
mod manifest;
mod manifests_alone;
mod minio;
mod our_image;
mod outside;
mod pods;
mod process;
pub mod prometheus;
mod relay;
mod resize;
mod roles;
mod setup;
mod terraform;
mod testbed;
mod usage;
mod wait;
mod writer;

pub use backend::{has_real_nodes, needs_stand_in, needs_testbed};
pub use bare::BareServer;
pub use cache::Cache;
pub use certificates::{Authority, Certificate};
pub use clients::Endpoint;
pub use controller::{CONTROLLER_NAME, CONTROLLER_NAMESPACE, Controller};
pub use faulty_api::{ApiFault, FaultyApi};
pub use first_release::first_release;
pub use forward::Forward;
pub use gateway::Gateway;
pub use load_balancers::LoadBalancers;
pub use manifest::{Manifest, condition};
pub use minio::Minio;
pub use nix::sys::signal::Signal;
pub use outside::Outside;
pub use pods::{container_of, is_ready};
pub use process::{Outcome, Running, run, spawn};
pub use rediskube_testbed::{API_SERVER, OUR_IMAGE, paths, tools};
pub use relay::Relay;
pub use setup::{Setup, empty, scenario, scenario_file};
pub use terraform::{Cli, Root};
pub use testbed::Testbed;
pub use usage::Memory;
pub use wait::{eventually, wait_for, wait_until};
pub use writer::{Writer, Written};
