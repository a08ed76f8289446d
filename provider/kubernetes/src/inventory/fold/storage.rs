//! Classes, volumes and attachments.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::inventory::{
    Attachments, NodeTerm, Reach, StorageCapacity, StorageClass, StorageInventory,
    VOLUME_TOPOLOGY_LABELS, Volume, csi_driver,
};
use rediskube_model::scheduling::Requirement;

use super::{
    ClusterWide, Unreadable, millis, namespace_or_default, quantity, requirements, selector, units,
    within,
};
use crate::inventory::wire;

pub fn inventory(objects: &ClusterWide) -> Result<StorageInventory, Unreadable> {
    let mut storage = StorageInventory::default();
    (storage.classes).extend(
        objects
            .classes
            .iter()
            .map(|it| (it.metadata.name.clone(), class(it))),
    );
    for object in &objects.volumes {
        let name = &object.metadata.name;
        storage.volumes.insert(
            name.clone(),
            volume(object).map_err(within("PersistentVolume", name))?,
        );
    }
    let drivers = objects.csi_nodes.iter().flat_map(|node| &node.spec.drivers);
    storage.node_drivers =
        (!objects.csi_nodes.is_empty()).then(|| drivers.map(|it| it.name.clone()).collect());
    let tracking = objects
        .drivers
        .iter()
        .filter(|driver| driver.spec.storage_capacity);
    storage
        .capacity_drivers
        .extend(tracking.map(|driver| driver.metadata.name.clone()));
    for object in &objects.capacities {
        storage
            .capacities
            .extend(capacity(object).map_err(within("CSIStorageCapacity", &object.metadata.name))?);
    }
    Ok(storage)
}

fn class(class: &wire::StorageClass) -> StorageClass {
    let term = |term: &wire::TopologyTerm| NodeTerm {
        labels: (term.match_label_expressions.iter())
            .map(|it| Requirement::one_of(&it.key, &it.values))
            .collect(),
        name: Vec::new(),
    };
    let annotations = &class.metadata.annotations;
    StorageClass {
        name: class.metadata.name.clone(),
        provisioner: class.provisioner.clone(),
        is_default: (wire::DEFAULT_CLASS.iter())
            .any(|&key| annotations.get(key).is_some_and(|it| it == "true")),
        created: class
            .metadata
            .creation_timestamp
            .as_ref()
            .map_or(0, |time| time.seconds),
        waits_for_pod: class.volume_binding_mode == "WaitForFirstConsumer",
        allows_expansion: class.allow_volume_expansion,
        allowed_topologies: Reach {
            terms: class.allowed_topologies.iter().map(term).collect(),
            topology: Vec::new(),
        },
        zone_redundant: class.parameters.iter().any(|(key, value)| {
            wire::SKU_PARAMETERS.contains(&key.to_lowercase().as_str()) && value.ends_with("_ZRS")
        }),
    }
}

fn volume(
    wire::Volume {
        metadata,
        spec,
        status,
    }: &wire::Volume,
) -> Result<Volume, Unreadable> {
    let term = |term: &wire::NodeTerm| {
        Ok(NodeTerm {
            labels: requirements(&term.match_expressions)?,
            name: requirements(&term.match_fields)?,
        })
    };
    let keys = VOLUME_TOPOLOGY_LABELS
        .iter()
        .flat_map(|&(current, legacy)| [current, legacy]);
    let topology = keys.filter_map(|key| {
        Some(Requirement::one_of(
            key,
            metadata.labels.get(key)?.split("__"),
        ))
    });
    let terms = spec.node_affinity.required.node_selector_terms.iter();
    Ok(Volume {
        class: spec.storage_class_name.clone(),
        size: units(millis(&spec.capacity, "storage")?.unwrap_or(0)),
        driver: driver(&spec.source).map(str::to_owned),
        available: spec.claim_ref.is_none()
            && ["", "Available"].contains(&status.phase.as_str())
            && spec.volume_mode != "Block"
            && spec.access_modes.iter().any(|mode| mode == "ReadWriteOnce"),
        reach: Reach {
            terms: terms.map(term).collect::<Result<_, Unreadable>>()?,
            topology: topology.collect(),
        },
    })
}

fn driver(source: &wire::VolumeSource) -> Option<&str> {
    let built_in = [
        (&source.gce_persistent_disk, "kubernetes.io/gce-pd"),
        (&source.aws_elastic_block_store, "kubernetes.io/aws-ebs"),
        (&source.cinder, "kubernetes.io/cinder"),
        (&source.azure_disk, "kubernetes.io/azure-disk"),
    ];
    let migrated = built_in.into_iter().find(|(source, _)| source.is_some());
    (source.csi.as_ref().map(|csi| csi.driver.as_str()))
        .or(migrated.map(|(_, name)| csi_driver(name)))
}

fn capacity(object: &wire::StorageCapacity) -> Result<Option<StorageCapacity>, Unreadable> {
    let largest = object
        .maximum_volume_size
        .as_ref()
        .or(object.capacity.as_ref());
    let Some((nodes, largest)) = object.node_topology.as_ref().zip(largest) else {
        return Ok(None);
    };
    Ok(Some(StorageCapacity {
        class: object.storage_class_name.clone(),
        nodes: selector(nodes)?,
        largest: quantity(largest)?.units(),
    }))
}

/// By node and driver: the limit, and the distinct volumes that pods use or that are still attached.
pub fn attachments(objects: &ClusterWide) -> BTreeMap<String, BTreeMap<String, Attachments>> {
    let mut attached = BTreeMap::<(&str, &str), BTreeSet<&str>>::new();
    for volume in &objects.volumes {
        let Some((claim, driver)) = volume
            .spec
            .claim_ref
            .as_ref()
            .zip(driver(&volume.spec.source))
        else {
            continue;
        };
        let claim = (
            namespace_or_default(&claim.namespace).to_owned(),
            claim.name.clone(),
        );
        for node in objects.pods.claims.get(&claim).into_iter().flatten() {
            attached
                .entry((node, driver))
                .or_default()
                .insert(&volume.metadata.name);
        }
    }
    for wire::VolumeAttachment { spec, .. } in &objects.attachments {
        let volume = spec.source.persistent_volume_name.as_str();
        let volumes = attached
            .entry((&spec.node_name, &spec.attacher))
            .or_default();
        volumes.extend(Some(volume).filter(|name| !name.is_empty()));
    }
    let limits = |node: &wire::CsiNode| {
        let limited = node.spec.drivers.iter().filter_map(|driver| {
            let volumes = attached.get(&(node.metadata.name.as_str(), driver.name.as_str()));
            let attachments = Attachments {
                limit: driver.allocatable.count?.into(),
                used: volumes.map_or(0, |volumes| volumes.len() as i64),
            };
            Some((driver.name.clone(), attachments))
        });
        (node.metadata.name.clone(), limited.collect())
    };
    objects.csi_nodes.iter().map(limits).collect()
}
