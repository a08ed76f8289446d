//! `data "rediskube_capacity"`.

use rediskube_model::problem::Problem;
use rediskube_placement::{self as placement, CapacityQuery};
use rediskube_service::preview;

use super::worded;
use crate::typed::{Context, Result, Source};

pub struct Capacity;

impl Source for Capacity {
    const NAME: &str = "rediskube_capacity";
    type Args = CapacityQuery;
    type Outputs = placement::Capacity;

    fn validate(query: &CapacityQuery) -> Vec<Problem> {
        query.validate()
    }

    async fn read(cx: &Context, query: CapacityQuery) -> Result<placement::Capacity> {
        Ok(preview::capacity(cx.scope()?, &query)
            .await
            .map_err(worded)?)
    }
}
