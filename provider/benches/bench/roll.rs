//! What a writing client sees of a rolling restart in each mode, beside `kubectl rollout restart` of
//! a plain StatefulSet. A second argument picks one case.

use std::time::{Duration, Instant};

use redis::{Connection, RedisResult};
use rediskube_acceptance::{Cache, Cli, Endpoint, Testbed, Writer, scenario};
use serde_json::json;

use crate::apply::{self, Model, PASSWORD};
use crate::report::{at_most, figure};

/// Both are short, so that the figures show the servers' pauses and not the client's.
const BACK_OFF: Duration = Duration::from_millis(20);
const CONNECT_TIMEOUT: Duration = Duration::from_millis(250);

type Case = fn(&Testbed);

const CASES: [(&str, Case); 4] = [
    ("cluster", cluster),
    ("sentinel", |bed| sentinel(bed, 1, roll)),
    ("sentinel-2", |bed| sentinel(bed, 2, roll_data_members)),
    ("standalone", standalone),
];

pub fn run() {
    let mut arguments = std::env::args().skip(1).filter(|it| it != "--bench");
    let chosen = arguments.nth(1);
    let is_chosen = |name: &str| chosen.as_ref().is_none_or(|chosen| chosen == name);
    let names = CASES.map(|(name, _)| name);
    assert!(names.into_iter().any(is_chosen), "the cases are {names:?}");
    scenario("three-zones").run(|bed| {
        for (_, case) in CASES.iter().filter(|(name, _)| is_chosen(name)) {
            case(bed);
        }
    });
}

fn cluster(bed: &Testbed) {
    let mut cache = create(bed, "sharded", &[]);
    let writers = [("Cluster", cluster_writer(cache.endpoint()))];
    measure(writers, || roll(&mut cache));
    let model = Model::of(&cache);
    destroy(&cache);

    apply::create_by_hand(bed, "stock", &model);
    let writers = [("Plain StatefulSet, cluster", cluster_writer(plain("stock")))];
    measure(writers, || rollout_restart(bed, "stock"));
    apply::delete_by_hand(bed, "stock");
}

fn sentinel(bed: &Testbed, replicas: u32, roll: fn(&mut Cache)) {
    let arguments = [
        ("mode", r#""sentinel""#),
        ("replicas_per_shard", &replicas.to_string()),
        ("sentinel", "{ proxy = {} }"),
    ];
    let mut cache = create(bed, "queue", &arguments);
    let asking = |find: fn(&Endpoint, &str) -> RedisResult<Connection>| {
        let sentinels = cache.endpoint().connect_timeout(CONNECT_TIMEOUT);
        Writer::backing_off(BACK_OFF, move || {
            Ok(Box::new(find(&sentinels, "queue.default")?))
        })
    };
    let name = |client| format!("Sentinel, {} data members, {client}", replicas + 1);
    let names = ["GET-MASTER-ADDR-BY-NAME", "SENTINEL MASTERS", "the proxy"].map(name);
    let writers = [
        (names[0].as_str(), asking(Endpoint::connect_named)),
        (names[1].as_str(), asking(Endpoint::connect_primary)),
        (names[2].as_str(), writer(cache.at("queue-primary"))),
    ];
    measure(writers, || roll(&mut cache));
    destroy(&cache);
}

fn standalone(bed: &Testbed) {
    let mut cache = create(bed, "single", &[("mode", r#""standalone""#)]);
    measure([("Standalone", writer(cache.endpoint()))], || {
        roll(&mut cache);
    });
    let mut manifest = apply::manifest("lone", &Model::of(&cache));
    destroy(&cache);

    let set = &mut manifest["items"][2]["spec"];
    set["replicas"] = json!(1);
    let container = &mut set["template"]["spec"]["containers"][0];
    container["args"] = json!(["--cluster-enabled", "no"]);
    container["startupProbe"] = json!(null);
    container["readinessProbe"] = container["livenessProbe"].clone();
    container["readinessProbe"]["periodSeconds"] = json!(1);
    // Like ours, it is reached only while it is ready.
    manifest["items"][1]["spec"]["publishNotReadyAddresses"] = json!(false);
    bed.apply(&manifest.to_string());
    let writers = [("Plain StatefulSet, one pod", writer(plain("lone")))];
    measure(writers, || rollout_restart(bed, "lone"));
    apply::delete_by_hand(bed, "lone");
}

fn create<'a>(bed: &'a Testbed, name: &str, arguments: &[(&str, &str)]) -> Cache<'a> {
    let mut cache = bed.cache(Cli::Terraform, name);
    cache.set("storage", "{ retain = false }");
    for (argument, expression) in arguments {
        cache.set(argument, expression);
    }
    cache.apply().succeeds();
    cache
}

fn destroy(cache: &Cache) {
    cache.root.destroy().succeeds();
    apply::await_no_pods(cache.bed);
}

fn roll(cache: &mut Cache) {
    let before = cache.incarnations();
    cache.set("labels", r#"{ a = "b" }"#).apply().succeeds();
    assert_eq!(cache.restarted_since(&before).len(), before.len());
}

/// Quicker by the sentinels' restarts, which take most of a roll.
fn roll_data_members(cache: &mut Cache) {
    let before = cache.incarnations();
    cache.set("env", r#"{ A = "b" }"#).apply().succeeds();
    assert_eq!(cache.restarted_since(&before), cache.data_members());
}

fn rollout_restart(bed: &Testbed, name: &str) {
    let uids = || -> Vec<_> {
        let pods = bed.list("pods").into_iter();
        pods.map(|mut pod| pod["metadata"]["uid"].take()).collect()
    };
    let before = uids();
    for verb in ["restart", "status"] {
        bed.kubectl(&["rollout", verb, "statefulset", name])
            .succeeds();
    }
    assert!(uids().iter().all(|uid| !before.contains(uid)));
}

fn plain(name: &str) -> Endpoint {
    Endpoint::new(format!("{name}.default.svc.cluster.local")).password(PASSWORD)
}

fn writer(endpoint: Endpoint) -> Writer {
    let endpoint = endpoint.connect_timeout(CONNECT_TIMEOUT);
    Writer::backing_off(BACK_OFF, move || Ok(Box::new(endpoint.connect()?)))
}

fn cluster_writer(endpoint: Endpoint) -> Writer {
    let endpoint = endpoint.connect_timeout(CONNECT_TIMEOUT);
    Writer::backing_off(BACK_OFF, move || Ok(Box::new(endpoint.connect_cluster()?)))
}

fn measure<const N: usize>(writers: [(&str, Writer); N], restart: impl FnOnce()) {
    let begun = Instant::now();
    restart();
    let time = begun.elapsed();
    for (name, written) in writers.map(|(name, writer)| (name, writer.stop())) {
        println!("{name}: the restart took {time:.0?}");
        let pause = written.longest_pause.as_secs_f64();
        at_most("  longest pause", pause, "s", 1.0);
        at_most("  lost writes", written.missing().len() as f64, "", 0.0);
        figure(
            "  acknowledged writes",
            written.acknowledged.len() as f64,
            "",
        );
        figure("  error replies", written.error_replies.len() as f64, "");
    }
}
