//! From nothing to a healthy cluster of three shards with one replica each, beside `kubectl apply`
//! of an equal StatefulSet and `redis-cli --cluster create`.

use std::process::Command;
use std::time::{Duration, Instant};

use rediskube_acceptance::{Cache, Cli, Endpoint, Testbed, is_ready, scenario, wait_until};
use serde_json::{Value, json};

use crate::machine::with_machine_cpu;
use crate::report::{at_most, figure, median};

const RUNS: usize = 5;
const MEMBERS: usize = 6;
const POLL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(180);
pub const PASSWORD: &str = "example";
/// What the provider's own probe asks.
const READY: &str = r#"info=$(printf 'INFO persistence\nINFO replication\nCLUSTER INFO\n' | timeout 3 redis-cli)
case $info in *loading:0*role:master*cluster_slots_assigned:16384*) exit 0 ;; esac
case $info in *loading:0*master_link_status:up*cluster_slots_assigned:16384*) exit 0 ;; esac
exit 1"#;

pub fn run() {
    scenario("three-zones").run(|bed| {
        let (mut ours, mut stock) = (Vec::new(), Vec::new());
        for run in 1..=RUNS {
            let (time, model) = with_terraform(bed, &format!("ours{run}"));
            let name = format!("stock{run}");
            let stock_time = create_by_hand(bed, &name, &model);
            delete_by_hand(bed, &name);
            println!("run {run}: {time:.2?} and {stock_time:.2?}");
            ours.push(time);
            stock.push(stock_time);
        }
        let [ours, stock] = [ours, stock].map(|times| median(times).as_secs_f64());
        figure("terraform apply, with its plan", ours, "s");
        figure("kubectl apply, then redis-cli --cluster create", stock, "s");
        at_most("the first over the second", ours / stock, "times", 1.0);
    });
}

/// What the provider made of one member, for the other side to copy.
pub struct Model {
    pod: Value,
    claim: Value,
    config: Value,
}

impl Model {
    pub fn of(cache: &Cache) -> Self {
        let (bed, name) = (cache.bed, &cache.name);
        Self {
            pod: bed.get(&format!("statefulset {name}-0-0"))["spec"]["template"]["spec"].take(),
            claim: bed.get(&format!("pvc {}", cache.claim_name("0-0")))["spec"].take(),
            config: bed.get(&format!("configmap {name}-0-0"))["data"]["redis.conf"].take(),
        }
    }
}

fn with_terraform(bed: &Testbed, name: &str) -> (Duration, Model) {
    let mut cache = bed.cache(Cli::Terraform, name);
    cache.set("storage", "{ retain = false }");
    let (time, cpu) = with_machine_cpu(|| {
        let start = Instant::now();
        cache.apply().succeeds();
        await_health(bed, &cache.password());
        start.elapsed()
    });
    figure("cpu of the machine during the apply", cpu, "s");

    let model = Model::of(&cache);
    cache.root.destroy().succeeds();
    await_no_pods(bed);
    (time, model)
}

/// It waits by polling from this process, which is quicker than `kubectl wait` would be.
pub fn create_by_hand(bed: &Testbed, name: &str, model: &Model) -> Duration {
    let manifest = manifest(name, model).to_string();
    let start = Instant::now();
    bed.apply(&manifest);
    let addresses = poll("every server to answer", || {
        let pods = pods(bed)?;
        let answering = pods.iter().map(|pod| {
            let address = pod["status"]["podIP"].as_str()?;
            info(address, PASSWORD).map(|_| format!("{address}:6379"))
        });
        answering.collect::<Option<Vec<_>>>()
    });
    let mut create = Command::new("redis-cli");
    create
        .env("REDISCLI_AUTH", PASSWORD)
        .args(["--cluster", "create"])
        .args(addresses)
        .args(["--cluster-replicas", "1", "--cluster-yes"]);
    rediskube_acceptance::run(&mut create).succeeds();
    await_health(bed, PASSWORD);
    start.elapsed()
}

