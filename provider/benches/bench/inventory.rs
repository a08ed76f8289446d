//! Reading a large live Kubernetes cluster: our reader beside `kubectl get nodes,pods -A -o json`.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use futures::StreamExt;
use rediskube_acceptance::{Testbed, empty};
use rediskube_kubernetes::connection::{Connection, Settings};
use rediskube_kubernetes::inventory::Reader;
use serde_json::{Value, json};

use crate::report::{at_most, figure, median};

/// The argument with which this program runs itself, so that the read has a process of its own.
pub const READ_ONCE: &str = "inventory-read-once";
const NODES: usize = 5000;
const PODS: usize = 50_000;
const RUNS: usize = 3;

pub fn run() {
    empty().without_agent().run(|bed| {
        println!("Creating {NODES} nodes and {PODS} pods");
        create(bed, "/api/v1/nodes", (0..NODES).map(node));
        create(bed, "/api/v1/namespaces/default/pods", (0..PODS).map(pod));
        let (mut theirs, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            theirs.push(measure(Command::new("kubectl").args([
                "get",
                "nodes,pods",
                "-A",
                "-o",
                "json",
            ])));
            ours.push(measure(
                Command::new(std::env::current_exe().unwrap()).arg(READ_ONCE),
            ));
        }
        let [theirs, ours] = [("kubectl", theirs), ("rediskube", ours)].map(|(who, runs)| {
            let (times, peaks): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
            let (time, peak) = (median(times).as_secs_f64(), median(peaks) as f64 / 1024.0);
            figure(&format!("{who}: time"), time, "s");
            figure(&format!("{who}: peak memory"), peak, "MiB");
            (time, peak)
        });
        at_most(
            "Time, as a share of kubectl's",
            100.0 * ours.0 / theirs.0,
            "%",
            50.0,
        );
        at_most(
            "Peak memory, as a share of kubectl's",
            100.0 * ours.1 / theirs.1,
            "%",
            10.0,
        );
    });
}

pub fn read_once() {
    let inventory = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = Connection::like_kubectl(Settings::default()).client();
        Reader::default()
            .read(&client, Some("default"))
            .await
            .unwrap()
    });
    let pods: i64 = inventory.nodes.iter().map(|node| node.used.pods).sum();
    assert_eq!((inventory.nodes.len(), pods), (NODES, PODS as i64));
    // The peak comes at the very end, and the parent must get to see it.
    std::thread::sleep(5 * POLL);
}

const POLL: Duration = Duration::from_millis(10);

/// The command's time, and the high-water mark of its resident memory in KiB.
fn measure(command: &mut Command) -> (Duration, u64) {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let mut peak = 0;
    loop {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let mark = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .trim()
                .strip_suffix(" kB")?
                .parse()
                .ok()
        });
        peak = mark.unwrap_or(peak);
        if let Some(exit) = child.try_wait().unwrap() {
            assert!(exit.success() && peak > 0, "{command:?}");
            return (start.elapsed(), peak);
        }
        std::thread::sleep(POLL);
    }
}

fn create(bed: &Testbed, path: &str, objects: impl Iterator<Item = Value>) {
    let client = bed.client();
    let post = async |object: Value| {
        let request = http::Request::post(path).header("content-type", "application/json");
        let request = request.header("accept", "application/vnd.kubernetes.protobuf");
        let body = kube::client::Body::from(object.to_string().into_bytes());
        let reply = client.send(request.body(body).unwrap()).await.unwrap();
        assert!(reply.status().is_success(), "{}", reply.status());
        reply.into_body().collect_bytes().await.unwrap();
    };
    bed.block_on(futures::stream::iter(objects).for_each_concurrent(32, post));
}

fn node(index: usize) -> Value {
    let name = format!("node-{index:04}");
    let room = json!({"cpu": "16", "memory": "64Gi", "ephemeral-storage": "100Gi", "pods": "110"});
    let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
        "topology.kubernetes.io/region": "east", "topology.kubernetes.io/zone": format!("east-{}", index % 3),
        "node.kubernetes.io/instance-type": "general-16", "role": "general"});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}})
}

/// One in ten has required anti-affinity.
fn pod(index: usize) -> Value {
    let app = format!("app-{}", index % 500);
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}});
    let affinity = index.is_multiple_of(10).then(
        || json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}),
    );
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("{app}-{index}"), "labels": {"app": app, "team": "shop"}},
        "spec": {"nodeName": format!("node-{:04}", index / (PODS / NODES)), "affinity": affinity,
            "containers": [{"name": "app", "image": "example.com/app:1", "env": [{"name": "MODE", "value": "production"}],
                "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "512Mi"}}}]}})
}
