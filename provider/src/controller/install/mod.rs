//! The objects that install the controller.

mod account;
mod deployment;
mod rights;

pub use account::Account;
use serde_json::{Value, json};

use super::api::definition;
use super::catalog::{RedisNodePool, RedisTaint, RedisZoneSpread};
use super::cluster::RedisCluster;
use super::settings::Settings;

pub const NAMESPACE: &str = "rediskube-system";
/// Of the Deployment and of its service account.
pub const NAME: &str = "rediskube-controller";

pub fn definitions() -> Vec<Value> {
    vec![
        definition::<RedisCluster>(),
        definition::<RedisNodePool>(),
        definition::<RedisTaint>(),
        definition::<RedisZoneSpread>(),
    ]
}

/// In an order in which they can be applied. All but the definitions have one label, to prune by.
pub fn objects(settings: &Settings, image: &str) -> Vec<Value> {
    let mut objects = vec![
        json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {
                "name": NAMESPACE,
                "labels": { "pod-security.kubernetes.io/enforce": "restricted" },
            },
        }),
        json!({
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": { "name": NAME, "namespace": NAMESPACE },
        }),
    ];
    objects.extend(rights::objects(settings, &Account::default()));
    objects.extend(deployment::objects(settings, image));
    [definitions(), labelled(objects)].concat()
}

/// For a controller that something else runs, as Crossplane does.
pub fn roles(settings: &Settings, account: &Account) -> Vec<Value> {
    labelled(rights::objects(settings, account))
}

fn labelled(mut objects: Vec<Value>) -> Vec<Value> {
    for object in &mut objects {
        object["metadata"]["labels"]["app.kubernetes.io/name"] = NAME.into();
    }
    objects
}

pub fn yaml(objects: &[Value]) -> String {
    let document = |it| serde_saphyr::to_string(it).expect("JSON is YAML");
    Vec::from_iter(objects.iter().map(document)).join("---\n")
}
