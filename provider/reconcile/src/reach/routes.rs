//! Writes the routes from outside, and waits for them.

use rediskube_model::layout::MemberId;
use rediskube_model::step::Step;

use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Next, Verdict, wait};
use crate::view::View;

/// A cloud may take minutes for a load balancer.
const PENDING_SECONDS: u64 = 600;
/// A gateway may see a route before its Service.
const REFUSED_SECONDS: u64 = 30;
/// For so long a route that has been made again is worth waiting for.
const YOUNG_SECONDS: u64 = 300;

/// After the users, so that no server is exposed before it asks for a password.
pub(crate) fn write_routes(view: &View) -> Verdict {
    (!view.observed.route_drift.is_empty()).then(|| Next::Steps(vec![Step::WriteRoutes]))
}

pub(super) fn obstacle_to(view: &View, target: Option<MemberId>) -> Option<Obstacle> {
    let Some(route) = view.observed.routes.get(&target) else {
        let detail = "a route from outside has yet to be written".into();
        return Some(Obstacle::lasting(
            REFUSED_SECONDS,
            Cause::RouteNotReady { detail },
        ));
    };
    let seconds = if route.is_refused {
        REFUSED_SECONDS
    } else {
        PENDING_SECONDS
    };
    let detail = route.trouble.clone()?;
    Some(Obstacle::lasting(seconds, Cause::RouteNotReady { detail }))
}

/// Only for those that are new. A route that has broken since must not fail every later repair.
pub(crate) fn await_routes(view: &View) -> Verdict {
    let settled = view.record.settled.as_ref();
    let is_new = settled.is_none_or(|it| !it.spec.is_reached_like(view.spec));
    let routes = view.observed.routes.iter();
    let awaited = routes.filter(|(_, route)| is_new || route.age_seconds < YOUNG_SECONDS);
    wait(awaited.filter_map(|(target, _)| obstacle_to(view, *target)))
}

/// Each with the name of the member, or of the cluster, that it should lead to.
pub(crate) fn broken_routes(view: &View) -> Vec<(String, Cause)> {
    let routes = view.observed.routes.iter();
    let broken = routes.filter_map(|(target, route)| {
        let name = target.map_or_else(|| view.spec.name.clone(), |it| view.name(it));
        let detail = route.trouble.clone()?;
        Some((name, Cause::RouteNotReady { detail }))
    });
    broken.collect()
}
