//! Seeded mutation tests for parsers. They need neither a nightly compiler nor a coverage build,
//! so they run with all other tests.

mod mutate;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::SeedableRng;
use rand::rngs::StdRng;

/// Makes a short and a long test of each `fn(Fuzz)`. The long one goes on where the short one ends.
#[macro_export]
macro_rules! fuzz_tests {
    ($($target:ident: $inputs:expr),* $(,)?) => {$(
        mod $target {
            #[test]
            fn fuzzed() {
                super::$target($crate::Fuzz(0..$inputs));
            }

            #[test]
            #[ignore = "in the long set: cargo xtask test --ignored"]
            fn fuzzed_at_length() {
                super::$target($crate::Fuzz($inputs..$inputs * 50));
            }
        }
    )*};
}

/// The seeds to try. Each gives one input.
pub struct Fuzz(pub Range<u64>);

impl Fuzz {
    /// `check` asserts what must hold of any input, and returns whether the parser accepted it.
    pub fn bytes(self, corpus: &[impl AsRef<[u8]>], check: impl Fn(&[u8]) -> bool) {
        let corpus: Vec<_> = corpus.iter().map(AsRef::as_ref).collect();
        for sample in &corpus {
            assert!(
                check(sample),
                "a sample is refused: {}",
                sample.escape_ascii()
            );
        }
        let (mut accepted, mut refused) = (0, 0);
        for seed in self.0 {
            let input = mutate::mutant(&corpus, &mut StdRng::seed_from_u64(seed));
            match catch_unwind(AssertUnwindSafe(|| check(&input))) {
                Ok(true) => accepted += usize::from(!corpus.contains(&&input[..])),
                Ok(false) => refused += 1,
                Err(_) => panic!("seed {seed}: b\"{}\"", input.escape_ascii()),
            }
        }
        println!("{accepted} accepted, {refused} refused");
        // Otherwise the inputs stop at the first byte, or never reach an error.
        assert!(accepted * 50 > refused && refused * 50 > accepted);
    }

    pub fn text(self, corpus: &[impl AsRef<[u8]>], check: impl Fn(&str) -> bool) {
        self.bytes(corpus, |bytes| check(&String::from_utf8_lossy(bytes)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "seed ")]
    fn it_finds_an_overflow() {
        Fuzz(0..1000).text(&["1", "20"], |text| {
            let number = text.parse::<u32>();
            number.map(|number| number.strict_add(1)).is_ok()
        });
    }

    #[test]
    #[should_panic(expected = "refused * 50 > accepted")]
    fn a_check_that_refuses_nothing_fails() {
        Fuzz(0..100).text(&["1"], |_| true);
    }
}
