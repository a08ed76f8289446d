//! Reads, plans, applies and destroys node pools, taints and zone spreads.
//!
//! Each is recorded in a ConfigMap. Pools and taints also put marks, which are labels and taints,
//! on nodes.

mod error;
mod marks;
pub mod pool;
mod records;
pub mod spread;
pub mod taint;

pub use error::{Error, Finding, RecordAction, Warning};
pub use records::{import, names};

/// What a plan knows of the resource beside its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Planning {
    Create,
    Update,
    /// A destroy starts with such a plan, so what would be refused is only warned of.
    Unchanged,
}
