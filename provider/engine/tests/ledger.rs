//! What the resources of one plan see of each other.

use rediskube_engine::Ledger;
use rediskube_model::acl::Users;
use rediskube_model::admission::Admission;
use rediskube_model::budget::MemoryRule;
use rediskube_model::catalog::{Catalog, NodePoolSpec, TaintSpec};
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::{Inventory, Node, Size};
use rediskube_model::names::OS_LABEL;
use rediskube_model::record::{Owner, Record};
use rediskube_model::scheduling::{Effect, Labels, Toleration};
use rediskube_model::step::Disruption;
use rediskube_placement::{Refusal, Request};
use rediskube_reconcile::plan::{self, Change, Facts};

/// Nodes `a` and `b`, each with room for one default cluster.
fn inventory() -> Inventory {
    let node = |name: &str| Node {
        name: name.into(),
        labels: Labels::from([(OS_LABEL.into(), "linux".into())]).into(),
        allocatable: Size::of(&"600m".parse().unwrap(), &"8Gi".parse().unwrap()),
        max_pods: 110,
        ..Node::default()
    };
    Inventory {
        nodes: vec![node("a"), node("b")],
        ..Inventory::default()
    }
}

fn cluster(name: &str) -> ClusterSpec {
    let mut spec = ClusterSpec::named(name);
    spec.storage.enabled = false;
    spec
}

fn place(ledger: &Ledger, spec: &ClusterSpec) -> Result<Record, Box<Refusal>> {
    let change = Change {
        spec,
        owner: &Owner::Terraform,
        present: None,
        cap: Disruption::Move,
        may_replace: None,
        replaces: false,
        memory_rule: MemoryRule::Budgeted,
    };
    let facts = Facts {
        inventory: &inventory(),
        catalog: &Catalog::default(),
        admission: &Admission::default(),
        users: Ok(&Users::default()),
    };
    match ledger.plan(&change, &facts) {
        Ok(plan) => Ok(plan.target),
        Err(plan::Refusal::Placement(refusal)) => Err(refusal),
        Err(other) => panic!("{other:?}"),
    }
}

fn pool_of(node: &str) -> NodePoolSpec {
    NodePoolSpec {
        name: "cache".into(),
        node_names: vec![node.into()],
        ..NodePoolSpec::default()
    }
}

#[test]
fn a_cluster_sees_the_pool_and_taint_that_are_only_planned() {
    let (ledger, mut spec) = (Ledger::default(), cluster("db"));
    spec.node_pool = Some("cache".into());
    let unknown = ledger.preview(&inventory(), &Request::new(&spec, &Catalog::default()));
    assert_eq!(unknown.unwrap_err().attribute, ["node_pool"]);
    ledger.record_pool(pool_of("a"));
    ledger.record_pool(pool_of("b"));
    let taint = TaintSpec {
        node_pool: Some("cache".into()),
        node_names: Vec::new(),
        key: "dedicated".into(),
        value: "cache".into(),
        effect: Effect::NoSchedule,
    };
    ledger.record_taint(taint.clone());
    assert_eq!(
        place(&ledger, &spec).unwrap_err().remedies,
        ["tolerate dedicated=cache:NoSchedule"]
    );
    spec.tolerations.push(Toleration::of(&taint.taint()));
    let seats = place(&ledger, &spec).unwrap().layout.seats;
    assert!(seats.iter().all(|seat| seat.node.as_deref() == Some("b")));
}

#[test]
fn planning_twice_books_once_and_a_preview_books_nothing() {
    let ledger = Ledger::default();
    let first = place(&ledger, &cluster("first"));
    assert_eq!(place(&ledger, &cluster("first")), first);
    (ledger.preview(
        &inventory(),
        &Request::new(&cluster("look"), &Catalog::default()),
    ))
    .unwrap();
    place(&ledger, &cluster("second")).unwrap();
    place(&ledger, &cluster("third")).unwrap_err();
    ledger.release("default", "first");
    place(&ledger, &cluster("third")).unwrap();
}

#[test]
fn clusters_planned_in_parallel_never_share_a_seat() {
    let ledger = &Ledger::default();
    let placed = std::thread::scope(|scope| {
        let plan =
            |index| scope.spawn(move || place(ledger, &cluster(&format!("db-{index}"))).is_ok());
        let threads: Vec<_> = (0..10).map(plan).collect();
        threads
            .into_iter()
            .map(|thread| usize::from(thread.join().unwrap()))
            .sum::<usize>()
    });
    assert_eq!(placed, 2);
}
