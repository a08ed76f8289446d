//! The managed resources.

pub mod cluster;
#[cfg(test)]
mod fuzz;
mod marking;
mod named;
pub mod node_pool;
pub mod taint;
pub mod zone_spread;
