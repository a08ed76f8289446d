//! An admission webhook that nobody serves, so that the API server answers 500.

use serde_json::{Value, json};

use crate::Testbed;

impl Testbed {
    /// Fails this operation on the StatefulSets that the webhook's field `filter` picks.
    #[track_caller]
    pub fn fail_stateful_sets(&self, operation: &str, (filter, value): (&str, Value)) {
        let webhook = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "broken"},
            "webhooks": [{
                "name": "broken.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                // Nothing listens here.
                "clientConfig": {"url": "https://127.0.0.1:1/"},
                filter: value,
                "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": [operation], "resources": ["statefulsets"]}],
            }],
        });
        self.apply(&webhook.to_string());
    }
}
