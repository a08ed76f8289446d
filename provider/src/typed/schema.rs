//! Terraform attributes from a type's JSON Schema.
//!
//! A type that Terraform cannot express is a mistake in this program, and panics when the schema is
//! built, which every test does.

use rediskube_plugin::{Attribute, Attributes, Schema, Type};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value as Json;

pub fn json_schema<T: JsonSchema>() -> Json {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

pub fn arguments(object: &Json) -> Schema {
    Schema {
        version: 0,
        description: prose(object),
        attributes: attributes(object, true),
    }
}

pub fn outputs(object: &Json) -> Schema {
    Schema {
        version: 0,
        description: prose(object),
        attributes: attributes(object, false),
    }
}

fn attributes(object: &Json, settable: bool) -> Attributes {
    let is_required = |name: &str| members(&object["required"]).any(|listed| listed == name);
    let attribute = |(name, field): (&String, &Json)| {
        let flag = |key: &str| field[key] == true || unless_null(field)[key] == true;
        let attribute = Attribute {
            ty: type_of(name, field, settable),
            description: description(field, settable),
            required: settable && is_required(name),
            optional: settable && !is_required(name),
            computed: !settable,
            sensitive: flag("x-sensitive") || flag("writeOnly"),
            write_only: flag("writeOnly"),
            block: flag("x-block"),
        };
        (name.clone(), attribute)
    };
    object["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(attribute)
        .collect()
}

fn type_of(name: &str, field: &Json, settable: bool) -> Type {
    let field = unless_null(field);
    let mut names = members(&field["type"])
        .chain([&field["type"]])
        .filter_map(Json::as_str);
    let inner = |key: &str| Box::new(type_of(name, &field[key], settable));
    match names.find(|name| *name != "null") {
        Some("boolean") => Type::Bool,
        Some("integer" | "number") => Type::Number,
        Some("string") => Type::String,
        Some("array") => Type::List(inner("items")),
        Some("object") if field["properties"].is_object() => {
            Type::Object(attributes(field, settable))
        }
        Some("object") => Type::Map(inner("additionalProperties")),
        _ if !choices(field).is_empty() => Type::String,
        _ => panic!("the type of {name} has no counterpart in Terraform"),
    }
}

fn members(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

/// The schema of `T` within that of an `Option<T>`.
pub fn unless_null(field: &Json) -> &Json {
    members(&field["anyOf"])
        .find(|branch| branch["type"] != "null")
        .unwrap_or(field)
}

/// The values of an enum. Variants with doc comments each have a branch of their own.
pub fn choices(field: &Json) -> Vec<&str> {
    let branches = members(&field["oneOf"]).chain([field]);
    let values = branches.flat_map(|branch| members(&branch["enum"]).chain([&branch["const"]]));
    values.filter_map(Json::as_str).collect()
}

fn prose(field: &Json) -> String {
    let words = field["description"]
        .as_str()
        .unwrap_or_default()
        .split_whitespace();
    words.collect::<Vec<_>>().join(" ")
}

pub fn description(field: &Json, settable: bool) -> String {
    let mut text = prose(field);
    if let choices @ [_, ..] = choices(unless_null(field)).as_slice() {
        text += &format!(" One of `{}`.", choices.join("`, `"));
    }
    match &field["default"] {
        Json::String(default) if settable && !default.is_empty() => {
            text + &format!(" Default: `{default}`.")
        }
        default @ (Json::Bool(_) | Json::Number(_)) if settable => {
            text + &format!(" Default: `{default}`.")
        }
        _ => text,
    }
}
