//! Cordons, which last for one apply and give the planner reasons to move members.
//!
//! A member that restarts must leave a cordoned node. One whose whole zone is cordoned must be
//! replaced, since its volume cannot follow it.

use rand::RngExt;
use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::layout::MemberId;
use rediskube_model::observed::PodErrorKind;
use rediskube_model::record::Stage;
use rediskube_model::step::Disruption;

use crate::faults::AFTERMATH;
use crate::kubernetes::Objects;
use crate::nodes::{ZONES, all_nodes, nodes_in};
use crate::server::Server;
use crate::world::{Time, World};

impl World {
    pub fn cordon_now_and_then(&mut self, wanted: &ClusterSpec) {
        if !self.may_cordon {
            return;
        }
        self.cordons = match self.rng.random_range(0..100) {
            0..5 => nodes_in(self.pick(&ZONES)).collect(),
            5..40 => all_nodes().filter(|_| self.chance(0.35)).collect(),
            _ => return,
        };
        if self.shuts_out_an_awaited_member() || self.would_strand_a_member(wanted) {
            return self.cordons.clear();
        }
        note!(self, "CORDON {:?}", self.cordons);
    }

    pub fn uncordon(&mut self, cordoned_at: Time) {
        let mut pods = self.objects.values().filter_map(|it| it.pod.as_ref());
        let has_kept_a_pod_out = pods.any(|pod| {
            pod.pod_error == Some(PodErrorKind::Unschedulable)
                && nodes_in(&pod.template.zone).any(|node| self.cordons.contains(&node))
        });
        let was_disturbed = (self.faults.last).is_some_and(|last| last + AFTERMATH > cordoned_at);
        // The fault that took the pod away has lasted until now.
        if has_kept_a_pod_out && was_disturbed {
            self.faults.last = self.faults.last.max(Some(self.clock.now));
        }
        self.cordons.clear();
    }

    fn is_closed(&self, zone: &str) -> bool {
        nodes_in(zone).all(|node| self.cordons.contains(&node))
    }

    /// Outside cluster mode, a shard with no primary waits for a member that is down, whose volume
    /// may have the latest writes. No plan gets around a cordon that keeps it from that volume.
    fn shuts_out_an_awaited_member(&self) -> bool {
        let is_shut_out = |(member, objects): (&MemberId, &Objects)| {
            self.server_of(*member).is_none()
                && (objects.volume_zone.as_ref()).is_some_and(|zone| self.is_closed(zone))
        };
        self.mode != Mode::Cluster
            && !self.servers.iter().any(Server::is_primary)
            && self.objects.iter().any(is_shut_out)
    }

    /// A known gap of the product. While a change is unfinished, a closed zone does not raise the
    /// cap, so the plan restarts a member where it cannot be scheduled.
    fn would_strand_a_member(&self, wanted: &ClusterSpec) -> bool {
        ZONES.into_iter().any(|zone| self.is_closed(zone))
            && (self.record.as_ref()).is_some_and(|it| it.stage() == Stage::Changing)
            && self
                .plan(wanted)
                .is_ok_and(|(_, cap)| cap < Disruption::Move)
    }
}
