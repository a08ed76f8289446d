//! All that the planner is given. The nodes are `a1`, `a2`, `b1`, `b2`, `c1` and `c2`, each in the
//! zone of its letter, and the cluster `a` has three shards of two members.

use rediskube_model::acl::{User, Users};
use rediskube_model::admission::Admission;
use rediskube_model::budget::MemoryRule;
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::inventory::{Claim, Inventory, MemberPod, Node, Size, StorageClass};
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::names::{HOSTNAME_LABEL, OS_LABEL, ZONE_LABEL};
use rediskube_model::observed::{Observed, PodError, PodErrorKind, Presence};
use rediskube_model::quantity::Quantity;
use rediskube_model::record::{Owner, Record};
use rediskube_model::scheduling::Labels;
use rediskube_model::step::Disruption;
use rediskube_model::survey::{Survey, Unreachable};
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::plan::{Change, Facts, Plan, Refusal, Snapshot, plan};

use crate::builder::{Cluster, id, sharded};

const NODES: [&str; 6] = ["a1", "a2", "b1", "b2", "c1", "c2"];
const CLASS: &str = "standard";

pub struct Scene {
    spec: ClusterSpec,
    asker: Owner,
    present: Option<Snapshot>,
    cap: Disruption,
    may_replace: Option<&'static [MemberId]>,
    replaces: bool,
    inventory: Inventory,
    admission: Admission,
    users: Users,
}

pub fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

pub fn controller(name: &str) -> Owner {
    Owner::Controller { name: name.into() }
}

pub fn new_cluster() -> Scene {
    let mut inventory = Inventory {
        nodes: NODES.map(empty_node).into(),
        ..Inventory::default()
    };
    let class = StorageClass {
        name: CLASS.into(),
        is_default: true,
        waits_for_pod: true,
        allows_expansion: true,
        ..StorageClass::default()
    };
    inventory.storage.classes.insert(CLASS.into(), class);
    Scene {
        spec: sharded().record.target.spec,
        asker: Owner::Terraform,
        present: None,
        cap: Disruption::Move,
        may_replace: None,
        replaces: false,
        inventory,
        admission: Admission::default(),
        users: Users::new(),
    }
}

/// Healthy, with each member where the plan of a new cluster puts it.
pub fn settled() -> Scene {
    running(sharded())
}

pub fn after_a_failover() -> Scene {
    running(sharded().led_by("0-1"))
}

/// Ours follow original servers, of which the survey could learn nothing.
pub fn following_unreachable_original(cause: Unreachable) -> Scene {
    following_original(sharded(), |survey| survey.unreachable = Some(cause))
}

/// Ours follow original servers, which have been surveyed.
pub fn following_original(cluster: Cluster, edit: impl FnOnce(&mut Survey)) -> Scene {
    let cluster = cluster.taking_over(Takeover::Replicate);
    let mut scene = match cluster.record.spec().mode {
        Mode::Cluster => running(cluster),
        // Its seats are not on these nodes, which is enough for a refusal.
        Mode::Sentinel | Mode::Standalone => Scene {
            spec: cluster.record.spec().clone(),
            present: Some(Snapshot {
                record: cluster.record,
                observed: cluster.observed,
                survey: None,
            }),
            ..new_cluster()
        },
    };
    let present = scene.present.as_mut().unwrap();
    let record = &present.record;
    let survey = present.survey.insert(Survey {
        spec: record.spec().clone(),
        original: record.original.clone().unwrap(),
        seats: record.retiring.clone(),
        slots: record.slots.clone(),
        topology_key: ZONE_LABEL.into(),
        sizes: Default::default(),
        users: Users::new(),
        password: None,
        unreachable: None,
        refusals: Vec::new(),
        holds: Vec::new(),
        losses: Default::default(),
    });
    edit(survey);
    scene
}

fn running(
    Cluster {
        record, observed, ..
    }: Cluster,
) -> Scene {
    let Record { layout, terms, .. } = new_cluster().planned().target;
    let seats = layout.seats.clone();
    let scene = Scene {
        spec: record.spec().clone(),
        present: Some(Snapshot {
            record: Record {
                layout,
                terms,
                ..record
            },
            observed,
            survey: None,
        }),
        ..new_cluster()
    };
    seats.iter().fold(scene, Scene::with_member)
}

fn empty_node(name: &str) -> Node {
    let labels = [
        (HOSTNAME_LABEL, name),
        (OS_LABEL, "linux"),
        (ZONE_LABEL, &name[..1]),
    ];
    Node {
        name: name.into(),
        labels: Labels::from(labels.map(|(key, value)| (key.into(), value.into()))).into(),
        allocatable: Size::of(&quantity("4"), &quantity("4Gi")),
        max_pods: 110,
        ..Node::default()
    }
}

impl Scene {
    pub fn plan(&self) -> Result<Plan, Refusal> {
        let change = Change {
            spec: &self.spec,
            owner: &self.asker,
            present: self.present.as_ref(),
            cap: self.cap,
            may_replace: self.may_replace,
            replaces: self.replaces,
            memory_rule: MemoryRule::Budgeted,
        };
        let facts = Facts {
            inventory: &self.inventory,
            catalog: &Catalog::default(),
            admission: &self.admission,
            users: Ok(&self.users),
        };
        plan(&change, &facts)
    }

