//! The alert rules, as `promtool` judges them on made-up series.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_acceptance::prometheus::{check_rules, firing_at, test_rules};
use rediskube_acceptance::{paths, tools};
use rediskube_kubernetes::api::Kind;
use rediskube_kubernetes::render;
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::Layout;
use rediskube_model::record::{Arguments, Record, Terms};
use serde_json::{Value, json};

const PRIMARY: &str = r#"instance_info role="master",maxmemory_policy="noeviction""#;
const REPLICA: &str = r#"instance_info role="slave",maxmemory_policy="noeviction""#;
const CACHE: &str = r#"instance_info role="master",maxmemory_policy="allkeys-lru""#;
const LAG: &str = r#"connected_slave_lag_seconds slave_state="online""#;
const OOM: &str = r#"errors_total err="OOM""#;
const MEMBERS: [&str; 4] = ["0-0", "0-1", "1-0", "1-1"];
/// The minute at which each scene is judged.
const END: u32 = 30;

fn record(arguments: &Value, alerts: &Value) -> Record {
    let mut spec =
        json!({"name": "db", "namespace": "shop", "exporter": {"enabled": true, "alerts": alerts}});
    (spec.as_object_mut().unwrap()).extend(arguments.as_object().unwrap().clone());
    let spec: ClusterSpec = serde_json::from_value(spec).unwrap();
    assert_eq!(spec.validate(), []);
    let terms = Terms::of(&spec, &Catalog::default()).unwrap();
    Record::new(Arguments::new(spec), terms, Layout::default())
}

fn rule_file(record: &Record) -> Value {
    let mut objects = render::shared(record).into_iter();
    let object = objects.find(|it| it.kind == Kind::PROMETHEUS_RULE);
    object.unwrap().body["spec"].take()
}

fn two_shards(alerts: Value) -> Value {
    rule_file(&record(&json!({"shards": 2}), &alerts))
}

fn names(rules: &Value) -> BTreeSet<&str> {
    let rules = rules["groups"][0]["rules"].as_array().unwrap();
    rules
        .iter()
        .map(|it| it["alert"].as_str().unwrap())
        .collect()
}

/// The samples of two shards with a replica each, by member and by metric with its own labels.
#[derive(Clone)]
struct Scene(BTreeMap<(&'static str, &'static str), String>);

fn healthy() -> Scene {
    let mut scene = Scene(BTreeMap::new());
    for member in MEMBERS {
        let of_role = match member.ends_with('0') {
            true => [(PRIMARY, 1), (LAG, 1)],
            false => [(REPLICA, 1), ("master_link_up", 1)],
        };
        let of_all = [
            ("up", 1),
            ("cluster_slots_ok", 16384),
            ("memory_used_bytes", 500),
            ("mem_not_counted_for_eviction_bytes", 0),
            ("memory_max_bytes", 1000),
            ("connected_clients", 10),
            ("config_maxclients", 100),
            ("aof_last_write_status", 1),
            ("aof_last_bgrewrite_status", 1),
            ("rdb_last_bgsave_status", 1),
        ];
        for (metric, value) in of_role.into_iter().chain(of_all) {
            scene = scene.with(member, metric, &format!("{value}+0x{END}"));
        }
        scene = scene.with(member, "uptime_in_seconds", &format!("900+60x{END}"));
    }
    scene
}

impl Scene {
    /// `samples` are in promtool's notation.
    fn with(mut self, member: &'static str, metric: &'static str, samples: &str) -> Self {
        self.0.insert((member, metric), samples.into());
        self
    }

    /// A series has another value, or is `stale`, for the last minutes.
    fn ending(self, minutes: u32, member: &'static str, metric: &'static str, value: &str) -> Self {
        let before = self.0.get(&(member, metric));
        let before = before.map_or("_", |it| it.split('+').next().unwrap());
        let samples = (0..=END).map(|at| if at + minutes < END { before } else { value });
        let samples = Vec::from_iter(samples).join(" ");
        self.with(member, metric, &samples)
    }

    /// A member's pod is gone for the last minutes.
    fn without(self, minutes: u32, member: &'static str) -> Self {
        let own: Vec<_> = self.0.keys().filter(|it| it.0 == member).copied().collect();
        (own.into_iter()).fold(self, |scene, (_, metric)| {
            scene.ending(minutes, member, metric, "stale")
        })
    }

