//! Seats a new or changed cluster, within what the reviewed plan allows.

use std::collections::BTreeSet;

use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Inventory;
use rediskube_model::layout::{Layout, MemberId};
use rediskube_model::record::{Record, Terms};
use rediskube_model::step::Disruption;
use rediskube_placement::{self as placement, Current, Request, Standing};

use super::{Existing, Summary, Wanted, disruption_between};
use crate::finding::{Difference, Finding};
use crate::outage::{has_stand_in, is_on_a_dead_node};

impl Existing<'_> {
    /// The current members. One that could not be scheduled again is seated anew, if `cap` allows.
    pub fn to_seat(
        &self,
        wanted: &Wanted,
        inventory: &Inventory,
        catalog: &Catalog,
        cap: Disruption,
    ) -> Vec<Current> {
        let request = Request {
            current: self.current(wanted),
            ..Request::new(&wanted.arguments.spec, catalog)
        };
        let view = self.view();
        let is_stuck = |current: &Current| {
            cap == Disruption::Move
                && !is_on_a_dead_node(&view, current.seat.member)
                && placement::why_unschedulable(inventory, &request, &current.seat).is_some()
        };
        request
            .current
            .iter()
            .map(|current| Current {
                restarts: current.restarts || is_stuck(current),
                ..current.clone()
            })
            .collect()
    }

    /// The members whose node is down, and whose data is safe elsewhere.
    pub fn replaceable(&self) -> Vec<MemberId> {
        let view = self.view();
        let members = self.record.seats().map(|seat| seat.member);
        members
            .filter(|_| !self.record.awaits_handover())
            .filter(|member| is_on_a_dead_node(&view, *member) && has_stand_in(&view, *member))
            .collect()
    }

    /// Whether the nodes and catalog of `planned` unsettle a member that those of `live` do not.
    pub fn is_unsettled_by(
        &self,
        live: (&Inventory, &Catalog),
        planned: (&Inventory, &Catalog),
    ) -> bool {
        let trouble = |(inventory, catalog): (&Inventory, &Catalog)| {
            let request = Request {
                current: self.current(&self.wanted()),
                ..Request::new(self.record.spec(), catalog)
            };
            let findings = self.seating_findings(inventory, catalog).into_iter();
            let misplaced = placement::misplaced(inventory, &request).into_iter();
            (findings.map(|it| it.to_string()))
                .chain(misplaced.map(|member| member.to_string()))
                .collect::<BTreeSet<_>>()
        };
        let to_come = trouble(planned);
        !to_come.is_empty() && !to_come.is_subset(&trouble(live))
    }

    /// The record for `layout`, or the one that moves nobody where `layout` would go beyond `cap`.
    pub fn retarget_within(&self, wanted: Wanted, layout: Layout, cap: Disruption) -> Record {
        let record = self.retarget(wanted.clone(), layout);
        let is_beyond = Summary::of(&record, self.observed).disruption > cap;
        is_beyond
            .then(|| self.in_place(wanted))
            .flatten()
            .unwrap_or(record)
    }

    /// Whether `target` has the same members in the same zones, and is as safe.
    pub fn keeps_seats_in(&self, target: &Record) -> bool {
        let places = |layout: &Layout| {
            let seats = layout.seats.iter();
            Vec::from_iter(seats.map(|seat| (seat.member, seat.zone.clone(), seat.node.is_some())))
        };
        self.record.stage().is_created()
            && self.record.layout.survives == target.layout.survives
            && places(&self.layout_as_it_is()) == places(&target.layout)
    }

    /// The record that moves nobody, if the arguments allow that.
    pub fn in_place(&self, wanted: Wanted) -> Option<Record> {
        let keeps_shape =
            disruption_between(self.record.spec(), &wanted.arguments.spec) < Disruption::Move;
        keeps_shape.then(|| {
            self.retarget(
                Wanted {
                    terms: self.record.terms.clone(),
                    ..wanted
                },
                self.layout_as_it_is(),
            )
        })
    }

    /// The present target, with every member where it is.
    pub fn unmoved(&self) -> Record {
        self.retarget(self.wanted(), self.layout_as_it_is())
    }

    /// What the nodes and the catalog say against the layout.
    pub fn seating_findings(&self, inventory: &Inventory, catalog: &Catalog) -> Vec<Finding> {
        let spec = self.record.spec();
        let finding = |difference| Finding::new(Disruption::Move, difference);
        // A pool or spread that is gone is a finding of its own resource.
        let Ok(terms) = Terms::of(spec, catalog) else {
            return Vec::new();
        };
        if terms != self.record.terms {
            let how = self.record.terms.differences(&terms);
            return vec![finding(Difference::PoolOrSpreadChanged { how })];
        }
        let request = Request {
            current: self.current(&self.wanted()),
            schedule: Standing::Unchanged,
            ..Request::new(spec, catalog)
        };
        let is_running = |current: &&Current| {
            self.observed
                .members
                .get(&current.seat.member)
                .is_some_and(|state| state.pod_error.is_none())
        };
        let stuck = request
            .current
            .iter()
            .filter(is_running)
            .filter_map(|current| {
                let why = placement::why_unschedulable(inventory, &request, &current.seat)?;
                let member = self.record.name_of(current.seat.member);
                Some(finding(Difference::NotReschedulable { member, why }))
            });
        let planned = self.record.layout.survives;
        let better = (planned < rediskube_model::layout::Survives::Zone)
            .then(|| placement::place(inventory, &request).ok())
            .flatten();
        let better = better
            .map(|placement| placement.layout.survives)
            .filter(|possible| *possible > planned);
        stuck
            .chain(
                better
                    .map(|possible| finding(Difference::SaferLayoutPossible { planned, possible })),
            )
            .collect()
    }
}

impl Existing<'_> {
    /// The storage class of a claim that `target` needs to grow, and that cannot.
    pub fn class_that_cannot_grow<'a>(
        &self,
        target: &Record,
        inventory: &'a Inventory,
    ) -> Option<&'a str> {
        let claims = target
            .layout
            .seats
            .iter()
            .filter_map(|seat| self.observed.members.get(&seat.member)?.claim.as_ref());
        let small =
            claims.filter(|claim| claim.requested_bytes < target.spec().storage.size.units());
        let mut classes =
            small.filter_map(|claim| inventory.storage.classes.get(claim.class.as_ref()?));
        classes
            .find(|class| !class.allows_expansion)
            .map(|class| class.name.as_str())
    }
}

/// The shards of an earlier cluster of this name, going by its claims, that the spec leaves out.
pub fn kept_shards_beyond(wanted: &Wanted, inventory: &Inventory) -> Option<u32> {
    let spec = &wanted.arguments.spec;
    let highest = kept_claims(spec, inventory)
        .filter_map(|(_, member)| member.shard())
        .max()?;
    (spec.storage.enabled && highest >= spec.shard_count()).then_some(highest.saturating_add(1))
}

/// The claims that bear the names of the cluster's members, and are not being deleted.
pub(crate) fn kept_claims<'a>(
    spec: &'a ClusterSpec,
    inventory: &'a Inventory,
) -> impl Iterator<Item = (&'a String, MemberId)> {
    let namespace = inventory.namespaces.get(&spec.namespace);
    (namespace.into_iter().flat_map(|it| &it.claims))
        .filter(|(_, claim)| !claim.deleting)
        .filter_map(|(name, _)| Some((name, MemberId::from_claim_name(&spec.name, name)?)))
}
