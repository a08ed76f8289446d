//! `data "rediskube_capacity"`.

use rediskube_model::problem::Problem;
use rediskube_placement::{self as placement, CapacityQuery};

use super::with_live;
use crate::typed::{Context, Result, Source, invalid};

pub struct Capacity;

impl Source for Capacity {
    const NAME: &str = "rediskube_capacity";
    type Args = CapacityQuery;
    type Outputs = placement::Capacity;

    fn validate(query: &CapacityQuery) -> Vec<Problem> {
        query.validate()
    }

    async fn read(cx: &Context, query: CapacityQuery) -> Result<placement::Capacity> {
        let pool = query.node_pool.clone();
        let counted = with_live(
            cx,
            None,
            pool.as_deref().into_iter().collect(),
            None,
            move |cx, inventory, catalog| {
                let (inventory, catalog) = cx.session.ledger.overlay(inventory, catalog);
                placement::capacity(&inventory, &catalog, &query)
            },
        );
        Ok(counted.await?.map_err(invalid)?)
    }
}
