//! Plays one round: a change and a fault, then the way back to health, then the count of the writes.

use std::collections::BTreeMap;
use std::time::Duration;

use rediskube_acceptance::{
    ApiFault, Cache, FaultyApi, Outcome, Root, Running, eventually, is_ready, wait_until,
};
use rediskube_testbed::control::{self, Order};
use serde_json::json;

use crate::client::{self, Client, Write};
use crate::route::Router;
use crate::schedule::{Fault, Round};

const FAILING_SHARE: f64 = 0.04;
const APPLIES_WITH_API_ERRORS: usize = 3;
/// A plan that is made while the pods are still coming back may be out of date when it is applied.
const APPLIES_AFTER_A_FAULT: usize = 2;
/// In the provider's log, before each activity of its loop.
const ACTIVITY: &str = "default/soak: ";
const POLL: Duration = Duration::from_millis(20);

/// What a run has really done, as timing decides some of it.
#[derive(Debug, Default)]
pub struct Tally {
    pub writes: usize,
    /// All of them unconfirmed, and in a crash.
    pub lost: usize,
    pub applies_struck: usize,
    pub api_faults: BTreeMap<ApiFault, usize>,
}

struct Play<'a> {
    cache: &'a Cache<'a>,
    round: &'a Round,
    client: &'a Client,
    notes: Vec<String>,
    tally: &'a mut Tally,
}

/// Returns what happened, and the writes that are there.
pub fn play(cache: &mut Cache, round: &Round, tally: &mut Tally) -> (String, Vec<Write>) {
    let (before, after) = (round.before, round.after());
    let client = Client::start(Router::new(cache), round.number, before.replicas);
    client.await_confirmations();
    client.expect_replicas(before.replicas.max(round.wanted.replicas));

    round.wanted.configure(cache);
    let mut play = Play {
        cache,
        round,
        client: &client,
        notes: Vec::new(),
        tally,
    };
    let is_applied = play.disturb();
    let mut notes = play.notes;
    after.configure(cache);
    if !round.unattended && (!is_applied || after != round.wanted || harms_pods(round.fault)) {
        apply_until_it_succeeds(cache, round, &mut notes);
    }
    eventually("no findings", || {
        let status = cache.bed.provider(&["status", "default/soak", "--check"]);
        if status.code == 0 {
            Ok(())
        } else {
            Err(status)
        }
    });
    after.assert_is_running(cache);
    client.expect_replicas(after.replicas);
    client.await_confirmations();

    let mut writes = client.stop();
    let lost = client::missing(&mut Router::new(cache), round.number, &writes);
    let confirmed = writes.iter().filter(|write| write.is_confirmed).count();
    notes.insert(
        0,
        format!(
            "{} writes, {confirmed} confirmed, {} lost",
            writes.len(),
            lost.len()
        ),
    );
    tally.writes += writes.len();
    tally.lost += lost.len();
    let report = notes.join("; ");
    assert!(
        lost.iter().all(|write| may_lose(round.fault, write)),
        "{report}: {lost:?}"
    );
    writes.retain(|write| lost.iter().all(|lost| lost.number != write.number));
    (report, writes)
}

/// The three rules. The soak always runs with `appendfsync always`.
fn may_lose(fault: Fault, write: &Write) -> bool {
    match fault {
        Fault::None | Fault::KillApply { .. } | Fault::ApiErrors { .. } | Fault::Evict { .. } => {
            false
        }
        Fault::Crash { .. } | Fault::StopZone { .. } => !write.is_confirmed,
        Fault::PowerCut => false,
    }
}

fn harms_pods(fault: Fault) -> bool {
    !matches!(
        fault,
        Fault::None | Fault::KillApply { .. } | Fault::ApiErrors { .. }
    )
}

fn apply_until_it_succeeds(cache: &Cache, round: &Round, notes: &mut Vec<String>) {
    let spare = if harms_pods(round.fault) {
        APPLIES_AFTER_A_FAULT - 1
    } else {
        0
    };
    for _ in 0..spare {
        if succeeded(&logged(&cache.root).apply(), notes) {
            return;
        }
    }
    let apply = logged(&cache.root).apply();
    assert!(
        apply.code == 0,
        "it does not converge ({notes:?}): {apply:?}"
    );
}

fn logged(root: &Root) -> Root {
    root.with_env("TF_LOG_PROVIDER", "info")
}

fn activities(output: &str) -> impl Iterator<Item = &str> {
    let log = output.lines().filter(|line| line.contains("[INFO]"));
    log.filter_map(|line| line.split_once(ACTIVITY)?.1.split(": @module").next())
}

fn shows_no_bug(apply: &Outcome) {
    for bug in ["Provider produced", "panicked", "Plugin did not respond"] {
        apply.never_says(bug);
    }
}

