//! Seeded cases for the scheduler. Each has its own nodes and zones, so that many share one testbed.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rediskube_model::catalog::{Catalog, NodePoolSpec};
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::names::{ARCH_LABEL, HOSTNAME_LABEL, LEGACY_ZONE_LABEL, OS_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

const DRIVER: &str = "pd.csi.storage.gke.io";

pub struct Case {
    pub spec: ClusterSpec,
    pub catalog: Catalog,
    pub nodes: Vec<String>,
    /// The nodes, other people's pods, and storage.
    pub objects: Vec<Value>,
}

/// What all cases rely on.
pub fn common_objects() -> Vec<Value> {
    vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": {"team": "shop"}}}),
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandbox"},
            "handler": "sandbox", "overhead": {"podFixed": overhead()}}),
    ]
}

fn overhead() -> Value {
    json!({"cpu": "250m", "memory": "256Mi"})
}

pub fn case(seed: u64) -> Case {
    let mut rng = StdRng::seed_from_u64(seed);
    let has_storage = rng.random_bool(0.2);
    let legacy = !has_storage && rng.random_bool(0.2);
    let mut dice = Dice {
        rng,
        name: format!("case{seed}"),
        zone_key: if legacy {
            LEGACY_ZONE_LABEL
        } else {
            ZONE_LABEL
        },
        has_storage,
    };
    let (mut nodes, mut objects) = (Vec::new(), Vec::new());
    for index in 0..dice.pick(&[3, 3, 4]) {
        let node = format!("{}-{index}", dice.name);
        objects.push(dice.node(&node, index));
        for ordinal in 0..dice.pick(&[0, 1, 1, 2]) {
            objects.push(dice.pod(&node, ordinal));
        }
        nodes.push(node);
    }
    if has_storage {
        objects.extend(dice.storage(&nodes));
    }
    let mut catalog = Catalog::default();
    catalog.node_pools.insert(dice.name.clone(), dice.pool());
    Case {
        spec: dice.spec(),
        catalog,
        nodes,
        objects,
    }
}

struct Dice {
    rng: StdRng,
    name: String,
    zone_key: &'static str,
    has_storage: bool,
}

