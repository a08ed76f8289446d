//! Pods and nodes: looking at them, and doing them harm.
//!
//! A pod or claim is named `NAME` in the default namespace, and `NAMESPACE/NAME` elsewhere.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rediskube_testbed::control::{Container, Fault};
use rediskube_testbed::paths;
use serde_json::Value;

use crate::backend::Backend;
use crate::process::Outcome;
use crate::testbed::Testbed;
use crate::wait::eventually;

pub(crate) fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or(("default", name))
}

pub fn container_of(pod: &str, name: &str) -> Container {
    let (namespace, pod) = split(pod);
    Container {
        namespace: namespace.into(),
        pod: pod.into(),
        name: name.into(),
    }
}

fn owned(names: &[impl AsRef<str>]) -> Vec<String> {
    names.iter().map(|name| name.as_ref().into()).collect()
}

/// Whether a pod or node has the condition `Ready`.
pub fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

impl Testbed {
    #[track_caller]
    pub(crate) fn core_object(&self, plural: &str, name: &str) -> Value {
        let (namespace, name) = split(name);
        self.read(&format!("/api/v1/namespaces/{namespace}/{plural}/{name}"))
            .unwrap_or_default()
    }

    /// The pod, or null if there is none.
    #[track_caller]
    pub fn pod(&self, name: &str) -> Value {
        self.core_object("pods", name)
    }

