//! `promtool`, an exporter's metrics, and the kinds of the Prometheus Operator.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::{Outcome, Testbed, run, tools};

/// Runs `promtool check rules` on a rule file, which is also the `spec` of a PrometheusRule.
pub fn check_rules(rules: &Value) -> Outcome {
    promtool(
        &["check", "rules", "--lint-fatal", "rules.json"],
        rules,
        &[],
    )
}

/// Runs `promtool test rules`. Each test is an entry of its `tests`, with a sample every minute.
pub fn test_rules(rules: &Value, tests: &[Value]) -> Outcome {
    promtool(&["test", "rules", "tests.json"], rules, tests)
}

/// Runs `promtool check metrics` on OpenMetrics text. It reads the older format, in which the name
/// of a counter has `_total` in the comments too.
pub fn check_metrics(text: &str) -> Outcome {
    let counters =
        (text.lines()).filter_map(|it| it.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
    let older = counters.fold(text.to_owned(), |text, name| {
        text.replace(&format!(" {name} "), &format!(" {name}_total "))
    });
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    fs::write(&file, older).expect("a writable file");
    run(Command::new("sh")
        .args(["-c", r#"exec "$0" check metrics <"$1""#])
        .arg(tools::PROMTOOL)
        .arg(file.path()))
}

fn promtool(args: &[&str], rules: &Value, tests: &[Value]) -> Outcome {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let mut tests = tests.to_vec();
    for test in &mut tests {
        test["interval"] = "1m".into();
    }
    let tests = json!({"rule_files": ["rules.json"], "evaluation_interval": "1m", "tests": tests});
    for (name, content) in [("rules.json", rules), ("tests.json", &tests)] {
        fs::write(folder.path().join(name), content.to_string()).expect("a writable folder");
    }
    run(Command::new(tools::PROMTOOL)
        .args(args)
        .current_dir(&folder))
}

/// An entry of `promql_expr_test`: exactly these alerts fire. Each is its name, and then those of
/// its labels `pod`, `shard` and `err` that it has, as in `RedisMemberDown pod=a-0-0-0`.
pub fn firing_at(minute: u32, alerts: &[&str]) -> Value {
    let sample = |alert: &&str| {
        let labels: Vec<_> = (format!("alertname={alert}").split(' '))
            .map(|label| format!("{}\"", label.replace('=', "=\"")))
            .collect();
        json!({"labels": format!("{{{}}}", labels.join(", ")), "value": 1})
    };
    json!({
        "expr": r#"count by (alertname, pod, shard, err) (ALERTS{alertstate="firing"})"#,
        "eval_time": format!("{minute}m"),
        "exp_samples": Vec::from_iter(alerts.iter().map(sample)),
    })
}

/// The exporter's metrics that a text, such as a query, names.
pub fn metrics_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("redis_"))
        .collect()
}

impl Testbed {
    /// What the exporter in a pod of the default namespace reports.
    pub fn scrape(&self, pod: &str) -> io::Result<String> {
        let mut stream = TcpStream::connect((self.pod_address(pod), 9121))?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        io::read_to_string(stream)
    }

    /// Defines kinds of the Prometheus Operator, such as `PodMonitor`. Of their schemas, only how the
    /// groups of a PrometheusRule are merged is kept, since that decides who owns a field.
    #[track_caller]
    pub fn define_monitoring_kinds(&self, kinds: &[&str]) {
        let open = |properties: Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
        let mut group = open(json!({"name": {"type": "string"}}));
        group["required"] = json!(["name"]);
        let groups = json!({"type": "array", "items": group, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
        let schema = open(json!({"spec": open(json!({"groups": groups}))}));
        for kind in kinds {
            let plural = format!("{}s", kind.to_lowercase());
            let name = format!("{plural}.monitoring.coreos.com");
            let definition = json!({
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": name},
                "spec": {
                    "group": "monitoring.coreos.com",
                    "scope": "Namespaced",
                    "names": {"kind": kind, "plural": plural},
                    "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
                },
            });
            self.apply(&definition.to_string());
            crate::wait_until(&format!("{kind} to be served"), || {
                let path = format!("/apis/monitoring.coreos.com/v1/{plural}");
                self.read(&path).is_some()
            });
        }
    }
}
