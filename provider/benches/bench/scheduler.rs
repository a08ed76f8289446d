//! Three primaries and then three replicas, one on each of six nodes in three zones: how often the
//! result survives a zone when kube-scheduler chooses, and when we do.

use futures::future::join_all;
use rediskube_acceptance::{Testbed, scenario, wait_for};
use rediskube_kubernetes::inventory::Reader;
use rediskube_kubernetes::render;
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Inventory;
use rediskube_model::layout::{MemberId, Role, Seat, Survives};
use rediskube_model::names::{HOSTNAME_LABEL, ZONE_LABEL};
use rediskube_model::record::{Arguments, Record, Terms};
use rediskube_placement::{Request, place, survives};
use serde_json::{Value, json};

const TRIALS: usize = 100;
const PODS: &str = "/api/v1/namespaces/default/pods";

#[derive(Clone, Copy, Debug)]
enum Rule {
    IgnoreZones,
    SoftAntiAffinity,
    HardAntiAffinity,
    Rediskube,
}

pub fn run() {
    scenario("three-zones").without_agent().run(|bed| {
        let inventory = bed
            .block_on(Reader::default().read(&bed.client(), None))
            .unwrap();
        println!("{:20}{:>8}{:>8}{:>8}", "", "safe", "unsafe", "Pending");
        for rule in [
            Rule::IgnoreZones,
            Rule::SoftAntiAffinity,
            Rule::HardAntiAffinity,
            Rule::Rediskube,
        ] {
            let outcomes: Vec<_> = (0..TRIALS)
                .map(|number| trial(bed, &inventory, rule, number))
                .collect();
            let [safe, not, pending] = [Some(true), Some(false), None]
                .map(|kind| outcomes.iter().filter(|&&it| it == kind).count());
            println!("{:20}{safe:8}{not:8}{pending:8}", format!("{rule:?}"));
        }
    });
}

/// Whether the members end up surviving a zone; `None` if one stays Pending.
fn trial(bed: &Testbed, inventory: &Inventory, rule: Rule, number: usize) -> Option<bool> {
    let spec = json!({"name": format!("{rule:?}-{number}").to_lowercase(), "node_selector": {"role": "cache"},
        "zone_spread": "ha", "storage": {"enabled": false}});
    let spec: ClusterSpec = serde_json::from_value(spec).unwrap();
    let mut pods = match rule {
        Rule::Rediskube => planned_pods(inventory, &spec),
        _ => plain_pods(rule, &spec),
    };
    pods.sort_by_key(|(seat, _)| seat.role);
    let mut seats = Vec::new();
    for wave in pods.chunks(3) {
        let created = wave.iter().map(|(_, pod)| call(bed, "POST", PODS, pod));
        bed.block_on(join_all(created));
        for (seat, _) in wave {
            let node = verdict(bed, &seat.member.pod_name(&spec.name));
            let zone = node
                .as_ref()
                .and_then(|node| inventory.node(node)?.label(ZONE_LABEL));
            seats.push(Seat {
                zone: zone.map(str::to_owned),
                node,
                ..seat.clone()
            });
        }
    }
    bed.block_on(call(bed, "DELETE", PODS, &json!({"gracePeriodSeconds": 0})));
    (seats.iter().all(|seat| seat.node.is_some()))
        .then(|| survives(&spec, &seats) == Survives::Zone)
}

fn planned_pods(inventory: &Inventory, spec: &ClusterSpec) -> Vec<(Seat, Value)> {
    let spread =
        serde_json::from_value(json!({"name": "ha", "survive": "zone", "max_members_per_node": 1}));
    let mut catalog = Catalog::default();
    catalog.zone_spreads.insert("ha".into(), spread.unwrap());
    let layout = place(inventory, &Request::new(spec, &catalog))
        .unwrap()
        .layout;
    let arguments = Arguments {
        image: "redis:8".into(),
        ..Arguments::new(spec.clone())
    };
    let record = Record::new(arguments, Terms::of(spec, &catalog).unwrap(), layout);
    let seats = record.layout.seats.iter();
    seats
        .map(|seat| {
            let pin = render::Pin::planned(&record, seat, None);
            (seat.clone(), json!(render::pod(&record, seat, pin)))
        })
        .collect()
}

/// The zone rule keeps a member from its shard's other member, and a primary from other primaries.
fn plain_pods(rule: Rule, spec: &ClusterSpec) -> Vec<(Seat, Value)> {
    let pod = |shard: u32, index: u32, role: Role| {
        let term = |key, mut labels: Value| {
            labels["cluster"] = json!(spec.name);
            json!({"topologyKey": key, "labelSelector": {"matchLabels": labels}})
        };
        let mut by_zone = vec![term(ZONE_LABEL, json!({"shard": shard.to_string()}))];
        by_zone.extend((role == Role::Primary).then(|| term(ZONE_LABEL, json!({"role": role}))));
        let (mut required, mut preferred) = (vec![term(HOSTNAME_LABEL, json!({}))], Vec::new());
        match rule {
            Rule::HardAntiAffinity => required.extend(by_zone),
            Rule::SoftAntiAffinity => preferred.extend(
                by_zone
                    .iter()
                    .map(|term| json!({"weight": 100, "podAffinityTerm": term})),
            ),
            Rule::IgnoreZones | Rule::Rediskube => {}
        }
        let member = MemberId::Data { shard, index };
        let labels = json!({"cluster": spec.name, "shard": shard.to_string(), "role": role});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": member.pod_name(&spec.name), "labels": labels},
            "spec": {"nodeSelector": spec.node_selector,
                "containers": [{"name": "redis", "image": "redis:8",
                    "resources": {"requests": {"cpu": spec.resources.cpu, "memory": spec.resources.memory}}}],
                "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required,
                    "preferredDuringSchedulingIgnoredDuringExecution": preferred}}}});
        let (node, zone) = (None, None);
        (
            Seat {
                member,
                role,
                node,
                zone,
            },
            pod,
        )
    };
    (0..3)
        .flat_map(|shard| [pod(shard, 0, Role::Primary), pod(shard, 1, Role::Replica)])
        .collect()
}

async fn call(bed: &Testbed, method: &str, path: &str, body: &Value) {
    let request = http::Request::builder()
        .method(method)
        .uri(path)
        .header("content-type", "application/json");
    bed.client()
        .request_text(request.body(body.to_string().into_bytes()).unwrap())
        .await
        .unwrap();
}

/// The pod's node, or `None` once the scheduler has refused it.
fn verdict(bed: &Testbed, pod: &str) -> Option<String> {
    wait_for("the scheduler", || {
        let pod = bed.read(&format!("{PODS}/{pod}"))?;
        let node = pod["spec"]["nodeName"].as_str().map(str::to_owned);
        (node.is_some() || pod["status"]["conditions"][0]["reason"] == "Unschedulable")
            .then_some(node)
    })
}
