//! A block's arguments and outputs, and the way between their structs and one Terraform object.

use std::marker::PhantomData;

use rediskube_plugin::{Attribute, Schema, Value};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::{Config, Diagnostic, Result, schema};

pub struct Shape<A, O> {
    /// Arguments and outputs together.
    pub schema: Schema,
    pub arguments: Vec<String>,
    pub outputs: Vec<String>,
    /// The arguments' JSON Schema, which has their defaults.
    declared: Json,
    types: PhantomData<fn() -> (A, O)>,
}

impl<A: DeserializeOwned + JsonSchema, O: JsonSchema> Shape<A, O> {
    pub fn new() -> Self {
        let declared = schema::json_schema::<A>();
        let mut schema = schema::arguments(&declared);
        let arguments = schema.attributes.keys().cloned().collect();
        let computed = schema::outputs(&schema::json_schema::<O>()).attributes;
        let outputs = computed.keys().cloned().collect();
        for (name, output) in computed {
            let attribute = schema.attributes.entry(name).or_insert(output);
            attribute.computed = !attribute.required;
        }
        Self {
            schema,
            arguments,
            outputs,
            declared,
            types: PhantomData,
        }
    }

    /// Lets state hold a default where the configuration has null, as it does after an import.
    /// Terraform allows that only for computed attributes, which may hold nothing write-only.
    pub fn allow_stored_defaults(&mut self) {
        fn has_write_only(attribute: &Attribute) -> bool {
            attribute.write_only
                || attribute
                    .ty
                    .nested()
                    .is_some_and(|inner| inner.values().any(has_write_only))
        }
        for (name, attribute) in &mut self.schema.attributes {
            let has_default = !self.declared["properties"][name]["default"].is_null();
            attribute.computed |= has_default && !has_write_only(attribute);
        }
    }

    pub fn config(&self, object: &Value) -> Result<Config<A>> {
        Config::decode(&self.schema.attributes, pick(&self.arguments, object))
    }

    pub fn args(&self, object: &Value) -> Result<A> {
        self.config(object)?.into_known()
    }

    pub fn is_computed(&self, name: &str) -> bool {
        self.schema
            .attributes
            .get(name)
            .is_some_and(|attribute| attribute.computed)
    }

    /// The outputs that the configuration leaves to the provider.
    pub fn open_outputs<'a>(&'a self, config: &'a Value) -> impl Iterator<Item = &'a String> {
        self.outputs
            .iter()
            .filter(|name| config.get(name).is_null())
    }
}

impl<A, O> Shape<A, O>
where
    A: Serialize + DeserializeOwned + JsonSchema + PartialEq,
    O: Serialize + DeserializeOwned + JsonSchema + Default,
{
    /// An output that is null in state, as a newly added one is, has its default.
    pub fn stored_outputs(&self, object: &Value) -> Result<O> {
        let mut outputs = json!(O::default());
        for name in self
            .outputs
            .iter()
            .filter(|name| !object.get(name).is_null())
        {
            outputs[name] = object.get(name).to_json();
        }
        serde_json::from_value(outputs)
            .map_err(|error| Diagnostic::error("Cannot read the state", error.to_string()).into())
    }

    /// Whether giving one argument of `object` this value would change what the arguments mean.
    pub fn differs(&self, object: &Value, args: &A, name: &str, value: &Value) -> bool {
        if object.get(name) == value {
            return false;
        }
        let mut other = object.clone();
        other.set(name, value.clone());
        !self.args(&other).is_ok_and(|other| other == *args)
    }

    /// Writes the structs over `object`. An argument that keeps its meaning keeps its spelling.
    pub fn store(&self, mut object: Value, args: &A, outputs: &O) -> Value {
        let before = self.args(&object).ok();
        let (args, outputs) = (Value::from(json!(args)), Value::from(json!(outputs)));
        for name in &self.arguments {
            let value = args.get(name);
            if before
                .as_ref()
                .is_some_and(|before| !self.differs(&object, before, name, value))
            {
                continue;
            }
            let is_default = value.to_json()
                == Value::from(self.declared["properties"][name]["default"].clone()).to_json();
            let must_be_null = is_default && !self.is_computed(name);
            object.set(
                name,
                if must_be_null {
                    Value::Null
                } else {
                    value.clone()
                },
            );
        }
        for name in &self.outputs {
            if !self.arguments.contains(name) || object.get(name).is_null() {
                object.set(name, outputs.get(name).clone());
            }
        }
        object
    }
}

fn pick(names: &[String], object: &Value) -> Value {
    Value::Map(
        names
            .iter()
            .map(|name| (name.clone(), object.get(name).clone()))
            .collect(),
    )
}
