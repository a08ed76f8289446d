//! The controller as the owner: a manifest asks for each change, and nobody asks for a repair.

use std::time::{Duration, Instant};

use rediskube_acceptance::{FaultyApi, Manifest, Running, Testbed, condition, spawn};
use serde_json::{Value, json};

use super::growth::Samples;
use super::{ApiFaults, CLUSTER, FAILING_SHARE, Owner, check_status};
use crate::fault::Fault;
use crate::schedule::Round;
use crate::shape::Shape;

/// So short that repairs begin while the longer faults still last.
const FLAGS: &[&str] = &[
    "--poll-interval=3s",
    "--repair-after=3s",
    "--replace-after=10s",
];
/// As long as the soak gives an apply.
const PATIENCE: Duration = Duration::from_mins(6);
/// After a first attempt that failed. The back-off leaves room for two more.
const LONGEST_API_ERRORS: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(250);
/// An atomic move may begin and end while the soak waits for the API server.
const POLL_WHILE_AIMING: Duration = Duration::from_secs(2);
/// In its log, before each activity of its loop and before the reason of each warning event.
const ACTIVITY: &str = "INFO default/soak: ";
const WARNING: &str = "WARN RedisCluster/default/soak: ";

/// What the status says of the manifest's present generation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Working,
    Failed,
    Settled,
}

pub struct Controller<'a> {
    manifest: Manifest<'a>,
    has_tls: bool,
    process: Running,
    /// Every process calls through it, so that API errors need no restart.
    api: FaultyApi,
    samples: Samples,
    last_look: Instant,
    round: ThisRound,
}

#[derive(Default)]
struct ThisRound {
    /// The bytes that the present process had logged before.
    log_start: usize,
    log_of_ended: String,
    /// A controller that is stalled or cut off may lose its Lease, and end for that.
    may_end: bool,
    notes: Vec<String>,
}

impl<'a> Controller<'a> {
    pub fn start(bed: &'a Testbed, has_tls: bool) -> Self {
        let api = FaultyApi::calm(bed, &bed.prepare_controller(FLAGS));
        Self {
            manifest: bed.redis_cluster(CLUSTER, &json!({})),
            has_tls,
            process: run(bed, &api),
            api,
            samples: Samples::default(),
            last_look: Instant::now(),
            round: ThisRound::default(),
        }
    }

    fn ask_for(&mut self, shape: Shape) {
        for (name, value) in shape.arguments(self.has_tls) {
            (self.manifest).argument(&camel_case(name), with_camel_case_keys(value));
        }
        self.manifest.apply();
    }

    fn log(&self) -> String {
        let output = self.process.output();
        let of_present = output.get(self.round.log_start..).unwrap_or_default();
        format!("{}{of_present}", self.round.log_of_ended)
    }

    /// As the kubelet would, once the process has ended.
    fn restart(&mut self) {
        let start = Instant::now();
        while self.process.is_running() {
            assert!(start.elapsed() < PATIENCE, "the controller does not stop");
            std::thread::sleep(POLL);
        }
        (self.round.log_of_ended, self.round.log_start) = (self.log(), 0);
        self.process = run(self.manifest.bed, &self.api);
        self.samples.start_process();
    }

    fn keep_running(&mut self) {
        if !self.process.is_running() {
            assert!(self.round.may_end, "the controller has ended by itself");
            self.round.notes.push("the controller ended".into());
            self.restart();
        }
    }

    fn progress(&self) -> Progress {
        let stored = self.manifest.stored().expect("the object");
        let status = &stored["status"];
        let holds = |kind| condition(status, kind)["status"] == "True";
        if status["observedGeneration"] != stored["metadata"]["generation"] {
            Progress::Working
        } else if !holds("Synced") {
            Progress::Failed
        } else if holds("Ready") && !holds("Reconciling") && !holds("Stalled") {
            Progress::Settled
        } else {
            Progress::Working
        }
    }

    /// Returns the first progress that passes `test`, unless the time is up before.
    fn watch(&mut self, limit: Duration, test: impl Fn(Progress) -> bool) -> Option<Progress> {
        let start = Instant::now();
        while start.elapsed() < limit {
            self.keep_running();
            let progress = self.progress();
            if test(progress) {
                return Some(progress);
            }
            std::thread::sleep(POLL);
        }
        None
    }
}

