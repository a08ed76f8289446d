//! The PrometheusRule's life, and the rules and the dashboard on what real exporters report.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rediskube_acceptance::prometheus::{check_rules, firing_at, metrics_in, test_rules};
use rediskube_acceptance::{Cache, Cli, eventually, paths, scenario, tools};
use serde_json::{Value, json};

/// The minutes for which each scrape is repeated, which is longer than any alert's delay.
const HELD: u32 = 20;

#[test]
fn alerts_and_dashboard_work_on_real_metrics_and_the_rule_is_kept_as_written() {
    if !tools::is_installed(tools::EXPORTER) || !tools::is_installed(tools::PROMTOOL) {
        return;
    }
    scenario("one-node").run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "db");
        let exporter = |alerts: Value| json!({"enabled": true, "monitor_labels": {"release": "main"}, "alerts": alerts});
        cache.set("shards", 1).set("exporter", exporter(json!({})));
        cache.plan().fails().says("has no kind PrometheusRule").says("unset exporter.alerts");
        bed.define_monitoring_kinds(&["PrometheusRule"]);
        cache.converge();
        let object = bed.get("prometheusrule db");
        assert_eq!(object["metadata"]["labels"]["release"], "main");
        check_rules(&object["spec"]).succeeds();
        on_real_metrics(&cache, &object["spec"]);

        let before = cache.incarnations();
        let edit = r#"[{"op": "replace", "path": "/spec/groups/0/rules/0/expr", "value": "vector(0) > 1"}]"#;
        bed.kubectl(&["patch", "prometheusrule", "db", "--type=json", "-p", edit]).succeeds();
        cache.apply().succeeds().says("PrometheusRule db was edited at spec.groups[rediskube.default.db].rules");
        assert_eq!(bed.get("prometheusrule db")["spec"], object["spec"]);

        let warning = "exporter.monitor_labels of default/db has no effect";
        cache.set("exporter", exporter(json!({"enabled": false}))).apply().succeeds().says(warning);
        cache.plan().is_empty_plan().never_says(warning);
        assert!(bed.list("prometheusrules").is_empty());
        cache.set("exporter", exporter(json!({"labels": {"team": "shop"}}))).apply().succeeds();
        assert_eq!(bed.get("prometheusrule db")["spec"]["groups"][0]["rules"][0]["labels"]["team"], "shop");
        assert_eq!(cache.restarted_since(&before), [""; 0]);
        cache.root.destroy().succeeds();
        assert!(bed.list("prometheusrules").is_empty());
    });
}

/// The values of the series, with the labels that a monitor attaches.
type Scrape = BTreeMap<String, String>;

fn scrape(cache: &Cache) -> Scrape {
    let mut series = Scrape::new();
    for pod in ["0-0", "0-1"].map(|member| cache.pod_name(member)) {
        let text = eventually("an exporter that has logged in", || {
            let text = cache.bed.scrape(&pod).map_err(|it| it.to_string())?;
            if text.contains("\nredis_up 1\n") {
                Ok(text)
            } else {
                Err(text)
            }
        });
        for line in text.lines().filter(|it| it.starts_with("redis_")) {
            let (name, value) = line.rsplit_once(' ').unwrap();
            let (metric, own) = name.split_once('{').unwrap_or((name, "}"));
            let name = format!(r#"{metric}{{namespace="default",pod="{pod}",{own}"#);
            series.insert(name, value.to_owned());
        }
    }
    series
}

fn on_real_metrics(cache: &Cache, rules: &Value) {
    let primary = cache.primaries().remove(0);
    let run = |line: &str| cache.run(&primary, &line.split(' ').collect::<Vec<_>>());
    run("SET a b");
    let healthy = scrape(cache);

    let usual = run("CONFIG GET maxmemory").replace('\n', " ");
    run("GET a");
    run("CONFIG SET maxmemory 1");
    cache
        .member(&primary)
        .cli(&["SET", "a", "c"])
        .fails()
        .says("OOM");
    let full = scrape(cache);
    run(&format!("CONFIG SET {usual}"));

    let (queries, conditions) = (dashboard_queries(), expressions(&rules["groups"]));
    let text = [queries.join(" "), conditions.join(" ")].join(" ");
    let (used, reported) = (
        metrics_in(&text),
        full.keys().map(|it| metric(it)).collect::<BTreeSet<_>>(),
    );
    assert_eq!(
        &used - &reported,
        BTreeSet::new(),
        "the exporter lacks these"
    );

    let names: BTreeSet<_> = healthy.keys().chain(full.keys()).collect();
    let series = names
        .into_iter()
        .filter(|it| used.contains(metric(it)))
        .map(|name| {
            let held = |scrape: &Scrape| {
                vec![scrape.get(name).map_or("stale", String::as_str); HELD as usize].join(" ")
            };
            json!({"series": name, "values": format!("{} {}", held(&healthy), held(&full))})
        });
    let pod = cache.pod_name(&primary);
    let mut expected = vec![
        firing_at(HELD - 1, &[]),
        firing_at(
            HELD + 1,
            &[&format!("RedisWritesRefused pod={pod} err=OOM")],
        ),
        firing_at(HELD + 10, &[&format!("RedisMemoryNearlyFull pod={pod}")]),
    ];
    expected.extend(queries.iter().map(|query| {
        json!({"expr": format!("count({query}) > bool 0"), "eval_time": format!("{}m", HELD + 2), "exp_samples": [{"labels": "{}", "value": 1}]})
    }));
    let test = json!({"input_series": Vec::from_iter(series), "promql_expr_test": expected});
    test_rules(rules, &[test]).succeeds();
}

fn metric(series: &str) -> &str {
    series.split('{').next().unwrap()
}

/// With Grafana's variables filled in.
fn dashboard_queries() -> Vec<String> {
    let file = paths::workspace().join("examples/monitoring/dashboard.json");
    let text = fs::read_to_string(file).unwrap();
    let text = (text
        .replace("$namespace", "default")
        .replace("$cluster", "db"))
    .replace("$__rate_interval", "5m");
    let queries = expressions(&serde_json::from_str(&text).unwrap());
    assert!(queries.len() > 20, "{queries:?}");
    queries
}

/// Every `expr`, at any depth.
fn expressions(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(expressions).collect(),
        Value::Object(fields) => match value["expr"].as_str() {
            Some(expression) => vec![expression.to_owned()],
            None => fields.values().flat_map(expressions).collect(),
        },
        _ => Vec::new(),
    }
}
