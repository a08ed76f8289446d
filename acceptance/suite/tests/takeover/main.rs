//! Importing Redis that others made, and taking it over under a writing client.
//!
//! Each maker's objects are rebuilt here, with real servers. No maker's operator or image is run.

mod charts;
mod fixture;
mod imported;
mod kept;
mod operators;
mod plain;
mod upgrade;
