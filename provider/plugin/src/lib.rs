//! Terraform plugin protocol 6.
//!
//! Implement the traits in [`provider`], collect them in a [`Plugin`] and call [`serve`].

mod codec;
mod diagnostic;
#[cfg(test)]
mod fuzz;
mod logs;
pub mod provider;
mod schema;
mod server;
mod service;
mod tls;
mod value;
mod wire;

pub use diagnostic::{Diagnostic, Errors, Severity};
pub use provider::{Call, Plugin};
pub use schema::{Attribute, Attributes, Schema, Type};
pub use server::{ServeError, serve, started_by_terraform};
pub use value::{Number, Path, Value};

mod proto {
    tonic::include_proto!("tfplugin6");

    pub mod controller {
        tonic::include_proto!("plugin");
    }
}
