//! Schemas and diagnostics as protocol messages.

use crate::diagnostic::{Diagnostic, Severity};
use crate::proto::{self, Nesting, step::Selector};
use crate::schema::{Attribute, Attributes, Schema, Type};

pub fn schema(schema: &Schema) -> proto::Schema {
    proto::Schema {
        version: schema.version,
        block: Some(block(&schema.description, &schema.attributes)),
    }
}

fn block(description: &str, attributes: &Attributes) -> proto::Block {
    let mut message = proto::Block {
        description: description.to_owned(),
        markdown: true,
        ..Default::default()
    };
    for (name, declared) in attributes {
        match &declared.ty {
            Type::Object(inner) if declared.block => message.blocks.push(proto::NestedBlock {
                name: name.clone(),
                block: Some(block(&declared.description, inner)),
                nesting: Nesting::Single.into(),
            }),
            _ => message.attributes.push(attribute((name, declared))),
        }
    }
    message
}

fn attribute((name, declared): (&String, &Attribute)) -> proto::Attribute {
    let (nesting, item) = match &declared.ty {
        Type::List(item) => (Nesting::List, &**item),
        Type::Map(item) => (Nesting::Map, &**item),
        single => (Nesting::Single, single),
    };
    let (r#type, nested_type) = match item {
        Type::Object(inner) => {
            let attributes = inner.iter().map(attribute).collect();
            (
                Vec::new(),
                Some(proto::NestedType {
                    attributes,
                    nesting: nesting.into(),
                }),
            )
        }
        _ => (declared.ty.to_json().to_string().into_bytes(), None),
    };
    proto::Attribute {
        name: name.clone(),
        r#type,
        nested_type,
        description: declared.description.clone(),
        markdown: true,
        required: declared.required,
        optional: declared.optional,
        computed: declared.computed,
        sensitive: declared.sensitive,
        write_only: declared.write_only,
    }
}

pub fn identity_schema(schema: &Schema) -> proto::IdentitySchema {
    let attribute = |(name, declared): (&String, &Attribute)| proto::IdentityAttribute {
        name: name.clone(),
        r#type: declared.ty.to_json().to_string().into_bytes(),
        required_for_import: declared.required,
        optional_for_import: !declared.required,
        description: declared.description.clone(),
    };
    proto::IdentitySchema {
        version: schema.version,
        attributes: schema.attributes.iter().map(attribute).collect(),
    }
}

/// Follows the path as far as the schema does, which tells names, positions and keys apart.
pub fn path(schema: &Schema, path: &[String]) -> proto::Path {
    let root = Type::Object(schema.attributes.clone());
    let mut ty = &root;
    let steps = path.iter().map_while(|step| {
        let (selector, next) = match ty {
            Type::Object(attributes) => {
                (Selector::Attribute(step.clone()), &attributes.get(step)?.ty)
            }
            Type::List(item) => (Selector::Index(step.parse().ok()?), &**item),
            Type::Map(item) => (Selector::Key(step.clone()), &**item),
            _ => return None,
        };
        ty = next;
        Some(proto::Step {
            selector: Some(selector),
        })
    });
    proto::Path {
        steps: steps.collect(),
    }
}

pub fn diagnostic(schema: Option<&Schema>, diagnostic: Diagnostic) -> proto::Diagnostic {
    let severity = match diagnostic.severity {
        Severity::Error => proto::Severity::Error,
        Severity::Warning => proto::Severity::Warning,
    };
    proto::Diagnostic {
        severity: severity.into(),
        path: schema
            .map(|schema| path(schema, &diagnostic.path))
            .filter(|path| !path.steps.is_empty()),
        summary: diagnostic.summary,
        detail: diagnostic.detail,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schema_tells_a_key_from_a_position() {
        let ty = Type::Map(Box::new(Type::List(Box::new(Type::String))));
        let attributes = [(
            "a".into(),
            Attribute {
                ty,
                ..Attribute::default()
            },
        )]
        .into();
        let schema = Schema {
            attributes,
            ..Schema::default()
        };
        let steps = path(&schema, &["a", "0", "1", "beyond"].map(String::from)).steps;
        let selectors: Vec<_> = steps.into_iter().filter_map(|step| step.selector).collect();
        assert_eq!(
            selectors,
            [
                Selector::Attribute("a".into()),
                Selector::Key("0".into()),
                Selector::Index(1)
            ]
        );
    }
}
