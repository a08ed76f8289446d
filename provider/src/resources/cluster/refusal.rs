//! How a change that cannot be made is turned down.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::problem::Problem;

use crate::typed::{Diagnostic, Failure, Result};

pub fn problem(path: &[&str], message: impl Into<String>) -> Problem {
    Problem {
        path: path.iter().map(|step| (*step).to_owned()).collect(),
        message: message.into(),
    }
}

/// Succeeds when there is no problem.
pub fn refuse(spec: &ClusterSpec, problems: impl IntoIterator<Item = Problem>) -> Result<()> {
    let summary = format!("This change of {} is refused", spec.name);
    let errors: Vec<_> = problems
        .into_iter()
        .map(|problem| Diagnostic::error(&summary, problem.message).at(problem.path))
        .collect();
    if errors.is_empty() {
        Ok(())
    } else {
        Err(Failure(errors))
    }
}
