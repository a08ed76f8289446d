//! Sorts the test harness's arguments into those that select tests and those that say how to run one.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};

const WITH_VALUE: [&str; 4] = ["--skip", "--test-threads", "--color", "--format"];

#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    pub selection: Vec<String>,
    pub for_each_test: Vec<String>,
    pub runs_ignored: bool,
    pub only_lists: bool,
    /// Tests write to the terminal, and not to their logs.
    pub is_uncaptured: bool,
    /// The log of a test that passes is printed too.
    pub shows_output: bool,
    pub threads: Option<usize>,
}

impl Arguments {
    pub fn parse(words: &[&str]) -> Result<Self> {
        let threads = std::env::var("RUST_TEST_THREADS").ok();
        Self::parse_with(words, threads.as_deref())
    }

    fn parse_with<'a>(words: &[&'a str], mut threads: Option<&'a str>) -> Result<Self> {
        let (mut parsed, mut words) = (Self::default(), words.iter().copied());
        while let Some(word) = words.next() {
            let (name, value) = match word.split_once('=') {
                Some(option) if word.starts_with("--") => option,
                _ if WITH_VALUE.contains(&word) => {
                    let value = words.next();
                    (
                        word,
                        value.with_context(|| format!("{word} needs a value"))?,
                    )
                }
                _ => (word, ""),
            };
            let whole = match value {
                "" => word.to_owned(),
                _ => format!("{name}={value}"),
            };
            match name {
                "--" => {}
                "--list" => parsed.only_lists = true,
                "--nocapture" | "--no-capture" => parsed.is_uncaptured = true,
                "--show-output" => parsed.shows_output = true,
                "--test-threads" => threads = Some(value),
                "--ignored" | "--include-ignored" => {
                    parsed.runs_ignored = true;
                    parsed.selection.push(whole);
                }
                "--skip" | "--exact" => parsed.selection.push(whole),
                _ if name.starts_with('-') => parsed.for_each_test.push(whole),
                _ => parsed.selection.push(whole),
            }
        }
        if let Some(text) = threads {
            let number = text.parse::<NonZeroUsize>();
            let number = number.with_context(|| format!("{text:?} is not a number of tests"))?;
            parsed.threads = Some(number.get());
        }
        Ok(parsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_of_an_option_is_no_filter() {
        let line = "drift --skip tofu --ignored --color never --nocapture --test-threads 2";
        let words: Vec<_> = line.split(' ').collect();
        let expected = Arguments {
            selection: ["drift", "--skip=tofu", "--ignored"].map(Into::into).into(),
            for_each_test: vec!["--color=never".into()],
            runs_ignored: true,
            is_uncaptured: true,
            threads: Some(2),
            ..Arguments::default()
        };
        assert_eq!(Arguments::parse_with(&words, Some("5")).unwrap(), expected);
    }

    #[test]
    fn what_would_run_nothing_is_refused() {
        assert!(Arguments::parse_with(&["--skip"], None).is_err());
        assert!(Arguments::parse_with(&["--test-threads=0"], None).is_err());
        assert!(Arguments::parse_with(&[], Some("many")).is_err());
    }
}
