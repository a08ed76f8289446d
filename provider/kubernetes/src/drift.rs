//! How a live object differs from the one that we would write.
//!
//! A field that holds another value and is still ours was rewritten by admission, which is not
//! drift. An edit by anyone else takes the field from us.

use kube::Resource;
use rediskube_model::names::REVISION_ANNOTATION;
use serde::Serialize;
use serde_json::Value;

use crate::object::{annotation, applied_fields};
use crate::render::{Object, RENDERED_ANNOTATION};

/// Digests, which differ only because something else does.
const DIGESTS: [&str; 2] = [RENDERED_ANNOTATION, REVISION_ANNOTATION];
/// Under these, someone may have put a password.
const FREE_TEXT: [&str; 6] = [
    "annotations",
    "args",
    "command",
    "data",
    "env",
    "httpHeaders",
];
const MAX_FIELDS: usize = 3;

#[derive(Debug, PartialEq, Eq)]
pub enum Drift {
    /// The spec, or what this release renders from it, has changed since it was written.
    Outdated(Vec<Field>),
    /// Someone changed this field.
    Edited(Field),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Field {
    pub path: String,
    /// Such as `is 2, and should be 1`. It holds no secret.
    how: String,
}

impl std::fmt::Display for Drift {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Edited(Field { path, how }) => write!(f, "was edited at {path}, which {how}"),
            Self::Outdated(fields) if fields.is_empty() => {
                f.write_str("differs from the spec: it has fields that the spec no longer sets")
            }
            Self::Outdated(fields) => {
                let first = fields.iter().take(MAX_FIELDS);
                let first: Vec<_> = first.map(|it| format!("{} {}", it.path, it.how)).collect();
                write!(f, "differs from the spec: {}", first.join("; "))?;
                match fields.len() - first.len() {
                    0 => Ok(()),
                    more => write!(f, "; and {more} more"),
                }
            }
        }
    }
}

pub fn drift(wanted: &Object, live: &(impl Resource + Serialize)) -> Option<Drift> {
    let digest = wanted.body["metadata"]["annotations"][RENDERED_ANNOTATION].as_str();
    let is_outdated = digest.unwrap_or_default() != annotation(live, RENDERED_ANNOTATION);
    let owned = applied_fields(live).and_then(|entry| entry.fields_v1.as_ref());
    // What is still ours may hold an earlier value of our own.
    let owned = owned.filter(|_| !is_outdated);
    let owned = owned.map_or(&Value::Null, |fields| &fields.0);
    // Fields are owned by their paths, so the objects are compared as JSON.
    let (wanted, live) = (&wanted.body, &serde_json::to_value(live).ok()?);
    let mut found = Vec::new();
    for (key, value) in wanted.as_object()? {
        // The items of a list come without these two.
        if !["apiVersion", "kind"].contains(&key.as_str()) {
            let owned = &owned[format!("f:{key}")];
            compare(key, value, &live[key], owned, &mut found);
        }
    }
    if !is_outdated {
        return found.into_iter().next().map(Drift::Edited);
    }
    found.retain(|it| !DIGESTS.iter().any(|digest| it.path.ends_with(digest)));
    Some(Drift::Outdated(found))
}

fn compare(path: &str, wanted: &Value, live: &Value, owned: &Value, found: &mut Vec<Field>) {
    let is_wholly_ours = owned.as_object().is_some_and(|fields| fields.is_empty());
    let mut note = |how: String| {
        let path = path.to_owned();
        found.push(Field { path, how });
    };
    match wanted {
        // An empty set of owned fields is also what is left of a map whose entries were all taken.
        Value::Object(fields)
            if !(is_wholly_ours && live.as_object().is_some_and(|live| !live.is_empty())) =>
        {
            for (key, value) in fields {
                let (path, owned) = (format!("{path}.{key}"), &owned[format!("f:{key}")]);
                compare(&path, value, &live[key], owned, found);
            }
        }
        _ if is_wholly_ours && !live.is_null() => {}
        Value::Array(entries) if entries.iter().all(|entry| entry["name"].is_string()) => {
            for entry in entries {
                // A volume may be mounted twice.
                let keys = ["name", "mountPath"];
                let is_same = |live: &&Value| keys.iter().all(|key| live[key] == entry[key]);
                let live = items(live).iter().find(is_same).unwrap_or(&Value::Null);
                let path = format!("{path}[{}]", entry["name"].as_str().unwrap_or_default());
                compare(&path, entry, live, owned_entry(entry, owned), found);
            }
        }
        Value::Array(entries) if entries.len() != items(live).len() => {
            let (live, wanted) = (items(live).len(), entries.len());
            note(format!("has {live} entries, and should have {wanted}"));
        }
        Value::Array(entries) => {
            for (index, (wanted, live)) in entries.iter().zip(items(live)).enumerate() {
                compare(
                    &format!("{path}[{index}]"),
                    wanted,
                    live,
                    &Value::Null,
                    found,
                );
            }
        }
        _ if wanted != live => note(how_it_differs(path, wanted, live)),
        _ => {}
    }
}

fn how_it_differs(path: &str, wanted: &Value, live: &Value) -> String {
    let is_free_text = path.split(['.', '[']).any(|it| FREE_TEXT.contains(&it));
    match (wanted, live) {
        (_, Value::Null) if is_free_text => "is missing".into(),
        (Value::String(wanted), Value::String(live)) if wanted.contains('\n') => {
            let pairs = wanted.lines().zip(live.lines());
            let same = pairs.take_while(|(wanted, live)| wanted == live).count();
            format!("differs from line {} on", same + 1)
        }
        _ if is_free_text => "has another value".into(),
        (_, Value::Null) => format!("is missing, and should be {wanted}"),
        _ => format!("is {live}, and should be {wanted}"),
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
            edited.unwrap().to_string(),
            r#"was edited at spec.containers[redis].image, which is "b", and should be "a""#
        );
    }

    #[test]
    fn an_outdated_object_names_its_fields_and_no_free_text() {
        let pod = |digest: &str, image: &str, text: &str| {
            let env = json!([{"name": "KEY", "value": text}]);
            let container = json!({"name": "redis", "image": image, "args": [text], "env": env});
            let metadata = json!({"annotations": {RENDERED_ANNOTATION: digest}});
            let pod = json!({"metadata": metadata, "spec": {"containers": [container]}});
            serde_json::from_value::<Pod>(pod).unwrap()
        };
        let found = drift(
            &Object::new(pod("2", "b", "new")),
            &pod("1", "a", "hunter2"),
        );
        assert_eq!(
            found.unwrap().to_string(),
            "differs from the spec: spec.containers[redis].args[0] has another value; \
             spec.containers[redis].env[KEY].value has another value; \
             spec.containers[redis].image is \"a\", and should be \"b\""
        );
    }
}
