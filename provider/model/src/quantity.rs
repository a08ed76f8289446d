//! Kubernetes quantities, in exact integer arithmetic.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const MAX_MILLI: i128 = i64::MAX as i128 * 1000;
/// With the largest binary suffix, more digits than this would overflow the arithmetic.
const MAX_DIGITS: usize = 38;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An amount such as `500m` or `1.5Gi`. It keeps its spelling and compares by value.
#[derive(Clone, Debug)]
pub struct Quantity {
    text: String,
    milli: i128,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity; {advice}", advice = advice(.0))]
pub struct QuantityError(String);

fn advice(text: &str) -> String {
    match as_binary_size(text) {
        Some(size) => format!("write {size}"),
        None => "write a size such as 512Mi or 1Gi, or an amount of cpu such as 500m or 2".into(),
    }
}

/// What a size in the units of `redis.conf` or of everyday speech stands for: `512Mi` for `512mb`.
fn as_binary_size(text: &str) -> Option<Quantity> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = text.strip_prefix(number)?.to_ascii_lowercase();
    let is_meant = |suffix: &&str| {
        let rest = unit.strip_prefix(&suffix[..1].to_ascii_lowercase());
        rest.is_some_and(|rest| ["", "b", "i", "ib"].contains(&rest))
    };
    let suffix = BINARY_SUFFIXES.into_iter().find(is_meant)?;
    format!("{}{suffix}", number.trim()).parse().ok()
}

impl Quantity {
    pub fn from_millis(milli: i64) -> Self {
        let text = if milli % 1000 == 0 {
            (milli / 1000).to_string()
        } else {
            format!("{milli}m")
        };
        Self {
            text,
            milli: milli.into(),
        }
    }

    /// Spelled with the largest binary suffix that keeps it exact.
    pub fn from_bytes(bytes: i64) -> Self {
        let steps = if bytes == 0 {
            0
        } else {
            bytes.trailing_zeros() as usize / 10
        };
        let text = match steps.checked_sub(1) {
            Some(index) => format!("{}{}", bytes >> (10 * steps), BINARY_SUFFIXES[index]),
            None => bytes.to_string(),
        };
        Self {
            text,
            milli: i128::from(bytes) * 1000,
        }
    }

    /// Thousandths, rounded up as the API server does, without a cap.
    pub fn exact_millis(&self) -> i128 {
        self.milli
    }

    /// Thousandths: millicores, for cpu.
    pub fn millis(&self) -> i64 {
        self.milli.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// Whole units, rounded up: bytes, for memory.
    pub fn units(&self) -> i64 {
        (self.milli.signum() * ((self.milli.abs() + 999) / 1000)) as i64
    }

    /// For a size that is too small: what to write, if its `m` was meant as mebibytes.
    pub(crate) fn advice_on_millis(&self) -> Option<String> {
        let size = as_binary_size(&self.text).filter(|_| self.text.ends_with('m'))?;
        Some(format!("{self} is in thousandths of a byte; write {size}"))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// The value of a quantity in thousandths, with no allocation.
pub fn parse_millis(text: &str) -> Option<i128> {
    let negative = text.starts_with('-');
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let end = unsigned
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let (whole, fraction) = (
        whole.trim_start_matches('0'),
        fraction.trim_end_matches('0'),
    );
    if whole.len() + fraction.len() > MAX_DIGITS {
        return None;
    }
    let digits = whole.bytes().chain(fraction.bytes());
    let mantissa = digits.fold(0i128, |sum, digit| sum * 10 + i128::from(digit - b'0'));
    let (bits, exponent) = scale_of(suffix)?;
    let exponent = i64::from(exponent) + 3 - fraction.len() as i64;
    let magnitude = times_power_of_ten(mantissa.checked_mul(1 << bits)?, exponent).min(MAX_MILLI);
    Some(if negative { -magnitude } else { magnitude })
}

/// A suffix as a power of two and a power of ten.
fn scale_of(suffix: &str) -> Option<(usize, i32)> {
    if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((10 * (index + 1), 0));
    }
    let exponent = match suffix {
        "" => 0,
        "n" => -9,
        "u" => -6,
        "m" => -3,
        "k" => 3,
        "M" => 6,
        "G" => 9,
        "T" => 12,
        "P" => 15,
        "E" => 18,
        _ => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
    };
    Some((0, exponent))
}

/// Rounds up, and saturates.
fn times_power_of_ten(value: i128, exponent: i64) -> i128 {
    let power = u32::try_from(exponent.unsigned_abs())
        .ok()
        .and_then(|e| 10i128.checked_pow(e));
    match power {
        _ if value == 0 => 0,
        Some(power) if exponent >= 0 => value.saturating_mul(power),
        Some(power) => (value - 1) / power + 1,
        None if exponent >= 0 => i128::MAX,
        None => 1,
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match parse_millis(text) {
            Some(milli) => Ok(Self {
                text: text.to_owned(),
                milli,
            }),
            None => Err(QuantityError(text.chars().take(64).collect())),
        }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.milli == other.milli
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.milli.cmp(&other.milli)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(QuantityVisitor)
    }
}

/// YAML and JSON may hold a bare number.
struct QuantityVisitor;

impl de::Visitor<'_> for QuantityVisitor {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a size such as 512Mi, or an amount of cpu such as 500m")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "quantity" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_has_its_exact_value() {
        for (text, milli) in [
            ("100m", 100),
            ("+1", 1000),
            ("1.", 1000),
            (".5", 500),
            ("-1.5", -1500),
            ("1e3", 1_000_000),
            ("1E3", 1_000_000),
            ("12e-1", 1200),
            ("1E", 10i128.pow(21)),
            ("2G", 2_000_000_000_000),
            ("0.1Gi", 107_374_182_400),
            ("1Ei", (1 << 60) * 1000),
            ("1n", 1),
            ("1001u", 2),
            ("1e-999", 1),
            ("0e999", 0),
            ("9Ei", MAX_MILLI),
            ("1e999", MAX_MILLI),
        ] {
            assert_eq!(parse_millis(text), Some(milli), "{text}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "", ".", "Gi", "1K", "1GB", "1 Gi", "1.2.3", "1e", "--1", "1e1.5", "１",
        ] {
            assert_eq!(parse_millis(text), None, "{text}");
        }
    }

    #[test]
    fn a_size_in_other_units_is_told_its_own_spelling() {
        let advice = |text: &str| text.parse::<Quantity>().unwrap_err().to_string();
        for (text, size) in [
            ("512mb", "512Mi"),
            ("512MB", "512Mi"),
            ("512 MiB", "512Mi"),
            ("512mi", "512Mi"),
            ("1.5gb", "1.5Gi"),
            ("2g", "2Gi"),
            ("64K", "64Ki"),
        ] {
            assert!(advice(text).ends_with(&format!("; write {size}")), "{text}");
        }
        for text in ["", "mb", "lots", "2 cores", "1.2.3gb", "１gb"] {
            assert!(advice(text).contains("a size such as 512Mi"), "{text}");
        }
    }

    #[test]
    fn spelling_is_kept_and_does_not_count() {
        let quantity: Quantity = "1024Mi".parse().unwrap();
        assert_eq!(quantity, Quantity::from_bytes(1 << 30));
        assert_eq!(quantity.as_str(), "1024Mi");
        assert_eq!(Quantity::from_bytes(1536 << 20).as_str(), "1536Mi");
        assert_eq!("1500m".parse::<Quantity>().unwrap().units(), 2);
    }
}
