//! Folds pods, one at a time, into what they take of their nodes.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::inventory::{AntiAffinity, BackupPod, MemberPod, Repulsion, Size, Usage};
use rediskube_model::layout::MemberId;
use rediskube_model::names::{BACKUP_LABEL, CLUSTER_LABEL, MEMBER_LABEL};

use super::{Millis, Unreadable, namespace_or_default, selector};
use crate::inventory::wire::{Container, ContainerStatus, Pod, RESIZE_PENDING};

#[derive(Default)]
pub struct PodSums {
    pub(super) used: BTreeMap<String, Usage>,
    pub(super) members: Vec<MemberPod>,
    pub(super) backups: Vec<BackupPod>,
    pub(super) repulsions: BTreeMap<AntiAffinity, Repulsion>,
    /// By namespace and name of a claim, the nodes on which a pod uses it.
    pub(super) claims: BTreeMap<(String, String), BTreeSet<String>>,
}

impl PodSums {
    pub fn add(&mut self, pod: &Pod) -> Result<(), Unreadable> {
        let namespace = namespace_or_default(&pod.metadata.namespace);
        let name = &pod.metadata.name;
        (self.count(pod, namespace)).map_err(|fault| format!("Pod {namespace}/{name}: {fault}"))
    }

    fn count(&mut self, pod: &Pod, namespace: &str) -> Result<(), Unreadable> {
        let is_bound = !pod.spec.node_name.is_empty();
        // A pod that has preempted others holds their room while they stop.
        let node = if is_bound {
            &pod.spec.node_name
        } else {
            &pod.status.nominated_node_name
        };
        if ["Succeeded", "Failed"].contains(&pod.status.phase.as_str()) {
            return Ok(());
        }
        if let Some(cluster) = pod.metadata.labels.get(BACKUP_LABEL) {
            self.backups.push(BackupPod {
                namespace: namespace.to_owned(),
                cluster: cluster.clone(),
                node: (!node.is_empty()).then(|| node.clone()),
                size: pod_size(pod)?,
            });
        }
        if node.is_empty() {
            return Ok(());
        }
        let cluster = pod.metadata.labels.get(CLUSTER_LABEL);
        let member = (cluster.zip(pod.metadata.labels.get(MEMBER_LABEL)))
            .and_then(|(cluster, name)| Some((cluster, MemberId::from_name(cluster, name)?)));
        if member.is_some() && !is_bound {
            return Ok(());
        }
        let size = pod_size(pod)?;
        let used = self.used.entry(node.clone()).or_default();
        used.size += size;
        used.pods += 1;
        self.members
            .extend(member.map(|(cluster, member)| MemberPod {
                namespace: namespace.to_owned(),
                cluster: cluster.clone(),
                member,
                node: node.clone(),
                size,
            }));
        for volume in &pod.spec.volumes {
            let claim = match (
                &volume.source.persistent_volume_claim,
                &volume.source.ephemeral,
            ) {
                (Some(source), _) => source.claim_name.clone(),
                (None, Some(_)) => format!("{}-{}", pod.metadata.name, volume.name),
                (None, None) => continue,
            };
            self.claims
                .entry((namespace.to_owned(), claim))
                .or_default()
                .insert(node.clone());
        }
        let owner = member.map(|(cluster, _)| (namespace.to_owned(), cluster.clone()));
        self.add_repulsions(pod, namespace, node, owner)
    }

    fn add_repulsions(
        &mut self,
        pod: &Pod,
        namespace: &str,
        node: &str,
        owner: Option<(String, String)>,
    ) -> Result<(), Unreadable> {
        let anti_affinity = &pod.spec.affinity.pod_anti_affinity;
        for term in &anti_affinity.required_during_scheduling_ignored_during_execution {
            // Without a selector a term selects no pod.
            let Some(labels) = &term.label_selector else {
                continue;
            };
            let own_only = term.namespaces.is_empty() && term.namespace_selector.is_none();
            let term = AntiAffinity {
                selector: selector(labels)?,
                namespaces: if own_only {
                    vec![namespace.to_owned()]
                } else {
                    term.namespaces.clone()
                },
                namespace_selector: term.namespace_selector.as_ref().map(selector).transpose()?,
                topology_key: term.topology_key.clone(),
                owner: owner.clone(),
            };
            let repulsion = self
                .repulsions
                .entry(term)
                .or_insert_with_key(|term| Repulsion {
                    term: term.clone(),
                    pod: format!("{namespace}/{}", pod.metadata.name),
                    nodes: BTreeSet::new(),
                });
            repulsion.nodes.insert(node.to_owned());
        }
        Ok(())
    }
}

/// What the scheduler counts for the pod.
pub fn pod_size(pod: &Pod) -> Result<Size, Unreadable> {
    let (spec, status) = (&pod.spec, &pod.status);
    let resize_is_infeasible = (status.conditions.iter())
        .any(|it| it.r#type == RESIZE_PENDING && it.reason == "Infeasible");
    let request = |container: &Container,
                   statuses: &[ContainerStatus]|
     -> Result<Millis, Unreadable> {
        // The API server fills a missing request from the limit, but a file may not have met it.
        let asked =
            Millis::of(&container.resources.limits)?.replaced_by(&container.resources.requests)?;
        let status = statuses.iter().find(|status| status.name == container.name);
        let Some((status, Some(actual))) = status.map(|status| (status, &status.resources)) else {
            return Ok(asked);
        };
        let held = Millis::of(&actual.requests)?.max(Millis::of(&status.allocated_resources)?);
        Ok(if resize_is_infeasible {
            held
        } else {
            held.max(asked)
        })
    };
    let (mut sidecars, mut starting) = (Millis::default(), Millis::default());
    for container in &spec.init_containers {
        if container.restart_policy == "Always" {
            sidecars = sidecars.plus(request(container, &status.init_container_statuses)?);
        } else {
            starting = starting.max(sidecars.plus(request(container, &[])?));
        }
    }
    let mut running = sidecars;
    for container in &spec.containers {
        running = running.plus(request(container, &status.container_statuses)?);
    }
    let total = running
        .max(starting)
        .replaced_by(&spec.resources.requests)?;
    Ok(total.plus(Millis::of(&spec.overhead)?).size())
}
