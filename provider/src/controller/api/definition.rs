//! A kind's CustomResourceDefinition, from the JSON Schemas of its arguments and outputs.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::names::{GROUP, VERSION};
use super::naming::{camel_case, unless_null};
use super::object::{Column, Kind};
use crate::typed::{choices, description, json_schema};

/// The only map whose values may be bare numbers. Elsewhere YAML would make `1` of the label `1.0`.
const SETTINGS: &str = "config";

/// What the model's descriptions say that is true only of Terraform, and what a manifest gets instead.
const REWORDED: &[(&str, &str)] = &[
    ("`rediskube_node_pool`", "RedisNodePool"),
    ("`rediskube_zone_spread`", "RedisZoneSpread"),
    ("`primary_host`", "`primaryHost`"),
    (
        "Changing it replaces the cluster.",
        "It cannot change once the cluster exists.",
    ),
    ("to take up a new `password_wo` or, without one, ", ""),
];

pub fn definition<K: Kind>() -> Value {
    let arguments = json_schema::<K::Args>();
    let mut spec = json!({
        "forProvider": Translation::of(&arguments, Side::Spec).without(K::NOT_FOR_PROVIDER),
        "managementPolicies": policies(),
    });
    for (name, schema) in K::more_spec() {
        spec[name] = schema;
    }
    let outputs = json_schema::<K::AtProvider>();
    let mut schema = json!({
        "description": spec["forProvider"]["description"],
        "type": "object",
        "required": ["spec"],
        "properties": {
            "spec": {
                "description": "What is wanted, and what the controller may do about it.",
                "type": "object",
                "required": ["forProvider"],
                "properties": spec,
            },
            "status": status(&Translation::of(&outputs, Side::Status).without(&[])),
        },
    });
    if !K::RULES.is_empty() {
        let rule = |(rule, message): &(&str, &str)| json!({ "rule": rule, "message": message });
        schema["x-kubernetes-validations"] = K::RULES.iter().map(rule).collect();
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{}.{GROUP}", K::PLURAL) },
        "spec": {
            "group": GROUP,
            "scope": if K::IS_NAMESPACED { "Namespaced" } else { "Cluster" },
            "names": {
                "kind": K::KIND,
                "plural": K::PLURAL,
                "categories": ["crossplane", "managed", "rediskube"],
            },
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": { "status": {} },
                "additionalPrinterColumns": columns(K::COLUMNS),
                "schema": { "openAPIV3Schema": schema },
            }],
        },
    })
}

fn columns(own: &[Column]) -> Value {
    const FIRST: &[Column] = &[
        Column::text("Synced", ".status.conditions[?(@.type=='Synced')].status"),
        Column::text("Ready", ".status.conditions[?(@.type=='Ready')].status"),
    ];
    const LAST: &[Column] = &[
        Column::text(
            "Doing",
            ".status.conditions[?(@.type=='Reconciling')].message",
        )
        .wide(),
        Column::text("Stalled", ".status.conditions[?(@.type=='Stalled')].reason"),
        Column::text(
            "External-Name",
            r".metadata.annotations.crossplane\.io/external-name",
        )
        .wide(),
        Column::of("date", "Age", ".metadata.creationTimestamp"),
    ];
    json!([FIRST, own, LAST].concat())
}

fn policies() -> Value {
    json!({
        "description": "What the controller may do. Without Delete, deleting the object leaves what it \
            manages in place. Observe alone only reports, and an empty list pauses.",
        "type": "array",
        "maxItems": 6,
        "default": ["*"],
        "items": {
            "type": "string",
            "enum": ["Observe", "Create", "Update", "Delete", "LateInitialize", "*"],
        },
        "x-kubernetes-validations": [{
            "rule": "self.size() == 0 || 'Observe' in self || '*' in self",
            "message": "must be empty, or have Observe or *",
        }],
    })
}

fn status(at_provider: &Value) -> Value {
    let text = |about: &str| json!({ "type": "string", "description": about });
    let generation =
        |about: &str| json!({ "type": "integer", "format": "int64", "description": about });
    json!({
        "description": "What the controller last found.",
        "type": "object",
        // Flux takes an object with no status for one that is done.
        "default": { "observedGeneration": -1 },
        "properties": {
            "observedGeneration": generation("The generation that this status is about."),
            "atProvider": at_provider,
            "conditions": {
                "description": "Synced, Ready, Reconciling and Stalled.",
                "type": "array",
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["type"],
                "items": {
                    "type": "object",
                    "required": ["type", "status", "reason", "message", "lastTransitionTime"],
                    "properties": {
                        "type": text("The name of the condition."),
                        "status": text("True or False."),
                        "reason": text("The cause, for programs."),
                        "message": text("The cause, for people."),
                        "lastTransitionTime": text("When the status last changed."),
                        "observedGeneration": generation("The generation that it is about."),
                    },
                },
            },
        },
    })
}

