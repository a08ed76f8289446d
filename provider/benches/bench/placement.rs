//! The planner alone, on an inventory that is already in memory.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::{Inventory, MemberPod, Node, Size, StorageClass, Usage};
use rediskube_model::layout::Survives;
use rediskube_model::names::{HOSTNAME_LABEL, OS_LABEL, ZONE_LABEL};
use rediskube_model::scheduling::{Effect, Labels, Taint};
use rediskube_placement::{Current, Request, check, place};
use serde_json::json;

use crate::report::{at_most, cpu_millis, figure};

const GI: i64 = 1 << 30;
const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];

type Prepare = fn(&mut Case);

pub fn run() {
    let solves: [(&str, Prepare); 3] = [
        ("Solve, with room to spare", |_| {}),
        ("Solve, with no seat to spare", Case::leave_exact_seats),
        ("Plan a running cluster again", Case::create),
    ];
    for (what, prepare) in solves {
        compare(what, 100.0, prepare, Case::solve);
    }
    let refusals: [(&str, Prepare); 2] = [
        ("Refuse, one zone lacks memory", Case::fill_one_zone),
        ("Refuse, one seat short", Case::leave_too_few_seats),
    ];
    for (what, prepare) in refusals {
        compare(what, 1000.0, prepare, Case::refuse);
    }
    let mut case = Case::new(5000);
    case.create();
    case.close_one_zone();
    figure(
        "Move a third of 1,000 members to a new zone",
        case.solve(),
        "ms",
    );
}

fn compare(what: &str, target: f64, prepare: Prepare, measure: fn(&Case) -> f64) {
    let [small, large] = [500, 5000].map(|nodes| {
        let mut case = Case::new(nodes);
        prepare(&mut case);
        measure(&case)
    });
    println!("{what}");
    figure("  100 members on 500 nodes", small, "ms");
    at_most("  1,000 members on 5,000 nodes", large, "ms", target);
    at_most("  ten times the input", large / small, "times", 15.0);
}

struct Case {
    inventory: Inventory,
    catalog: Catalog,
    spec: ClusterSpec,
    current: Vec<Current>,
}

impl Case {
    /// A fifth as many members as nodes, one on a node, to survive a zone.
    fn new(nodes: usize) -> Self {
        let mut rng = StdRng::seed_from_u64(1);
        let mut inventory = Inventory {
            nodes: (0..nodes).map(|index| node(index, &mut rng)).collect(),
            ..Inventory::default()
        };
        let class = StorageClass {
            name: "standard".into(),
            is_default: true,
            waits_for_pod: true,
            ..StorageClass::default()
        };
        inventory.storage.classes.insert(class.name.clone(), class);
        let pool = json!({"name": "cache", "selector": {"role": "cache"}});
        let spread = json!({"name": "ha", "survive": "zone", "max_members_per_node": 1});
        let spec = json!({"name": "db", "shards": nodes / 10, "node_pool": "cache", "zone_spread": "ha",
            "resources": {"cpu": "500m", "memory": "4Gi"}});
        Self {
            inventory,
            catalog: Catalog {
                node_pools: [("cache".into(), serde_json::from_value(pool).unwrap())].into(),
                zone_spreads: [("ha".into(), serde_json::from_value(spread).unwrap())].into(),
            },
            spec: serde_json::from_value(spec).unwrap(),
            current: Vec::new(),
        }
    }

    fn request(&self) -> Request<'_> {
        Request {
            current: self.current.clone(),
            ..Request::new(&self.spec, &self.catalog)
        }
    }

    fn solve(&self) -> f64 {
        let request = self.request();
        let layout = place(&self.inventory, &request).unwrap().layout;
        assert_eq!(
            (layout.survives, check(&self.inventory, &request, &layout)),
            (Survives::Zone, vec![])
        );
        cpu_millis(|| place(&self.inventory, &request))
    }

    fn refuse(&self) -> f64 {
        let request = self.request();
        assert!(place(&self.inventory, &request).unwrap_err().remedies.len() >= 3);
        cpu_millis(|| place(&self.inventory, &request))
    }

    /// Half of the seats are in one zone, so that every shard must have exactly one member there.
    fn leave_exact_seats(&mut self) {
        let shards = self.spec.shard_count() as usize;
        let mut seats = [shards, shards * 3 / 5, shards * 2 / 5];
        for (index, node) in self.inventory.nodes.iter_mut().enumerate() {
            let left = &mut seats[index % 3];
            let is_seat = *left > 0 && node.taints.is_empty();
            *left -= usize::from(is_seat);
            node.used.size.memory = if is_seat { 0 } else { 13 * GI };
        }
    }

    fn leave_too_few_seats(&mut self) {
        self.leave_exact_seats();
        let mut nodes = self.inventory.nodes.iter_mut();
        nodes
            .find(|node| node.used.size.memory == 0)
            .unwrap()
            .used
            .size
            .memory = 13 * GI;
    }

    fn fill_one_zone(&mut self) {
        for node in self.inventory.nodes.iter_mut().skip(2).step_by(3) {
            node.used.size.memory = 13 * GI + node.used.size.memory / 8;
        }
    }

    fn create(&mut self) {
        let size = Size::of(&self.spec.resources.cpu, &self.spec.resources.memory);
        self.spec.storage.enabled = false;
        for seat in place(&self.inventory, &self.request())
            .unwrap()
            .layout
            .seats
        {
            let node = seat.node.clone().unwrap();
            let index = self.inventory.node_index(&node).unwrap();
            self.inventory.nodes[index].used.size += size;
            self.inventory.members.push(MemberPod {
                namespace: self.spec.namespace.clone(),
                cluster: self.spec.name.clone(),
                member: seat.member,
                node,
                size,
            });
            self.current.push(Current {
                seat,
                replace: false,
                restarts: false,
            });
        }
    }

    fn close_one_zone(&mut self) {
        for node in self.inventory.nodes.iter_mut().skip(2).step_by(3) {
            let used = self
                .inventory
                .members
                .iter()
                .any(|pod| pod.node == node.name);
            let (key, value) = if used {
                ("role", "old")
            } else {
                (ZONE_LABEL, "zone-d")
            };
            node.labels
                .edit(|labels| labels.insert(key.into(), value.into()));
        }
    }
}

/// It has 15 labels and is partly used. One in ten is tainted.
fn node(index: usize, rng: &mut StdRng) -> Node {
    let name = format!("node-{index:05}");
    let known = [
        ("role", "cache"),
        (HOSTNAME_LABEL, &name),
        (OS_LABEL, "linux"),
        (ZONE_LABEL, ZONES[index % 3]),
    ];
    let mut labels: Labels = known.map(|(key, value)| (key.into(), value.into())).into();
    labels
        .extend((0..11).map(|label| (format!("cloud.example.com/label-{label}"), "value".into())));
    let taint = rng.random_bool(0.1).then(|| Taint {
        key: "team".into(),
        value: format!("t{}", rng.random_range(0..5)),
        effect: Effect::NoSchedule,
    });
    let size = |cpu, memory| Size {
        cpu,
        memory,
        ephemeral_storage: 0,
    };
    Node {
        name,
        labels: labels.into(),
        taints: Vec::from_iter(taint),
        allocatable: size(8000, 16 * GI),
        max_pods: 110,
        used: Usage {
            size: size(rng.random_range(0..7000), rng.random_range(0..15 * GI)),
            pods: 10,
        },
        ..Node::default()
    }
}
