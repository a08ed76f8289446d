//! Tests of the testbed itself. None of them needs the provider to work.

mod commands;
mod containers;
mod control_plane;
mod network;
mod outside;
mod pod;
mod volumes;

use rediskube_acceptance::Setup;

fn scenario(name: &str) -> Setup {
    rediskube_acceptance::scenario(name).on_testbed()
}

fn empty() -> Setup {
    rediskube_acceptance::empty().on_testbed()
}
