//! Judges a layout by the rules as they are stated, with none of the planner's code.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::inventory::{Inventory, MemberPod, Node, Size, csi_driver};
use rediskube_model::layout::{Layout, MemberId, Role, Seat, Survives};
use rediskube_model::names::NAMESPACE_NAME_LABEL;
use rediskube_model::problem::Problem;
use rediskube_model::quantity::Quantity;
use rediskube_model::scheduling::{Effect, Taint};

use crate::request::Request;

/// The loss that these members survive. Leave out any that is down.
///
/// A seat with no node counts as a node of its own. A node with no zone may be in any zone, so a
/// member there rules out surviving one.
pub fn survives(spec: &ClusterSpec, seats: &[Seat]) -> Survives {
    let seats: Vec<_> = seats
        .iter()
        .filter(|seat| seat.role != Role::Proxy)
        .collect();
    let node = |seat: &Seat| seat.node.clone().ok_or(seat.member);
    if !survives_each(spec, &seats, node) {
        Survives::Nothing
    } else if seats.iter().all(|seat| seat.zone.is_some())
        && survives_each(spec, &seats, |it| it.zone.clone())
    {
        Survives::Zone
    } else {
        Survives::Node
    }
}

fn survives_each<P: Ord>(spec: &ClusterSpec, seats: &[&Seat], place: impl Fn(&Seat) -> P) -> bool {
    let (voter, electorate, quorum) = match spec.mode {
        Mode::Cluster => (Role::Primary, spec.shard_count(), 0),
        Mode::Sentinel => (Role::Sentinel, spec.sentinel_count(), spec.quorum()),
        Mode::Standalone => return false,
    };
    let (mut shards, mut votes) = (BTreeMap::<_, BTreeSet<P>>::new(), BTreeMap::<P, u32>::new());
    for seat in seats {
        if let Some(shard) = seat.member.shard() {
            shards.entry(shard).or_default().insert(place(seat));
        }
        *votes.entry(place(seat)).or_default() += u32::from(seat.role == voter);
    }
    let cast: u32 = votes.values().sum();
    let left = cast - votes.values().max().unwrap_or(&0);
    (0..spec.shard_count()).all(|shard| shards.contains_key(&shard))
        && shards.values().all(|places| places.len() > 1)
        && 2 * left > electorate.max(cast)
        && left >= quorum
}

/// Every way in which the layout breaks the request. Quotas are not judged.
pub fn check(inventory: &Inventory, request: &Request, layout: &Layout) -> Vec<String> {
    let spec = request.spec;
    let pods = inventory.pods_of(&spec.namespace, &spec.name);
    let mut checker = Checker {
        inventory,
        request,
        layout,
        pods: pods.map(|pod| (pod.member, pod)).collect(),
        faults: Vec::new(),
    };
    checker.members();
    if let Err(problem) = checker.seats() {
        checker.faults.push(problem.to_string());
    }
    checker.faults
}

struct Checker<'a> {
    inventory: &'a Inventory,
    request: &'a Request<'a>,
    layout: &'a Layout,
    pods: BTreeMap<MemberId, &'a MemberPod>,
    faults: Vec<String>,
}

/// What the layout adds to one node.
#[derive(Default)]
struct Load {
    size: Size,
    reserve: Size,
    pods: i64,
    volumes: i64,
    data_members: u32,
}

