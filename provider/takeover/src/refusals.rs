//! What in an original workload rules a takeover out.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use rediskube_kubernetes::object::name_of;
use rediskube_model::cluster::Engine;
use rediskube_model::names;
use rediskube_model::observed::Entry;
use rediskube_model::slots::Slots;

use crate::pods::is_at;
use crate::probe::{Answer, Probe};

pub fn of_servers(probes: &[Probe]) -> Vec<String> {
    let mut refusals = BTreeSet::new();
    for probe in probes {
        let pod = name_of(probe.listener.pod);
        match &probe.answer {
            Answer::Locked => drop(refusals.insert(format!(
                "no login works on port {} of pod {pod}",
                probe.listener.port
            ))),
            Answer::Given(facts) if !facts.is_sentinel => {
                let version = facts.server.version;
                if version.engine == Engine::Redis && (version.major, version.minor) < (6, 2) {
                    refusals.insert(format!(
                        "{version} cannot hand over without losing writes: upgrade it to 6.2 first"
                    ));
                }
                if facts.is_sharded
                    && facts
                        .config
                        .get("tls-cluster")
                        .is_some_and(|set| (set == "yes") != facts.is_tls)
                {
                    refusals.insert("it uses TLS either for its clients or on its bus, and the new members use it for both or neither".into());
                }
                if !facts.is_sharded && !facts.can_hand_over {
                    refusals.insert("the original primary needs the commands CONFIG and FAILOVER to hand over, and one is renamed or denied".into());
                }
            }
            Answer::Given(_) | Answer::Silent(_) => {}
        }
    }
    Vec::from_iter(refusals)
}

pub fn of_cluster(
    probes: &[Probe],
    other_pods: &[Pod],
    entries: &BTreeMap<&str, &Entry>,
) -> Vec<String> {
    let tables = || {
        probes
            .iter()
            .filter_map(Probe::facts)
            .map(|facts| &facts.server.table)
    };
    let unserved = tables()
        .map(|table| &table.myself.slots)
        .sum::<Slots>()
        .complement();
    let open: Slots = tables()
        .flat_map(|table| &table.open)
        .map(|open| open.slot)
        .collect();
    let listed = tables()
        .flat_map(|table| &table.others)
        .filter(|entry| entries.contains_key(entry.id.as_str()) && !entry.is_failing);
    let outside = listed
        .filter_map(|entry| entry.address.as_ref())
        .find(|address| {
            probes
                .iter()
                .map(|probe| probe.listener.pod)
                .chain(other_pods)
                .all(|pod| !is_at(pod, address))
        });
    [
        (!unserved.is_empty()).then(|| format!("no server that answers has slots {unserved}: bring their primary back, promote one of its replicas, or assign them with redis-cli --cluster fix")),
        (!open.is_empty()).then(|| format!("slots {open} are open: finish their move first, as with redis-cli --cluster fix")),
        outside.map(|address| format!("a server announces {address}, which is not the address of a pod in this namespace. Turn external access off first")),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn of_replication(probes: &[Probe], master_names: &BTreeSet<&String>) -> Vec<String> {
    let primaries: Vec<&str> = probes
        .iter()
        .filter(|probe| probe.is_primary())
        .map(|probe| name_of(probe.listener.pod))
        .collect();
    let names: Vec<&str> = master_names.iter().map(|name| name.as_str()).collect();
    [
        (primaries.len() > 1).then(|| format!("there are several primaries, {}: make all but one follow, or import them apart", primaries.join(" and "))),
        (names.len() > 1).then(|| format!("its sentinels watch {}, and would be retired: give the others sentinels of their own first", names.join(" and "))),
        names.first().and_then(|name| names::check_master_name(name).err()).map(|cause| format!("the new sentinels cannot take its master name: {cause}")),
    ]
    .into_iter()
    .flatten()
    .collect()
}
