//! The roles of `examples/rbac`, under which the provider runs in every test.

use std::fs;
use std::path::PathBuf;

use rediskube_testbed::paths;
use serde_json::{Value, json};

use crate::{Testbed, wait_until};

/// Holds the service accounts.
const NAMESPACE: &str = "rediskube";

fn manifest(role: &str) -> String {
    let file = paths::workspace().join(format!("examples/rbac/{role}.yaml"));
    fs::read_to_string(file).expect("a role's manifest")
}

/// Tests make namespaces of their own, so they get in all what a user grants in each.
fn in_every_namespace(role: &str) -> String {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": role},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": "apply", "namespace": NAMESPACE}],
    })
    .to_string()
}

impl Testbed {
    /// What [`Self::provider`] and every root module connect with.
    pub fn provider_kubeconfig(&self) -> PathBuf {
        self.scratch().join("provider.kubeconfig")
    }

    pub(crate) fn grant_apply_role(&self) {
        self.grant_everywhere("apply", "delete statefulsets");
        fs::rename(self.kubeconfig_of("apply"), self.provider_kubeconfig())
            .expect("a writable folder");
    }

    #[track_caller]
    pub fn grant_takeover_role(&self) {
        self.grant_everywhere("takeover", "delete replicasets");
    }

    #[track_caller]
    fn grant_everywhere(&self, role: &str, telling_right: &str) {
        let binding = in_every_namespace(&format!("rediskube-{role}"));
        self.apply(&format!("{}\n---\n{binding}", manifest(role)));
        self.await_right("apply", &format!("{telling_right} --all-namespaces"), true);
    }

    /// Leaves the provider with `apply.yaml` as it stands.
    #[track_caller]
    pub fn keep_the_apply_role_to_default(&self) {
        self.kubectl(&["delete", "clusterrolebinding", "rediskube-apply"])
            .succeeds();
        self.await_right("apply", "delete statefulsets --all-namespaces", false);
    }

    /// Applies `drift.yaml`, and returns a kubeconfig of its account.
    #[track_caller]
    pub fn grant_drift_role(&self) -> PathBuf {
        self.apply(&manifest("drift"));
        self.await_right("drift", "list nodes", true);
        self.kubeconfig_of("drift")
    }

    /// The authorizer learns of a binding a moment after it is stored.
    #[track_caller]
    fn await_right(&self, account: &str, right: &str, is_held: bool) {
        let line = format!("auth can-i {right} --as=system:serviceaccount:{NAMESPACE}:{account}");
        let args: Vec<_> = line.split(' ').collect();
        wait_until(&format!("`{line}` to be {is_held}"), || {
            (self.kubectl(&args).code == 0) == is_held
        });
    }

    #[track_caller]
    fn kubeconfig_of(&self, account: &str) -> PathBuf {
        self.kubeconfig_in(NAMESPACE, account)
    }

    #[track_caller]
    pub fn kubeconfig_in(&self, namespace: &str, account: &str) -> PathBuf {
        let token = self.kubectl(&[
            "create",
            "token",
            account,
            "-n",
            namespace,
            "--duration=48h",
        ]);
        let view = ["config", "view", "--minify", "--flatten", "-o", "json"];
        let mut config: Value = self.kubectl(&view).succeeds().json();
        config["users"][0]["user"] = json!({"token": token.succeeds().stdout.trim()});
        let file = self.folder().join("kubeconfig");
        fs::write(&file, config.to_string()).expect("a writable folder");
        file
    }
}