pub fn delete_by_hand(bed: &Testbed, name: &str) {
    let (kinds, selector) = ("statefulset,service,configmap,pvc", format!("app={name}"));
    bed.kubectl(&["delete", kinds, "-l", &selector]).succeeds();
    await_no_pods(bed);
}

/// With the model's image, size, security, settings, volume and probe timing.
pub fn manifest(name: &str, model: &Model) -> Value {
    let labels = json!({"app": name});
    let metadata = json!({"name": name, "labels": labels});
    let ours = &model.pod["containers"][0];
    let probe = |kind: &str, script: &str| {
        let mut probe = ours[kind].clone();
        probe["exec"]["command"] = json!(["sh", "-c", script]);
        probe
    };
    let container = json!({
        "name": "redis",
        "image": ours["image"],
        "resources": ours["resources"],
        "securityContext": ours["securityContext"],
        "ports": ours["ports"],
        "command": [
            "redis-server", "/config/redis.conf", "--dir", "/data", "--cluster-enabled", "yes",
            "--requirepass", "$(REDISCLI_AUTH)", "--masterauth", "$(REDISCLI_AUTH)",
        ],
        "env": [{"name": "REDISCLI_AUTH", "value": PASSWORD}],
        "startupProbe": probe("startupProbe", READY),
        "readinessProbe": probe("readinessProbe", READY),
        "livenessProbe": probe("livenessProbe", "timeout 3 redis-cli PING"),
        "volumeMounts": [{"name": "data", "mountPath": "/data"}, {"name": "config", "mountPath": "/config"}],
    });
    let claim = &model.claim;
    json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"redis.conf": model.config}},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {
            "clusterIP": "None", "publishNotReadyAddresses": true, "selector": labels, "ports": [{"port": 6379}],
        }},
        {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": {
            "replicas": MEMBERS,
            "serviceName": name,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "securityContext": model.pod["securityContext"],
                "containers": [container],
                "volumes": [{"name": "config", "configMap": {"name": name}}],
            }},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {
                "accessModes": claim["accessModes"],
                "storageClassName": claim["storageClassName"],
                "resources": claim["resources"],
            }}],
        }},
    ]})
}

/// Where both clocks stop: every pod is ready, every server serves, and three replicas are in sync.
fn await_health(bed: &Testbed, password: &str) {
    poll("a healthy cluster", || {
        let pods = pods(bed).filter(|pods| pods.iter().all(is_ready))?;
        let infos = pods
            .iter()
            .map(|pod| info(pod["status"]["podIP"].as_str()?, password));
        let infos = infos.collect::<Option<Vec<_>>>()?;
        let count = |line: &str| infos.iter().filter(|info| info.contains(line)).count();
        (count("cluster_state:ok") == MEMBERS && count("master_link_status:up") == MEMBERS / 2)
            .then_some(())
    });
}

fn info(address: &str, password: &str) -> Option<String> {
    let mut connection = Endpoint::new(address).password(password).connect().ok()?;
    let mut both = redis::pipe();
    both.cmd("INFO")
        .arg("replication")
        .cmd("CLUSTER")
        .arg("INFO");
    let replies: Vec<String> = both.query(&mut connection).ok()?;
    Some(replies.concat())
}

fn all_pods(bed: &Testbed) -> Vec<Value> {
    let mut list = bed.read("/api/v1/namespaces/default/pods").unwrap();
    serde_json::from_value(list["items"].take()).unwrap()
}

/// Once all of them exist.
fn pods(bed: &Testbed) -> Option<Vec<Value>> {
    Some(all_pods(bed)).filter(|pods| pods.len() == MEMBERS)
}

pub fn await_no_pods(bed: &Testbed) {
    wait_until("the pods to go", || all_pods(bed).is_empty());
}

/// At a steady pace, since a pause that grows would be part of the time.
fn poll<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(POLL);
    }
}
