//! Mutated kubeconfigs. They are only read: no file that they name is opened, and no server called.

use rediskube_fuzz::{Fuzz, fuzz_tests};

use super::{Settings, kubeconfig};

fuzz_tests!(kubeconfigs: 1000);

const YAML: &str = "\
apiVersion: v1
kind: Config
current-context: dev
contexts:
- name: dev
  context: {cluster: dev, user: dev}
clusters:
- name: dev
  cluster:
    server: https://127.0.0.1:1
    insecure-skip-tls-verify: false
users:
- name: dev
  user:
    token: hunter2
    exec: {command: login, args: [hunter2], env: [{name: KEY, value: hunter2}]}
";
const JSON: &str = r#"{"current-context": "dev",
"contexts": [{"name": "dev", "context": {"cluster": "dev", "user": "dev"}}],
"clusters": [{"name": "dev", "cluster": {"server": "https://127.0.0.1:1"}}],
"users": [{"name": "dev", "user": {"username": "app", "password": "hunter2"}}]}"#;

fn kubeconfigs(fuzz: Fuzz) {
    let chosen = |bytes: &[u8]| {
        let config = kubeconfig::parse(bytes)
            .inspect_err(|error| assert!(!error.contains("hunter2"), "{error}"));
        let (cluster, user) = kubeconfig::select(&config.ok()?, &Settings::default()).ok()?;
        Some(serde_json::json!([cluster, user]))
    };
    fuzz.text(&[YAML, JSON], |text| {
        let marked = format!("\u{feff}{text}");
        let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let plain = chosen(marked.as_bytes());
        assert_eq!(chosen(&utf16), plain);
        plain.is_some()
    });
}
