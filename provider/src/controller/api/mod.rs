//! The custom resources, as the API server gives and takes them.

pub mod conditions;
mod definition;
mod names;
pub mod naming;
mod object;
mod policies;

pub use definition::definition;
pub use object::{Column, Kind, Managed, Spec, Status};
pub use policies::{Policies, Policy};

pub use names::*;
