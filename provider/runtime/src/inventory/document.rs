//! JSON and YAML files as people and their shells save them.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

/// How many unquoted numbers and booleans one object may have where text belongs.
const MOST_COERCIONS: usize = 1000;
const INTEGERS: &[&str] = &["u16", "u32", "u64", "i32", "i64"];

/// Every document of the file. Errors give the line.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, String> {
    let text = text(bytes)?;
    let text = text.trim_end_matches(['\u{1a}', '\0']);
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
    match yaml::<Value>(&text(bytes)?) {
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
            max_total_scalar_bytes: usize::MAX,
            max_reader_input_bytes: None,
        },
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        // A snippet would quote neighbouring lines, which may hold a pod's secrets.
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| error.to_string())
}

/// UTF-8, or the UTF-16 that a redirection in Windows PowerShell writes.
fn text(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks();
        let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
        let text = text.ok().filter(|_| odd.is_empty());
        text.map(Cow::Owned)
            .ok_or_else(|| "it is not valid UTF-16".to_owned())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..0x80, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..0x80, ..] => utf16(bytes, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            str::from_utf8(rest).map(Cow::Borrowed).map_err(|error| {
                let line = 1 + rest[..error.valid_up_to()]
                    .iter()
                    .filter(|&&byte| byte == b'\n')
                    .count();
                format!("line {line} is not UTF-8 text; save the file as UTF-8")
            })
        }
    }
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
            return Err(if path == "." {
                error.inner().to_string()
            } else {
                error.to_string()
            });
        }
        coerced.push(path);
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
