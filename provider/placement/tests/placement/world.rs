//! Builds a Kubernetes cluster and a request, naming only what matters to a test.

use std::collections::BTreeSet;

use rediskube_model::catalog::{Catalog, NodePoolSpec, ZoneSpreadSpec};
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::{
    Claim, Inventory, MemberPod, Namespace, Node, Reach, Size, StorageClass, Volume,
};
use rediskube_model::layout::{Layout, MemberId, Role, Survive};
use rediskube_model::names::{HOSTNAME_LABEL, OS_LABEL, ZONE_LABEL};
use rediskube_model::quantity::Quantity;
use rediskube_model::scheduling::{Effect, Labels, Requirement, Taint};
use rediskube_placement::{Current, Placement, Refusal, Request, check, place};

pub const GI: i64 = 1 << 30;

/// Cluster `db` has members of 1Gi and follows the spread `ha`, which asks to survive a zone.
#[derive(Clone, Debug)]
pub struct World {
    pub inventory: Inventory,
    pub catalog: Catalog,
    pub spec: ClusterSpec,
    pub current: Vec<Current>,
}

pub fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

pub fn labels(pairs: &[(&str, &str)]) -> Labels {
    (pairs.iter().map(|&(key, value)| (key.into(), value.into()))).collect()
}

pub fn taint(key: &str, effect: Effect) -> Taint {
    Taint {
        key: key.into(),
        value: String::new(),
        effect,
    }
}

pub fn in_zone(zone: &str) -> Reach {
    Reach::matching(&[Requirement::one_of(ZONE_LABEL, [zone])])
}

/// The nodes that a layout uses, in order.
pub fn nodes_of(layout: &Layout) -> Vec<&str> {
    let nodes = layout.seats.iter().filter_map(|seat| seat.node.as_deref());
    Vec::from_iter(nodes.collect::<BTreeSet<_>>())
}

impl World {
    /// A node's first letter is its zone, and `x` is no zone. Each has 4 cpus and 4Gi.
    pub fn with_nodes(names: &str) -> Self {
        let mut world = Self {
            inventory: Inventory::default(),
            catalog: Catalog::default(),
            spec: ClusterSpec::named("db"),
            current: Vec::new(),
        };
        world.spec.zone_spread = Some("ha".into());
        world.spec.resources.memory = quantity("1Gi");
        *world.spread() = ZoneSpreadSpec {
            name: "ha".into(),
            survive: Survive::Zone,
            ..ZoneSpreadSpec::default()
        };
        *world.class() = StorageClass {
            name: "standard".into(),
            provisioner: "ebs.csi.aws.com".into(),
            is_default: true,
            waits_for_pod: true,
            ..StorageClass::default()
        };
        world.add_nodes(names);
        world
    }

    pub fn add_nodes(&mut self, names: &str) {
        for name in names.split_whitespace() {
            let mut labels = labels(&[(HOSTNAME_LABEL, name), (OS_LABEL, "linux")]);
            labels.extend((!name.starts_with('x')).then(|| (ZONE_LABEL.into(), name[..1].into())));
            self.inventory.nodes.push(Node {
                name: name.into(),
                labels: labels.into(),
                allocatable: Size::of(&quantity("4"), &quantity("4Gi")),
                max_pods: 110,
                ..Node::default()
            });
        }
        self.inventory.nodes.sort_by(|a, b| a.name.cmp(&b.name));
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        let index = self.inventory.node_index(name).expect("a known node");
        &mut self.inventory.nodes[index]
    }

    pub fn label(&mut self, nodes: &str, key: &str, value: &str) {
        for name in nodes.split_whitespace() {
            self.node(name)
                .labels
                .edit(|labels| labels.insert(key.into(), value.into()));
        }
    }

    pub fn spread(&mut self) -> &mut ZoneSpreadSpec {
        self.catalog.zone_spreads.entry("ha".into()).or_default()
    }

