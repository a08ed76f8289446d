//! A configuration that was written for a release works in every later one.

use std::collections::BTreeSet;

use rediskube_plugin::provider::Block;
use rediskube_plugin::{Attributes, Plugin};
use serde_json::Value;
use terraform_provider_rediskube::controller::install;

use crate::pages::type_name;

/// Lines are added to it, and never changed or removed.
const PROMISED: &str = "provider/examples/reference/promised.txt";

/// One for each attribute, as `PATH TYPE USE`.
fn lines(prefix: &str, attributes: &Attributes) -> Vec<String> {
    let mut all = Vec::new();
    for (name, attribute) in attributes {
        let path = format!("{prefix}.{name}");
        let role = match (attribute.required, attribute.optional) {
            (true, _) => "required",
            (_, true) => "optional",
            _ => "output",
        };
        all.push(format!("{path} {} {role}", type_name(&attribute.ty)));
        all.extend(
            attribute
                .ty
                .nested()
                .into_iter()
                .flat_map(|inner| lines(&path, inner)),
        );
    }
    all
}

fn of_kind<'a, T: Block + ?Sized + 'a>(
    kind: &str,
    blocks: impl IntoIterator<Item = (&'a String, &'a Box<T>)>,
) -> Vec<String> {
    let each = blocks.into_iter();
    each.flat_map(|(name, block)| lines(&format!("{kind}.{name}"), &block.schema().attributes))
        .collect()
}

/// The same for the fields of a manifest. Those of `forProvider` are promised as the resource's.
fn fields(prefix: &str, schema: &Value) -> Vec<String> {
    let object = schema.get("items").unwrap_or(schema);
    let mut all = Vec::new();
    for (name, field) in object["properties"].as_object().into_iter().flatten() {
        let path = format!("{prefix}.{name}");
        let mut required = object["required"].as_array().into_iter().flatten();
        let role = match (path.contains(".status"), required.any(|it| it == name)) {
            (true, _) => "output",
            (_, true) => "required",
            _ => "optional",
        };
        let ty = field["type"].as_str().unwrap();
        all.push(match field["items"]["type"].as_str() {
            Some(item) => format!("{path} {ty}({item}) {role}"),
            None => format!("{path} {ty} {role}"),
        });
        if name != "forProvider" {
            all.extend(fields(&path, field));
        }
    }
    all
}

fn of_definition(definition: &Value) -> Vec<String> {
    let kind = definition["spec"]["names"]["kind"].as_str().unwrap();
    let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    fields(&format!("manifest.{kind}"), schema)
}

fn offered(plugin: &Plugin) -> BTreeSet<String> {
    let all = [
        lines("provider", &plugin.provider.schema().attributes),
        of_kind("resource", &plugin.resources),
        of_kind("data", &plugin.data_sources),
        of_kind("ephemeral", &plugin.ephemeral_resources),
        of_kind("action", &plugin.actions),
        of_kind("list", &plugin.list_resources),
        (install::definitions().iter().flat_map(of_definition)).collect(),
    ];
    all.into_iter().flatten().collect()
}

#[test]
fn every_promised_attribute_is_offered_as_it_was() {
    let offered = offered(&terraform_provider_rediskube::plugin());
    let promised = crate::read(PROMISED).unwrap();
    let promised: BTreeSet<String> = promised.lines().map(Into::into).collect();
    let broken: Vec<_> = promised.difference(&offered).collect();
    assert!(broken.is_empty(), "these are gone or changed: {broken:#?}");
    let new: Vec<_> = offered.difference(&promised).map(String::as_str).collect();
    assert!(
        new.is_empty(),
        "add these to {PROMISED}. One may be required only inside a new object:\n{}",
        new.join("\n")
    );
}
