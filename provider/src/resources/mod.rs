//! The managed resources.

mod marking;
mod named;
pub mod node_pool;
pub mod taint;
pub mod zone_spread;