    /// Returns the pod once it exists and passes the test.
    #[track_caller]
    pub fn wait_for_pod(&self, name: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{name}: {what}"), || match self.pod(name) {
            pod if !pod.is_null() && test(&pod) => Ok(pod),
            pod => Err(pod["status"].to_string()),
        })
    }

    /// A pod that is being deleted does not count. One whose node has only just lost power does.
    #[track_caller]
    pub fn wait_ready(&self, name: &str) -> Value {
        self.wait_for_pod(name, "ready", |pod| {
            is_ready(pod) && pod["metadata"]["deletionTimestamp"].is_null()
        })
    }

    #[track_caller]
    pub fn pod_address(&self, name: &str) -> IpAddr {
        let pod = self.wait_for_pod(name, "an address", |pod| pod["status"]["podIP"].is_string());
        serde_json::from_value(pod["status"]["podIP"].clone()).expect("an address")
    }

    /// Where a real node serves NodePorts. It can change when the node starts again.
    #[track_caller]
    pub fn node_address(&self, name: &str) -> IpAddr {
        let node = self
            .read(&format!("/api/v1/nodes/{name}"))
            .unwrap_or_default();
        let mut addresses = node["status"]["addresses"].as_array().into_iter().flatten();
        let Some(internal) = addresses.find(|it| it["type"] == "InternalIP") else {
            panic!("the node {name} is missing or has no address")
        };
        serde_json::from_value(internal["address"].clone()).expect("an address")
    }

    /// Deletes gracefully, and returns once that pod is gone.
    #[track_caller]
    pub fn delete_pod(&self, name: &str) {
        let (namespace, name) = split(name);
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        let uid = || {
            self.read(&path)
                .map(|mut pod| pod["metadata"]["uid"].take())
        };
        let deleted = uid();
        // Its own wait can go on for ever when a new pod takes the name.
        self.kubectl(&["delete", "pod", "-n", namespace, name, "--wait=false"])
            .succeeds();
        crate::wait_until(&format!("pod {name} to go"), || uid() != deleted);
    }

    /// Runs a shell script in the pod's first container.
    pub fn sh(&self, pod: &str, script: &str) -> Outcome {
        let (namespace, pod) = split(pod);
        self.kubectl(&[
            "exec", "--quiet", "-n", namespace, pod, "--", "sh", "-c", script,
        ])
    }

    /// One value of a Secret, decoded.
    #[track_caller]
    pub fn secret(&self, name: &str, key: &str) -> String {
        let secret = self.core_object("secrets", name);
        let Some(value) = secret["data"][key].as_str() else {
            panic!("no Secret {name} has the key {key}")
        };
        String::from_utf8(BASE64_STANDARD.decode(value).expect("base64")).expect("text")
    }

    /// The files of a bound claim.
    #[track_caller]
    pub fn claim_folder(&self, name: &str) -> PathBuf {
        crate::needs_testbed("open a volume");
        match self.core_object("persistentvolumeclaims", name)["spec"]["volumeName"].as_str() {
            Some(volume) => paths::volume(volume),
            None => panic!("the claim {name} is missing or not bound"),
        }
    }

    /// SIGKILL; returns once the container is dead. It restarts in the same pod.
    #[track_caller]
    pub fn kill_container(&self, pod: &str, container: &str) {
        self.cause(Fault::Kill(container_of(pod, container)));
    }

    /// SIGSTOP for every process of the container; returns once none runs. A later `exec` does run.
    #[track_caller]
    pub fn freeze(&self, pod: &str, container: &str) {
        self.cause(Fault::Freeze(container_of(pod, container)));
    }

    #[track_caller]
    pub fn thaw(&self, pod: &str, container: &str) {
        self.cause(Fault::Thaw(container_of(pod, container)));
    }

    /// The next pod of this name to start gets this address, and waits until it is free.
    #[track_caller]
    pub fn reserve_address(&self, pod: &str, address: IpAddr) {
        crate::needs_stand_in("choose a pod's address");
        let (namespace, pod) = split(pod);
        self.cause(Fault::ReserveAddress {
            namespace: namespace.into(),
            pod: pod.into(),
            address,
        });
    }

    /// Running pods see a changed ConfigMap or Secret after half to all of `longest`, by node. It
    /// holds for changes that are already on their way too. Real kubelets keep their own lag.
    #[track_caller]
    pub fn lag_mounts(&self, longest: Duration) {
        self.set_delay(Fault::LagMounts(longest));
    }

    /// Pods get the same DNS answer, or the same lack of one, for this long. The test's own
    /// questions are never cached. A real DNS server keeps its own cache.
    #[track_caller]
    pub fn cache_dns(&self, lifetime: Duration) {
        self.set_delay(Fault::CacheDns(lifetime));
    }

    #[track_caller]
    fn set_delay(&self, delay: Fault) {
        if Backend::chosen() != Backend::Kubeconfig {
            self.cause(delay);
        }
    }

    /// Of each pod's questions for a name, the next gets no answer, and then one in `one_in`.
    /// 0 ends it.
    #[track_caller]
    pub fn drop_dns_questions(&self, one_in: u32) {
        crate::needs_stand_in("drop DNS questions");
        self.cause(Fault::DropDnsQuestions { one_in });
    }

    /// The names of the nodes with this `topology.kubernetes.io/zone`.
    #[track_caller]
    pub fn nodes_in_zone(&self, zone: &str) -> Vec<String> {
        let nodes = self.list(&format!("nodes -l topology.kubernetes.io/zone={zone}"));
        assert!(!nodes.is_empty(), "no node is in the zone {zone}");
        nodes
            .iter()
            .filter_map(|node| node["metadata"]["name"].as_str().map(Into::into))
            .collect()
    }

    /// A power cut: on return the nodes' pods are dead and silent, and Kubernetes does not know yet.
    #[track_caller]
    pub fn stop_nodes(&self, names: &[impl AsRef<str>]) {
        self.cause(Fault::StopNodes(owned(names)));
    }

    /// Their pods start again, with new addresses. On return none still has its old "ready".
    #[track_caller]
    pub fn start_nodes(&self, names: &[impl AsRef<str>]) {
        self.cause(Fault::StartNodes(owned(names)));
    }

    /// Cuts the nodes' pods, also later ones, off from all other pods. The test, DNS and the API
    /// server still reach both sides.
    #[track_caller]
    pub fn partition(&self, nodes: &[impl AsRef<str>]) {
        self.cause(Fault::Partition(owned(nodes)));
    }

    /// Ends every partition.
    #[track_caller]
    pub fn heal(&self) {
        self.cause(Fault::Heal);
    }

    /// Stops every running node, then starts them.
    #[track_caller]
    pub fn power_cycle(&self) {
        self.cause(Fault::PowerCycle);
    }
}
