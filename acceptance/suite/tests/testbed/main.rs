//! Tests of the testbed itself. None of them needs the provider to work.

mod commands;
mod containers;
mod control_plane;
mod network;
mod pod;
mod volumes;
