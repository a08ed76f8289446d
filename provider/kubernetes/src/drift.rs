//! How a live object differs from the one that we would write.
//!
//! A field that holds another value and is still ours was rewritten by admission, which is not
//! drift. An edit by anyone else takes the field from us.

use kube::Resource;
use serde::Serialize;
use serde_json::Value;

use crate::object::{annotation, applied_fields};
use crate::render::{Object, RENDERED_ANNOTATION};

#[derive(Debug, PartialEq, Eq)]
pub enum Drift {
    /// The spec has changed since it was written.
    Outdated,
    /// Someone changed the field at this path.
    Edited(String),
}

impl std::fmt::Display for Drift {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Outdated => f.write_str("differs from the spec"),
            Self::Edited(path) => write!(f, "was edited at {path}"),
        }
    }
}

pub fn drift(wanted: &Object, live: &(impl Resource + Serialize)) -> Option<Drift> {
    let digest = wanted.body["metadata"]["annotations"][RENDERED_ANNOTATION].as_str();
    if digest.unwrap_or_default() != annotation(live, RENDERED_ANNOTATION) {
        return Some(Drift::Outdated);
    }
    let owned = applied_fields(live).and_then(|entry| entry.fields_v1.as_ref());
    let owned = owned.map_or(&Value::Null, |fields| &fields.0);
    // Fields are owned by their paths, so the objects are compared as JSON.
    let (wanted, live) = (&wanted.body, &serde_json::to_value(live).ok()?);
    // The items of a list come without these two.
    let mut fields = wanted
        .as_object()?
        .iter()
        .filter(|(key, _)| !["apiVersion", "kind"].contains(&key.as_str()));
    fields
        .find_map(|(key, value)| edited_field(key, value, live, owned))
        .map(Drift::Edited)
}

fn edited_field(key: &str, wanted: &Value, live: &Value, owned: &Value) -> Option<String> {
    let below = edited(wanted, &live[key], &owned[format!("f:{key}")])?;
    Some(if below.is_empty() || below.starts_with('[') {
        format!("{key}{below}")
    } else {
        format!("{key}.{below}")
    })
}

fn edited(wanted: &Value, live: &Value, owned: &Value) -> Option<String> {
    let is_wholly_ours = owned.as_object().is_some_and(|fields| fields.is_empty());
    match wanted {
        // An empty set of owned fields is also what is left of a map whose entries were all taken.
        Value::Object(fields)
            if !(is_wholly_ours && live.as_object().is_some_and(|live| !live.is_empty())) =>
        {
            fields
                .iter()
                .find_map(|(key, value)| edited_field(key, value, live, owned))
        }
        _ if is_wholly_ours && !live.is_null() => None,
        Value::Array(entries) if entries.iter().all(|entry| entry["name"].is_string()) => {
            entries.iter().find_map(|entry| {
                // A volume may be mounted twice.
                let found = items(live)
                    .iter()
                    .find(|live| {
                        ["name", "mountPath"]
                            .iter()
                            .all(|key| live[key] == entry[key])
                    })
                    .unwrap_or(&Value::Null);
                let below = edited(entry, found, owned_entry(entry, owned))?;
                Some(format!("[{}].{below}", entry["name"].as_str()?))
            })
        }
        Value::Array(entries) => {
            let same = entries.len() == items(live).len()
                && entries
                    .iter()
                    .zip(items(live))
                    .all(|(wanted, live)| edited(wanted, live, &Value::Null).is_none());
            (!same).then(String::new)
        }
        _ => (wanted != live).then(String::new),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of a list are owned under keys such as `k:{"name":"redis"}`.
fn owned_entry<'a>(entry: &Value, owned: &'a Value) -> &'a Value {
    let names_entry = |key: &str| {
        let key = key
            .strip_prefix("k:")
            .and_then(|key| serde_json::from_str::<serde_json::Map<String, Value>>(key).ok());
        key.is_some_and(|key| key.iter().all(|(name, value)| entry[name] == *value))
    };
    let mut entries = owned.as_object().into_iter().flatten();
    entries
        .find(|(key, _)| names_entry(key))
        .map_or(&Value::Null, |(_, fields)| fields)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use rediskube_model::names::MANAGER;
    use serde_json::json;

    use super::*;

    fn verdict(containers: Value, owned: Value) -> Option<Drift> {
        let wanted = json!({"spec": {"containers": [{"name": "redis", "image": "a"}]}});
        let fields = json!({"f:spec": {"f:containers": {"k:{\"name\":\"redis\"}": owned}}});
        let managers = json!([{"manager": MANAGER, "operation": "Apply", "fieldsV1": fields}]);
        let live =
            json!({"metadata": {"managedFields": managers}, "spec": {"containers": containers}});
        let wanted = Object::new(serde_json::from_value::<Pod>(wanted).unwrap());
        drift(
            &wanted,
            &serde_json::from_value::<kube::api::DynamicObject>(live).unwrap(),
        )
    }

    #[test]
    fn a_rewrite_or_an_injection_is_not_drift() {
        let containers =
            json!([{"name": "mesh", "image": "m"}, {"name": "redis", "image": "mirror/a"}]);
        assert_eq!(
            verdict(containers, json!({".": {}, "f:name": {}, "f:image": {}})),
            None
        );
    }

    #[test]
    fn an_edit_is_named() {
        let edited = verdict(
            json!([{"name": "redis", "image": "b"}]),
            json!({".": {}, "f:name": {}}),
        );
        assert_eq!(
            edited,
            Some(Drift::Edited("spec.containers[redis].image".into()))
        );
    }
}