impl Checker<'_> {
    fn require(&mut self, holds: bool, fault: impl FnOnce() -> String) {
        self.faults.extend((!holds).then(fault));
    }

    fn members(&mut self) {
        let (spec, seats) = (self.request.spec, &self.layout.seats);
        self.require(seats.is_sorted_by(|a, b| a.member < b.member), || {
            "ids repeat or are out of order".into()
        });
        let mut wanted = BTreeMap::from([
            ((("sentinel", None), Role::Sentinel), spec.sentinel_count()),
            ((("proxy", None), Role::Proxy), spec.proxy_count()),
        ]);
        for shard in 0..spec.shard_count() {
            wanted.insert((("data", Some(shard)), Role::Primary), 1);
            wanted.insert((("data", Some(shard)), Role::Replica), spec.replica_count());
        }
        wanted.retain(|_, count| *count > 0);
        let mut found = BTreeMap::new();
        for seat in seats {
            *found.entry((seat.member.group(), seat.role)).or_default() += 1;
        }
        self.require(found == wanted, || {
            "the members are not those of the spec".into()
        });
        let (claimed, actual) = (self.layout.survives, survives(spec, seats));
        let all_known = seats.iter().all(|seat| seat.node.is_some());
        self.require(
            claimed == actual || (claimed < actual && !all_known),
            || format!("it survives {actual}, not {claimed}"),
        );
    }

    fn seats(&mut self) -> Result<(), Problem> {
        let Request { spec, catalog, .. } = *self.request;
        let spread = spec.spread(catalog)?;
        self.require(self.layout.survives >= spread.survive.least(), || {
            "it survives less than it must".into()
        });
        let mut loads = BTreeMap::<&str, Load>::new();
        for seat in &self.layout.seats {
            let member = seat.member;
            let allowed = spread.zones.is_empty()
                || spread.zones.iter().any(|it| Some(it) == seat.zone.as_ref());
            self.require(allowed, || {
                format!("{member} is outside the spread's zones")
            });
            let Some(name) = &seat.node else { continue };
            let Some(node) = self.inventory.node(name) else {
                self.faults
                    .push(format!("{member} is on {name}, which does not exist"));
                continue;
            };
            let size = self.request.stated_size(seat.role);
            let own = self
                .pods
                .get(&member)
                .filter(|pod| pod.node == *name)
                .map(|pod| pod.size);
            let current = self
                .request
                .current
                .iter()
                .find(|it| it.seat.member == member);
            self.require(current.is_none_or(|it| !it.replace), || {
                format!("{member} was to be replaced")
            });
            let was_in = current.and_then(|it| it.seat.zone.as_ref());
            let stays = current.is_some_and(|it| it.seat.node == seat.node);
            self.require(
                stays || was_in.is_none_or(|zone| Some(zone) == seat.zone.as_ref()),
                || format!("{member} leaves its zone"),
            );
            let keeps_running = own.is_some_and(|own| size.beyond(own) == Size::default())
                && current.is_none_or(|it| !it.restarts);
            self.node(seat, node, keeps_running)?;
            self.volume(seat, node);
            let load = loads.entry(name).or_default();
            load.size += size.beyond(own.unwrap_or_default());
            load.pods += i64::from(own.is_none());
            load.volumes += i64::from(own.is_none() && spec.has_claim(member));
            load.data_members += u32::from(member.shard().is_some());
            if let Some(pool) = spec.pool(seat.role, catalog)? {
                let zero = Quantity::from_millis(0);
                let (cpu, memory) = (pool.reserve.cpu.as_ref(), pool.reserve.memory.as_ref());
                load.reserve = load.reserve.zip(
                    Size::of(cpu.unwrap_or(&zero), memory.unwrap_or(&zero)),
                    i64::max,
                );
            }
        }
        for (name, load) in loads {
            let crowded = spread
                .max_members_per_node
                .is_some_and(|most| load.data_members > most);
            self.require(!crowded, || {
                format!("{name} has more than max_members_per_node")
            });
            self.inventory
                .node(name)
                .into_iter()
                .for_each(|node| self.room(node, &load));
        }
        Ok(())
    }

    fn node(&mut self, seat: &Seat, node: &Node, keeps_running: bool) -> Result<(), Problem> {
        let Request { spec, catalog, .. } = *self.request;
        let (member, name) = (seat.member, &node.name);
        let zone = node.zone(&self.layout.topology_key);
        self.require(zone == seat.zone.as_deref(), || {
            format!("{name} is not in the zone of {member}")
        });
        let constraints = spec.constraints(seat.role, catalog)?;
        for requirement in &constraints.requirements {
            self.require(node.meets(requirement), || {
                format!("{name} is not {requirement}")
            });
        }
        let cordon = node.cordoned.then(|| Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            value: String::new(),
            effect: Effect::NoSchedule,
        });
        for taint in node.taints.iter().chain(&cordon) {
            let harmless = match taint.effect {
                Effect::PreferNoSchedule => true,
                Effect::NoSchedule => keeps_running,
                Effect::NoExecute => keeps_running && taint.reports_condition(),
            };
            let tolerated = constraints.tolerations.iter().any(|it| it.tolerates(taint));
            self.require(harmless || tolerated, || {
                format!("{member} does not tolerate {taint} on {name}")
            });
        }
        if !keeps_running {
            self.require(!node.not_ready, || format!("{name} is not ready"));
            self.anti_affinity(seat, node);
        }
        Ok(())
    }

    fn anti_affinity(&mut self, seat: &Seat, node: &Node) {
        let (inventory, spec) = (self.inventory, self.request.spec);
        let labels = spec.member_labels(seat.member);
        let namespace = inventory.namespaces.get(&spec.namespace);
        let mut namespace_labels = namespace.map(|it| it.labels.clone()).unwrap_or_default();
        namespace_labels.insert(NAMESPACE_NAME_LABEL.into(), spec.namespace.clone());
        for repulsion in &inventory.repulsions {
            let term = &repulsion.term;
            let here = node.label(&term.topology_key);
            let selector = term.namespace_selector.as_ref();
            let repels = term.selector.iter().all(|it| it.matches(&labels))
                && (term.namespaces.contains(&spec.namespace)
                    || selector
                        .is_some_and(|it| it.iter().all(|it| it.matches(&namespace_labels))))
                && here.is_some()
                && (repulsion
                    .nodes
                    .iter()
                    .filter_map(|name| inventory.node(name)))
                .any(|other| other.label(&term.topology_key) == here);
            self.require(!repels, || {
                format!(
                    "{} repels {} from {}",
                    repulsion.pod, seat.member, node.name
                )
            });
        }
    }

    fn volume(&mut self, seat: &Seat, node: &Node) {
        let (spec, storage) = (self.request.spec, &self.inventory.storage);
        if !spec.has_claim(seat.member) {
            return;
        }
        let name = seat.member.claim_name(&spec.name);
        let claim = self
            .inventory
            .namespaces
            .get(&spec.namespace)
            .and_then(|it| it.claims.get(&name));
        let class = storage.class(
            claim
                .and_then(|it| it.class.as_deref())
                .or(spec.storage.class.as_deref()),
        );
        let reaches = match claim.map(|claim| (&claim.volume, &claim.selected_node)) {
            Some((Some(volume), _)) => storage
                .volumes
                .get(volume)
                .is_none_or(|it| it.reach.includes(node)),
            Some((None, Some(selected))) => *selected == node.name,
            _ => class.map_or(self.inventory.gap("storageclasses").is_some(), |class| {
                let mut volumes = storage.volumes.values();
                (class.provisioner != "kubernetes.io/no-provisioner"
                    && class.allowed_topologies.includes(node))
                    || volumes.any(|it| {
                        it.serves(class, spec.storage.size.units()) && it.reach.includes(node)
                    })
            }),
        };
        self.require(reaches, || {
            format!("claim {name} has no volume on {}", node.name)
        });
    }

    fn room(&mut self, node: &Node, load: &Load) {
        let name = &node.name;
        let lack = load.size.beyond(node.free().beyond(load.reserve));
        self.require(lack == Size::default(), || format!("{name} lacks {lack:?}"));
        self.require(load.pods <= (node.max_pods - node.used.pods).max(0), || {
            format!("{name} has too many pods")
        });
        let class = self
            .inventory
            .storage
            .class(self.request.spec.storage.class.as_deref());
        let driver = class.map(|class| csi_driver(&class.provisioner));
        let attached = driver.and_then(|driver| node.attachments.get(driver));
        self.require(
            attached.is_none_or(|it| load.volumes <= (it.limit - it.used).max(0)),
            || format!("{name} has too many volumes"),
        );
    }
}
