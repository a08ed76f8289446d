//! Terraform as the owner: an apply makes each change, and another repairs what a fault has left.

use rediskube_acceptance::{Cache, Cli, FaultyApi, Root, Running, Testbed, eventually};

use super::applies::{Applies, activities, logged};
use super::{ApiFaults, CLUSTER, FAILING_SHARE, Owner, check_status};
use crate::schedule::Round;
use crate::shape::Shape;

const APPLIES_WITH_API_ERRORS: usize = 3;

pub struct Terraform<'a> {
    module: Cache<'a>,
    has_tls: bool,
    /// These three are of the current round.
    api: Option<FaultyApi>,
    apply: Option<Running>,
    applies: Applies,
}

impl<'a> Terraform<'a> {
    pub fn new(bed: &'a Testbed, has_tls: bool) -> Self {
        Self {
            module: bed.cache(Cli::Terraform, CLUSTER),
            has_tls,
            api: None,
            apply: None,
            applies: Applies::default(),
        }
    }

    fn configure(&mut self, shape: Shape) {
        for (name, value) in shape.arguments(self.has_tls) {
            self.module.set(name, value);
        }
    }

    /// It leads through the API errors for as long as they last.
    fn root(&self) -> Root {
        let root = logged(&self.module.root);
        match &self.api {
            Some(api) => root.with_env("KUBECONFIG", &api.kubeconfig),
            None => root,
        }
    }

    /// Returns whether one of them succeeded.
    fn apply_up_to(&mut self, times: usize) -> bool {
        let root = self.root();
        (0..times).any(|_| self.applies.add(root.apply()))
    }
}

impl Owner for Terraform<'_> {
    fn create(&mut self, shape: Shape) {
        self.configure(shape);
        self.module.converge();
    }

    fn start_round(&mut self) {
        self.applies = Applies::default();
    }

    fn begin(&mut self, round: &Round) {
        self.configure(round.wanted);
        let start = |seed: u16| FaultyApi::start(self.module.bed, seed.into(), FAILING_SHARE);
        self.api = round.api_seed().map(start);
        self.apply = round.has_change().then(|| self.root().spawn_apply());
    }

    fn is_changing(&mut self) -> bool {
        self.process().is_some_and(Running::is_running)
    }

    fn activities(&self) -> Vec<String> {
        let output = self.apply.as_ref().map(Running::output).unwrap_or_default();
        activities(&output).map(Into::into).collect()
    }

    fn process(&mut self) -> Option<&mut Running> {
        self.apply.as_mut()
    }

    fn await_change(&mut self, _: &Round) -> bool {
        (self.apply.take()).is_some_and(|apply| self.applies.add(apply.wait()))
    }

    fn converge(&mut self, round: &Round, is_changed: bool) -> ApiFaults {
        let is_changed =
            is_changed || (self.api.is_some() && self.apply_up_to(APPLIES_WITH_API_ERRORS - 1));
        let api_faults = self.api.take().map(|api| api.caused());
        self.configure(round.after());
        let harms_pods = round.faults.iter().any(|fault| !fault.needs_apply());
        if !round.unattended && (!is_changed || round.after() != round.wanted || harms_pods) {
            // A plan that is made while the pods are still coming back may be out of date at apply.
            let attempts = 1 + usize::from(harms_pods);
            assert!(self.apply_up_to(attempts), "it does not converge");
        }
        eventually("no findings", || check_status(self.module.bed));
        api_faults.unwrap_or_default()
    }

    fn heals(&mut self) {
        self.module.heals();
    }

    fn report(&self) -> String {
        self.applies.report()
    }

    fn notes(&self) -> Vec<String> {
        self.applies.failures().collect()
    }

    fn print(&self) {
        self.applies.print();
    }

    fn conclude(&mut self) {
        self.module.plan().is_empty_plan();
    }
}
