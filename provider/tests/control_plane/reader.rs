//! The live reader, `snapshot`, and what happens without the rights.

use rediskube_acceptance::{Cli, Testbed, empty, eventually, scenario};
use rediskube_kubernetes::inventory::{Reader, snapshot};
use rediskube_model::inventory::Inventory;
use serde_json::{Value, json};

use crate::cases::{case, common_objects};

const KINDS: &str = "nodes,pods,namespaces,resourcequotas,limitranges,pvc,pv,storageclasses,csinodes,csidrivers,\
    csistoragecapacities,volumeattachments";

/// The fields that the scheduler's cases leave out.
fn rarer_objects() -> Vec<Value> {
    let object = |version, kind, name, mut fields: Value| {
        (fields["apiVersion"], fields["kind"]) = (json!(version), json!(kind));
        fields["metadata"]["name"] = json!(name);
        fields
    };
    let storage = "storage.k8s.io/v1";
    let scope = json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]});
    let on_node =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["case0-0"]}]});
    vec![
        object(
            "v1",
            "ResourceQuota",
            "team",
            json!({"spec": {"hard": {"pods": "9"}, "scopes": ["NotTerminating"], "scopeSelector": scope}}),
        ),
        object(
            "v1",
            "LimitRange",
            "bounds",
            json!({"spec": {"limits": [{"type": "Container", "min": {"cpu": "1m"}, "max": {"cpu": "8"},
            "default": {"cpu": "4"}, "defaultRequest": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "3"}}]}}),
        ),
        object(
            "v1",
            "PersistentVolume",
            "local",
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"},
            "volumeMode": "Block", "awsElasticBlockStore": {"volumeID": "vol-1"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}}}}),
        ),
        object(
            "v1",
            "PersistentVolumeClaim",
            "waiting",
            json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "case0-0"}},
            "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "9Gi"}}}}),
        ),
        object(
            storage,
            "StorageClass",
            "redundant",
            json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
            "provisioner": "disk.csi.azure.com", "parameters": {"skuName": "Premium_ZRS"}, "allowVolumeExpansion": true}),
        ),
        object(
            storage,
            "CSIDriver",
            "lvm.example.com",
            json!({"spec": {"storageCapacity": true}}),
        ),
        object(
            storage,
            "CSIStorageCapacity",
            "lvm",
            json!({"storageClassName": "lvm", "capacity": "9Gi", "maximumVolumeSize": "3Gi",
            "nodeTopology": {"matchLabels": {"case": "case0"}}}),
        ),
        object(
            storage,
            "CSINode",
            "case0-9",
            json!({"spec": {"drivers": [{"name": "lvm.example.com", "nodeID": "n", "allocatable": {"count": 3}}]}}),
        ),
        object(
            "v1",
            "Node",
            "case0-9",
            json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
        ),
        object(
            storage,
            "VolumeAttachment",
            "stale",
            json!({"spec": {"attacher": "lvm.example.com", "nodeName": "case0-9",
            "source": {"persistentVolumeName": "gone"}}}),
        ),
    ]
}

#[test]
fn protobuf_kubectl_and_our_snapshot_give_one_inventory() {
    empty().without_agent().run(|bed| {
        let cases = (0..25).flat_map(|seed| case(seed).objects);
        bed.load(&[common_objects(), cases.collect(), rarer_objects()].concat());
        let parse = |text: &str| snapshot::parse(text.as_bytes()).unwrap();
        // Controllers are still filling in statuses.
        let live: Inventory = eventually("the three to agree", || {
            let live = bed
                .block_on(Reader::default().read(&bed.client(), Some("default")))
                .unwrap();
            let kubectl = parse(
                &bed.kubectl(&["get", KINDS, "-A", "-o", "yaml"])
                    .succeeds()
                    .stdout,
            );
            let ours = parse(
                &bed.provider(&["snapshot"])
                    .succeeds()
                    .never_says("hunter2")
                    .stdout,
            );
            let has_usage = !live.namespaces["default"].quotas[0].used.is_empty();
            if has_usage && live == kubectl && live == ours {
                Ok(live)
            } else {
                Err(Box::new([live, kubectl, ours]))
            }
        });
        let node = live.node("case0-9").unwrap();
        assert!(node.not_ready && node.attachments["lvm.example.com"].used == 1);
        assert!(live.storage.class(None).unwrap().zone_redundant && !live.repulsions.is_empty());
        assert_eq!(live.storage.capacities[0].largest, 3 << 30);
    });
}

fn lists_of_all_pods(bed: &Testbed) -> u64 {
    let metrics = bed.kubectl(&["get", "--raw", "/metrics"]).stdout;
    let marks = [
        "apiserver_request_total{",
        r#"resource="pods""#,
        r#"scope="cluster""#,
        r#"verb="LIST""#,
    ];
    let lines = metrics
        .lines()
        .filter(|line| marks.iter().all(|mark| line.contains(mark)));
    lines
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
        .sum()
}

#[test]
fn a_plan_lists_the_pods_once_however_many_clusters_it_holds() {
    scenario("three-zones").without_agent().run(|bed| {
        let hcl = "resource \"rediskube_cluster\" \"many\" {\n  count = 12\n  name = \"db${count.index}\"\n}";
        let root = bed.root(Cli::Terraform, hcl);
        let before = lists_of_all_pods(bed);
        root.plan().has_changes().says("12 to add");
        assert_eq!(lists_of_all_pods(bed) - before, 1);
    });
}

#[test]
fn missing_rights_are_named_and_recorded_in_the_snapshot() {
    scenario("three-zones").without_agent().run(|bed| {
        let kubectl = |line: &str| {
            bed.kubectl(&Vec::from_iter(line.split(' ')))
                .succeeds()
                .stdout
                .clone()
        };
        let folder = bed.folder();
        let file = |name: &str, text: &str| {
            std::fs::write(folder.join(name), text).unwrap();
            folder.join(name).to_string_lossy().into_owned()
        };
        let mut config: Value =
            serde_json::from_str(&kubectl("config view --raw -o json")).unwrap();
        config["users"][0]["user"] = json!({"token": kubectl("create token default").trim()});
        let config = file("kubeconfig", &config.to_string());
        let take = || bed.provider(&["snapshot", "--kubeconfig", &config]);
        take()
            .exits(2)
            .says(r#"resources: ["nodes"], verbs: ["list"]} in a ClusterRole"#);

        kubectl("create clusterrole nodes --verb=list --resource=nodes");
        kubectl(
            "create clusterrolebinding nodes --clusterrole=nodes --serviceaccount=default:default",
        );
        let taken = eventually("the right to hold", || {
            Some(take())
                .filter(|it| !it.stdout.is_empty())
                .ok_or("not yet")
        });
        taken.succeeds().says("may not list pods");
        let snapshot = file("snapshot.json", &taken.stdout);
        let place = |request| {
            bed.provider(&[
                "place",
                "--snapshot",
                &snapshot,
                "--request",
                &file("request.yaml", request),
            ])
        };
        place("cluster: {name: db}")
            .exits(1)
            .says("may not list pods");
        place("cluster: {name: db, capacity_check: warn}")
            .succeeds()
            .says("survives the loss of a zone");
    });
}
