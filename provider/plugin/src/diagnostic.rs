//! Errors and warnings, as Terraform shows them.

use crate::value::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// Terraform folds warnings with one summary into the first, so name the object here.
    pub summary: String,
    /// Lines that are indented are not wrapped.
    pub detail: String,
    /// The attribute at fault; empty for the whole block.
    pub path: Path,
}

impl Diagnostic {
    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            summary: summary.into(),
            detail: detail.into(),
            path: Path::new(),
        }
    }

    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(summary, detail)
        }
    }

    pub fn at<S: Into<String>>(self, path: impl IntoIterator<Item = S>) -> Self {
        Self {
            path: path.into_iter().map(Into::into).collect(),
            ..self
        }
    }
}

/// Why a call failed: one error or more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Errors(pub Vec<Diagnostic>);

impl<E: Into<Diagnostic>> From<E> for Errors {
    fn from(error: E) -> Self {
        Self(vec![error.into()])
    }
}
