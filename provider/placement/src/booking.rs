//! What a planned layout takes, so that the next cluster of the same plan does not count on it.

use std::collections::BTreeMap;

use rediskube_model::inventory::{FutureNode, Inventory, MemberPod, Namespace, Size, Usage};
use rediskube_model::layout::MemberId;

use crate::site::{Host, Origin};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Booking {
    pub(crate) namespace: String,
    pub(crate) cluster: String,
    pub(crate) class: Option<String>,
    pub(crate) driver: Option<String>,
    pub(crate) volume_size: i64,
    pub(crate) members: Vec<Booked>,
    /// For the objects that belong to no one member.
    pub(crate) shared: Vec<Charge>,
    pub(crate) backup: Option<BookedBackup>,
}

/// The pod of a scheduled backup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BookedBackup {
    pub place: Place,
    pub size: Size,
    pub bill: Vec<Charge>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Booked {
    pub member: MemberId,
    pub place: Place,
    /// The node of its pod when it was planned.
    pub was_on: Option<String>,
    pub size: Size,
    pub has_claim: bool,
    pub bill: Bill,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Node(String),
    Future(FutureNode),
    Unknown,
}

impl Place {
    pub fn of(host: &Host) -> Self {
        match &host.origin {
            Origin::Present => Self::Node(host.node.name.clone()),
            Origin::Autoscaled(node) => Self::Future(FutureNode::clone(node)),
            Origin::Assumed => Self::Unknown,
        }
    }
}

/// What one member adds to the quotas of its namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bill {
    /// The pod, and the objects that come with a new member.
    pub pod: Vec<Charge>,
    pub claim: Vec<Charge>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charge {
    pub quota: String,
    pub resource: String,
    /// In thousandths.
    pub amount: i128,
}

impl Booked {
    pub fn needs_a_pod(&self) -> bool {
        !matches!(&self.place, Place::Node(node) if Some(node) == self.was_on.as_ref())
    }
}

impl Booking {
    /// Adds to the inventory whatever of the booking it does not show yet.
    pub fn apply(&self, inventory: &mut Inventory) {
        let pods = inventory.pods_of(&self.namespace, &self.cluster);
        let pods: BTreeMap<_, _> = pods.map(|pod| (pod.member, pod.clone())).collect();
        // The shared objects are created before the pods of the members that need them.
        let has_arrived =
            |booked: &Booked| booked.was_on.is_none() && pods.contains_key(&booked.member);
        if let Some(namespace) = inventory.namespaces.get_mut(&self.namespace)
            && !self.members.iter().any(has_arrived)
        {
            charge(namespace, &self.shared);
        }
        for booked in &self.members {
            let pod = pods.get(&booked.member);
            self.take_room(inventory, booked, pod);
            let namespace = inventory
                .namespaces
                .entry(self.namespace.clone())
                .or_default();
            if pod.is_none_or(|pod| booked.size.beyond(pod.size) != Size::default()) {
                charge(namespace, &booked.bill.pod);
            }
            let claim = namespace
                .claims
                .get(&booked.member.claim_name(&self.cluster));
            let unbound = claim.is_none_or(|claim| claim.volume.is_none());
            if claim.is_none_or(|claim| claim.size < self.volume_size) {
                charge(namespace, &booked.bill.claim);
            }
            if booked.has_claim && unbound && pod.is_none() {
                self.take_volume(inventory, booked);
            }
        }
        if let Some(backup) = &self.backup {
            self.take_room_for_backup(inventory, backup);
        }
    }

    /// One that is under way has taken its share already.
    fn take_room_for_backup(&self, inventory: &mut Inventory, backup: &BookedBackup) {
        let present = inventory.backup_of(&self.namespace, &self.cluster).cloned();
        if present
            .as_ref()
            .is_none_or(|pod| backup.size.beyond(pod.size) != Size::default())
            && let Some(namespace) = inventory.namespaces.get_mut(&self.namespace)
        {
            charge(namespace, &backup.bill);
        }
        let (place, held) = match present.and_then(|pod| Some((pod.node?, pod.size))) {
            Some((node, size))
                if backup.size.beyond(size) == Size::default()
                    || backup.place == Place::Node(node.clone()) =>
            {
                (Place::Node(node), Some(size))
            }
            _ => (backup.place.clone(), None),
        };
        let used = match place {
            Place::Node(name) => {
                (inventory.node_index(&name)).map(|it| &mut inventory.nodes[it].used)
            }
            Place::Future(node) => Some(inventory.promised.entry(node).or_default()),
            Place::Unknown => None,
        };
        if let Some(used) = used {
            used.size += backup.size.beyond(held.unwrap_or_default());
            used.pods += i64::from(held.is_none());
        }
    }

    fn take_room(&self, inventory: &mut Inventory, booked: &Booked, pod: Option<&MemberPod>) {
        let has_arrived = |pod: &&MemberPod| {
            booked.was_on.as_ref() != Some(&pod.node)
                || matches!(&booked.place, Place::Node(node) if *node == pod.node)
        };
        let add = |used: &mut Usage| {
            used.size += booked.size;
            used.pods += 1;
        };
        match (pod.filter(has_arrived), &booked.place) {
            (Some(pod), _) => {
                if let Some(node) = inventory.node_index(&pod.node) {
                    inventory.nodes[node].used.size += booked.size.beyond(pod.size);
                }
            }
            (None, Place::Node(name)) => {
                let Some(node) = inventory
                    .node_index(name)
                    .map(|it| &mut inventory.nodes[it])
                else {
                    return;
                };
                add(&mut node.used);
                let driver = self.driver.as_ref().filter(|_| booked.has_claim);
                if let Some(attached) = driver.and_then(|it| node.attachments.get_mut(it)) {
                    attached.used += 1;
                }
            }
            (None, Place::Future(node)) => add(inventory.promised.entry(node.clone()).or_default()),
            (None, Place::Unknown) => {}
        }
    }

    /// Like the scheduler, takes the smallest unclaimed volume that will do.
    fn take_volume(&self, inventory: &mut Inventory, booked: &Booked) {
        let (Place::Node(node), Some(class)) = (&booked.place, &self.class) else {
            return;
        };
        let (Some(node), Some(class)) = (
            inventory.node_index(node),
            inventory.storage.classes.get(class),
        ) else {
            return;
        };
        let (node, volumes) = (
            &inventory.nodes[node],
            inventory.storage.volumes.values_mut(),
        );
        let usable =
            volumes.filter(|it| it.serves(class, self.volume_size) && it.reach.includes(node));
        if let Some(volume) = usable.min_by_key(|volume| volume.size) {
            volume.available = false;
        }
    }
}

fn charge(namespace: &mut Namespace, charges: &[Charge]) {
    for charge in charges {
        for quota in namespace
            .quotas
            .iter_mut()
            .filter(|it| it.name == charge.quota)
        {
            *quota.used.entry(charge.resource.clone()).or_default() += charge.amount;
        }
    }
}