impl Dice {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).unwrap().clone()
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    fn zone(&self, index: usize) -> String {
        format!("{}-{}", self.name, ["a", "b", "c"][index % 3])
    }

    /// Round amounts, in several spellings, so that many fits are exact and some miss by one unit.
    fn requests(&mut self) -> Value {
        json!({
            "cpu": self.pick(&["0", "250m", "0.25", "251m", "500m", "5e-1"]),
            "memory": self.pick(&["0", "256Mi", "0.25Gi", "268435457", "512Mi", "5e8"]),
        })
    }

    fn node(&mut self, name: &str, index: usize) -> Value {
        let mut labels = json!({
            "case": self.name,
            HOSTNAME_LABEL: format!("host-{name}"),
            OS_LABEL: if self.chance(0.03) { "windows" } else { "linux" },
            ARCH_LABEL: self.pick(&["amd64", "amd64", "amd64", "arm64", "s390x"]),
        });
        if self.has_storage || self.chance(0.95) {
            labels[self.zone_key] = self.zone(index).into();
        }
        if self.chance(0.8) {
            labels["generation"] = self.pick(&["3", "4", "5", "10", "new"]).into();
        }
        let mut taints = Vec::new();
        if self.chance(0.3) {
            let effect = self.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]);
            taints.push(json!({"key": self.pick(&["dedicated", "gpu"]), "value": self.pick(&["", "cache"]), "effect": effect}));
        }
        let room = json!({
            "cpu": self.pick(&["1", "1500m", "2", "3"]),
            "memory": self.pick(&["1Gi", "1.5Gi", "2Gi", "3G"]),
            "pods": self.pick(&["2", "3", "110", "110", "110"]),
        });
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints, "unschedulable": self.chance(0.06)},
            "status": {"capacity": {"cpu": "64", "memory": "64Gi", "pods": "110"}, "allocatable": room,
                "conditions": [{"type": "Ready", "status": "True"}]}})
    }

    fn container(&mut self, name: &str) -> Value {
        json!({"name": name, "image": "example.com/app:1", "resources": {"requests": self.requests()},
            "env": [{"name": "TOKEN", "value": "hunter2"}], "args": ["--password=hunter2"]})
    }

    fn pod(&mut self, node: &str, ordinal: u32) -> Value {
        let mut spec = json!({"nodeName": node, "containers": [self.container("app")], "automountServiceAccountToken": false});
        let mut status = Value::Null;
        match self.rng.random_range(0..10) {
            0 | 1 => {
                let mut inits = ["one", "two", "three"].map(|name| self.container(name));
                inits[self.pick(&[0, 1, 2])]["restartPolicy"] = "Always".into();
                spec["initContainers"] = json!(inits);
            }
            2 => {
                spec["resources"] = json!({"requests": self.pick(&[json!({"cpu": "750m"}), json!({"memory": "768Mi"})])})
            }
            3 => (spec["runtimeClassName"], spec["overhead"]) = ("sandbox".into(), overhead()),
            4 => status = json!({"phase": self.pick(&["Succeeded", "Failed"])}),
            5 => status = self.resize(),
            6 | 7 => spec["affinity"] = self.anti_affinity(),
            _ => {}
        }
        let metadata = json!({"name": format!("{node}-other-{ordinal}"), "namespace": self.pick(&["default", "other"]),
            "annotations": {"note": "hunter2"}, "labels": {"owner": "hunter2"}});
        let mut pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        if !status.is_null() {
            pod["status"] = status;
        }
        pod
    }

    fn resize(&mut self) -> Value {
        let reason = self.pick(&["Deferred", "Infeasible"]);
        json!({"phase": "Running", "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
            "containerStatuses": [{"name": "app", "image": "example.com/app:1", "imageID": "", "ready": true, "restartCount": 0,
                "allocatedResources": self.requests(), "resources": {"requests": self.requests()}}]})
    }

    fn anti_affinity(&mut self) -> Value {
        let selector = self.pick(&[
            json!({"matchLabels": {"app": self.name}}),
            json!({"matchLabels": {"app": "unrelated"}}),
            json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}),
            json!({"matchExpressions": [{"key": "rediskube.io/shard", "operator": "In", "values": ["0"]}]}),
        ]);
        let mut term = self.pick(&[
            json!({}),
            json!({"namespaces": ["default"]}),
            json!({"namespaceSelector": {}}),
            json!({"namespaceSelector": {"matchLabels": {"team": "shop"}}}),
            json!({"namespaceSelector": {"matchLabels": {"team": "bank"}}}),
        ]);
        term["labelSelector"] = selector;
        term["topologyKey"] = self
            .pick(&[HOSTNAME_LABEL, HOSTNAME_LABEL, self.zone_key, "absent"])
            .into();
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    }

    fn storage(&mut self, nodes: &[String]) -> Vec<Value> {
        let object = |kind, name: &str| json!({"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}});
        let mut class = object("StorageClass", &self.name);
        (class["provisioner"], class["volumeBindingMode"]) =
            (DRIVER.into(), "WaitForFirstConsumer".into());
        class["parameters"] = json!({"password": "hunter2"});
        if self.chance(0.3) {
            class["allowedTopologies"] = json!([{"matchLabelExpressions": [{"key": ZONE_LABEL, "values": [self.zone(0), self.zone(1)]}]}]);
        }
        let mut objects = vec![class];
        for node in nodes {
            let mut limits = object("CSINode", node);
            limits["spec"] = json!({"drivers": [{"name": DRIVER, "nodeID": node, "allocatable": {"count": self.pick(&[1, 2, 8])}}]});
            objects.push(limits);
        }
        if self.chance(0.5) {
            objects.extend(self.left_over_claim());
        }
        objects
    }

    fn left_over_claim(&mut self) -> [Value; 2] {
        let name = format!("data-{}-0-1", self.name);
        let zone = self.rng.random_range(0..3);
        let mut volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": self.name,
                "csi": {"driver": DRIVER, "volumeHandle": name}, "claimRef": {"namespace": "default", "name": name}}});
        if self.chance(0.7) {
            let in_zone = json!({"key": ZONE_LABEL, "operator": "In", "values": [self.zone(zone)]});
            volume["spec"]["nodeAffinity"] =
                json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}});
        } else {
            volume["metadata"]["labels"] =
                json!({LEGACY_ZONE_LABEL: format!("{}__{}", self.zone(zone), self.zone(zone + 1))});
        }
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name, "namespace": "default"},
            "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": self.name, "volumeName": name,
                "resources": {"requests": {"storage": "1Gi"}}}});
        [volume, claim]
    }

    fn pool(&mut self) -> NodePoolSpec {
        let (operator, values) = self.pick(&[
            ("In", json!(["3", "5", "10"])),
            ("NotIn", json!(["3"])),
            ("Exists", json!([])),
            ("DoesNotExist", json!([])),
            ("Gt", json!(["3"])),
            ("Lt", json!(["10"])),
        ]);
        let expression = self
            .chance(0.25)
            .then(|| json!({"key": "generation", "operator": operator, "values": values}));
        let pool = json!({"name": self.name, "selector": {"case": self.name}, "match_expressions": Vec::from_iter(expression)});
        serde_json::from_value(pool).unwrap()
    }

    fn spec(&mut self) -> ClusterSpec {
        let tolerations = self.pick(&[
            json!([]),
            json!([{"operator": "Exists"}]),
            json!([{"operator": "Exists", "effect": "NoSchedule"}]),
            json!([{"key": "dedicated", "operator": "Exists"}]),
            json!([{"key": "dedicated", "value": "cache"}, {"key": "gpu"}]),
            json!([{"key": "gpu", "value": "cache", "effect": "NoExecute", "toleration_seconds": 600}]),
        ]);
        let (shards, replicas) = self.pick(&[(1, 1), (1, 2), (2, 1), (3, 0), (3, 1), (3, 1)]);
        let spec = json!({
            "name": self.name, "node_pool": self.name, "labels": {"app": self.name},
            "shards": shards, "replicas_per_shard": replicas, "tolerations": tolerations,
            "architectures": self.pick(&[json!([]), json!([]), json!(["amd64", "arm64"])]),
            "resources": {"cpu": self.pick(&["250m", "500m"]), "memory": self.pick(&["256Mi", "512Mi"])},
            "exporter": {"enabled": self.chance(0.2), "resources": {"cpu": "250m", "memory": "256Mi"}},
            "storage": {"enabled": self.has_storage, "class": self.has_storage.then_some(&self.name)},
        });
        serde_json::from_value(spec).unwrap()
    }
}
