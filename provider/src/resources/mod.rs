//! The managed resources.

pub mod cluster;
mod marking;
mod named;
pub mod node_pool;
pub mod taint;
pub mod zone_spread;
