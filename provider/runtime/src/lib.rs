//! Reads and changes Kubernetes and Redis.

pub mod api;
pub mod catalog;
pub mod connection;
pub mod deployment;
pub mod foreign;
pub mod inventory;
pub mod nodes;
mod redis;
pub mod render;
mod shared_read;
mod text;
