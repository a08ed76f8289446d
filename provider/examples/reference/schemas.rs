//! The files in `schemas/`.

use std::collections::BTreeMap;

use rediskube_model::catalog::{NodePoolSpec, TaintSpec, ZoneSpreadSpec};
use rediskube_model::cluster::ClusterSpec;
use rediskube_placement::Outcome;
use rediskube_plugin::provider::Block;
use rediskube_plugin::{Attribute, Attributes, Plugin, Schema, Type};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, schema_for};
use serde_json::{Value as Json, json};
use terraform_provider_rediskube::cli::{ClusterReport, ClustersReport, RequestFile};

use crate::Files;

pub fn all(plugin: &Plugin) -> Files {
    [
        ("provider", provider(plugin)),
        ("cluster.schema", schema_for!(ClusterSpec).to_value()),
        ("node-pool.schema", schema_for!(NodePoolSpec).to_value()),
        ("taint.schema", schema_for!(TaintSpec).to_value()),
        ("zone-spread.schema", schema_for!(ZoneSpreadSpec).to_value()),
        ("place-request.schema", schema_for!(RequestFile).to_value()),
        ("place-result.schema", schema_for!(Outcome).to_value()),
        ("status.schema", printed::<ClusterReport>()),
        ("status-all.schema", printed::<ClustersReport>()),
    ]
    .into_iter()
    .map(|(name, mut json)| {
        // Whether serde_json keeps the order of keys depends on the features of the build.
        json.sort_all_objects();
        (format!("schemas/{name}.json").into(), format!("{json:#}\n"))
    })
    .collect()
}

/// Every field is printed, also when it is null.
fn printed<T: JsonSchema>() -> Json {
    let generator = SchemaSettings::default().for_serialize().into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

/// This provider's entry in what `terraform providers schema -json` prints.
fn provider(plugin: &Plugin) -> Json {
    let identity = |schema: &Schema| {
        let attribute = |(name, attribute): (&String, &Attribute)| {
            let need = if attribute.required {
                "required_for_import"
            } else {
                "optional_for_import"
            };
            (
                name.clone(),
                json!({"type": attribute.ty.to_json(), "description": attribute.description, need: true}),
            )
        };
        json!({"version": schema.version, "attributes": schema.attributes.iter().map(attribute).collect::<Json>()})
    };
    let identities = plugin
        .resources
        .iter()
        .map(|(name, resource)| (name.clone(), identity(resource.identity_schema())));
    let actions = plugin.actions.iter().map(|(name, action)| {
        let Schema {
            description,
            attributes,
            ..
        } = action.schema();
        (
            name.clone(),
            json!({"block": block(description, attributes)}),
        )
    });
    without_blanks(json!({
        "action_schemas": actions.collect::<Json>(),
        "provider": versioned(plugin.provider.schema()),
        "resource_schemas": by_name(&plugin.resources),
        "data_source_schemas": by_name(&plugin.data_sources),
        "ephemeral_resource_schemas": by_name(&plugin.ephemeral_resources),
        "list_resource_schemas": by_name(&plugin.list_resources),
        "resource_identity_schemas": identities.collect::<Json>(),
    }))
}

fn by_name<T: Block + ?Sized>(blocks: &BTreeMap<String, Box<T>>) -> Json {
    blocks
        .iter()
        .map(|(name, block)| (name.clone(), versioned(block.schema())))
        .collect()
}

fn versioned(schema: &Schema) -> Json {
    json!({"version": schema.version, "block": block(&schema.description, &schema.attributes)})
}

fn block(description: &str, attributes: &Attributes) -> Json {
    let blocks = attributes
        .iter()
        .filter(|(_, attribute)| attribute.block)
        .filter_map(|(name, attribute)| {
            let inner = block(&attribute.description, attribute.ty.nested()?);
            Some((
                name.clone(),
                json!({"nesting_mode": "single", "block": inner}),
            ))
        });
    without_blanks(json!({
        "description": description,
        "description_kind": "markdown",
        "attributes": plain(attributes),
        "block_types": blocks.collect::<Json>(),
    }))
}

fn plain(attributes: &Attributes) -> Json {
    let describe = |attribute: &Attribute| {
        let mode = match attribute.ty {
            Type::List(_) => "list",
            Type::Map(_) => "map",
            _ => "single",
        };
        let (key, ty) = match attribute.ty.nested() {
            Some(inner) => (
                "nested_type",
                json!({"nesting_mode": mode, "attributes": plain(inner)}),
            ),
            None => ("type", attribute.ty.to_json()),
        };
        without_blanks(json!({
            key: ty,
            "description": attribute.description,
            "description_kind": "markdown",
            "required": attribute.required,
            "optional": attribute.optional,
            "computed": attribute.computed,
            "sensitive": attribute.sensitive,
            "write_only": attribute.write_only,
        }))
    };
    let plain = attributes.iter().filter(|(_, attribute)| !attribute.block);
    plain
        .map(|(name, attribute)| (name.clone(), describe(attribute)))
        .collect()
}

fn without_blanks(mut object: Json) -> Json {
    if let Some(entries) = object.as_object_mut() {
        entries.retain(|_, value| *value != false && *value != "" && *value != json!({}));
    }
    object
}
