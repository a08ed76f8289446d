//! The text that a float in an array stands for.
//!
//! An array's elements are strings. A server stores one as a float only if it would print that float
//! as the same string, which it does with the Grisu2 algorithm. Rust often picks other last digits.

use std::f64::consts::LOG10_2;
use std::ops::Range;

/// Beyond this a server prints an exponent, and such text is never stored as a float.
const PLAIN: Range<f64> = 1e-8..1e26;
/// Up to this a server prints a whole number exactly.
const MAX_EXACT: f64 = (1u64 << 62) as f64;

pub fn text(number: f64) -> String {
    let size = number.abs();
    if !PLAIN.contains(&size) && size != 0.0 {
        return format!("{number:?}");
    }
    if size.fract() == 0.0 && size <= MAX_EXACT {
        return format!("{number:.1}");
    }
    let (digits, exponent) = grisu2(size);
    let sign = if number < 0.0 { "-" } else { "" };
    let places = exponent.unsigned_abs() as usize;
    if exponent >= 0 {
        return format!("{sign}{digits}{}.0", "0".repeat(places));
    }
    let digits = format!("{digits:0width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    format!("{sign}{whole}.{fraction}")
}

/// Digits and a power of ten that read back as `number`, which must be in `PLAIN`.
fn grisu2(number: f64) -> (u128, i32) {
    // The number and the midpoints to its neighbours, as multiples of two to the `exponent`.
    let exponent = (number.to_bits() >> 52) as i32 - 1023 - 63;
    let middle = number.to_bits() << 11 | 1 << 63;
    let below = if middle == 1 << 63 { 1 << 9 } else { 1 << 10 };
    let (power, factor, point) = scale_for(exponent);
    let scaled = |it: u64| (u128::from(it) * factor + (1 << 63)) >> 64;
    let high = scaled(middle + (1 << 10)) - 1;
    let (mut slack, mut excess) = (high - scaled(middle - below) - 1, high - scaled(middle));

    // Take digits of the upper bound until the rest is within the slack.
    let (mut digits, mut rest, mut place) = (0, high, 10);
    let mut unit = 10u128.pow(10) << point;
    while rest > slack {
        if place > 0 {
            unit /= 10;
        } else {
            (rest, slack, excess) = (rest * 10, slack * 10, excess * 10);
        }
        place -= 1;
        (digits, rest) = (digits * 10 + rest / unit, rest % unit);
    }
    // Then go down while that comes closer to the number.
    while rest + unit <= slack && 2 * rest + unit < 2 * excess {
        (digits, rest) = (digits - 1, rest + unit);
    }
    (digits, place - power)
}

/// A power of ten, its first 64 bits, and how many bits of a product with it follow the point.
/// Servers have every eighth power, and take the first that fits from an estimate on.
fn scale_for(exponent: i32) -> (i32, u128, i32) {
    let estimate = (f64::from(-exponent - 87) * LOG10_2) as i32;
    let mut power = (estimate - 4).div_euclid(8) * 8 + 4;
    loop {
        let five = 5u128.pow(power.unsigned_abs());
        let (wide, twos) = match power {
            0.. => (five << 64, power - 64),
            _ => ((1 << 127) / five, power - 127),
        };
        let dropped = 64 - wide.leading_zeros() as i32;
        let point = -(exponent + twos + dropped + 64);
        if point <= 60 {
            return (power, ((wide << 1 >> dropped) + 1) >> 1, point);
        }
        power += 8;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_prints_as_redis_8_8_does() {
        let stored = "0.0 -0.0 3.0 -3.5 0.0009765625 1152921504606846976.0 18446744073709552000.0 \
            -2703796084290.4062 10735234277369880000000.0";
        for expected in stored.split(' ') {
            assert_eq!(text(expected.parse().unwrap()), expected);
        }
    }

    #[test]
    fn the_text_reads_back_as_the_same_number_at_any_size() {
        for exponent in 0..2047u64 {
            for fraction in [0, 1, 0x5_5555_5555_5555, (1 << 52) - 1] {
                let number = f64::from_bits(exponent << 52 | fraction);
                assert_eq!(text(number).parse(), Ok(number));
            }
        }
    }
}
