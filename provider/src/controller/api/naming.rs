//! Between the model's snake_case and a manifest's camelCase. The keys of users' maps stay as they are.

use std::any::type_name;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use rediskube_model::problem::Problem;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::names::EXTERNAL_NAME_ANNOTATION;
use crate::typed::json_schema;
pub use crate::typed::unless_null;

pub fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |mut text, word| {
        let mut letters = word.chars();
        text.extend(letters.next().map(|it| it.to_ascii_uppercase()));
        text + letters.as_str()
    })
}

/// The path of an argument as a manifest spells it.
pub fn path_in_manifest<T: JsonSchema>(path: &[String]) -> String {
    if path == ["name"] {
        return format!("metadata.name, or the annotation {EXTERNAL_NAME_ANNOTATION}");
    }
    let schema = schema_of::<T>();
    let mut at = &*schema;
    let mut spelled = vec!["spec.forProvider".to_owned()];
    for step in path {
        let schema = unless_null(at);
        let is_field = schema["properties"].get(step).is_some();
        spelled.push(if is_field {
            camel_case(step)
        } else {
            step.clone()
        });
        at = if is_field {
            &schema["properties"][step]
        } else {
            element(schema)
        };
    }
    spelled.join(".")
}

pub fn read_arguments<T: DeserializeOwned + JsonSchema>(
    written: &Value,
    left_out: &[&str],
    from_metadata: &[(&str, String)],
) -> Result<T, Problem> {
    let mut arguments = match renamed(written, &schema_of::<T>(), Way::In) {
        Value::Null => json!({}),
        other => other,
    };
    for path in left_out {
        if (arguments.pointer(&format!("/{}", path.replace('.', "/")))).is_some() {
            let path = Vec::from_iter(path.split('.'));
            return Err(Problem::new(&path, "a manifest cannot have this argument"));
        }
    }
    if let Some(fields) = arguments.as_object_mut() {
        fields.extend((from_metadata.iter()).map(|(name, value)| ((*name).into(), json!(value))));
    }
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        let steps = error.path().iter().map(ToString::to_string);
        Problem {
            path: steps.map(|it| it.trim_matches(['[', ']']).into()).collect(),
            message: error.into_inner().to_string(),
        }
    })
}

/// What cannot be read, as from a later release, counts as not yet known.
pub fn read<T: DeserializeOwned + JsonSchema + Default>(written: &Value) -> T {
    serde_json::from_value(renamed(written, &schema_of::<T>(), Way::In)).unwrap_or_default()
}

/// Without nulls, which the API server would drop.
pub fn write<T: Serialize + JsonSchema>(value: &T) -> Value {
    renamed(&json!(value), &schema_of::<T>(), Way::Out)
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    In,
    Out,
}

fn renamed(value: &Value, schema: &Value, way: Way) -> Value {
    let schema = unless_null(schema);
    match value {
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            let fields = present.map(|(key, value)| {
                let (key, schema) = field(key, schema, way);
                (key, renamed(value, schema, way))
            });
            Value::Object(fields.collect::<Map<_, _>>())
        }
        Value::Array(items) => (items.iter())
            .map(|item| renamed(item, element(schema), way))
            .collect(),
        // YAML makes a number of `hz: 20`, and Terraform takes that for a string too.
        Value::Number(number) if way == Way::In && is_text(schema) => number.to_string().into(),
        other => other.clone(),
    }
}

fn field<'a>(key: &str, schema: &'a Value, way: Way) -> (String, &'a Value) {
    let mut fields = schema["properties"].as_object().into_iter().flatten();
    let found = match way {
        Way::In => fields
            .find(|(name, _)| camel_case(name) == key)
            .map(|(name, schema)| (name.clone(), schema)),
        Way::Out => fields
            .find(|(name, _)| *name == key)
            .map(|(name, schema)| (camel_case(name), schema)),
    };
    found.unwrap_or_else(|| (key.to_owned(), element(schema)))
}

fn element(schema: &Value) -> &Value {
    (schema.get("items")).unwrap_or(&schema["additionalProperties"])
}

fn is_text(schema: &Value) -> bool {
    let types = schema["type"].as_array();
    schema["type"] == "string" || types.is_some_and(|it| it.contains(&json!("string")))
}

/// Making a schema costs more than all else in a pass over an idle cluster.
fn schema_of<T: JsonSchema>() -> Arc<Value> {
    static MADE: Mutex<BTreeMap<&str, Arc<Value>>> = Mutex::new(BTreeMap::new());
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    let schema = made.entry(type_name::<T>());
    schema.or_insert_with(|| json_schema::<T>().into()).clone()
}
