//! Mutated snapshots, and mutated pages of the API server's lists.

use bytes::Bytes;
use prost::Message;
use prost::encoding::bytes::encode as encode_field;
use rediskube_fuzz::{Fuzz, fuzz_tests};
use rediskube_model::inventory::Inventory;
use serde_json::{Value, json};

use super::fold::{ClusterWide, Unreadable};
use super::list::fold_page;
use super::wire::{self, Kind};
use super::{document, snapshot};

fuzz_tests! {
    json_snapshots: 300,
    yaml_snapshots: 300,
    node_pages: 1000,
    pod_pages: 1000,
    volume_pages: 1000,
}

const SAMPLE: &str = include_str!("sample.yaml");

fn sample() -> Value {
    document::parse(SAMPLE.as_bytes()).unwrap().remove(0)
}

/// JSON is also YAML, so the two readers must agree on it.
fn json_snapshots(fuzz: Fuzz) {
    fuzz.bytes(&[sample().to_string()], |bytes| {
        let Ok(inventory) = snapshot::parse(bytes) else {
            return false;
        };
        assert_sound(&inventory);
        if let Ok(in_yaml) = snapshot::parse(&[b"---\n", bytes].concat()) {
            assert_eq!(in_yaml, inventory);
        }
        true
    });
}

fn yaml_snapshots(fuzz: Fuzz) {
    fuzz.bytes(&[SAMPLE], |bytes| {
        let Ok(inventory) = snapshot::parse(bytes) else {
            return false;
        };
        assert_sound(&inventory);
        let trees: Vec<Value> = document::parse(bytes).unwrap();
        let in_json = String::from_iter(trees.iter().map(Value::to_string));
        assert_eq!(snapshot::parse(in_json.as_bytes()), Ok(inventory));
        true
    });
}

/// What placement relies on.
fn assert_sound(inventory: &Inventory) {
    assert!(inventory.nodes.is_sorted_by(|a, b| a.name < b.name));
    for node in &inventory.nodes {
        for size in [node.allocatable, node.used.size] {
            assert!(size.cpu.min(size.memory).min(size.ephemeral_storage) >= 0);
        }
        assert!(node.max_pods >= 0);
    }
}

fn node_pages(fuzz: Fuzz) {
    pages(fuzz, |all, node: wire::Node| {
        all.nodes.push(node);
        Ok(())
    });
}

fn pod_pages(fuzz: Fuzz) {
    pages(fuzz, |all, pod: wire::Pod| all.pods.add(&pod));
}

fn volume_pages(fuzz: Fuzz) {
    pages(fuzz, |all, volume: wire::Volume| {
        all.volumes.push(volume);
        Ok(())
    });
}

/// Whatever is read from protobuf must come to the same as JSON, which is how a snapshot saves it.
fn pages<K: Kind>(fuzz: Fuzz, add: impl Fn(&mut ClusterWide, K) -> Result<(), Unreadable>) {
    let read = |page: &[u8]| {
        let (mut all, mut items) = (ClusterWide::default(), Vec::new());
        fold_page(Bytes::copy_from_slice(page), |object: K| {
            items.push(json!(object));
            add(&mut all, object)
        })?;
        Ok::<_, Unreadable>((all.into_inventory()?, items))
    };
    fuzz.bytes(&[protobuf_page::<K>()], |page| {
        let Ok((inventory, items)) = read(page) else {
            return false;
        };
        assert_sound(&inventory);
        match read(json!({"items": items}).to_string().as_bytes()) {
            Ok((in_json, _)) => assert_eq!(in_json, inventory),
            // Protobuf's are read only if they are used.
            Err(fault) => assert!(fault.contains("is not a quantity"), "{fault}"),
        }
        true
    });
}

fn protobuf_page<K: Kind>() -> Vec<u8> {
    let (mut list, mut page) = (Vec::new(), b"k8s\0".to_vec());
    let sample = sample();
    let items = sample["items"].as_array().unwrap().iter();
    for item in items.filter(|item| item["kind"] == K::KIND) {
        let object: K = document::decode(item.clone()).unwrap();
        encode_field(2, &Message::encode_to_vec(&object), &mut list);
    }
    assert!(!list.is_empty());
    encode_field(2, &list, &mut page);
    page
}
