//! Cordons, which last for one apply and give the planner reasons to move members.
//!
//! A member that restarts must leave a cordoned node. One whose whole zone is cordoned must be
//! replaced, since its volume cannot follow it.

use rand::RngExt;
use rediskube_model::observed::PodErrorKind;

use crate::faults::AFTERMATH;
use crate::nodes::{ZONES, all_nodes, nodes_in};
use crate::world::{Time, World};

impl World {
    pub fn cordon_now_and_then(&mut self) {
        if !self.may_cordon {
            return;
        }
        self.cordons = match self.rng.random_range(0..100) {
            0..5 => nodes_in(self.pick(&ZONES)).collect(),
            5..40 => all_nodes().filter(|_| self.chance(0.35)).collect(),
            _ => return,
        };
        note!(self, "CORDON {:?}", self.cordons);
    }

    pub fn keeps_a_pod_out(&self) -> bool {
        let mut pods = self.objects.values().filter_map(|it| it.pod.as_ref());
        pods.any(|pod| {
            pod.pod_error == Some(PodErrorKind::Unschedulable)
                && nodes_in(&pod.template.zone).any(|node| self.cordons.contains(&node))
        })
    }

    pub fn uncordon(&mut self, cordoned_at: Time) {
        let was_disturbed = (self.faults.last).is_some_and(|last| last + AFTERMATH > cordoned_at);
        // The fault that took the pod away has lasted until now.
        if self.keeps_a_pod_out() && was_disturbed {
            self.faults.last = self.faults.last.max(Some(self.clock.now));
        }
        self.cordons.clear();
    }
}
