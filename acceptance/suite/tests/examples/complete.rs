//! The module passes on every argument and output that the published schema has.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use hcl_edit::expr::Expression;
use hcl_edit::structure::Body;
use rediskube_acceptance::paths;
use serde_json::{Value, json};

/// Terraform allows no variable of these names.
const RENAMED: [(&str, &str); 1] = [("version", "engine_version")];

#[test]
fn the_module_passes_on_every_argument_and_output() {
    let edits = edits(&cluster_attributes(), &module_text());
    assert!(
        edits.is_empty(),
        "examples/modules/redis lags behind schemas/provider.json. Make these edits, and run `terraform fmt`:\n\n{}\n",
        edits.join("\n\n")
    );
}

#[test]
fn what_the_schema_gains_is_named_at_any_depth() {
    let mut schema = cluster_attributes();
    let earlier = edits(&schema, &module_text());
    let optional = json!({"type": "bool", "optional": true, "description": "Is `new`."});
    let inner = json!({"attributes": {"url": {"type": "string", "required": true}, "on": optional}, "nesting_mode": "list"});
    schema["novel"] = json!({"nested_type": inner, "optional": true, "description": "Is `new`."});
    schema["news"] = json!({"type": ["list", "string"], "computed": true, "description": "Tells."});
    for path in [
        "sentinel.proxy.resources",
        "acl.users",
        "network_policy.from",
    ] {
        let steps = path.split('.');
        let parent = steps.fold(
            &mut schema,
            |at, step| &mut at[step]["nested_type"]["attributes"],
        );
        parent["novel"] = optional.clone();
    }
    schema["shards"]["type"] = "string".into();
    let tls = schema["tls"]["nested_type"]["attributes"].as_object_mut();
    tls.unwrap().remove("client_auth");

    let mut edits = edits(&schema, &module_text());
    edits.retain(|it| !earlier.contains(it));
    assert_eq!(
        edits,
        [
            "In variables.tf, add to the type of acl.users:\n  novel = optional(bool)",
            "In variables.tf, add to the type of network_policy.from:\n  novel = optional(bool)",
            "Add to outputs.tf:\noutput \"news\" {\n  description = \"Tells.\"\n  value       = rediskube_cluster.this.news\n}",
            "Add to variables.tf:\nvariable \"novel\" {\n  description = \"Is new.\"\n  \
             type = list(object({\n    on = optional(bool)\n    url = string\n  }))\n  default = null\n}",
            "In main.tf, set in rediskube_cluster.this:\n  novel = var.novel",
            "In variables.tf, add to the type of sentinel.proxy.resources:\n  novel = optional(bool)",
            "In variables.tf, give shards the type:\n  string",
            "In variables.tf, remove client_auth from the type of tls.",
        ]
    );
}

fn read(path: &str) -> String {
    fs::read_to_string(paths::workspace().join(path)).unwrap()
}

fn cluster_attributes() -> Value {
    let mut schema: Value = serde_json::from_str(&read("schemas/provider.json")).unwrap();
    schema["resource_schemas"]["rediskube_cluster"]["block"]["attributes"].take()
}

fn module_text() -> String {
    let file = |name| read(&format!("examples/modules/redis/{name}.tf"));
    ["main", "variables", "outputs"].map(file).concat()
}

/// What must change in the module, each as an instruction.
fn edits(attributes: &Value, module: &str) -> Vec<String> {
    let module: Body = module.parse().unwrap();
    let field = |kind: &str, labels: &[&str], key: &str| {
        let mut blocks = module.blocks();
        let block = blocks.find(|it| it.has_ident(kind) && it.has_exact_labels(labels))?;
        Some(block.body.get_attribute(key)?.value.clone())
    };
    let mut edits = Vec::new();
    for (name, attribute) in BTreeMap::from_iter(attributes.as_object().unwrap()) {
        let description = json!(attribute["description"].as_str().unwrap().replace('`', ""));
        if attribute["optional"] != true && attribute["required"] != true {
            let value = format!("rediskube_cluster.this.{name}");
            if !uses_whole(field("output", &[name], "value"), &value) {
                edits.push(format!(
                    "Add to outputs.tf:\noutput \"{name}\" {{\n  description = {description}\n  value       = {value}\n}}"
                ));
            }
            continue;
        }
        let renamed = RENAMED.iter().find(|(argument, _)| argument == name);
        let variable = renamed.map_or(name.as_str(), |(_, variable)| variable);
        let wanted = Type::of_attribute(attribute);
        match field("variable", &[variable], "type") {
            Some(declared) => wanted.compare(&Type::of_hcl(&declared), variable, &mut edits),
            None => edits.push(format!(
                "Add to variables.tf:\nvariable \"{variable}\" {{\n  description = {description}\n  type = {}\n  default = null\n}}",
                wanted.hcl(1)
            )),
        }
        let value = format!("var.{variable}");
        if !uses_whole(
            field("resource", &["rediskube_cluster", "this"], name),
            &value,
        ) {
            edits.push(format!(
                "In main.tf, set in rediskube_cluster.this:\n  {name} = {value}"
            ));
        }
    }
    edits
}

