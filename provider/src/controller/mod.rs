//! The controller: managed resources in Crossplane's style, and repair between applies.

pub mod api;
mod catalog;
mod cluster;
mod context;
mod election;
mod endpoints;
pub mod install;
mod loops;
mod metrics;
mod nodes;
mod pace;
mod pass;
mod process;
mod queue;
mod repair;
pub mod settings;
mod tending;
mod term;
mod words;

pub use cluster::RedisCluster;
pub use process::{Options, run};
