//! What a round's applies said.

use rediskube_acceptance::{Outcome, Root};

/// In the provider's log, before each activity of its loop.
const ACTIVITY: &str = "default/soak: ";

pub fn logged(root: &Root) -> Root {
    root.with_env("TF_LOG_PROVIDER", "info")
}

pub fn activities(output: &str) -> impl Iterator<Item = &str> {
    let log = output.lines().filter(|line| line.contains("[INFO]"));
    log.filter_map(|line| line.split_once(ACTIVITY)?.1.split(": @module").next())
}

#[derive(Default)]
pub struct Applies(Vec<Outcome>);

impl Applies {
    /// Returns whether it succeeded.
    pub fn add(&mut self, apply: Outcome) -> bool {
        self.0.push(apply.clone());
        for bug in ["Provider produced", "panicked", "Plugin did not respond"] {
            apply.never_says(bug);
        }
        apply.code == 0
    }

    /// What a user sees, who has no log.
    pub fn report(&self) -> String {
        let streams = self
            .0
            .iter()
            .flat_map(|apply| [&apply.stdout, &apply.stderr]);
        let lines = streams.flat_map(|stream| stream.lines());
        lines
            .filter(|line| !is_logged(line))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The start of each error.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|apply| {
            let (_, error) = apply.stderr.split_once("\nError: ")?;
            let mut paragraphs = error
                .split("\n\n")
                .filter(|text| !text.starts_with("  with "));
            let words = paragraphs.nth(1).unwrap_or(error).split_whitespace();
            Some(format!(
                "apply failed: {}",
                words.take(30).collect::<Vec<_>>().join(" ")
            ))
        })
    }

    pub fn print(&self) {
        for apply in &self.0 {
            println!("--- an apply that exited with {}", apply.code);
            for line in apply
                .stderr
                .lines()
                .filter(|line| !is_logged(line) || line.contains(ACTIVITY))
            {
                println!("{}", line.split(": @module").next().unwrap_or(line));
            }
            println!(
                "{}",
                apply
                    .stdout
                    .find("Warning: ")
                    .map_or("", |start| &apply.stdout[start..])
            );
        }
    }
}

fn is_logged(line: &str) -> bool {
    ["[INFO]", "[WARN]", "[ERROR]"]
        .iter()
        .any(|level| line.contains(level))
}
