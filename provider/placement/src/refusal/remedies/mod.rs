//! Changes that might help. Each is offered only after it has been planned and has worked.

mod blocks;
mod numbers;
mod volumes;

use rediskube_model::cluster::CapacityCheck;
use rediskube_model::layout::{Survive, Survives};

use super::more_nodes;
use super::trial::Trial;
use crate::admission::Fix;
use crate::plan::NoLayout;
use crate::request::Request;
use crate::site::Site;
use crate::words::path;

/// Of each kind of change, so that the refusal comes soon and fits on a screen.
const MOST_TRIED: usize = 3;

pub struct Remedy {
    /// Empty when the change is to the nodes or the namespace.
    pub attribute: Vec<String>,
    pub advice: String,
}

pub fn find(site: &Site, request: &Request, failure: &NoLayout) -> Vec<Remedy> {
    let mut search = Search {
        site,
        base: Trial::new(site, request),
        found: Vec::new(),
    };
    match failure {
        NoLayout::Invalid(_) => {}
        NoLayout::Unreadable(_) => search.unchecked("set capacity_check = \"warn\""),
        NoLayout::Storage(_) => search.storage(),
        NoLayout::Admission(objections) => {
            search.admission(objections);
            if objections
                .iter()
                .all(|it| matches!(it.fix, Fix::RaiseQuota { .. }))
            {
                search.sizes();
            }
        }
        NoLayout::Backup(_) => {
            search.sizes();
            search.blocks();
            search.crowding();
            search.found.extend(more_nodes::find(site, &search.base));
            search.unchecked("if nodes will be added on demand, set capacity_check = \"warn\"");
        }
        NoLayout::Unsolved(_) => {
            search.counts();
            search.sizes();
            search.blocks();
            search.claims();
            if site.supply.is_limited() {
                search.storage();
            }
            search.crowding();
            search.found.extend(more_nodes::find(site, &search.base));
            search.demand();
            search.unchecked("if nodes will be added on demand, set capacity_check = \"warn\"");
        }
    }
    search.found
}

struct Search<'a> {
    site: &'a Site<'a>,
    base: Trial<'a>,
    found: Vec<Remedy>,
}

impl<'a> Search<'a> {
    fn offer(
        &mut self,
        attribute: &[&str],
        advice: String,
        change: impl FnOnce(&mut Trial<'a>),
    ) -> bool {
        let works = self.base.with(change).proves().is_some();
        let attribute = path(attribute);
        self.found
            .extend(works.then_some(Remedy { attribute, advice }));
        works
    }

    fn demand(&mut self) {
        let spread = &self.site.spread;
        if spread.survive == Survive::BestEffort {
            return;
        }
        let relaxed = self.base.with(|trial| match trial.spread() {
            Some(spread) => spread.survive = Survive::BestEffort,
            None => trial.spec.survive = Some(Survive::BestEffort),
        });
        let (attribute, place) = match &self.site.spec.zone_spread {
            Some(name) => ("zone_spread", format!(" on spread {name:?}")),
            None => ("survive", String::new()),
        };
        let advice = match relaxed.proves() {
            None => return,
            Some(Survives::Nothing) => {
                format!("set survive = \"best_effort\"{place}, and survive nothing")
            }
            Some(_) => format!("set survive = \"node\"{place}"),
        };
        let attribute = path(&[attribute]);
        self.found.push(Remedy { attribute, advice });
    }

    fn unchecked(&mut self, advice: &str) {
        self.offer(&["capacity_check"], advice.into(), |it| {
            it.spec.capacity_check = CapacityCheck::Warn
        });
    }
}
