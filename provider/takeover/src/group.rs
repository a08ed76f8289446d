//! Which servers belong together: by what they say of each other, and by what owns them.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use rediskube_kubernetes::object::name_of;

use crate::pods::is_at;
use crate::probe::Probe;

/// Servers with any of these in common are one workload.
fn ties(probe: &Probe, all: &[Probe], aliases: Vec<String>) -> BTreeSet<String> {
    let pod = |pod: &Pod| format!("pod {}", name_of(pod));
    let mut ties: BTreeSet<String> = aliases
        .into_iter()
        .map(|alias| format!("owner {alias}"))
        .collect();
    ties.insert(pod(probe.listener.pod));
    let Some(facts) = probe.facts() else {
        return ties;
    };
    let (table, upstream) = (&facts.server.table, &facts.server.upstream);
    if facts.is_sharded {
        // A server that is down is known by its address alone.
        let silent = all
            .iter()
            .filter(|other| other.facts().is_none())
            .map(|other| other.listener.pod);
        let listed = silent.filter(|other| {
            table.others.iter().any(|entry| {
                entry
                    .address
                    .as_ref()
                    .is_some_and(|address| is_at(other, address))
            })
        });
        ties.extend(listed.map(pod));
        ties.extend(
            table
                .others
                .iter()
                .chain([&table.myself])
                .map(|entry| format!("id {}", entry.id)),
        );
        return ties;
    }
    if !facts.is_sentinel && upstream.as_ref().is_none_or(|upstream| upstream.link_is_up) {
        ties.insert(format!("history {}", facts.replication_id));
    }
    let hosts: Vec<&String> = facts
        .watched
        .values()
        .map(|watched| &watched.host)
        .chain(upstream.iter().map(|upstream| &upstream.host))
        .collect();
    let named = all
        .iter()
        .map(|other| other.listener.pod)
        .filter(|other| hosts.iter().any(|host| is_at(other, host)));
    ties.extend(named.map(pod));
    ties
}

pub fn workloads<'a>(
    probes: Vec<Probe<'a>>,
    aliases: impl Fn(&Pod) -> Vec<String>,
) -> Vec<Vec<Probe<'a>>> {
    let all_ties: Vec<_> = probes
        .iter()
        .map(|probe| ties(probe, &probes, aliases(probe.listener.pod)))
        .collect();
    let mut groups: Vec<(BTreeSet<String>, Vec<Probe>)> = Vec::new();
    for (probe, mut ties) in probes.into_iter().zip(all_ties) {
        let joined: Vec<_> = groups
            .extract_if(.., |(known, _)| !known.is_disjoint(&ties))
            .collect();
        let mut members = vec![probe];
        for (known, others) in joined {
            ties.extend(known);
            members.extend(others);
        }
        members.sort_by_key(|probe| (name_of(probe.listener.pod), probe.listener.port));
        groups.push((ties, members));
    }
    groups.into_iter().map(|(_, members)| members).collect()
}
