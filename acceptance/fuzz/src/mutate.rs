//! Turns valid samples into inputs that are nearly valid.

use std::ops::Range;

use rand::RngExt;
use rand::rngs::StdRng;

/// At the edges of the integer types, of our own limits and of UTF-8.
const WORDS: &str = "0 1 -1 +1 00 0.1 .5 1e3 1e-400 1e400 1e2147483647 NaN 999 1001 16383 16384 65535 \
    65536 2147483648 4294967295 4294967296 9223372036854775807 -9223372036854775808 \
    18446744073709551615 18446744073709551616 99999999999999999999999999999999999999 8Ei -8Ei 1n \
    null true ~ [] {} é ß İ 😀";
const MARKS: [&str; 27] = [
    "", " ", "\t", "\n", "\r\n", "\0", "\u{a0}", "\u{feff}", "\u{2028}", "\"", "'", "\\", ",", ":",
    "-", ".", "/", "@", "#", "[", "]", "{", "}", "&a ", "*a", "!", "\n---\n",
];

/// A sample with one to four changes, and most often one.
pub fn mutant(corpus: &[&[u8]], rng: &mut StdRng) -> Vec<u8> {
    let mut input = pick(corpus, rng).to_vec();
    for _ in 0..pick(&[1, 1, 1, 2, 2, 4], rng) {
        let (range, replacement) = change(&input, pick(corpus, rng), rng);
        input.splice(range, replacement);
    }
    input
}

/// Changes to whole words and lines keep a document's syntax, and so reach the code behind it.
fn change(input: &[u8], donor: &[u8], rng: &mut StdRng) -> (Range<usize>, Vec<u8>) {
    let at = rng.random_range(0..=input.len());
    let up_to = |length: usize| at..input.len().min(at + length);
    let extreme = pick(&Vec::from_iter(WORDS.split(' ')), rng);
    match rng.random_range(0..12) {
        0 => (up_to(1), vec![rng.random()]),
        1 => {
            let bit = 1 << rng.random_range(0..8);
            (
                up_to(1),
                input[up_to(1)].iter().map(|byte| byte ^ bit).collect(),
            )
        }
        2 => (up_to(rng.random_range(0..2)), pick(&MARKS, rng).into()),
        3 => (up_to(pick(&[1, 2, 8, input.len()], rng)), Vec::new()),
        4 => (
            at..at,
            input[up_to(rng.random_range(1..16))].repeat(pick(&[1, 2, 40], rng)),
        ),
        5 => (at..at, extreme.into()),
        6 | 7 => (run(input, is_word, rng), extreme.into()),
        8 | 9 => (
            run(input, is_word, rng),
            donor[run(donor, is_word, rng)].to_vec(),
        ),
        10 => (run(input, is_in_line, rng), Vec::new()),
        _ => (
            run(input, is_in_line, rng),
            donor[run(donor, is_in_line, rng)].to_vec(),
        ),
    }
}

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric()
}

fn is_in_line(byte: &u8) -> bool {
    *byte != b'\n'
}

/// The first run of such bytes that ends after a random place.
fn run(input: &[u8], belongs: fn(&u8) -> bool, rng: &mut StdRng) -> Range<usize> {
    let from = rng.random_range(0..input.len().max(1));
    let at = from
        + input[from..]
            .iter()
            .take_while(|byte| !belongs(byte))
            .count();
    let before = input[..at].iter().rev().take_while(|byte| belongs(byte));
    let after = input[at..].iter().take_while(|byte| belongs(byte));
    at - before.count()..at + after.count()
}

fn pick<T: Copy>(choices: &[T], rng: &mut StdRng) -> T {
    choices[rng.random_range(0..choices.len())]
}
