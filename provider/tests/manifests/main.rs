//! What `manifests` prints, how manifests are read, and the examples for Crossplane and Argo CD.

mod argocd;
mod arguments;
mod command;
mod conditions;
mod crossplane;
mod installation;
mod naming;

use rediskube_acceptance::{Outcome, Testbed, empty, paths};
use serde_json::Value;
use terraform_provider_rediskube::controller::RedisCluster;
use terraform_provider_rediskube::controller::api::definition;

#[test]
fn the_api_server_takes_the_manifests_and_judges_clusters() {
    empty().without_agent().run(|bed| {
        installs_and_judges(bed);
        crossplane::another_account_gets_the_same_rights(bed);
        crossplane::the_composed_cluster_is_accepted(bed);
        argocd::the_check_joins_the_settings_for_every_kind(bed);
    });
}

#[test]
fn the_oldest_api_server_does_so_too() {
    (empty().without_agent().oldest_kubernetes()).run(installs_and_judges);
}

fn installs_and_judges(bed: &Testbed) {
    installation::it_can_be_repeated_in_either_way(bed);
    installation::a_new_object_has_a_status_and_columns(bed);
    arguments::every_argument_means_what_it_does_in_terraform(bed);
    arguments::whole_numbers_need_no_quotes(bed);
    arguments::mistakes_are_refused(bed);
    arguments::the_mode_is_fixed_once_the_cluster_exists(bed);
}

/// `kubectl WORDS -f` of the text.
fn send(bed: &Testbed, words: &str, manifest: &str) -> Outcome {
    let file = bed.folder().join("manifest.yaml");
    std::fs::write(&file, manifest).unwrap();
    let args = words.split(' ').chain(["-f", file.to_str().unwrap()]);
    bed.kubectl(&Vec::from_iter(args))
}

fn example(path: &str) -> String {
    std::fs::read_to_string(paths::workspace().join("examples").join(path)).unwrap()
}

fn documents(yaml: &str) -> Vec<Value> {
    let parse = |text| serde_saphyr::from_str(text).unwrap();
    yaml.split("\n---\n").map(parse).collect()
}

/// Of a CustomResourceDefinition, or of Crossplane's CompositeResourceDefinition.
fn schema_in(definition: &Value) -> &Value {
    &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

fn cluster_schema() -> Value {
    schema_in(&definition::<RedisCluster>()).clone()
}
