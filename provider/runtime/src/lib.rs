//! Reads and changes Kubernetes and Redis.

pub mod connection;
