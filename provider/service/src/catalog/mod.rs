//! Reads, plans, applies and destroys node pools, taints and zone spreads.
//!
//! Each is recorded in a ConfigMap. Pools and taints also put marks, which are labels and taints,
//! on nodes.

mod error;
mod marks;
mod owner;
pub mod pool;
mod records;
pub mod spread;
pub mod taint;
mod users;

pub use error::{Error, Finding, RecordAction, Warning};
pub use owner::{check_owner, give_to_terraform, hand_over, refuse_another};
pub use records::{import, names};
pub use users::users;

/// What a plan knows of the resource beside its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Planning {
    Create,
    Update,
    /// A destroy starts with such a plan, so what would be refused is only warned of.
    Unchanged,
}