    fn series(&self, namespace: &str, cluster: &str, job: &str) -> Vec<Value> {
        let one = |((member, metric), samples): (&(&str, &str), &String)| {
            let (metric, own) = metric.split_once(' ').unwrap_or((metric, ""));
            let target = format!(
                r#"job="{job}",namespace="{namespace}",pod="{cluster}-{member}-0",instance="{member}""#
            );
            json!({"series": format!("redis_{metric}{{{target},{own}}}"), "values": samples})
        };
        self.0.iter().map(one).collect()
    }

    fn own_series(&self) -> Vec<Value> {
        self.series("shop", "db", "a")
    }
}

fn test(name: &str, series: &[Value], firing: &[&str]) -> Value {
    json!({"name": name, "input_series": series, "promql_expr_test": [firing_at(END, firing)]})
}

type Case = (&'static str, Scene, &'static [&'static str]);

#[rustfmt::skip]
fn cases() -> Vec<Case> {
    let h = healthy;
    let all_gone = |minutes| MEMBERS.into_iter().fold(h(), |it, member| it.without(minutes, member));
    let slots_lost = |minutes| MEMBERS.into_iter().fold(h(), |it, member| it.ending(minutes, member, "cluster_slots_ok", "8192"));
    let promoted = |minutes| h().ending(minutes, "1-1", REPLICA, "stale").ending(minutes, "1-1", PRIMARY, "1");
    let used = |bytes| h().ending(9, "0-0", "memory_used_bytes", bytes);
    vec![
        ("all is well", h(), &[]),
        ("every pod is gone", all_gone(20), &["RedisDown"]),
        ("every pod is gone for a moment", all_gone(2), &[]),
        ("slots are lost", slots_lost(3), &["RedisSlotsUnserved"]),
        ("slots wait for a failover", slots_lost(1), &[]),
        ("a joining member knows no slots", h().ending(9, "1-1", "cluster_slots_ok", "0"), &[]),
        ("a primary is gone", h().without(3, "1-0"), &["RedisShardHasNoPrimary shard=1"]),
        ("its replica has taken over", promoted(9).without(10, "1-0"), &[]),
        ("both lead", promoted(6), &["RedisShardHasTwoPrimaries shard=1"]),
        ("both lead for a moment", promoted(1), &[]),
        ("the first refused writes", h().ending(2, "0-0", OOM, "7"), &["RedisWritesRefused pod=db-0-0-0 err=OOM"]),
        ("more refused writes", h().with("0-0", OOM, "1+1x30"), &["RedisWritesRefused pod=db-0-0-0 err=OOM"]),
        ("writes were refused long ago", h().ending(9, "0-0", OOM, "7"), &[]),
        ("old errors are scraped for the first time", h().with("0-0", "up", "_x28 1 1 1").ending(2, "0-0", OOM, "7"), &[]),
        ("redirects", h().with("0-0", r#"errors_total err="MOVED""#, "1+9x30"), &[]),
        ("the log cannot be written", h().ending(6, "0-1", "aof_last_write_status", "0"), &["RedisPersistenceFailing pod=db-0-1-0"]),
        ("a rewrite fails", h().ending(6, "0-1", "aof_last_bgrewrite_status", "0"), &["RedisPersistenceFailing pod=db-0-1-0"]),
        ("a snapshot fails", h().ending(6, "0-1", "rdb_last_bgsave_status", "0"), &["RedisPersistenceFailing pod=db-0-1-0"]),
        ("a snapshot has just failed", h().ending(1, "0-1", "rdb_last_bgsave_status", "0"), &[]),
        ("a server is down", h().ending(6, "0-1", "up", "0"), &["RedisMemberDown pod=db-0-1-0"]),
        ("a server restarts", h().ending(2, "0-1", "up", "0"), &[]),
        ("a pod stays away", h().without(16, "0-1"), &["RedisMembersMissing"]),
        ("a pod is being replaced", h().without(5, "0-1"), &[]),
        ("a restart loop", h().with("0-1", "uptime_in_seconds", "900+60x20 5 65 125 5 65 5 65 125 185 245"), &["RedisMemberRestarting pod=db-0-1-0"]),
        ("one restart", h().with("0-1", "uptime_in_seconds", "900+60x20 5+60x9"), &[]),
        ("a broken link", h().ending(11, "0-1", "master_link_up", "0"), &["RedisReplicaDisconnected pod=db-0-1-0"]),
        ("a full sync", h().ending(5, "0-1", "master_link_up", "0"), &[]),
        ("a slow replica", h().ending(6, "0-0", LAG, "25"), &["RedisReplicaLagging pod=db-0-0-0"]),
        ("a replica that waits for its snapshot", h().ending(6, "0-0", r#"connected_slave_lag_seconds slave_state="wait_bgsave""#, "25"), &[]),
        ("nearly full", used("910"), &["RedisMemoryNearlyFull pod=db-0-0-0"]),
        ("not quite", used("890"), &[]),
        ("buffers that do not count", used("990").ending(9, "0-0", "mem_not_counted_for_eviction_bytes", "200"), &[]),
        ("a full cache", used("999").ending(END, "0-0", PRIMARY, "_").ending(END, "0-0", CACHE, "1"), &[]),
        ("no maxmemory", used("999").ending(END, "0-0", "memory_max_bytes", "0"), &[]),
        ("many clients", h().ending(6, "1-0", "connected_clients", "95"), &["RedisConnectionsNearLimit pod=db-1-0-0"]),
        ("a burst of clients", h().ending(2, "1-0", "connected_clients", "95"), &[]),
    ]
}

#[test]
fn each_alert_fires_when_it_should_and_only_then() {
    if !tools::is_installed(tools::PROMTOOL) {
        return;
    }
    let (rules, cases) = (two_shards(json!({})), cases());
    let tests = (cases.iter()).map(|(name, scene, firing)| test(name, &scene.own_series(), firing));
    test_rules(&rules, &Vec::from_iter(tests)).succeeds();

    let fired = cases.iter().flat_map(|case| case.2);
    let fired: BTreeSet<_> = fired.filter_map(|it| it.split(' ').next()).collect();
    assert_eq!(fired, names(&rules));
}

/// With a backup every 5 minutes that may take 5, so that one is overdue after 50 minutes.
fn scheduled(alerts: Value) -> Value {
    let backup = json!({"url": "s3://b", "schedule": "*/5 * * * *", "image": "i", "timeout": "5m"});
    let mut record = record(&json!({"shards": 2, "backup": backup}), &alerts);
    record.settled = Some(record.target.clone());
    rule_file(&record)
}

#[test]
fn the_backup_alerts_follow_the_cron_job_and_its_jobs() {
    if !tools::is_installed(tools::PROMTOOL) {
        return;
    }
    let series = |metric: &str, labels: &str, samples: String| json!({"series": format!(r#"kube_{metric}{{namespace="shop",{labels}}}"#), "values": samples});
    let steady = |value: i32| format!("{value}+0x{END}");
    let own = r#"cronjob="db-backup""#;
    let created = |at| vec![series("cronjob_created", own, steady(at))];
    let succeeded = |at| {
        let last = series("cronjob_status_last_successful_time", own, steady(at));
        [created(-90_000), vec![last]].concat()
    };
    let job = |owner: &str, at, has_failed: bool| {
        let name = format!(r#"job_name="{owner}-1""#);
        let owner = format!(r#"{name},owner_kind="CronJob",owner_name="{owner}""#);
        let failed = format!(r#"{name},condition="true""#);
        vec![
            series("job_created", &name, steady(at)),
            series("job_owner", &owner, steady(1)),
            series("job_failed", &failed, steady(has_failed.into())),
        ]
    };
    let pending = |pod: &str, samples: &str| {
        let labels = format!(r#"pod="{pod}",phase="Pending""#);
        vec![series("pod_status_phase", &labels, samples.into())]
    };
    let (overdue, failing) = (&["RedisBackupOverdue"][..], &["RedisBackupFailing"][..]);
    #[rustfmt::skip]
    let cases = [
        ("all is well", [succeeded(-60), job("db-backup", -30, false)], &[][..]),
        ("none is due yet", [created(-60), vec![]], &[]),
        ("none has ever succeeded", [created(-3000), vec![]], overdue),
        ("the last success is old", [succeeded(-3000), vec![]], overdue),
        ("the CronJob is gone", [vec![], vec![]], overdue),
        ("the last has failed", [succeeded(-60), job("db-backup", -30, true)], failing),
        ("the first has failed", [created(-60), job("db-backup", -30, true)], failing),
        ("an earlier one has failed", [succeeded(-60), job("db-backup", -90, true)], &[]),
        ("a neighbour's has failed", [succeeded(-60), job("db-backup-backup", -30, true)], &[]),
        ("a pod stays pending", [succeeded(-60), pending("db-backup-29-x7k2p", "1+0x30")], failing),
        ("a pod is starting", [succeeded(-60), pending("db-backup-29-x7k2p", "_x28 1 1 1")], &[]),
        ("a neighbour's member is pending", [succeeded(-60), pending("db-backup-0-0-0", "1+0x30")], &[]),
    ];
    let tests = cases.map(|(name, series, firing)| {
        test(
            name,
            &[healthy().own_series(), series.concat()].concat(),
            firing,
        )
    });
    let (rules, without) = (scheduled(json!({})), two_shards(json!({})));
    check_rules(&rules).succeeds();
    test_rules(&rules, &tests).succeeds();
    assert_eq!(
        scheduled(json!({"exclude": [overdue[0], failing[0]]})),
        without
    );
}

#[test]
fn neither_a_neighbour_nor_a_second_scrape_sets_one_off() {
    if !tools::is_installed(tools::PROMTOOL) {
        return;
    }
    let broken = healthy().ending(20, "0-1", "up", "0").without(20, "1-0");
    let series = [
        healthy().own_series(),
        healthy().series("shop", "db", "b"),
        broken.series("other", "db", "a"),
        broken.series("shop", "db-1", "a"),
        broken.series("shop", "my-db", "a"),
    ];
    test_rules(
        &two_shards(json!({})),
        &[test("quiet", &series.concat(), &[])],
    )
    .succeeds();
}

#[test]
fn the_arguments_reach_the_alert() {
    if !tools::is_installed(tools::PROMTOOL) {
        return;
    }
    let labels = json!({"severity": "page", "team": "a \"b\": #c"});
    let rules =
        two_shards(json!({"labels": labels, "memory_percent": 60, "exclude": ["RedisMemberDown"]}));
    let scene =
        (healthy().ending(9, "0-0", "memory_used_bytes", "654")).ending(9, "0-1", "up", "0");
    let mut test = test(
        "custom",
        &scene.own_series(),
        &["RedisMemoryNearlyFull pod=db-0-0-0"],
    );
    test["alert_rule_test"] = json!([{
        "eval_time": format!("{END}m"),
        "alertname": "RedisMemoryNearlyFull",
        "exp_alerts": [{
            "exp_labels": {"severity": "page", "team": labels["team"], "namespace": "shop", "redis_cluster": "db", "pod": "db-0-0-0"},
            "exp_annotations": {
                "summary": "shop/db: db-0-0-0 uses 65% of maxmemory",
                "description": "It evicts no keys, so it will refuse writes when it is full. Raise resources.memory, add shards or delete keys. \
                    Start with `terraform-provider-rediskube status shop/db`.",
            },
        }],
    }]);
    test_rules(&rules, &[test]).succeeds();
}

#[test]
fn each_kind_of_cluster_gets_valid_rules_and_only_those_that_can_fire() {
    if !tools::is_installed(tools::PROMTOOL) {
        return;
    }
    let all = two_shards(json!({}));
    let of = |arguments: Value| record(&arguments, &json!({}));
    let mut taking_over = of(json!({}));
    let stored = include_str!("../model/tests/record-v1-every-field.json");
    let stored = Record::from_json(stored).unwrap();
    (taking_over.original, taking_over.retiring) = (stored.original, stored.retiring);
    for (record, left_out) in [
        (of(json!({})), ""),
        (of(json!({"mode": "sentinel"})), "RedisSlotsUnserved"),
        (
            of(json!({"storage": {"enabled": false}})),
            "RedisPersistenceFailing",
        ),
        (
            of(json!({"mode": "standalone"})),
            "RedisMembersMissing RedisReplicaDisconnected RedisReplicaLagging RedisShardHasNoPrimary RedisShardHasTwoPrimaries RedisSlotsUnserved",
        ),
        (
            taking_over,
            "RedisDown RedisMembersMissing RedisShardHasNoPrimary",
        ),
    ] {
        let rules = rule_file(&record);
        check_rules(&rules)
            .succeeds()
            .says(&format!("SUCCESS: {} rules found", names(&rules).len()));
        assert_eq!(
            Vec::from_iter(&names(&all) - &names(&rules)).join(" "),
            left_out
        );
    }
}

#[test]
fn the_guide_lists_every_alert_with_its_severity_and_delay() {
    let guide = paths::workspace().join("docs/guides/monitoring.md");
    let guide = std::fs::read_to_string(guide).unwrap();
    for rule in scheduled(json!({}))["groups"][0]["rules"]
        .as_array()
        .unwrap()
    {
        let [name, severity, delay] = [&rule["alert"], &rule["labels"]["severity"], &rule["for"]]
            .map(|it| it.as_str().unwrap_or("none"));
        let row = format!("| `{name}` | {severity} | {delay} |");
        assert!(guide.contains(&row), "the guide lacks {row}");
    }
}
