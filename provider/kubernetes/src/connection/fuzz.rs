//! Mutated kubeconfigs and refusals. They are only read: no file is opened, and no server called.

use rediskube_fuzz::{Fuzz, fuzz_tests};

use super::{Error, Settings, kubeconfig};

fuzz_tests!(kubeconfigs: 1000, refusals: 1000);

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

fn refusals(fuzz: Fuzz) {
    let samples = [
        r#"pods "a" is forbidden: User "ci" cannot get resource "pods" in API group "" in the namespace "shop""#,
        r#"csinodes is forbidden: User "ci" cannot list resource "csinodes" in API group "storage.k8s.io" at the cluster scope"#,
    ];
    fuzz.text(&samples, |message| {
        let error = Error::from_status(403, message);
        assert_eq!(error.code(), Some(403));
        assert!(error.to_string().contains(message));
        let Error::Forbidden { rule, .. } = error else {
            return false;
        };
        assert_eq!(rule.lines().count(), 3, "{rule}");
        true
    });
}
