//! Checks `config` at plan against the server that is to run it.

use super::Cluster;
use super::errors::unsafe_change;
use crate::typed::{Change, Context, Diagnostic, Result};

pub fn check(cx: &Context, change: &Change<'_, Cluster>) -> Result<()> {
    let arguments = ["name", "config", "engine", "version", "image"];
    let Some(spec) = change.config.known_for(&arguments) else {
        return Ok(());
    };
    let review = spec.review_config(change.prior.map(|prior| &prior.args));
    for warning in review.warnings {
        let summary = format!("Check {} of {}", warning.path.join("."), spec.name);
        cx.warn(Diagnostic::warning(summary, warning.message).at(warning.path));
    }
    match review.refusals.is_empty() {
        true => Ok(()),
        false => Err(unsafe_change(&spec.name, review.refusals)),
    }
}
