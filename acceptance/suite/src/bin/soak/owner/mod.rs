//! Whoever changes and repairs the cluster: Terraform, or the controller in its place.

mod applies;
mod controller;
mod growth;
mod terraform;

use std::collections::BTreeMap;

use rediskube_acceptance::{ApiFault, Outcome, Running, Testbed};

use crate::options::Options;
use crate::schedule::Round;
use crate::shape::Shape;

pub const CLUSTER: &str = "soak";
const FAILING_SHARE: f64 = 0.04;

pub type ApiFaults = BTreeMap<ApiFault, usize>;

pub fn chosen<'a>(bed: &'a Testbed, options: &Options) -> Box<dyn Owner + 'a> {
    match options.controller {
        true => Box::new(controller::Controller::start(bed, options.tls)),
        false => Box::new(terraform::Terraform::new(bed, options.tls)),
    }
}

/// The methods are in the order in which a round calls them.
pub trait Owner {
    fn create(&mut self, shape: Shape);

    /// Forgets what it has said so far.
    fn start_round(&mut self);

    /// Starts the round's API errors and its change, if it has them.
    fn begin(&mut self, round: &Round);

    fn is_changing(&mut self) -> bool;

    /// What its loop has reported of the change.
    fn activities(&self) -> Vec<String>;

    /// What is killed or stalled.
    fn process(&mut self) -> Option<&mut Running>;

    /// Once the other faults are over, waits for one attempt at the change. Returns whether it succeeded.
    fn await_change(&mut self, round: &Round) -> bool;

    /// Ends the API errors, and returns them once the cluster is whole and as the round leaves it.
    fn converge(&mut self, round: &Round, is_changed: bool) -> ApiFaults;

    /// Waits until the cluster is whole, and asks for nothing.
    fn heals(&mut self);

    /// What it has told its user in this round.
    fn report(&self) -> String;

    fn end_round(&mut self) {}

    /// For the round's line.
    fn notes(&self) -> Vec<String>;

    /// All that it has said in this round, for when the round has failed.
    fn print(&self);

    /// The checks of a run whose rounds have all passed.
    fn conclude(&mut self);
}

fn check_status(bed: &Testbed) -> Result<(), Outcome> {
    let status = bed.provider(&["status", &format!("default/{CLUSTER}"), "--check"]);
    if status.code == 0 {
        Ok(())
    } else {
        Err(status)
    }
}
