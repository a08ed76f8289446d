//! What a dry run shows at plan, and what two clusters of one plan leave each other.

use rediskube_acceptance::{Cli, eventually, scenario};

use crate::zone_safe;

const POLICY: &str = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: team}, spec: {\
    matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}, \
    validations: [{expression: \"'team' in object.metadata.labels\", message: every pod needs a team}]}}\n---\n\
    {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: team}, spec: {policyName: team, validationActions: [Deny]}}";

const READER: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, \
    rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]}";

#[test]
fn admission_is_asked_at_plan() {
    scenario("three-zones").without_agent().run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        let plan_says = |cache: &rediskube_acceptance::Cache, code: i32, words: &str| {
            eventually(words, || Some(cache.plan()).filter(|plan| plan.code != code || !plan.mentions(words)).map_or(Ok(()), Err));
        };
        bed.apply(POLICY);
        plan_says(&cache, 1, "every pod needs a team");
        cache.set("labels", r#"{ team = "web" }"#).plan().has_changes();

        // Admission adds a request that no node has room for.
        bed.apply("{apiVersion: v1, kind: LimitRange, metadata: {name: disk}, spec: {limits: [{type: Container, defaultRequest: {ephemeral-storage: 1Ti}}]}}");
        plan_says(&cache, 1, "ephemeral");
        bed.kubectl(&["delete", "limitrange", "disk"]).succeeds();

        bed.kubectl(&["create", "service", "clusterip", "sessions", "--tcp=80"]).succeeds();
        plan_says(&cache, 1, "Service sessions exists, and belongs to something else");
        bed.kubectl(&["delete", "service", "sessions"]).succeeds();

        bed.apply(READER);
        bed.kubectl(&["create", "serviceaccount", "reader"]).succeeds();
        bed.kubectl(&["create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=default:reader"]).succeeds();
        let token = bed.kubectl(&["create", "token", "reader"]).succeeds().stdout.trim().to_owned();
        cache.root.with_env("KUBE_TOKEN", token).plan().has_changes().says("is not known without a dry run").says(r#"verbs: ["create"]"#);
    });
}

#[test]
fn two_clusters_of_one_plan_do_not_book_one_seat() {
    scenario("three-zones").without_agent().run(|bed| {
        let clusters = |memory: &str| {
            format!(
                r#"
            resource "rediskube_cluster" "each" {{
              for_each      = toset(["a", "b"])
              name          = each.key
              node_selector = {{ role = "cache" }}
              resources     = {{ memory = "{memory}" }}
            }}"#
            )
        };
        let root = bed.root(Cli::Tofu, &clusters("6Gi"));
        root.plan()
            .has_changes()
            .says("Plan for default/a")
            .says("Plan for default/b");
        root.write(&clusters("7Gi"))
            .plan()
            .fails()
            .says("5Gi memory free");

        let unknown = r#"
            resource "terraform_data" "size" { input = "1Gi" }
            resource "rediskube_cluster" "later" {
              name      = "later"
              resources = { memory = terraform_data.size.output }
            }"#;
        root.write(unknown)
            .plan()
            .has_changes()
            .says("default/later will be checked at apply")
            .says("later.default.svc.cluster.local");
    });
}
