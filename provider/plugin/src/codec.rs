//! Values to and from msgpack. The type, not the bytes, tells a number from a string.

use rmpv::Value as Pack;

use crate::diagnostic::Diagnostic;
use crate::proto::Encoded;
use crate::schema::{Attributes, Type};
use crate::value::{Number, Value};

/// Far deeper than any schema. The reader's own limit can overflow the stack.
const MAX_DEPTH: usize = 64;

/// Names the place but never the value, which may be a secret.
fn mismatch(place: &str) -> Diagnostic {
    Diagnostic::error(
        "A value does not fit the provider's schema",
        format!("The fault is in {place}."),
    )
}

pub fn decode(attributes: &Attributes, encoded: Option<&Encoded>) -> Result<Value, Diagnostic> {
    match encoded {
        Some(Encoded { msgpack, .. }) if !msgpack.is_empty() => {
            let pack = rmpv::decode::read_value_with_max_depth(&mut msgpack.as_slice(), MAX_DEPTH)
                .map_err(|_| mismatch("its msgpack"))?;
            unpack(&Type::Object(attributes.clone()), pack, "the block")
        }
        Some(Encoded { json, .. }) if !json.is_empty() => Ok(parse_json(json)?.into()),
        _ => Ok(Value::Null),
    }
}

pub fn parse_json(bytes: &[u8]) -> Result<serde_json::Value, Diagnostic> {
    serde_json::from_slice(bytes).map_err(|_| mismatch("its JSON"))
}

/// Attributes that the value lacks become null, and those that the schema lacks are dropped.
pub fn encode(attributes: &Attributes, value: &Value) -> Result<Encoded, Diagnostic> {
    let pack = pack(&Type::Object(attributes.clone()), value, "the block")?;
    let mut encoded = Encoded::default();
    rmpv::encode::write_value(&mut encoded.msgpack, &pack).map_err(|_| mismatch("its msgpack"))?;
    Ok(encoded)
}

fn unpack(ty: &Type, pack: Pack, place: &str) -> Result<Value, Diagnostic> {
    let text = |text: rmpv::Utf8String| text.into_str().ok_or_else(|| mismatch(place));
    Ok(match (ty, pack) {
        (_, Pack::Nil) => Value::Null,
        // Some extensions say more about the unknown value, which we have no use for.
        (_, Pack::Ext(..)) => Value::Unknown,
        (Type::Bool, Pack::Boolean(flag)) => Value::Bool(flag),
        (Type::String, Pack::String(string)) => Value::String(text(string)?),
        (Type::Number, Pack::Integer(number)) => Value::Number(
            (number.as_i64()).map_or_else(|| Number::Decimal(number.to_string()), Number::Integer),
        ),
        (Type::Number, Pack::F32(number)) => Value::Number(Number::Float(number.into())),
        (Type::Number, Pack::F64(number)) => Value::Number(Number::Float(number)),
        (Type::Number, Pack::String(string)) => Value::Number(Number::Decimal(text(string)?)),
        (Type::List(ty), Pack::Array(items)) => Value::List(
            (items.into_iter().map(|item| unpack(ty, item, place))).collect::<Result<_, _>>()?,
        ),
        (Type::Map(_) | Type::Object(_), Pack::Map(entries)) => {
            let entry = |(key, value)| {
                let key = String::try_from(key).map_err(|_| mismatch(place))?;
                let value = match ty {
                    Type::Map(item) => unpack(item, value, place)?,
                    _ => {
                        let attribute = ty.nested().and_then(|attributes| attributes.get(&key));
                        unpack(&attribute.ok_or_else(|| mismatch(&key))?.ty, value, &key)?
                    }
                };
                Ok((key, value))
            };
            Value::Map(
                entries
                    .into_iter()
                    .map(entry)
                    .collect::<Result<_, Diagnostic>>()?,
            )
        }
        _ => return Err(mismatch(place)),
    })
}

fn pack(ty: &Type, value: &Value, place: &str) -> Result<Pack, Diagnostic> {
    Ok(match (ty, value) {
        (_, Value::Null) => Pack::Nil,
        (_, Value::Unknown) => Pack::Ext(0, vec![0]),
        (Type::Bool, Value::Bool(flag)) => (*flag).into(),
        (Type::Number, Value::Number(Number::Integer(number))) => (*number).into(),
        (Type::Number, Value::Number(Number::Float(number))) => (*number).into(),
        (Type::Number, Value::Number(Number::Decimal(text)))
        | (Type::String, Value::String(text)) => text.as_str().into(),
        (Type::List(ty), Value::List(items)) => {
            Pack::Array((items.iter().map(|item| pack(ty, item, place))).collect::<Result<_, _>>()?)
        }
        (Type::Map(ty), Value::Map(entries)) => Pack::Map(
            (entries.iter())
                .map(|(key, item)| Ok((key.as_str().into(), pack(ty, item, place)?)))
                .collect::<Result<_, Diagnostic>>()?,
        ),
        (Type::Object(attributes), Value::Map(_)) => Pack::Map(
            (attributes.iter())
                .map(|(name, a)| Ok((name.as_str().into(), pack(&a.ty, value.get(name), name)?)))
                .collect::<Result<_, Diagnostic>>()?,
        ),
        _ => return Err(mismatch(place)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::Attribute;

    fn one(ty: Type) -> Attributes {
        [(
            "a".into(),
            Attribute {
                ty,
                ..Attribute::default()
            },
        )]
        .into()
    }

    fn wire(value: Pack) -> Encoded {
        let mut encoded = Encoded::default();
        rmpv::encode::write_value(&mut encoded.msgpack, &Pack::Map(vec![("a".into(), value)]))
            .unwrap();
        encoded
    }

    #[test]
    fn numbers_are_echoed_as_they_came() {
        let attributes = one(Type::Number);
        for number in [
            Pack::from(-3),
            0.5.into(),
            "0.1".into(),
            "18446744073709551617".into(),
        ] {
            let value = decode(&attributes, Some(&wire(number.clone()))).unwrap();
            assert_eq!(encode(&attributes, &value).unwrap(), wire(number));
        }
    }

    #[test]
    fn a_refined_unknown_is_an_unknown() {
        let attributes = one(Type::List(Box::new(Type::String)));
        let refined = wire(Pack::Array(vec![Pack::Ext(12, vec![0x81, 1, 0xc2])]));
        let value = decode(&attributes, Some(&refined)).unwrap();
        assert_eq!(value.unknown_paths(), [["a", "0"]]);
    }

    #[test]
    fn a_stored_state_gains_new_attributes_and_loses_old_ones() {
        let encoded = encode(&one(Type::String), &json!({"removed": 1}).into()).unwrap();
        assert_eq!(encoded, wire(Pack::Nil));
    }

    #[test]
    fn a_mismatch_names_the_attribute_and_not_the_value() {
        let error = decode(&one(Type::Bool), Some(&wire("hunter2".into()))).unwrap_err();
        assert_eq!(error.detail, "The fault is in a.");
        let cut = Encoded {
            msgpack: vec![0xdf, 0xff, 0xff, 0xff, 0xff],
            json: Vec::new(),
        };
        assert!(decode(&one(Type::Bool), Some(&cut)).is_err());
    }
}