fn int_or_string() -> Value {
    json!({ "x-kubernetes-int-or-string": true })
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Spec,
    /// Nothing is required or limited, so that no report is ever refused.
    Status,
}

/// It stores no default in an object: the defaults are the program's, as they are for Terraform.
struct Translation<'a> {
    root: &'a Value,
    side: Side,
    /// The names of all fields, which the descriptions spell as Terraform does.
    names: BTreeSet<&'a str>,
}

impl<'a> Translation<'a> {
    fn of(root: &'a Value, side: Side) -> Self {
        let (mut names, mut open) = (BTreeSet::new(), vec![root]);
        while let Some(schema) = open.pop().map(unless_null) {
            let fields = schema["properties"].as_object().into_iter().flatten();
            for (name, field) in fields {
                names.insert(name.as_str());
                open.push(field);
            }
            open.extend(schema.get("items").or(schema.get("additionalProperties")));
        }
        Self { root, side, names }
    }

    fn without(&self, left_out: &[&str]) -> Value {
        self.node(self.root, left_out)
    }

    fn node(&self, field: &Value, left_out: &[&str]) -> Value {
        let schema = unless_null(field);
        let mut types = (schema["type"].as_array().into_iter().flatten()).chain([&schema["type"]]);
        let type_ = types.find_map(|it| it.as_str().filter(|it| *it != "null"));
        let mut node = match type_.unwrap_or("string") {
            "object" if schema["properties"].is_object() => self.object(schema, left_out),
            "object" => json!({
                "type": "object",
                "additionalProperties": self.node(&schema["additionalProperties"], &[]),
            }),
            "array" => json!({ "type": "array", "items": self.node(&schema["items"], &[]) }),
            "string" if self.side == Side::Spec && schema["format"] == "quantity" => {
                int_or_string()
            }
            other => json!({ "type": other }),
        };
        if self.side == Side::Spec {
            if let values @ [_, ..] = choices(schema).as_slice() {
                node["enum"] = json!(values);
            }
            for bound in ["minimum", "maximum"] {
                if let Some(value) = schema.get(bound) {
                    node[bound] = value.clone();
                }
            }
        }
        let text = description(field, self.side == Side::Spec);
        if !text.is_empty() {
            node["description"] = self.respelled(text.trim(), schema).into();
        }
        node
    }

    fn object(&self, schema: &Value, left_out: &[&str]) -> Value {
        let fields = schema["properties"].as_object().into_iter().flatten();
        let kept = fields.filter(|(name, _)| !left_out.contains(&name.as_str()));
        let properties = kept.map(|(name, field)| {
            let within = left_out
                .iter()
                .filter_map(|it| it.strip_prefix(name)?.strip_prefix('.'));
            let mut node = self.node(field, &Vec::from_iter(within));
            if self.side == Side::Spec && name == SETTINGS {
                node["additionalProperties"] = int_or_string();
            }
            (camel_case(name), node)
        });
        let mut node = json!({ "type": "object", "properties": Map::from_iter(properties) });
        let required = schema["required"].as_array().into_iter().flatten();
        let required = required
            .filter_map(Value::as_str)
            .filter(|it| !left_out.contains(it));
        let required = Vec::from_iter(required.map(camel_case));
        if self.side == Side::Spec && !required.is_empty() {
            node["required"] = json!(required);
        }
        node
    }

    /// The values of `schema` keep their spelling, though a field may have the name of one.
    fn respelled(&self, text: &str, schema: &Value) -> String {
        let values = choices(schema);
        let is_in_name = |it: char| it.is_ascii_alphanumeric() || it == '_';
        let respell = |piece: &str| {
            let name = piece.trim_end_matches(|it| !is_in_name(it));
            match self.names.contains(name) && !values.contains(&name) {
                true => camel_case(name) + &piece[name.len()..],
                false => piece.to_owned(),
            }
        };
        let reword = |text: String, (old, new): &(&str, &str)| text.replace(old, new);
        let text = REWORDED.iter().fold(text.to_owned(), reword);
        text.split_inclusive(|it| !is_in_name(it))
            .map(respell)
            .collect()
    }
}
