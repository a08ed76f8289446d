//! `data "rediskube_placement"`.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::problem::Problem;
use rediskube_placement::Outcome;
use rediskube_service::preview;

use super::worded;
use crate::typed::{Context, Result, Source};

pub struct Placement;

impl Source for Placement {
    const NAME: &str = "rediskube_placement";
    type Args = ClusterSpec;
    type Outputs = Outcome;

    fn validate(spec: &ClusterSpec) -> Vec<Problem> {
        spec.validate_as_new()
    }

    async fn read(cx: &Context, spec: ClusterSpec) -> Result<Outcome> {
        let placed = preview::placement(cx.scope()?, &spec)
            .await
            .map_err(worded)?;
        Ok(Outcome::new(&spec.name, &placed))
    }
}
