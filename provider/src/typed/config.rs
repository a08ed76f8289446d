//! A block as the user wrote it, decoded as far as it is known.

use rediskube_model::problem::Problem;
use rediskube_plugin::{Attributes, Diagnostic, Errors, Value};
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use super::Result;

pub struct Config<A> {
    written: Value,
    /// `None` while a required argument is unknown.
    decoded: Option<A>,
}

impl<A: DeserializeOwned> Config<A> {
    /// `written` holds arguments only. Null means absent, so that serde's defaults apply.
    pub(super) fn decode(attributes: &Attributes, written: Value) -> Result<Self> {
        let decoded = match serde_path_to_error::deserialize(written.to_json()) {
            Ok(args) => Some(args),
            Err(error) => {
                let problem = problem(attributes, &error);
                let is_near_unknown = |unknown: &Vec<String>| unknown.starts_with(&problem.path);
                // What is missing may be only unknown, and a list's positions shift without it.
                let is_in_list = error
                    .path()
                    .iter()
                    .any(|step| matches!(step, Segment::Seq { .. }));
                if written
                    .unknown_paths()
                    .iter()
                    .any(|path| is_in_list || is_near_unknown(path))
                {
                    None
                } else {
                    return Err(invalid(problem).into());
                }
            }
        };
        Ok(Self { written, decoded })
    }

    pub(super) fn validated(self, validate: impl FnOnce(&A) -> Vec<Problem>) -> Result<Self> {
        match self.known().map(validate) {
            Some(problems) if !problems.is_empty() => {
                Err(Errors(problems.into_iter().map(invalid).collect()))
            }
            _ => Ok(self),
        }
    }

    /// The arguments, when all of them are known.
    pub fn known(&self) -> Option<&A> {
        self.decoded.as_ref().filter(|_| self.written.is_known())
    }

    /// The arguments, when those named are known. Any other may hold its default in place of an
    /// unknown, and none has been validated.
    pub fn known_for(&self, arguments: &[&str]) -> Option<&A> {
        let are_known = arguments
            .iter()
            .all(|path| path.split('.').fold(&self.written, Value::get).is_known());
        self.decoded.as_ref().filter(|_| are_known)
    }

    /// The paths that are known only after apply, such as `resources.memory`.
    pub fn unknown(&self) -> Vec<String> {
        self.written
            .unknown_paths()
            .iter()
            .map(|path| path.join("."))
            .collect()
    }

    pub(super) fn into_known(self) -> Result<A> {
        let unknown = self.unknown();
        self.decoded.filter(|_| unknown.is_empty()).ok_or_else(|| {
            Diagnostic::error(
                "Arguments are still unknown",
                format!("Not known: {}.", unknown.join(", ")),
            )
            .into()
        })
    }
}

/// An error that points at the attribute.
pub fn invalid(problem: Problem) -> Diagnostic {
    let summary = match problem.path.as_slice() {
        [] => "Invalid arguments".to_owned(),
        path => format!("Invalid {}", path.join(".")),
    };
    Diagnostic::error(summary, problem.message).at(problem.path)
}

fn problem(
    attributes: &Attributes,
    error: &serde_path_to_error::Error<serde_json::Error>,
) -> Problem {
    let step = |segment: &Segment| match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } => Some(key.clone()),
        Segment::Enum { .. } | Segment::Unknown => None,
    };
    let path: Vec<_> = error.path().iter().map_while(step).collect();
    let message = if is_sensitive(attributes, &path) {
        "this value is not valid; it is sensitive, so the reason is not shown".to_owned()
    } else {
        in_terraforms_words(&error.inner().to_string())
    };
    Problem { path, message }
}

fn is_sensitive(attributes: &Attributes, path: &[String]) -> bool {
    let Some((step, rest)) = path.split_first() else {
        return false;
    };
    match attributes.get(step) {
        Some(found) => {
            found.sensitive
                || found
                    .ty
                    .nested()
                    .is_some_and(|inner| is_sensitive(inner, rest))
        }
        // A position in a list, or a key in a map.
        None => is_sensitive(attributes, rest),
    }
}

fn in_terraforms_words(message: &str) -> String {
    [
        ("unknown variant", "unknown value"),
        ("missing field", "missing argument"),
        (
            "expected u32",
            "expected a whole number from 0 to 4294967295",
        ),
        ("expected u64", "expected a whole number from 0"),
        ("expected i64", "expected a whole number"),
    ]
    .iter()
    .fold(message.to_owned(), |message, (rust, plain)| {
        message.replace(rust, plain)
    })
}
