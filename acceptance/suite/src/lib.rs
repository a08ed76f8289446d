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
mod cache;
mod certificates;
mod clients;
mod faulty_api;
mod loan;
mod pods;
mod process;
pub mod prometheus;
mod relay;
mod resize;
mod roles;
mod setup;
mod terraform;
mod testbed;
mod wait;
mod writer;

pub use backend::{has_real_nodes, needs_stand_in, needs_testbed};
pub use bare::BareServer;
pub use cache::Cache;
pub use certificates::{Authority, Certificate};
pub use clients::Endpoint;
pub use faulty_api::{ApiFault, FaultyApi};
pub use nix::sys::signal::Signal;
pub use pods::{container_of, is_ready};
pub use process::{Outcome, Running, run, spawn};
pub use rediskube_testbed::{API_SERVER, paths, tools};
pub use relay::Relay;
pub use setup::{Setup, empty, scenario, scenario_file};
pub use terraform::{Cli, Root};
pub use testbed::Testbed;
pub use wait::{eventually, wait_for, wait_until};
pub use writer::{Writer, Written};
