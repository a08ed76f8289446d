//! JSON and YAML files as people write them.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::text;

/// How many unquoted numbers and booleans one object may have where text belongs.
const MOST_COERCIONS: usize = 1000;
/// How much text the aliases of a YAML file may repeat, beyond its own size.
const MOST_REPEATED_BYTES: usize = 16 << 20;
const INTEGERS: &[&str] = &["u16", "u32", "u64", "i32", "i64"];

/// Every document of the file. Errors give the line.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, String> {
    let text = text::decode(bytes)?;
    documents(text.trim_end_matches(['\u{1a}', '\0'])).map_err(|error| text::explain(error, &text))
}

fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    if text.trim_start().starts_with(['{', '[']) {
        let documents = serde_json::Deserializer::from_str(text).into_iter();
        return match documents.collect() {
            Ok(documents) => Ok(documents),
            // YAML's flow style starts in the same way, and allows comments and trailing commas.
            Err(error) if error.is_syntax() => yaml(text).map_err(|in_yaml| {
                let quotes_keys = text
                    .trim_start_matches(['{', '[', ' ', '\t', '\r', '\n'])
                    .starts_with('"');
                if quotes_keys {
                    error.to_string()
                } else {
                    in_yaml
                }
            }),
            Err(error) => Err(error.to_string()),
        };
    }
    yaml(text)
}

/// Every document as a tree. Unlike `serde_json`, it refuses a key that is there twice.
pub fn parse_strictly(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let documents = parse(bytes)?;
    match yaml::<Value>(&text::decode(bytes)?) {
        Err(error) if error.contains("duplicate") => Err(error),
        _ => Ok(documents),
    }
}

fn yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    // The file's own size bounds these. The limits on nesting and on aliases stay.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_documents: usize::MAX,
            // Each use of an alias counts here, and the size of the file does not bound those.
            max_total_scalar_bytes: text.len().saturating_mul(2).saturating_add(MOST_REPEATED_BYTES),
            max_reader_input_bytes: None,
        },
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        // A snippet would quote neighbouring lines, which may hold a pod's secrets.
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        match error.to_string() {
            complaint if complaint.contains("ScalarBytes") => format!(
                "its aliases repeat more than {} MiB of text",
                MOST_REPEATED_BYTES >> 20
            ),
            complaint => complaint,
        }
    })
}

/// Reads a value as Terraform would: null is unset, a whole number or boolean may stand for its
/// text, and text for its number or boolean. Errors give the path of the field.
pub fn decode<T: DeserializeOwned>(mut value: Value) -> Result<T, String> {
    drop_nulls(&mut value);
    let mut coerced = Vec::new();
    loop {
        let error = match serde_path_to_error::deserialize(&value) {
            Ok(decoded) => return Ok(decoded),
            Err(error) => error,
        };
        let path = error.path().to_string();
        let field = error
            .path()
            .iter()
            .try_fold(&mut value, |value, step| match step {
                Segment::Seq { index } => value.get_mut(index),
                Segment::Map { key } => value.get_mut(key),
                Segment::Enum { .. } | Segment::Unknown => None,
            });
        let may_retry = coerced.len() < MOST_COERCIONS && !coerced.contains(&path);
        if !(may_retry && field.is_some_and(|field| coerce(field, &error.inner().to_string()))) {
            let complaint = in_plain_words(error.inner().to_string());
            return Err(if path == "." {
                complaint
            } else {
                format!("{path}: {complaint}")
            });
        }
        coerced.push(path);
    }
}

fn in_plain_words(complaint: String) -> String {
    match complaint.rsplit_once(", expected ") {
        Some((found, "u32")) => format!("{found}, expected a whole number from 0 to {}", u32::MAX),
        Some((found, kind)) if INTEGERS.contains(&kind) => {
            format!("{found}, expected a whole number")
        }
        _ => complaint,
    }
}

/// A fraction is left alone, since `7.10` has become `7.1` by now.
fn coerce(field: &mut Value, complaint: &str) -> bool {
    let wants = |kinds: &[&str]| kinds.iter().any(|kind| complaint.ends_with(kind));
    let coerced = match &*field {
        Value::Bool(_) if wants(&["expected a string"]) => Some(field.to_string().into()),
        Value::Number(number) if !number.is_f64() && wants(&["expected a string"]) => {
            Some(number.to_string().into())
        }
        Value::Number(number) if number.is_f64() && wants(INTEGERS) => {
            let whole = number.as_f64().filter(|number| number.fract() == 0.0);
            whole.map(|whole| Value::from(whole as i64))
        }
        Value::String(text) if wants(INTEGERS) => text.parse::<i64>().ok().map(Value::from),
        Value::String(text) if wants(&["expected a boolean"]) => {
            text.parse::<bool>().ok().map(Value::from)
        }
        _ => None,
    };
    coerced.map(|coerced| *field = coerced).is_some()
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
