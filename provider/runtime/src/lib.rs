//! Reads and changes Kubernetes and Redis.

pub mod catalog;
pub mod connection;
pub mod inventory;
pub mod nodes;
