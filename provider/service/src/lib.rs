//! The operations on clusters, pools, taints and spreads, for every front end.
//!
//! Results, warnings and errors are typed, and the front end words them. Nothing here outlives the
//! [`Batch`] that the caller passes in, so one process can serve many clusters for as long as it runs.

pub mod catalog;
pub mod cluster;
mod confinement;
pub mod preview;
mod scope;
pub mod storage;

pub use confinement::Confinement;
pub use scope::{Batch, Scope};