/// Notes why an apply failed.
fn succeeded(apply: &Outcome, notes: &mut Vec<String>) -> bool {
    shows_no_bug(apply);
    if apply.code != 0 {
        let (_, error) = apply.stderr.split_once("\nError: ").unwrap_or_default();
        let mut paragraphs = error
            .split("\n\n")
            .filter(|text| !text.starts_with("  with "));
        let words = paragraphs.nth(1).unwrap_or(error).split_whitespace();
        notes.push(format!(
            "apply failed: {}",
            words.take(30).collect::<Vec<_>>().join(" ")
        ));
    }
    apply.code == 0
}

impl Play<'_> {
    /// Starts the change and causes the fault. Returns, once both are over, whether an apply succeeded.
    fn disturb(&mut self) -> bool {
        let root = logged(&self.cache.root);
        match self.round.fault {
            Fault::None => {
                root.apply().succeeds();
                true
            }
            Fault::ApiErrors { seed } => {
                let api = FaultyApi::start(self.cache.bed, seed.into(), FAILING_SHARE);
                let root = root.with_env("KUBECONFIG", &api.kubeconfig);
                let is_applied =
                    (0..APPLIES_WITH_API_ERRORS).any(|_| succeeded(&root.apply(), &mut self.notes));
                self.notes.push(format!("{:?}", api.caused()));
                for (fault, count) in api.caused() {
                    *self.tally.api_faults.entry(fault).or_default() += count;
                }
                is_applied
            }
            Fault::KillApply { signal, .. } => {
                let mut apply = root.spawn_apply();
                if !self.await_step(&mut apply) {
                    apply.wait().succeeds();
                    return true;
                }
                apply.signal_group(signal);
                let outcome = apply.wait();
                shows_no_bug(&outcome);
                outcome.code == 0
            }
            _ if self.round.has_change() => {
                let mut apply = root.spawn_apply();
                self.await_step(&mut apply);
                self.harm_pods();
                succeeded(&apply.wait(), &mut self.notes)
            }
            _ => {
                self.harm_pods();
                false
            }
        }
    }

    /// Returns whether the apply still runs.
    fn await_step(&mut self, apply: &mut Running) -> bool {
        while apply.is_running() {
            let output = apply.output();
            if let Some(activity) = activities(&output).nth(self.round.after_steps - 1) {
                self.notes.push(format!("struck at \"{activity:.60}\""));
                self.tally.applies_struck += 1;
                return true;
            }
            std::thread::sleep(POLL);
        }
        self.notes.push("struck after the apply".into());
        false
    }

    fn harm_pods(&mut self) {
        let bed = self.cache.bed;
        match self.round.fault {
            Fault::Evict { member } => self.harm_one(member, |pod| {
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
                let request = http::Request::post(format!("/api/v1/namespaces/default/pods/{pod}/eviction"))
                    .header(http::header::CONTENT_TYPE, "application/json")
                    .body(eviction.to_string().into_bytes())?;
                let uid = bed.pod(pod)["metadata"]["uid"].take();
                bed.block_on(bed.client().request_text(request))?;
                wait_until("the evicted pod to go", || bed.pod(pod)["metadata"]["uid"] != uid);
                Ok(())
            }),
            Fault::Crash { member } => self.harm_one(member, |pod| {
                control::send(&Order::KillContainer {
                    namespace: "default".into(),
                    pod: pod.into(),
                    container: "redis".into(),
                })
            }),
            Fault::StopZone { zone, long } => self.stop_zone(zone, long),
            Fault::PowerCut => bed.power_cycle(),
            Fault::None | Fault::KillApply { .. } | Fault::ApiErrors { .. } => {}
        }
    }

    /// Chooses again while a budget refuses, or the pod does not run.
    fn harm_one(&mut self, member: usize, harm: impl Fn(&str) -> anyhow::Result<()>) {
        let victim = eventually("a pod to harm", || {
            let pods = self.cache.pods().into_iter();
            let ready: Vec<_> = pods.filter(|(_, pod)| is_ready(pod)).collect();
            anyhow::ensure!(!ready.is_empty(), "none is ready");
            let pod = self.cache.pod_name(&ready[member % ready.len()].0);
            harm(&pod).map(|()| pod)
        });
        self.notes.push(format!("hit {victim}"));
    }

    fn stop_zone(&self, zone: usize, long: bool) {
        let bed = self.cache.bed;
        let nodes = bed.nodes_in_zone(&format!("eastus-{zone}"));
        let are_all = |ready: bool| {
            let read = |name| {
                bed.read(&format!("/api/v1/nodes/{name}"))
                    .unwrap_or_default()
            };
            nodes.iter().all(|name| is_ready(&read(name)) == ready)
        };
        bed.stop_nodes(&nodes);
        if long && self.round.has_change() {
            // In the middle of a change a member of another zone may be down too.
            wait_until("Kubernetes to miss the zone", || are_all(false));
        } else if long {
            self.client.await_acknowledgements();
        }
        bed.start_nodes(&nodes);
        wait_until("the zone to be back", || are_all(true));
    }
}
