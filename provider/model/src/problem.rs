//! What validation reports.

use std::fmt;

/// One fault in a spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// From the resource down: attribute names, list positions and map keys.
    pub path: Vec<String>,
    pub message: String,
}

impl Problem {
    pub fn new(path: &[&str], message: impl Into<String>) -> Self {
        Self {
            path: path.iter().map(|step| (*step).to_owned()).collect(),
            message: message.into(),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.join("."), self.message)
    }
}

/// Collects every fault, so that one run shows them all.
#[derive(Debug, Default)]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn add(&mut self, path: &[&str], message: impl Into<String>) {
        self.0.push(Problem::new(path, message));
    }

    pub fn check(&mut self, path: &[&str], verdict: Result<(), String>) {
        if let Err(message) = verdict {
            self.add(path, message);
        }
    }

    pub fn into_vec(self) -> Vec<Problem> {
        self.0
    }
}