    #[track_caller]
    pub fn planned(&self) -> Plan {
        self.plan().unwrap()
    }

    pub fn stored(&self) -> &Record {
        &self.present.as_ref().unwrap().record
    }

    fn with_member(mut self, seat: &Seat) -> Self {
        // The planned terms are part of the revision.
        let revision = self.stored().pod_revision(seat.role);
        let members = &mut self.present.as_mut().unwrap().observed.members;
        let state = members.get_mut(&seat.member).unwrap();
        let pod = state.pod.as_mut().unwrap();
        (pod.node, pod.zone) = (seat.node.clone(), seat.zone.clone());
        pod.revision = revision.clone();
        state.workload.as_mut().unwrap().revision = revision;
        state.claim.as_mut().unwrap().class = Some(CLASS.into());
        let node = seat.node.clone().unwrap();
        let size = Size::of(&self.spec.resources.cpu, &self.spec.resources.memory);
        let index = self.inventory.node_index(&node).unwrap();
        let used = &mut self.inventory.nodes[index].used;
        used.size += size;
        used.pods += 1;
        self.inventory.members.push(MemberPod {
            namespace: self.spec.namespace.clone(),
            cluster: self.spec.name.clone(),
            member: seat.member,
            node,
            size,
        });
        self.with_claim_of(&seat.member.to_string())
    }

    pub fn with_claim_of(mut self, member: &str) -> Self {
        let name = id(member).claim_name(&self.spec.name);
        let claim = Claim {
            class: Some(CLASS.into()),
            size: self.spec.storage.size.units(),
            volume: Some(name.clone()),
            ..Claim::default()
        };
        let namespace = self.inventory.namespaces.entry(self.spec.namespace.clone());
        namespace.or_default().claims.insert(name, claim);
        self
    }

    pub fn deleting_every_claim(mut self) -> Self {
        let namespaces = self.inventory.namespaces.values_mut();
        for claim in namespaces.flat_map(|it| it.claims.values_mut()) {
            claim.deleting = true;
        }
        self
    }

    pub fn asking_for(mut self, edit: impl FnOnce(&mut ClusterSpec)) -> Self {
        edit(&mut self.spec);
        self
    }

    pub fn asked_by(self, asker: Owner) -> Self {
        Self { asker, ..self }
    }

    pub fn capped_at(self, cap: Disruption) -> Self {
        Self { cap, ..self }
    }

    pub fn reviewed_while_healthy(self) -> Self {
        Self {
            may_replace: Some(&[]),
            ..self
        }
    }

    pub fn observed(mut self, edit: impl FnOnce(&mut Observed)) -> Self {
        edit(&mut self.present.as_mut().unwrap().observed);
        self
    }

    pub fn replacing(self) -> Self {
        Self {
            replaces: true,
            ..self
        }
    }

    pub fn record(mut self, edit: impl FnOnce(&mut Record)) -> Self {
        edit(&mut self.present.as_mut().unwrap().record);
        self
    }

    pub fn admission_refuses(mut self, reason: &str) -> Self {
        self.admission.refusals.push(reason.into());
        self
    }

    pub fn refusing_routes(mut self) -> Self {
        self.admission.route_refusals.push("why".into());
        self
    }

    pub fn with_user(mut self, rules: &str) -> Self {
        self.users
            .insert("app".into(), User::from_words(rules.split(' ')));
        self
    }

    pub fn refusing_backups(mut self) -> Self {
        self.admission
            .schedule
            .refusals
            .push("no backup pod".into());
        self
    }

    pub fn class_cannot_grow(mut self) -> Self {
        let class = self.inventory.storage.classes.get_mut(CLASS).unwrap();
        class.allows_expansion = false;
        self
    }

    pub fn snapshot(&self) -> &Snapshot {
        self.present.as_ref().unwrap()
    }

    /// Every member on these nodes is down with them.
    pub fn nodes_down(mut self, is_down: impl Fn(&str) -> bool) -> Self {
        for node in &mut self.inventory.nodes {
            node.not_ready = is_down(&node.name);
        }
        let present = self.present.as_mut().unwrap();
        for state in present.observed.members.values_mut() {
            if is_down(state.pod.as_ref().unwrap().node.as_ref().unwrap()) {
                state.presence = Presence::Absent;
                state.pod_error = Some(PodError {
                    kind: PodErrorKind::NodeDown,
                    message: "why".into(),
                });
            }
        }
        self
    }

    pub fn node_of(&self, member: &str) -> String {
        let seat = self.stored().layout.seat(id(member)).unwrap();
        seat.node.clone().unwrap()
    }

    /// Other pods take this much of the node's memory.
    pub fn loaded(mut self, node: &str, memory: &str) -> Self {
        let index = self.inventory.node_index(node).unwrap();
        self.inventory.nodes[index].used.size += Size::of(&quantity("0"), &quantity(memory));
        self
    }

    pub fn every_node_cordoned(mut self) -> Self {
        for node in &mut self.inventory.nodes {
            node.cordoned = true;
        }
        self
    }
}
