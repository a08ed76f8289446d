//! Lends the cluster that `KUBECONFIG` names to one test, and puts it back as it was.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::backend::skip_for_lack_of;
use crate::{Testbed, eventually, is_ready};

/// Tests cordon nodes, stop admission and delete what is new, so the owner must ask for that.
const CONSENT: &str = "rediskube.io/disposable";

/// What tests make outside the namespace `default`.
const CLUSTER_KINDS: &str = "validatingwebhookconfigurations,mutatingwebhookconfigurations,\
    validatingadmissionpolicybindings,validatingadmissionpolicies,customresourcedefinitions,\
    clusterrolebindings,clusterroles,storageclasses,priorityclasses,namespaces";
/// What they and the provider make in it.
const NAMESPACED_KINDS: &str = "cronjobs,jobs,deployments,replicasets,statefulsets,daemonsets,\
    pods,services,poddisruptionbudgets,networkpolicies,configmaps,secrets,leases,\
    persistentvolumeclaims,limitranges,resourcequotas,rolebindings,roles,serviceaccounts";

/// The labels that a kubelet sets for itself.
const OWN_LABELS: [&str; 3] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
];

/// The cluster as it was before the test.
pub(crate) struct Loan {
    objects: BTreeSet<String>,
    nodes: Vec<Value>,
    namespace: Value,
}

impl Loan {
    pub fn take(bed: &Testbed) -> Self {
        let namespace = bed.get("namespace default");
        assert!(
            namespace["metadata"]["labels"][CONSENT] == "true",
            "the tests change this cluster's nodes and admission, and delete objects. If nothing \
             else uses it, run: kubectl label namespace default {CONSENT}=true"
        );
        Self {
            objects: objects(bed),
            nodes: bed.list("nodes"),
            namespace,
        }
    }

    /// Leaves only the scenario's nodes open, or skips the test.
    pub fn arrange(&self, bed: &Testbed, scenario: &Path) {
        let wanted = rediskube_testbed::read_scenario(scenario).expect("a scenario");
        let open = stand_ins(&wanted, &self.nodes).unwrap_or_else(|lack| skip_for_lack_of(&lack));
        for node in self.nodes.iter().map(name) {
            if !open.contains(&node) {
                bed.kubectl(&["cordon", node]).succeeds();
            }
        }
    }

    pub fn give_back(self, bed: &Testbed) {
        // A controller may replace an object before it is deleted itself.
        eventually("the test's objects to go", || {
            let now = objects(bed);
            let new: Vec<_> = now.difference(&self.objects).map(String::as_str).collect();
            if new.is_empty() {
                return Ok(());
            }
            let delete = ["delete", "--ignore-not-found", "--wait=false"];
            Err(bed.kubectl(&[&delete[..], &new].concat()))
        });
        let nodes = self.nodes.iter().map(|node| ("node", node));
        for (kind, was) in nodes.chain([("namespace", &self.namespace)]) {
            if let Some(patch) = restoring(was, &bed.get(&format!("{kind} {}", name(was)))) {
                let patch = patch.to_string();
                bed.kubectl(&["patch", kind, name(was), "--type=merge", "-p", &patch])
                    .succeeds();
            }
        }
    }
}

fn objects(bed: &Testbed) -> BTreeSet<String> {
    let kinds = format!("{CLUSTER_KINDS},{NAMESPACED_KINDS}");
    let listed = bed.kubectl(&["get", &kinds, "-o", "name"]);
    listed.succeeds().stdout.lines().map(Into::into).collect()
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// The nodes that play the scenario's, or what the cluster lacks.
fn stand_ins<'a>(scenario: &[Value], nodes: &'a [Value]) -> Result<Vec<&'a str>, String> {
    let is_real = |object: &Value| object["kind"] == "Node" || object["kind"] == "StorageClass";
    if !scenario.iter().all(is_real) {
        return Err("the testbed, to make up pods and volumes".into());
    }
    let wanted: Vec<_> = scenario.iter().filter(|it| it["kind"] == "Node").collect();
    let stand_in = |want: &&Value| {
        let plays = |node: &&Value| {
            // Tests on several nodes know them by name.
            (wanted.len() == 1 || name(node) == name(want))
                && is_ready(node)
                && ["taints", "unschedulable"]
                    .iter()
                    .all(|field| node["spec"][field] == want["spec"][field])
                && entries(&want["metadata"]["labels"]).all(|(key, value)| {
                    OWN_LABELS.contains(&key.as_str()) || node["metadata"]["labels"][key] == *value
                })
        };
        let lack = || format!("a node like its scenario's {}", name(want));
        nodes.iter().find(plays).map(name).ok_or_else(lack)
    };
    wanted.iter().map(stand_in).collect()
}

/// The merge patch that undoes what a test can do to a node or a namespace.
fn restoring(was: &Value, now: &Value) -> Option<Value> {
    let mut patch = Value::Null;
    for field in ["labels", "annotations"] {
        let (was, now) = (&was["metadata"][field], &now["metadata"][field]);
        let changed: Map<_, _> = (entries(was).chain(entries(now)))
            .filter(|(key, _)| was[key] != now[key])
            .map(|(key, _)| (key.clone(), was[key].clone()))
            .collect();
        if !changed.is_empty() {
            patch["metadata"][field] = json!(changed);
        }
    }
    for field in ["taints", "unschedulable"] {
        if was["spec"][field] != now["spec"][field] {
            patch["spec"][field] = was["spec"][field].clone();
        }
    }
    Some(patch).filter(|patch| !patch.is_null())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scenario(name: &str) -> Vec<Value> {
        rediskube_testbed::read_scenario(&crate::scenario_file(name)).unwrap()
    }

    #[test]
    fn a_scenario_runs_only_on_nodes_like_its_own() {
        let cluster = scenario("three-zones");
        let on_cluster = |name| stand_ins(&scenario(name), &cluster);
        assert_eq!(on_cluster("three-zones").unwrap().len(), 7);
        assert_eq!(on_cluster("one-node").unwrap(), ["cache-1"]);
        assert!(on_cluster("one-zone").unwrap_err().contains("cache-3"));
        assert!(
            on_cluster("left-over-volumes")
                .unwrap_err()
                .contains("make up")
        );
    }

    #[test]
    fn restoring_undoes_labels_taints_and_cordons() {
        let was = json!({"metadata": {"labels": {"kept": "1", "lost": "1"}}, "spec": {}});
        let now = json!({
            "metadata": {"labels": {"kept": "1", "new": "1"}},
            "spec": {"unschedulable": true, "taints": [{"key": "k"}]},
        });
        assert_eq!(restoring(&was, &was), None);
        assert_eq!(
            restoring(&was, &now).unwrap(),
            json!({
                "metadata": {"labels": {"lost": "1", "new": null}},
                "spec": {"unschedulable": null, "taints": null},
            })
        );
    }
}
