//! Reads and writes Kubernetes objects. It speaks no Redis, and it decides nothing.

pub mod api;
pub mod catalog;
pub mod cluster;
pub mod connection;
mod drift;
pub mod inventory;
pub mod nodes;
pub mod object;
mod port_forward;
pub mod render;
mod shared_read;
pub mod states;
mod text;
