//! Specs, quantities, observed state and validation.
//!
//! Plain data and pure functions: nothing here does I/O or names a Kubernetes or Terraform type.
//! The doc comment of a spec's field is that attribute's description in the provider schema.

pub mod acl;
pub mod admission;
pub mod backup;
pub mod budget;
pub mod catalog;
pub mod cluster;
pub mod config;
pub mod credentials;
pub mod demand;
pub mod digest;
pub mod inventory;
pub mod layout;
pub mod leftovers;
pub mod load_failure;
pub mod memory;
pub mod names;
pub mod observed;
pub mod problem;
pub mod quantity;
pub mod record;
pub mod resize;
pub mod scheduling;
pub mod secrets;
pub mod sizes;
pub mod slots;
pub mod step;
pub mod survey;
pub mod takeover;
mod url;
pub mod version;
pub mod words;
