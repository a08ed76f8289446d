//! Where a new claim can get a volume.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::inventory::{Reach, StorageClass, csi_driver};
use rediskube_model::names::quoted;

use super::Site;
use crate::room::PLENTY;
use crate::solver::puzzle::Disks;
use crate::words::{count, some_of};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
/// No field of a class says that its volumes live in one zone.
const ZONAL_DRIVERS: [&str; 8] = [
    "blockvolume.csi.oraclecloud.com",
    "cinder.csi.openstack.org",
    "disk.csi.azure.com",
    "diskplugin.csi.alibabacloud.com",
    "ebs.csi.aws.com",
    "ebs.csi.eks.amazonaws.com",
    "pd.csi.storage.gke.io",
    "vpc.block.csi.ibm.io",
];

#[derive(Default)]
pub struct Supply<'a> {
    pub class: Option<&'a StorageClass>,
    pub driver: Option<&'a str>,
    /// Why no claim should be made at all.
    pub fault: Option<String>,
    pub warning: Option<String>,
    /// By host, how many new claims can be served. Empty is any number everywhere.
    disks: Vec<i64>,
    /// The unclaimed volumes, if any is within reach of several hosts.
    shared: BTreeMap<Vec<usize>, usize>,
}

impl<'a> Supply<'a> {
    pub fn of(site: &Site<'a>) -> Self {
        let (inventory, storage) = (site.inventory, &site.spec.storage);
        if !storage.enabled || inventory.gap("storageclasses").is_some() {
            return Self::default();
        }
        let Some(class) = inventory.storage.class(storage.class.as_deref()) else {
            return Self {
                fault: Some(no_such_class(site)),
                ..Self::default()
            };
        };
        let mut supply = Self {
            class: Some(class),
            driver: Some(csi_driver(&class.provisioner)),
            disks: provisioned(site, class),
            ..Self::default()
        };
        if supply.is_limited() {
            supply.count_unclaimed(site, class);
        }
        if !class.waits_for_pod {
            supply.judge_early_binding(site, class);
        }
        supply.judge_driver(site, class);
        supply
    }

    pub fn disks_on(&self, host: usize) -> i64 {
        self.disks.get(host).copied().unwrap_or(PLENTY)
    }

    /// Whether some host cannot serve any number of new claims.
    pub fn is_limited(&self) -> bool {
        self.disks.iter().any(|&disks| disks != PLENTY)
    }

    pub fn shared_disks(&self) -> Vec<Disks> {
        let disks = |(hosts, &count): (&Vec<usize>, _)| Disks {
            hosts: hosts.clone(),
            count,
        };
        self.shared.iter().map(disks).collect()
    }

    fn count_unclaimed(&mut self, site: &Site, class: &StorageClass) {
        if site.inventory.gap("persistentvolumes").is_some() {
            return self.disks.clear();
        }
        let mut by_reach = BTreeMap::<&Reach, usize>::new();
        for volume in site.inventory.storage.volumes.values() {
            if volume.serves(class, site.spec.storage.size.units()) {
                *by_reach.entry(&volume.reach).or_default() += 1;
            }
        }
        for (reach, count) in by_reach {
            let hosts = site.hosts_within(reach);
            for &host in &hosts {
                self.disks[host] = (self.disks[host] + count as i64).min(PLENTY);
            }
            *self.shared.entry(hosts).or_default() += count;
        }
        if self.shared.keys().all(|hosts| hosts.len() < 2) {
            self.shared.clear();
        }
    }

    /// Other provisioners make volumes that a kubelet mounts by itself. Nothing marks a class as CSI's,
    /// so this goes by the name.
    fn judge_driver(&mut self, site: &Site, class: &StorageClass) {
        let driver = csi_driver(&class.provisioner);
        let is_csi = !driver.contains('/') && driver.split(['.', '-']).any(|word| word == "csi");
        let running = site.inventory.storage.node_drivers.as_ref();
        if !is_csi || running.is_none_or(|running| running.contains(driver)) {
            return;
        }
        // No refusal, since the same apply may install it, or new nodes may have it.
        let lack = format!(
            "Storage class {} needs the CSI driver {driver}, which runs on no node. No member gets \
             its volume until it does: install it, or set another storage.class.",
            quoted(&class.name)
        );
        self.warning = Some(
            self.warning
                .take()
                .map_or(lack.clone(), |it| format!("{it} {lack}")),
        );
    }

