//! What the service would list of the nodes, the pods and the storage.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::{Claim, Inventory, MemberPod, Node, Reach, Size};
use rediskube_model::inventory::{StorageClass, Volume};
use rediskube_model::layout::MemberId;
use rediskube_model::names::{HOSTNAME_LABEL, OS_LABEL, ZONE_LABEL};
use rediskube_model::scheduling::{Labels, Requirement};

use crate::changes::STORAGE_CLASSES;
use crate::kubernetes::Objects;
use crate::nodes::{all_nodes, zone_of};
use crate::world::World;

const ALLOCATABLE: Size = Size {
    cpu: 32_000,
    memory: 64 << 30,
    ephemeral_storage: 100 << 30,
};

impl World {
    /// Only the name and the namespace of `spec` count.
    pub fn inventory(&self, spec: &ClusterSpec) -> Inventory {
        let mut inventory = Inventory {
            nodes: all_nodes().map(|name| self.empty_node(name)).collect(),
            ..Inventory::default()
        };
        let classes = STORAGE_CLASSES.map(|name| (name.to_owned(), zonal_class(name)));
        inventory.storage.classes = classes.into();
        for (member, objects) in &self.objects {
            add_pod(&mut inventory, spec, *member, objects);
            add_claim(&mut inventory, spec, *member, objects);
        }
        inventory
    }

    fn empty_node(&self, name: String) -> Node {
        let labels = [
            (HOSTNAME_LABEL, name.as_str()),
            (OS_LABEL, "linux"),
            (ZONE_LABEL, zone_of(&name)),
        ];
        Node {
            labels: Labels::from(labels.map(|(key, value)| (key.into(), value.into()))).into(),
            cordoned: self.cordons.contains(&name),
            not_ready: self.is_down(Some(&name)),
            allocatable: ALLOCATABLE,
            max_pods: 110,
            name,
            ..Node::default()
        }
    }
}

fn zonal_class(name: &str) -> StorageClass {
    StorageClass {
        name: name.into(),
        provisioner: "ebs.csi.aws.com".into(),
        waits_for_pod: true,
        allows_expansion: true,
        ..StorageClass::default()
    }
}

fn add_pod(inventory: &mut Inventory, spec: &ClusterSpec, member: MemberId, objects: &Objects) {
    let Some(pod) = &objects.pod else { return };
    let Some(node) = &pod.node else { return };
    let index = inventory.node_index(node).unwrap();
    let used = &mut inventory.nodes[index].used;
    used.size += pod.size();
    used.pods += 1;
    inventory.members.push(MemberPod {
        namespace: spec.namespace.clone(),
        cluster: spec.name.clone(),
        member,
        node: node.clone(),
        size: pod.size(),
    });
}

fn add_claim(inventory: &mut Inventory, spec: &ClusterSpec, member: MemberId, objects: &Objects) {
    let Some((claim, _)) = &objects.claim else {
        return;
    };
    let name = member.claim_name(&spec.name);
    // A lost claim goes on naming the volume that is gone.
    if let Some(zone) = objects.volume_zone.as_ref().filter(|_| !claim.lost) {
        let volume = Volume {
            class: claim.class.clone().unwrap_or_default(),
            size: claim.requested_bytes,
            reach: Reach::matching(&[Requirement::one_of(ZONE_LABEL, [zone.as_str()])]),
            ..Volume::default()
        };
        inventory.storage.volumes.insert(name.clone(), volume);
    }
    let listed = Claim {
        class: claim.class.clone(),
        size: claim.requested_bytes,
        volume: claim.bound.then(|| name.clone()),
        selected_node: None,
        deleting: claim.deleting,
    };
    let namespace = inventory.namespaces.entry(spec.namespace.clone());
    namespace.or_default().claims.insert(name, listed);
}
