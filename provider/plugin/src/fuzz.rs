//! Mutated msgpack, as Terraform would send a block.

use rediskube_fuzz::{Fuzz, fuzz_tests};
use serde_json::json;

use crate::codec::{decode, encode};
use crate::proto::Encoded;
use crate::{Attribute, Attributes, Number, Type, Value};

fuzz_tests!(msgpack: 5000);

fn object<const N: usize>(types: [(&str, Type); N]) -> Attributes {
    let attribute = |ty| Attribute {
        ty,
        ..Attribute::default()
    };
    types.map(|(name, ty)| (name.into(), attribute(ty))).into()
}

fn msgpack(fuzz: Fuzz) {
    let item = Type::Object(object([("key", Type::String), ("on", Type::Bool)]));
    let schema = object([
        ("count", Type::Number),
        ("items", Type::List(item.into())),
        ("sizes", Type::Map(Type::Number.into())),
    ]);
    let known = Value::from(json!({
        "count": -70000,
        "items": [{"key": "dédié", "on": true}, null],
        "sizes": {"a": 0.5, "b": u64::MAX},
    }));
    let mut other = known.clone();
    other.set("count", Value::Number(Number::Float(0.1)));
    other.set("items", Value::List(vec![Value::Unknown]));
    let corpus = [known, other].map(|value| encode(&schema, &value).unwrap().msgpack);
    fuzz.bytes(&corpus, |bytes| {
        let sent = Encoded {
            msgpack: bytes.to_vec(),
            json: Vec::new(),
        };
        let Ok(value) = decode(&schema, Some(&sent)) else {
            return false;
        };
        let echoed = encode(&schema, &value).unwrap();
        let again = decode(&schema, Some(&echoed)).unwrap();
        assert_eq!(encode(&schema, &again).unwrap(), echoed);
        assert_eq!(again.to_json(), value.to_json());
        assert_eq!(again.unknown_paths(), value.unknown_paths());
        true
    });
}

#[test]
fn lists_within_lists_without_end_are_refused() {
    const LIST_OF_ONE: u8 = 0x91;
    let sent = Encoded {
        msgpack: vec![LIST_OF_ONE; 100_000],
        json: Vec::new(),
    };
    assert!(decode(&object([]), Some(&sent)).is_err());
}