    /// With `Immediate`, a volume's place is chosen without regard to its pod.
    fn judge_early_binding(&mut self, site: &Site, class: &StorageClass) {
        let name = quoted(&class.name);
        let fix = "use a class with volumeBindingMode: WaitForFirstConsumer";
        if class.provisioner == NO_PROVISIONER {
            let mut volumes = site.inventory.storage.volumes.values();
            let size = site.spec.storage.size.units();
            let is_local = |reach| site.hosts_within(reach).len() < site.hosts.len();
            if volumes.any(|volume| volume.serves(class, size) && is_local(&volume.reach)) {
                self.fault = Some(format!(
                    "Storage class {name} binds a claim at once (Immediate) to any free volume, \
                     which the member's node may not reach; {fix}."
                ));
            }
            return;
        }
        let reachable = site.hosts_within(&class.allowed_topologies);
        let zones: BTreeSet<_> = (reachable.iter().map(|&host| site.hosts[host].zone))
            .filter(|&zone| site.zones[zone].is_some())
            .collect();
        if zones.len() < 2 || class.zone_redundant {
            return;
        }
        let (provisioner, zones) = (&class.provisioner, count(zones.len(), "zone"));
        if ZONAL_DRIVERS.contains(&csi_driver(provisioner)) {
            self.fault = Some(format!(
                "Storage class {name} binds at once (Immediate), and a volume of {provisioner} \
                 lives in one zone. It would be made in any of {zones} before its member is \
                 scheduled, and the member could not start; {fix}."
            ));
        } else {
            self.warning = Some(format!(
                "Storage class {name} binds at once (Immediate). If a volume of {provisioner} \
                 lives in one zone or on one node, its member may be unable to start; then {fix}."
            ));
        }
    }
}

/// By host: plenty where the class can make a volume, and otherwise none.
fn provisioned(site: &Site, class: &StorageClass) -> Vec<i64> {
    let storage = &site.inventory.storage;
    let tracked = class.waits_for_pod
        && storage.capacity_drivers.contains(&class.provisioner)
        && site.inventory.gap("csistoragecapacities").is_none();
    let large_enough: Vec<_> = (storage.capacities.iter())
        .filter(|it| it.class == class.name && it.largest >= site.spec.storage.size.units())
        .collect();
    let mut has_capacity = vec![!tracked; site.hosts.len()];
    for capacity in large_enough.into_iter().filter(|_| tracked) {
        for host in site.hosts_within(&Reach::matching(&capacity.nodes)) {
            has_capacity[host] = true;
        }
    }
    let present = site.inventory.nodes.len();
    let can_provision = |(index, host): (usize, &super::Host)| {
        // What a node's disks will hold, and which of a driver's labels it gets, shows once it is there.
        let unknown = index >= present
            && (class
                .allowed_topologies
                .terms
                .iter()
                .flat_map(|term| &term.labels))
            .any(|it| host.node.label(&it.key).is_none());
        class.provisioner != NO_PROVISIONER
            && (unknown || class.allowed_topologies.includes(&host.node))
            && (index >= present || has_capacity[index])
    };
    let hosts = site.hosts.iter().enumerate();
    (hosts.map(|host| if can_provision(host) { PLENTY } else { 0 })).collect()
}

fn no_such_class(site: &Site) -> String {
    let known: Vec<_> = site.inventory.storage.classes.keys().collect();
    let known = if known.is_empty() {
        "none".into()
    } else {
        some_of(&known, 8)
    };
    match &site.spec.storage.class {
        Some(class) => format!(
            "There is no storage class {} (known: {known}).",
            quoted(class)
        ),
        None => format!(
            "storage.class is unset and there is no default storage class (known: {known}), so no \
             claim would be bound. Set storage.class, or mark a class as the default."
        ),
    }
}
