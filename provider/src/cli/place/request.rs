//! The request file: a cluster, and the pools, taints and spreads planned with it.

use std::collections::BTreeSet;

use rediskube_engine::Ledger;
use rediskube_kubernetes::inventory::document;
use rediskube_model::catalog::{NodePoolSpec, TaintSpec, ZoneSpreadSpec};
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::Role;
use rediskube_model::problem::Problem;
use serde::Deserialize;

/// What `place --request` reads.
#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "cluster, node_pools, taints and zone_spreads"
)]
pub struct RequestFile {
    cluster: Option<ClusterSpec>,
    node_pools: Vec<NodePoolSpec>,
    taints: Vec<TaintSpec>,
    zone_spreads: Vec<ZoneSpreadSpec>,
}

/// The cluster and a ledger of the rest, or every fault. The parts may be in several documents.
pub fn parse(bytes: &[u8]) -> Result<(ClusterSpec, Ledger), Vec<String>> {
    let mut file = RequestFile::default();
    for value in document::parse_strictly(bytes).map_err(|fault| vec![fault])? {
        let mut part: RequestFile = document::decode(value).map_err(|fault| vec![fault])?;
        if file.cluster.is_some() && part.cluster.is_some() {
            return Err(vec!["cluster: a request holds only one".into()]);
        }
        file.cluster = file.cluster.or(part.cluster);
        file.node_pools.append(&mut part.node_pools);
        file.taints.append(&mut part.taints);
        file.zone_spreads.append(&mut part.zone_spreads);
    }
    let spec = file
        .cluster
        .take()
        .ok_or_else(|| vec!["cluster: it is missing".to_owned()])?;
    let faults = file.faults(&spec);
    if !faults.is_empty() {
        return Err(faults);
    }
    let ledger = Ledger::default();
    file.node_pools
        .into_iter()
        .for_each(|pool| ledger.record_pool(pool));
    file.taints
        .into_iter()
        .for_each(|taint| ledger.record_taint(taint));
    file.zone_spreads
        .into_iter()
        .for_each(|spread| ledger.record_spread(spread));
    Ok((spec, ledger))
}

impl RequestFile {
    fn faults(&self, spec: &ClusterSpec) -> Vec<String> {
        let under = |parent: String, problems: Vec<Problem>| {
            problems
                .into_iter()
                .map(move |problem| format!("{parent}.{problem}"))
        };
        let mut faults: Vec<_> = under("cluster".into(), spec.validate_as_new()).collect();
        let (mut pools, mut spreads) = (BTreeSet::new(), BTreeSet::new());
        for (index, pool) in self.node_pools.iter().enumerate() {
            faults.extend(under(format!("node_pools[{index}]"), pool.validate()));
            if !pools.insert(&pool.name) {
                faults.push(format!(
                    "node_pools[{index}].name: {:?} is there twice",
                    pool.name
                ));
            }
        }
        for (index, spread) in self.zone_spreads.iter().enumerate() {
            faults.extend(under(format!("zone_spreads[{index}]"), spread.validate()));
            if !spreads.insert(&spread.name) {
                faults.push(format!(
                    "zone_spreads[{index}].name: {:?} is there twice",
                    spread.name
                ));
            }
        }
        let mut used_pools = vec![("cluster".to_owned(), spec.node_pool.clone())];
        for role in [Role::Primary, Role::Replica, Role::Sentinel] {
            let (attribute, position) = spec.overrides(role);
            used_pools.push((format!("cluster.{attribute}"), position.node_pool));
        }
        for (index, taint) in self.taints.iter().enumerate() {
            faults.extend(under(format!("taints[{index}]"), taint.validate()));
            used_pools.push((format!("taints[{index}]"), taint.node_pool.clone()));
        }
        for (parent, pool) in used_pools {
            let missing = pool.filter(|pool| !pools.contains(pool));
            faults.extend(
                missing.map(|pool| format!("{parent}.node_pool: node_pools has no {pool:?}")),
            );
        }
        let missing = spec
            .zone_spread
            .as_ref()
            .filter(|spread| !spreads.contains(spread));
        faults.extend(
            missing.map(|spread| format!("cluster.zone_spread: zone_spreads has no {spread:?}")),
        );
        faults
    }
}
