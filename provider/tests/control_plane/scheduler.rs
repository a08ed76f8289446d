//! kube-scheduler as the judge of the planner and of the pods that we render.

use std::collections::BTreeMap;

use rediskube_acceptance::{Testbed, empty, eventually};
use rediskube_kubernetes::inventory::Reader;
use rediskube_kubernetes::render;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Inventory;
use rediskube_model::layout::{Layout, MemberId, Role, Seat};
use rediskube_model::names::HOSTNAME_LABEL;
use rediskube_model::record::{Arguments, Record, Terms};
use rediskube_placement::{Request, attempt};
use serde_json::{Value, json};

use crate::cases::{Case, case, common_objects};

const CASES: u64 = 500;
/// The scheduler's work for each pod grows with all the nodes, so cases come in batches.
const BATCH: usize = 100;

/// By pod, the node that it must get, or `None` if the scheduler must refuse it.
type Expected = BTreeMap<String, Option<String>>;

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn the_scheduler_binds_every_layout_and_agrees_on_every_node() {
    let seeds = Vec::from_iter(0..CASES);
    for batch in seeds.chunks(BATCH) {
        empty().without_agent().run(|bed| {
            let cases: Vec<_> = batch.iter().map(|&seed| case(seed)).collect();
            bed.load(&common_objects());
            bed.load(&cases.iter().flat_map(|case| case.objects.clone()).collect::<Vec<_>>());
            let (placed, members) = bind_layouts(bed, &cases);
            let (fitting, probes) = probe_nodes(bed, &cases);
            println!("{placed} of {} cases placed, {members} pods bound; a member fits on {fitting} of {probes} nodes", cases.len());
            // Agreement says little unless both answers are common.
            assert!(placed * 3 > cases.len() && fitting * 5 > probes && fitting * 5 < probes * 4);
        });
    }
}

fn read(bed: &Testbed) -> Inventory {
    (bed.block_on(Reader::default().read(&bed.client(), Some("default")))).unwrap()
}

fn record(case: &Case, spec: &ClusterSpec, layout: Layout) -> Record {
    let arguments = Arguments {
        image: "redis:8".into(),
        ..Arguments::new(spec.clone())
    };
    Record::new(arguments, Terms::of(spec, &case.catalog).unwrap(), layout)
}

/// The members' pods, each pinned to its seat, and the claims that they lack.
fn objects(record: &Record, inventory: &Inventory) -> Vec<Value> {
    let (spec, seats) = (record.spec(), record.layout.seats.iter());
    let claims = &inventory.namespaces["default"].claims;
    let lacks_claim = |seat: &&Seat| {
        spec.has_claim(seat.member) && !claims.contains_key(&seat.member.claim_name(&spec.name))
    };
    let claims = seats
        .clone()
        .filter(lacks_claim)
        .map(|seat| json!(render::claim(record, seat.member)));
    let pods = seats.map(|seat| json!(render::pod(record, seat, render::Pin::Required)));
    claims.chain(pods).collect()
}

/// Returns how many cases were placed, and with how many members.
fn bind_layouts(bed: &Testbed, cases: &[Case]) -> (usize, usize) {
    let inventory = read(bed);
    let (mut rendered, mut expected, mut placed) = (Vec::new(), Expected::new(), 0);
    for case in cases {
        if let Ok(placement) = attempt(&inventory, &Request::new(&case.spec, &case.catalog)) {
            let seats = placement.layout.seats.iter();
            expected.extend(
                seats.map(|seat| (seat.member.pod_name(&case.spec.name), seat.node.clone())),
            );
            rendered.extend(objects(
                &record(case, &case.spec, placement.layout),
                &inventory,
            ));
            placed += 1;
        }
    }
    bed.load(&rendered);
    await_verdicts(bed, "!probe", &expected);
    (placed, expected.len())
}

/// Offers one more member to every node. Returns on how many it fits, and of how many.
fn probe_nodes(bed: &Testbed, cases: &[Case]) -> (usize, usize) {
    let inventory = read(bed);
    let (mut rendered, mut expected) = (Vec::new(), Expected::new());
    for (case, node) in cases
        .iter()
        .flat_map(|case| case.nodes.iter().map(move |node| (case, node)))
    {
        let mut spec = case.spec.clone();
        (spec.name, spec.shards, spec.replicas_per_shard) =
            (format!("probe-{node}"), Some(1), Some(0));
        spec.labels.insert("probe".into(), "yes".into());
        spec.node_selector
            .insert(HOSTNAME_LABEL.into(), format!("host-{node}"));
        let fits = attempt(&inventory, &Request::new(&spec, &case.catalog)).is_ok();
        let seat = Seat {
            member: MemberId::Data { shard: 0, index: 0 },
            role: Role::Primary,
            node: Some(node.clone()),
            zone: None,
        };
        expected.insert(seat.member.pod_name(&spec.name), fits.then(|| node.clone()));
        let layout = Layout {
            seats: vec![seat],
            ..Layout::default()
        };
        rendered.extend(objects(&record(case, &spec, layout), &inventory));
    }
    bed.load(&rendered);
    await_verdicts(bed, "probe", &expected);
    (expected.values().flatten().count(), expected.len())
}

fn await_verdicts(bed: &Testbed, selector: &str, expected: &Expected) {
    let path =
        format!("/api/v1/namespaces/default/pods?labelSelector=rediskube.io/member,{selector}");
    let mut open = expected.clone();
    eventually("the scheduler to agree", || {
        // Only the unbound pods are listed while there is any to wait for, which is far cheaper.
        let unbound = bed
            .read(&format!("{path}&fieldSelector=spec.nodeName%3D"))
            .unwrap();
        let unbound = unbound["items"].as_array().unwrap().iter();
        let verdicts: BTreeMap<_, _> = unbound
            .map(|pod| (pod["metadata"]["name"].as_str().unwrap(), refusal(pod)))
            .collect();
        open.retain(|pod, node| {
            verdicts
                .get(&pod[..])
                .is_some_and(|refusal| node.is_some() || refusal.is_none())
        });
        let waiting: Vec<_> = open
            .keys()
            .take(5)
            .map(|pod| format!("{pod}: {:?}", verdicts[&pod[..]]))
            .collect();
        if waiting.is_empty() {
            Ok(())
        } else {
            Err(waiting)
        }
    });
    let pods = bed.read(&path).unwrap();
    let pods = pods["items"].as_array().unwrap();
    assert_eq!(pods.len(), expected.len());
    for pod in pods {
        let name = pod["metadata"]["name"].as_str().unwrap();
        assert_eq!(
            pod["spec"]["nodeName"].as_str(),
            expected[name].as_deref(),
            "{name}"
        );
    }
}

/// The scheduler's reason, unless it is only that it has not seen the pod's claim yet.
fn refusal(pod: &Value) -> Option<&str> {
    let mut conditions = pod["status"]["conditions"].as_array()?.iter();
    let message =
        conditions.find(|condition| condition["reason"] == "Unschedulable")?["message"].as_str()?;
    (!message.contains("not found")).then_some(message)
}
