//! Finds a safe layout, or says what to change.
//!
//! `site` decides which nodes would take a member, `roster` who the members are, and `compile`
//! turns both into numbers for the `solver`. `plan` tries the levels of safety from the strongest
//! down, and `refusal` words a failure. `check` judges a layout without using any of them.

mod admission;
mod backup;
mod booking;
mod capacity;
mod causes;
mod check;
mod compile;
mod outcome;
mod picture;
mod placement;
mod plan;
mod pod_size;
mod refusal;
mod request;
mod restart;
mod room;
mod roster;
mod site;
mod solver;
mod survey;
mod words;

use rediskube_model::inventory::Inventory;

pub use booking::Booking;
pub use capacity::{Capacity, CapacityQuery, NodeCapacity, ZoneCapacity, capacity};
pub use check::{check, survives};
pub use outcome::Outcome;
pub use picture::picture;
pub use placement::Placement;
pub use refusal::{Refusal, RefusalKind};
pub use request::{Current, Request, Standing};
pub use restart::{misplaced, why_unschedulable};
pub use site::topology_key;

/// The safest layout that the request allows. The same input gives the same answer.
pub fn place(inventory: &Inventory, request: &Request) -> Result<Placement, Refusal> {
    plan::plan(inventory, request, plan::Effort::Full)
        .map_err(|failure| refusal::explain(inventory, request, failure))
}

/// The same answer as [`place`], without the cost of wording a refusal and proving its remedies.
pub fn attempt(inventory: &Inventory, request: &Request) -> Result<Placement, RefusalKind> {
    plan::plan(inventory, request, plan::Effort::Full).map_err(|failure| RefusalKind::of(&failure))
}