impl Owner for Controller<'_> {
    fn create(&mut self, shape: Shape) {
        self.ask_for(shape);
        self.heals();
    }

    fn start_round(&mut self) {
        self.round = ThisRound {
            log_start: self.process.output().len(),
            ..ThisRound::default()
        };
    }

    fn begin(&mut self, round: &Round) {
        let hinders = |it: &Fault| matches!(it, Fault::StallApply { .. } | Fault::ApiErrors { .. });
        self.round.may_end = round.faults.iter().any(hinders);
        if let Some(seed) = round.api_seed() {
            self.api.fail(seed.into(), FAILING_SHARE);
        }
        if round.has_change() {
            self.ask_for(round.wanted);
        }
    }

    fn is_changing(&mut self) -> bool {
        if self.last_look.elapsed() < POLL_WHILE_AIMING {
            return true;
        }
        self.last_look = Instant::now();
        self.keep_running();
        self.progress() == Progress::Working
    }

    fn activities(&self) -> Vec<String> {
        after(ACTIVITY, &self.log()).map(Into::into).collect()
    }

    fn process(&mut self) -> Option<&mut Running> {
        Some(&mut self.process)
    }

    fn await_change(&mut self, round: &Round) -> bool {
        if round.after() != round.wanted {
            self.ask_for(round.after());
        }
        if (round.faults.iter()).any(|it| matches!(it, Fault::KillApply { .. })) {
            self.restart();
        }
        round.has_change() && {
            let outcome = self.watch(PATIENCE, |it| it != Progress::Working);
            outcome.expect("the change does not end") == Progress::Settled
        }
    }

    fn converge(&mut self, round: &Round, _: bool) -> ApiFaults {
        let mut api_faults = ApiFaults::new();
        if round.api_seed().is_some() {
            self.watch(LONGEST_API_ERRORS, |it| it == Progress::Settled);
            api_faults = self.api.stop_failing();
        }
        self.heals();
        api_faults
    }

    fn heals(&mut self) {
        let bed = self.manifest.bed;
        // The status may be from before a fault that the controller has yet to notice.
        let is_whole = |it| it == Progress::Settled && check_status(bed).is_ok();
        self.watch(PATIENCE, is_whole).expect("it does not settle");
    }

    fn report(&self) -> String {
        self.log()
    }

    fn end_round(&mut self) {
        self.keep_running();
        assert!(!self.log().contains("panicked"), "the controller panicked");
        let memory = self.process.memory();
        self.samples.add(memory);
        self.round.notes.push(format!(
            "controller {:.1} MB, {:.1} anonymous",
            memory.resident, memory.anonymous
        ));
    }

    fn notes(&self) -> Vec<String> {
        let log = self.log();
        let warnings = after(WARNING, &log).map(|it| format!("warned: {it:.160}"));
        warnings.chain(self.round.notes.iter().cloned()).collect()
    }

    fn print(&self) {
        println!("--- log of the controller\n{}", self.log());
        let stored = self.manifest.stored().unwrap_or_default();
        let status = &stored["status"];
        println!("--- its conditions\n{:#}", status["conditions"]);
        println!("--- its findings\n{:#}", status["atProvider"]["findings"]);
    }

    fn conclude(&mut self) {
        self.heals();
        match self.samples.judge() {
            Ok(summary) => println!("{summary}"),
            Err(complaint) => panic!("{complaint}"),
        }
    }
}

fn run(bed: &Testbed, api: &FaultyApi) -> Running {
    let mut command = bed.controller_command();
    spawn(command.args(FLAGS).env("KUBECONFIG", &api.kubeconfig))
}

/// The rest of each line that has the mark.
fn after<'a>(mark: &'a str, log: &'a str) -> impl Iterator<Item = &'a str> {
    (log.lines()).filter_map(move |line| Some(line.split_once(mark)?.1))
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |text, word| {
        let (initial, rest) = word.split_at(1);
        format!("{text}{}{rest}", initial.to_uppercase())
    })
}

/// None of the soak's labels and settings has an underscore.
fn with_camel_case_keys(value: Value) -> Value {
    let Value::Object(fields) = value else {
        return value;
    };
    let renamed = |(name, value): (String, Value)| (camel_case(&name), with_camel_case_keys(value));
    fields.into_iter().map(renamed).collect()
}