    /// The pool `cache` of the nodes labelled `role=cache`, which the cluster then uses.
    pub fn pool(&mut self) -> &mut NodePoolSpec {
        self.spec.node_pool = Some("cache".into());
        let pool = self.catalog.node_pools.entry("cache".into());
        pool.or_insert_with(|| NodePoolSpec {
            name: "cache".into(),
            selector: labels(&[("role", "cache")]),
            ..NodePoolSpec::default()
        })
    }

    pub fn class(&mut self) -> &mut StorageClass {
        self.inventory
            .storage
            .classes
            .entry("standard".into())
            .or_default()
    }

    pub fn namespace(&mut self) -> &mut Namespace {
        self.inventory
            .namespaces
            .entry("default".into())
            .or_default()
    }

    pub fn add_volume(&mut self, name: &str, reach: Reach) -> &mut Volume {
        self.inventory
            .storage
            .volumes
            .entry(name.into())
            .or_insert(Volume {
                class: "standard".into(),
                size: GI,
                available: true,
                reach,
                ..Volume::default()
            })
    }

    pub fn add_claim(&mut self, member: &str, reach: Reach) {
        let name = format!("data-db-{member}");
        self.add_volume(&name, reach).available = false;
        let claim = Claim {
            class: Some("standard".into()),
            size: GI,
            volume: Some(name.clone()),
            ..Claim::default()
        };
        self.namespace().claims.insert(name, claim);
    }

    /// Makes a member exist, with the spec's present size and a volume of its node's zone.
    pub fn add_member(&mut self, member: MemberId, role: Role, node: &str) {
        let container = &self.spec.containers(role)[0];
        let size = Size::of(&container.cpu, &container.memory);
        let host = self.node(node);
        host.used.size += size;
        host.used.pods += 1;
        let zone = host.label(ZONE_LABEL).map(str::to_owned);
        if self.spec.has_claim(member) {
            self.add_claim(
                &member.to_string(),
                zone.as_deref().map(in_zone).unwrap_or_default(),
            );
        }
        self.inventory.members.push(MemberPod {
            namespace: "default".into(),
            cluster: "db".into(),
            member,
            node: node.into(),
            size,
        });
        self.current.push(Current {
            seat: rediskube_model::layout::Seat {
                member,
                role,
                node: Some(node.into()),
                zone,
            },
            replace: false,
            restarts: false,
        });
    }

    /// Plans the cluster and makes it exist.
    #[track_caller]
    pub fn create(&mut self) -> Layout {
        let layout = self.placed().layout;
        for seat in &layout.seats {
            self.add_member(seat.member, seat.role, seat.node.as_ref().unwrap());
        }
        layout
    }

    pub fn request(&self) -> Request<'_> {
        Request {
            current: self.current.clone(),
            ..Request::new(&self.spec, &self.catalog)
        }
    }

    #[track_caller]
    pub fn place(&self) -> Result<Placement, Refusal> {
        let placement = place(&self.inventory, &self.request())?;
        let faults = check(&self.inventory, &self.request(), &placement.layout);
        assert!(faults.is_empty(), "{faults:?}\n{}", placement.picture("db"));
        Ok(placement)
    }

    #[track_caller]
    pub fn placed(&self) -> Placement {
        match self.place() {
            Ok(placement) => placement,
            Err(refusal) => panic!("{refusal}"),
        }
    }

    /// Asserts a refusal that holds all of these words.
    #[track_caller]
    pub fn refused(&self, words: &[&str]) -> Refusal {
        let refusal = match self.place() {
            Ok(placement) => panic!("{}", placement.picture("db")),
            Err(refusal) => refusal,
        };
        for word in words {
            assert!(
                refusal.to_string().contains(word),
                "no {word:?} in:\n{refusal}"
            );
        }
        refusal
    }

    /// Asserts a placement with a warning that holds these words.
    #[track_caller]
    pub fn warns(&self, words: &str) -> Placement {
        let placement = self.placed();
        let warnings = &placement.warnings;
        assert!(
            warnings.iter().any(|it| it.contains(words)),
            "no {words:?} in {warnings:?}"
        );
        placement
    }
}
