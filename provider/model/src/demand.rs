//! What a member's pod asks of a node. Placement and rendering both read it from here, so the
//! scheduler is given exactly what was planned.

use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, NodePoolSpec, ZoneSpreadSpec};
use crate::cluster::{ClusterSpec, Position, Resources};
use crate::layout::{MemberId, Role};
use crate::names::{self, ARCH_LABEL, OS_LABEL};
use crate::problem::Problem;
use crate::scheduling::{Labels, Requirement, Toleration};

/// The nodes that one role may use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constraints {
    /// All must hold: the pool's, the selector's, operating system and architecture.
    pub requirements: Vec<Requirement>,
    pub tolerations: Vec<Toleration>,
}

impl ClusterSpec {
    pub(crate) fn position(&self) -> Position {
        Position {
            node_pool: self.node_pool.clone(),
            node_selector: Some(self.node_selector.clone()),
            tolerations: Some(self.tolerations.clone()),
        }
    }

    /// The cluster's pool, selector and tolerations, with the role's overrides applied.
    pub fn position_of(&self, role: Role) -> Position {
        let (own, base) = (self.overrides(role).1, self.position());
        Position {
            node_pool: own.node_pool.or(base.node_pool),
            node_selector: own.node_selector.or(base.node_selector),
            tolerations: own.tolerations.or(base.tolerations),
        }
    }

    /// The attribute that holds the role's overrides, and its value.
    pub fn overrides(&self, role: Role) -> (&'static str, Position) {
        match role {
            Role::Primary => ("primary", self.primary.clone()),
            Role::Replica => ("replica", self.replica.clone()),
            Role::Sentinel | Role::Proxy => ("sentinel", self.sentinel.position()),
        }
    }

    /// The roles that have members.
    pub fn roles(&self) -> Vec<Role> {
        let counts = [
            (Role::Primary, self.shard_count()),
            (Role::Replica, self.replica_count()),
            (Role::Sentinel, self.sentinel_count()),
            (Role::Proxy, self.proxy_count()),
        ];
        counts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(role, _)| role)
            .collect()
    }

    pub fn pool<'a>(
        &self,
        role: Role,
        catalog: &'a Catalog,
    ) -> Result<Option<&'a NodePoolSpec>, Problem> {
        let Some(name) = self.position_of(role).node_pool else {
            return Ok(None);
        };
        let (attribute, own) = self.overrides(role);
        let path: &[&str] = if own.node_pool.is_some() {
            &[attribute, "node_pool"]
        } else {
            &["node_pool"]
        };
        let pool = catalog.node_pools.get(&name);
        pool.map(Some)
            .ok_or_else(|| not_in_catalog(path, "node_pool", &name, catalog.node_pools.keys()))
    }

    /// The names of the pools that its members use.
    pub fn pool_names(&self) -> std::collections::BTreeSet<String> {
        self.roles()
            .into_iter()
            .filter_map(|role| self.position_of(role).node_pool)
            .collect()
    }

    /// The spread that the cluster names, or the one that its own `survive` stands for.
    pub fn spread(&self, catalog: &Catalog) -> Result<ZoneSpreadSpec, Problem> {
        let Some(name) = &self.zone_spread else {
            return Ok(ZoneSpreadSpec {
                survive: self.survive.unwrap_or_default(),
                ..ZoneSpreadSpec::default()
            });
        };
        let spread = catalog.zone_spreads.get(name).cloned();
        spread.ok_or_else(|| {
            not_in_catalog(
                &["zone_spread"],
                "zone_spread",
                name,
                catalog.zone_spreads.keys(),
            )
        })
    }

    pub fn constraints(&self, role: Role, catalog: &Catalog) -> Result<Constraints, Problem> {
        let position = self.position_of(role);
        let mut constraints = match self.pool(role, catalog)? {
            Some(pool) => Constraints {
                requirements: pool.requirements(),
                tolerations: pool.tolerations.clone(),
            },
            None => Constraints::default(),
        };
        constraints.requirements.extend(Requirement::all_of(
            &position.node_selector.unwrap_or_default(),
        ));
        constraints
            .requirements
            .push(Requirement::one_of(OS_LABEL, ["linux"]));
        if !self.architectures.is_empty() {
            constraints
                .requirements
                .push(Requirement::one_of(ARCH_LABEL, &self.architectures));
        }
        for toleration in position.tolerations.unwrap_or_default() {
            if !constraints.tolerations.contains(&toleration) {
                constraints.tolerations.push(toleration);
            }
        }
        Ok(constraints)
    }

    /// The size of each container in a pod of this role; the server's comes first.
    pub fn containers(&self, role: Role) -> Vec<Resources> {
        match role {
            Role::Primary | Role::Replica => {
                let exporter = self
                    .exporter
                    .enabled
                    .then(|| (&self.exporter.resources).into());
                let sidecars = self
                    .sidecars
                    .values()
                    .map(|sidecar| (&sidecar.resources).into());
                [self.resources.clone()]
                    .into_iter()
                    .chain(exporter)
                    .chain(sidecars)
                    .collect()
            }
            Role::Sentinel => vec![(&self.sentinel.resources).into()],
            Role::Proxy => self
                .proxy()
                .iter()
                .map(|proxy| (&proxy.resources).into())
                .collect(),
        }
    }

    /// Only data members have volumes: sentinels and proxies keep nothing that must last.
    pub fn has_claim(&self, member: MemberId) -> bool {
        self.storage.enabled && member.shard().is_some()
    }

    /// The labels of every object of the cluster.
    pub fn object_labels(&self) -> Labels {
        let mut labels = self.labels.clone();
        labels.insert(names::MANAGED_BY_LABEL.into(), names::MANAGER.into());
        labels.insert(names::CLUSTER_LABEL.into(), self.name.clone());
        labels
    }

    pub fn member_labels(&self, member: MemberId) -> Labels {
        let mut labels = self.object_labels();
        labels.insert(names::COMPONENT_LABEL.into(), member.component().into());
        labels.insert(names::MEMBER_LABEL.into(), member.name(&self.name));
        labels.extend(
            member
                .shard()
                .map(|shard| (names::SHARD_LABEL.into(), shard.to_string())),
        );
        labels
    }
}

fn not_in_catalog<'a>(
    path: &[&str],
    kind: &str,
    name: &str,
    known: impl Iterator<Item = &'a String>,
) -> Problem {
    let known = known.map(String::as_str).collect::<Vec<_>>().join(", ");
    let known = if known.is_empty() { "none" } else { &known };
    Problem {
        path: path.iter().map(|step| (*step).to_owned()).collect(),
        message: format!(
            "there is no {kind} {name:?} (known: {known}). If this configuration creates it, write \
             rediskube_{kind}.NAME.name, so that it is planned first"
        ),
    }
}
