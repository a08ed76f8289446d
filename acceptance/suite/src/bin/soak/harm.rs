//! Causes a round's faults, and ends them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rediskube_acceptance::{Cache, Running, Signal, container_of, is_ready, wait_until};
use rediskube_testbed::control::{self, Order};
use serde_json::{Value, json};

use crate::aim::Move;
use crate::fault::{Fault, Victim};
use crate::tls::Tls;

const NAMESPACE: &str = "default";
const CONTAINER: &str = "redis";

pub struct Harm<'a> {
    cache: &'a Cache<'a>,
    tls: Option<&'a Tls>,
    /// By member, from just before the first fault, so that two faults can share a victim.
    pods: BTreeMap<String, Value>,
    primaries: Vec<String>,
    slots: Option<Move>,
    since: Instant,
    /// Each fault that was really caused, with the member that it hit.
    pub caused: Vec<(Fault, Option<String>)>,
    pub notes: Vec<String>,
}

impl<'a> Harm<'a> {
    pub fn new(
        cache: &'a Cache<'a>,
        tls: Option<&'a Tls>,
        primaries: Vec<String>,
        slots: Option<Move>,
    ) -> Self {
        Self {
            cache,
            tls,
            pods: BTreeMap::new(),
            primaries,
            slots,
            since: Instant::now(),
            caused: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// A fault can miss: a budget refuses an eviction, and a pod may have just ended.
    pub fn cause(&mut self, fault: Fault, apply: Option<&mut Running>) {
        match self.attempt(fault, apply) {
            Ok(member) => {
                self.notes.extend(
                    member
                        .iter()
                        .map(|member| format!("{} hit {member}", fault.name())),
                );
                self.caused.push((fault, member));
            }
            Err(error) => self.notes.push(format!(
                "{} missed: {:.70}",
                fault.name(),
                error.to_string()
            )),
        }
    }

    fn attempt(&mut self, fault: Fault, apply: Option<&mut Running>) -> Result<Option<String>> {
        let (cache, bed) = (self.cache, self.cache.bed);
        match fault {
            Fault::KillApply { signal, .. } => signal_apply(apply, signal)?,
            Fault::StallApply { .. } => signal_apply(apply, Signal::SIGSTOP)?,
            Fault::ApiErrors { .. } => {}
            Fault::Evict(victim) => return self.hit(victim, |pod, _| {
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
                request(cache, http::Method::POST, &format!("{pod}/eviction"), &eviction)
            }),
            Fault::Delete(victim) => return self.hit(victim, |pod, _| request(cache, http::Method::DELETE, &pod, &json!({}))),
            Fault::Crash(victim) => return self.hit(victim, |pod, _| cause(control::Fault::Kill(container_of(&pod, CONTAINER)))),
            Fault::Freeze { victim, .. } => return self.hit(victim, |pod, _| cause(control::Fault::Freeze(container_of(&pod, CONTAINER)))),
            Fault::Partition { victim, whole_zone, .. } => return self.hit(victim, |_, node| {
                let nodes = match whole_zone {
                    true => nodes_in(cache, &zone_of(cache, &node)),
                    false => vec![node],
                };
                cause(control::Fault::Partition(nodes))
            }),
            Fault::StopZone { zone, .. } => bed.stop_nodes(&numbered_zone(cache, zone)),
            Fault::PowerCut => bed.power_cycle(),
            Fault::RenewCertificate { new_authority } => _ = self.tls.context("there is no TLS")?.renew(cache, new_authority),
        }
        Ok(None)
    }

    /// `harm` gets the names of the pod and of its node.
    fn hit(
        &mut self,
        victim: Victim,
        harm: impl FnOnce(String, String) -> Result<()>,
    ) -> Result<Option<String>> {
        if self.pods.is_empty() {
            self.pods = self.cache.pods();
        }
        let member = self.choose(victim).context("no such pod runs")?;
        let node = self.pods[&member]["spec"]["nodeName"].as_str();
        harm(
            self.cache.pod_name(&member),
            node.context("it has no node")?.into(),
        )?;
        Ok(Some(member))
    }

    fn choose(&self, victim: Victim) -> Option<String> {
        let (number, address) = match victim {
            Victim::Any(number) | Victim::Primary(number) => (number, None),
            Victim::Source => (0, self.slots.as_ref().map(|slots| &slots.source)),
            Victim::Receiver => (1, self.slots.as_ref().map(|slots| &slots.receiver)),
        };
        let fits = |(member, pod): &(&String, &Value)| match (address, victim) {
            (Some(address), _) => pod["status"]["podIP"] == **address,
            (None, Victim::Any(_)) => is_ready(pod),
            (None, _) => self.primaries.contains(member),
        };
        let fitting: Vec<_> = self.pods.iter().filter(fits).collect();
        Some(fitting[number.checked_rem(fitting.len())?].0.clone())
    }

    /// Ends each fault when its time is up. `outage` waits out a long stop of a zone.
    pub fn end(&mut self, mut apply: Option<&mut Running>, outage: impl Fn(&[String])) {
        let bed = self.cache.bed;
        let is_stop = |fault: &Fault| matches!(fault, Fault::StopZone { long: true, .. });
        self.caused
            .sort_by_key(|(fault, _)| (is_stop(fault), fault.seconds()));
        for (fault, member) in &self.caused {
            let lasts = Duration::from_secs(fault.seconds());
            std::thread::sleep(lasts.saturating_sub(self.since.elapsed()));
            match (*fault, member) {
                // Another fault may have ended the apply, or the container.
                (Fault::StallApply { .. }, _) => {
                    _ = signal_apply(apply.as_deref_mut(), Signal::SIGCONT)
                }
                (Fault::Freeze { .. }, Some(member)) => {
                    let frozen = container_of(&self.cache.pod_name(member), CONTAINER);
                    _ = cause(control::Fault::Thaw(frozen));
                }
                (Fault::Partition { .. }, _) => bed.heal(),
                (Fault::StopZone { zone, long }, _) => {
                    let nodes = numbered_zone(self.cache, zone);
                    if long {
                        outage(&nodes);
                    }
                    bed.start_nodes(&nodes);
                    await_nodes(self.cache, &nodes, true);
                }
                _ => {}
            }
        }
    }

    /// Waits for the pods that were evicted or deleted.
    pub fn await_departures(&self) {
        for (fault, member) in &self.caused {
            if let (Fault::Evict(_) | Fault::Delete(_), Some(member)) = (fault, member) {
                let (name, uid) = (
                    self.cache.pod_name(member),
                    &self.pods[member]["metadata"]["uid"],
                );
                wait_until(&format!("{name} to go"), || {
                    self.cache.bed.pod(&name)["metadata"]["uid"] != *uid
                });
            }
        }
    }
}

fn signal_apply(apply: Option<&mut Running>, signal: Signal) -> Result<()> {
    let apply = apply.context("no apply runs")?;
    ensure!(apply.is_running(), "the apply has ended");
    apply.signal_group(signal);
    Ok(())
}

fn request(cache: &Cache, method: http::Method, pod_path: &str, body: &Value) -> Result<()> {
    let request = http::Request::builder()
        .method(method)
        .uri(format!("/api/v1/namespaces/{NAMESPACE}/pods/{pod_path}"))
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(body.to_string().into_bytes())?;
    cache
        .bed
        .block_on(cache.bed.client().request_text(request))?;
    Ok(())
}

fn node(cache: &Cache, name: &str) -> Value {
    cache
        .bed
        .read(&format!("/api/v1/nodes/{name}"))
        .unwrap_or_default()
}

fn zone_of(cache: &Cache, name: &str) -> String {
    let zone = &node(cache, name)["metadata"]["labels"]["topology.kubernetes.io/zone"];
    zone.as_str().unwrap_or_default().into()
}

fn numbered_zone(cache: &Cache, zone: usize) -> Vec<String> {
    nodes_in(cache, &format!("eastus-{zone}"))
}

/// A slot move would be over before kubectl had started.
fn nodes_in(cache: &Cache, zone: &str) -> Vec<String> {
    let path = format!("/api/v1/nodes?labelSelector=topology.kubernetes.io/zone%3D{zone}");
    let list = cache.bed.read(&path).unwrap_or_default();
    let nodes = list["items"].as_array().into_iter().flatten();
    nodes
        .filter_map(|node| node["metadata"]["name"].as_str().map(Into::into))
        .collect()
}

pub fn await_nodes(cache: &Cache, names: &[String], ready: bool) {
    wait_until(&format!("{names:?} to have ready={ready}"), || {
        names
            .iter()
            .all(|name| is_ready(&node(cache, name)) == ready)
    });
}

fn cause(fault: control::Fault) -> Result<()> {
    control::send(&Order::Cause(fault))
}
