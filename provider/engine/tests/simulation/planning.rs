//! Gathers from the world what the service gathers for a refresh and for the real planner.

use rediskube_model::acl::Users;
use rediskube_model::admission::Admission;
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Inventory;
use rediskube_model::record::{Arguments, Owner, Record};
use rediskube_model::step::Disruption;
use rediskube_reconcile::Finding;
use rediskube_reconcile::plan::{self, Change, Facts, Prior, Refusal, Snapshot};

use crate::world::World;

impl World {
    /// The record that an apply of `spec` aims at, and its cap.
    pub fn plan(&self, spec: &ClusterSpec) -> Result<(Record, Disruption), Refusal> {
        let (present, inventory) = (self.snapshot(), self.inventory(spec));
        // Until a create has finished, no state holds the cluster.
        let created = present.as_ref().filter(|it| it.record.stage().is_created());
        let cap = created.map_or(Disruption::Move, |it| cap_of_update(it, &inventory, spec));
        let change = Change {
            spec,
            owner: &Owner::Terraform,
            present: present.as_ref(),
            cap,
            may_replace: None,
            replaces: false,
            memory_rule: Arguments::new(spec.clone()).memory_rule,
        };
        let facts = Facts {
            inventory: &inventory,
            catalog: &Catalog::default(),
            admission: &Admission::default(),
            users: Ok(&Users::default()),
        };
        Ok((plan::plan(&change, &facts)?.target, cap))
    }

    pub fn findings(&self) -> Vec<Finding> {
        let snapshot = self.snapshot().unwrap();
        all_findings(&snapshot, &self.inventory(snapshot.record.spec()))
    }

    fn snapshot(&self) -> Option<Snapshot> {
        let record = self.record.clone()?;
        Some(Snapshot {
            observed: self.look(&record),
            record,
            survey: None,
        })
    }
}

fn cap_of_update(present: &Snapshot, inventory: &Inventory, spec: &ClusterSpec) -> Disruption {
    let findings = all_findings(present, inventory);
    let repairs = findings.iter().map(|finding| finding.repair);
    let prior = Prior {
        spec: &present.existing().true_spec(),
        has_original: false,
        has_members: true,
        replaceable: &[],
        repair: repairs.max().unwrap_or_default(),
    };
    prior.cap(spec)
}

fn all_findings(snapshot: &Snapshot, inventory: &Inventory) -> Vec<Finding> {
    let (existing, mut findings) = (snapshot.existing(), snapshot.findings());
    if snapshot.has_seats_to_check() {
        findings.extend(existing.seating_findings(inventory, &Catalog::default()));
    }
    findings
}
