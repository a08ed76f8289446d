//! Why a cluster cannot be placed, and what would help.

mod more_nodes;
mod remedies;
mod trial;

use std::fmt;

use rediskube_model::inventory::Inventory;
use rediskube_model::layout::Survive;
use rediskube_model::problem::Problem;

use crate::plan::NoLayout;
use crate::request::Request;
use crate::site::Site;
use crate::solver::Unsolved;
use crate::solver::puzzle::Scope;
use crate::words::path;
use crate::{backup, causes, survey};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub title: String,
    /// The argument most likely at fault, from the resource down.
    pub attribute: Vec<String>,
    /// Paragraphs.
    pub reasons: Vec<String>,
    /// Each was planned, and is enough by itself.
    pub remedies: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// The request itself is faulty.
    Invalid,
    Impossible,
    /// No layout was found, but there may be one.
    SearchLimit,
}

impl RefusalKind {
    pub(crate) fn of(failure: &NoLayout) -> Self {
        match failure {
            NoLayout::Invalid(_) => Self::Invalid,
            NoLayout::Unsolved(Unsolved::LimitReached) => Self::SearchLimit,
            _ => Self::Impossible,
        }
    }
}

impl Refusal {
    /// All but the title.
    pub fn detail(&self) -> String {
        let heading = match self.remedies.len() {
            0 => return self.reasons.join("\n\n"),
            1 => "This is enough:",
            _ => "Any one of these is enough:",
        };
        format!(
            "{}\n\n{heading}\n  - {}",
            self.reasons.join("\n\n"),
            self.remedies.join("\n  - ")
        )
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}", self.title, self.detail())
    }
}

impl std::error::Error for Refusal {}

pub fn explain(inventory: &Inventory, request: &Request, failure: NoLayout) -> Refusal {
    let name = &request.spec.name;
    if let NoLayout::Invalid(problems) = &failure {
        return invalid(name, problems);
    }
    let site = match Site::new(inventory, request) {
        Ok(site) => site,
        Err(problem) => return invalid(name, &[problem]),
    };
    let remedies = remedies::find(&site, request, &failure);
    let mut refusal = Refusal {
        kind: RefusalKind::of(&failure),
        title: String::new(),
        attribute: (remedies.iter().map(|remedy| remedy.attribute.clone()))
            .find(|attribute| !attribute.is_empty())
            .unwrap_or_default(),
        reasons: Vec::new(),
        remedies: remedies.into_iter().map(|remedy| remedy.advice).collect(),
    };
    match failure {
        NoLayout::Invalid(_) => {}
        NoLayout::Unreadable(gap) => {
            refusal.title = format!("The room for {name} cannot be checked");
            refusal.attribute = path(&["capacity_check"]);
            refusal.reasons = vec![format!(
                "To see what is free on each node it must read all pods, but {gap}."
            )];
        }
        NoLayout::Storage(fault) => {
            refusal.title = format!("{name} cannot get its volumes");
            refusal.attribute = path(&["storage", "class"]);
            refusal.reasons = vec![fault];
        }
        NoLayout::Admission(objections) => {
            refusal.title = format!("Namespace {} would not admit {name}", site.spec.namespace);
            refusal.attribute = objections
                .first()
                .map(|it| it.attribute.clone())
                .unwrap_or_default();
            refusal.reasons = objections.into_iter().map(|it| it.reason).collect();
            refusal.reasons.dedup();
        }
        NoLayout::Backup(size) => {
            refusal.title = format!("{name} has no room for its backup pod");
            refusal.attribute = path(&["backup", "resources"]);
            refusal.reasons = vec![backup::lack_of_room(&site, size)];
        }
        NoLayout::Unsolved(unsolved) => no_layout(&site, request, unsolved, &mut refusal),
    }
    refusal
}

fn invalid(name: &str, problems: &[Problem]) -> Refusal {
    Refusal {
        kind: RefusalKind::Invalid,
        title: format!(
            "Cluster {} cannot be planned",
            rediskube_model::names::quoted(name)
        ),
        attribute: problems
            .first()
            .map(|it| it.path.clone())
            .unwrap_or_default(),
        reasons: problems.iter().map(Problem::to_string).collect(),
        remedies: Vec::new(),
    }
}

fn no_layout(site: &Site, request: &Request, unsolved: Unsolved, refusal: &mut Refusal) {
    let name = &site.spec.name;
    let (scope, title) = match site.spread.survive {
        Survive::Zone => (
            Some(Scope::Zone),
            format!("{name} cannot survive the loss of a zone"),
        ),
        Survive::Node => (
            Some(Scope::Node),
            format!("{name} cannot survive the loss of a node"),
        ),
        Survive::BestEffort => (None, format!("{name} does not fit")),
    };
    refusal.title = title;
    if unsolved == Unsolved::LimitReached {
        refusal.title = format!("The search for a layout of {name} reached its limit");
        refusal
            .reasons
            .push("There may be a layout, but seats are too scarce to find it in time.".into());
    } else if trial::Trial::new(site, request).fits_from_scratch() {
        refusal.title = format!("{name} has no room for the intermediate steps");
        refusal.reasons.push(
            "The result would fit, but each present member holds its room until its successor is \
             in sync. Only the seats below are free meanwhile."
                .into(),
        );
    }
    if let Some(cause) = scope.and_then(|scope| causes::in_the_numbers(site, scope)) {
        if !cause.attribute.is_empty() {
            refusal.attribute = cause.attribute;
        }
        refusal.reasons.push(cause.reason);
    }
    refusal.reasons.extend(causes::pins(site, request));
    let spread_over = scope.zip(causes::domains_needed(site));
    let spread_over = spread_over.map_or(String::new(), |(scope, needed)| match scope {
        Scope::Zone => format!(" in {needed} zones or more"),
        Scope::Node => format!(" on {needed} nodes or more"),
    });
    refusal
        .reasons
        .extend(survey::needs_and_offers(site, &spread_over));
    if !request.current.is_empty() {
        refusal
            .reasons
            .push("Present members that can stay where they are need none of these seats.".into());
    }
    if refusal.attribute.is_empty() {
        refusal.attribute = path(&[if site.spec.node_pool.is_some() {
            "node_pool"
        } else {
            "resources"
        }]);
    }
}