/// An expression that only picks keys of `reference` would drop the next one.
fn uses_whole(expression: Option<Expression>, reference: &str) -> bool {
    let text = expression.map(|it| it.to_string()).unwrap_or_default();
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c));
    words.any(|word| word == reference)
}

#[derive(PartialEq)]
enum Type {
    Plain(String),
    /// Such as `list(string)`, and also `optional(string)`, whose default is left out.
    Wrapped(String, Box<Type>),
    Object(BTreeMap<String, Type>),
}

impl Type {
    fn wrapped(self, wrapper: &str) -> Self {
        Self::Wrapped(wrapper.into(), Box::new(self))
    }

    fn of_attribute(attribute: &Value) -> Self {
        let nested = &attribute["nested_type"];
        let Some(attributes) = nested["attributes"].as_object() else {
            return Self::of_json(&attribute["type"]);
        };
        let key = |(name, inner): (&String, &Value)| match inner["required"] == true {
            true => (name.clone(), Self::of_attribute(inner)),
            false => (name.clone(), Self::of_attribute(inner).wrapped("optional")),
        };
        let object = Self::Object(attributes.iter().map(key).collect());
        match nested["nesting_mode"].as_str().unwrap() {
            "single" => object,
            collection => object.wrapped(collection),
        }
    }

    fn of_json(written: &Value) -> Self {
        match written.as_str() {
            Some(name) => Self::Plain(name.into()),
            None => Self::of_json(&written[1]).wrapped(written[0].as_str().unwrap()),
        }
    }

    fn of_hcl(written: &Expression) -> Self {
        let Some(call) = written.as_func_call() else {
            return Self::Plain(written.as_variable().unwrap().to_string());
        };
        let inner = call.args.get(0).unwrap();
        let Some(keys) = inner.as_object() else {
            return Self::of_hcl(inner).wrapped(call.name.name.as_str());
        };
        let keys = (keys.iter()).map(|(key, value)| {
            (
                key.as_ident().unwrap().to_string(),
                Self::of_hcl(value.expr()),
            )
        });
        Self::Object(keys.collect())
    }

    fn hcl(&self, depth: usize) -> String {
        match self {
            Self::Plain(name) => name.clone(),
            Self::Wrapped(wrapper, inner) => format!("{wrapper}({})", inner.hcl(depth)),
            Self::Object(keys) => {
                let indent = "  ".repeat(depth);
                let line = |(key, inner): (&String, &Self)| {
                    format!("{indent}  {key} = {}\n", inner.hcl(depth + 1))
                };
                format!(
                    "object({{\n{}{indent}}})",
                    String::from_iter(keys.iter().map(line))
                )
            }
        }
    }

    fn compare(&self, declared: &Self, path: &str, edits: &mut Vec<String>) {
        match (self, declared) {
            (Self::Object(wanted), Self::Object(declared)) => {
                for key in BTreeSet::from_iter(wanted.keys().chain(declared.keys())) {
                    match (wanted.get(key), declared.get(key)) {
                        (Some(wanted), Some(declared)) => {
                            wanted.compare(declared, &format!("{path}.{key}"), edits)
                        }
                        (Some(wanted), None) => edits.push(format!(
                            "In variables.tf, add to the type of {path}:\n  {key} = {}",
                            wanted.hcl(1)
                        )),
                        (None, _) => edits.push(format!(
                            "In variables.tf, remove {key} from the type of {path}."
                        )),
                    }
                }
            }
            (Self::Wrapped(ours, wanted), Self::Wrapped(theirs, declared)) if ours == theirs => {
                wanted.compare(declared, path, edits);
            }
            _ if self == declared => {}
            _ => edits.push(format!(
                "In variables.tf, give {path} the type:\n  {}",
                self.hcl(1)
            )),
        }
    }
}
