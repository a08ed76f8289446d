//! Terraform's values, which may be null or unknown at any depth.

use std::collections::BTreeMap;

use serde_json::Value as Json;

/// From a block down: attribute names, list positions and map keys.
pub type Path = Vec<String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    /// Known only after apply.
    Unknown,
    Bool(bool),
    Number(Number),
    String(String),
    List(Vec<Value>),
    /// A map or an object; the schema tells which.
    Map(BTreeMap<String, Value>),
}

/// Kept in the form in which it came, since Terraform's numbers have 512 bits and must be echoed.
#[derive(Clone, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Float(f64),
    Decimal(String),
}

impl Value {
    pub fn is_null(&self) -> bool {
        *self == Self::Null
    }

    /// Whether no part is unknown.
    pub fn is_known(&self) -> bool {
        match self {
            Self::Unknown => false,
            Self::List(items) => items.iter().all(Self::is_known),
            Self::Map(entries) => entries.values().all(Self::is_known),
            _ => true,
        }
    }

    /// An attribute of an object. Those of an unknown object are unknown, and missing ones null.
    pub fn get(&self, name: &str) -> &Self {
        match self {
            Self::Map(entries) => entries.get(name).unwrap_or(&Self::Null),
            Self::Unknown => &Self::Unknown,
            _ => &Self::Null,
        }
    }

    /// Sets an attribute, if this is an object.
    pub fn set(&mut self, name: &str, value: Self) {
        if let Self::Map(entries) = self {
            entries.insert(name.to_owned(), value);
        }
    }

    /// This value with its unknown parts taken from the same places of `actual`.
    #[must_use]
    pub fn filled_from(&self, actual: &Self) -> Self {
        match self {
            Self::Unknown => actual.clone(),
            Self::List(items) => {
                let at = |index| match actual {
                    Self::List(actual) => actual.get(index).unwrap_or(&Self::Null),
                    _ => &Self::Null,
                };
                let items = items.iter().enumerate();
                Self::List(items.map(|(index, it)| it.filled_from(at(index))).collect())
            }
            Self::Map(entries) => Self::Map(
                (entries.iter())
                    .map(|(key, value)| (key.clone(), value.filled_from(actual.get(key))))
                    .collect(),
            ),
            _ => self.clone(),
        }
    }

    pub fn unknown_paths(&self) -> Vec<Path> {
        let below = |step: String, value: &Self| {
            let paths = value.unknown_paths().into_iter();
            paths.map(move |path| [vec![step.clone()], path].concat())
        };
        match self {
            Self::Unknown => vec![Path::new()],
            Self::List(items) => (items.iter().enumerate())
                .flat_map(|(index, item)| below(index.to_string(), item))
                .collect(),
            Self::Map(entries) => (entries.iter())
                .flat_map(|(key, value)| below(key.clone(), value))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// The known part as JSON. Null and unknown entries are left out, as is a list's unknown item.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Null | Self::Unknown => Json::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Number(Number::Integer(number)) => (*number).into(),
            Self::Number(Number::Float(number)) if number.is_finite() => (*number).into(),
            Self::Number(Number::Float(number)) => number.to_string().into(),
            Self::Number(Number::Decimal(text)) => text
                .parse()
                .map_or_else(|_| text.as_str().into(), Json::Number),
            Self::String(text) => text.as_str().into(),
            Self::List(items) => (items.iter())
                .filter(|item| **item != Self::Unknown)
                .map(Self::to_json)
                .collect(),
            Self::Map(entries) => (entries.iter())
                .filter(|(_, value)| !matches!(value, Self::Null | Self::Unknown))
                .map(|(key, value)| (key.clone(), value.to_json()))
                .collect(),
        }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(flag),
            Json::Number(number) => Self::Number(
                (number.as_i64())
                    .map_or_else(|| Number::Decimal(number.to_string()), Number::Integer),
            ),
            Json::String(text) => Self::String(text),
            Json::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Json::Object(entries) => Self::Map(
                (entries.into_iter())
                    .map(|(key, value)| (key, value.into()))
                    .collect(),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknowns_are_found_at_any_depth_and_left_out_of_json() {
        let mut value = Value::from(json!({"name": "a", "unset": null}));
        value.set("size", Value::Unknown);
        value.set("tags", Value::List(vec![Value::Bool(true), Value::Unknown]));
        assert!(!value.is_known());
        assert_eq!(value.unknown_paths(), [vec!["size"], vec!["tags", "1"]]);
        assert_eq!(value.to_json(), json!({"name": "a", "tags": [true]}));
        assert_eq!(value.get("size").get("inner"), &Value::Unknown);
        let actual = Value::from(json!({"name": "b", "size": 2, "tags": [false, false]}));
        assert_eq!(
            value.filled_from(&actual).to_json(),
            json!({"name": "a", "size": 2, "tags": [true, false]})
        );
    }
}
