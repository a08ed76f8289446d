//! Changes the names to which the members of a Redis Cluster send clients.
//!
//! The record goes a step at a time. Each step is in every pod's files, on every server and in every
//! table before the next, so that no client is ever sent to a name that leads nowhere.

use rediskube_model::cluster::{ClusterSpec, External, ExternalType, Mode};
use rediskube_model::layout::{MemberId, Role};
use rediskube_model::observed::{Reach, Server};
use rediskube_model::record::{Announcing, Naming, Record};
use rediskube_model::step::Action;

use super::routes::{obstacle_to, write_routes};
use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Verdict, amend, steps, wait};
use crate::view::View;

/// A gateway may accept a route some seconds before it serves it.
const GATEWAY_SECONDS: u64 = 4;

pub(crate) fn announce(view: &View) -> Verdict {
    if !view.is_sharded() {
        return None;
    }
    let changes = (view.observed.servers()).map(|(member, it)| (member, to_set(view, member, it)));
    let changes = changes.filter(|(_, settings)| !settings.is_empty());
    steps(changes.map(|(member, settings)| (member, Action::Tune(settings))))
        .or_else(|| wait(unheard_name(view)))
        .or_else(|| advance(view))
}

/// The settings in which this server differs from the record, the name first.
pub(super) fn to_set(view: &View, member: MemberId, server: &Server) -> Vec<(String, String)> {
    let stored = view.record.announcing.as_ref();
    let Some((announcing, host)) = stored.zip(view.record.announced_host(member)) else {
        return Vec::new();
    };
    let wanted = [
        (Reach::HOSTNAME, host),
        (
            Reach::ENDPOINT_TYPE,
            announcing.naming.endpoint_type().into(),
        ),
    ];
    let live = &server.reach.settings;
    (wanted.into_iter())
        .filter(|(key, value)| live.get(*key).is_some_and(|it| it != value))
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}

fn unheard_name(view: &View) -> Option<Obstacle> {
    let named = view.observed.servers().filter_map(|(member, server)| {
        let host = view
            .record
            .announced_host(member)
            .filter(|it| !it.is_empty())?;
        Some((&server.table.myself.id, host))
    });
    let named = Vec::from_iter(named);
    let (member, _) = view.observed.servers().find(|(_, server)| {
        let lacks = |(id, host): &(&String, String)| server.reach.names.get(*id) != Some(host);
        named.iter().any(lacks)
    })?;
    let member = view.name(member);
    Some(Obstacle::lasting(120, Cause::TablesDisagree { member }))
}

fn goal(spec: &ClusterSpec) -> Naming {
    match spec.tls.is_some() || spec.external.is_some() {
        true => Naming::Preferred,
        false => Naming::Addresses,
    }
}

fn is_wanted(spec: &ClusterSpec, old: &External) -> bool {
    spec.external.as_ref().is_some_and(|it| it.leads_like(old))
}

/// Whether every member has yet to announce something else. One that is away would miss that.
pub(crate) fn changes_names(record: &Record) -> bool {
    let (now, spec) = (record.announcing_or_implied(), record.spec());
    let has_its_way_in = match &now.external {
        Some(old) => is_wanted(spec, old) && !now.routed.is_empty(),
        None => spec.external.is_none(),
    };
    spec.mode == Mode::Cluster && (now.naming != goal(spec) || !has_its_way_in)
}

/// No route is written before the record has the target's `external`, so a route that cannot be
/// written never keeps its own removal waiting.
fn advance(view: &View) -> Verdict {
    let (now, spec) = (view.record.announcing_or_implied(), view.spec);
    let mut next = now.clone();
    if now.naming == Naming::Preferred && goal(spec) == Naming::Addresses {
        next.naming = Naming::Known;
    } else if now.naming == Naming::Known && goal(spec) == Naming::Addresses {
        next.naming = Naming::Addresses;
        next.routed.clear();
    } else if now
        .external
        .as_ref()
        .is_some_and(|old| !is_wanted(spec, old))
    {
        // The routes go only once nobody announces them.
        next.external = now.external.clone().filter(|_| !now.routed.is_empty());
        next.routed.clear();
    } else if now.external != spec.external {
        next.external.clone_from(&spec.external);
    } else if let Some(verdict) = write_routes(view).or_else(|| route_new_members(view, &now)) {
        return Some(verdict);
    } else if now.naming < goal(spec) {
        next.naming = match now.naming {
            Naming::Addresses => Naming::Known,
            Naming::Known | Naming::Preferred => Naming::Preferred,
        };
    }
    (next != now).then(|| amend(view, |record| record.announcing = Some(next)))?
}

/// The first members go together. A later one holds up only the changes that could make it a primary.
fn route_new_members(view: &View, now: &Announcing) -> Verdict {
    let (record, is_first) = (view.record, now.routed.is_empty());
    let (usable, waiting): (Vec<_>, Vec<_>) =
        (record.unrouted().into_iter()).partition(|it| not_usable(view, Some(*it)).is_none());
    let may_lead = |member: &&MemberId| {
        let mut shard = member
            .shard()
            .into_iter()
            .flat_map(|it| record.layout.shard(it));
        record.rebalance.is_some()
            || shard.any(|seat| {
                view.is_outdated(seat) || (seat.member == **member && seat.role == Role::Primary)
            })
    };
    let needed = waiting.iter().filter(|it| is_first || may_lead(it));
    // Clients must have a way in before the members send them outside.
    let has_clients = now.external.is_some() && record.settled.is_some();
    let needed = (needed.copied().map(Some)).chain((is_first && has_clients).then_some(None));
    wait(needed.filter_map(|it| not_usable(view, it))).or_else(|| {
        let mut next = now.clone();
        next.routed
            .retain(|it| record.seats().any(|seat| seat.member == *it));
        next.routed.extend(usable);
        (next != *now).then(|| amend(view, |record| record.announcing = Some(next)))?
    })
}

/// For the members that held nothing up, if only time is missing.
pub(crate) fn await_names(view: &View) -> Verdict {
    let unrouted = view.record.unrouted().into_iter().map(Some);
    let ready = unrouted.filter(|it| obstacle_to(view, *it).is_none());
    wait(ready.filter_map(|it| not_usable(view, it)))
}

pub(super) fn not_usable(view: &View, target: Option<MemberId>) -> Option<Obstacle> {
    let external = view.record.exposure()?;
    obstacle_to(view, target).or_else(|| {
        // A new cluster has no client that a missing name could fail.
        let needs_dns =
            external.kind == ExternalType::LoadBalancer && view.record.settled.is_some();
        let route = view.observed.routes.get(&target)?;
        if external.kind == ExternalType::TlsRoute && route.steady_seconds < GATEWAY_SECONDS {
            let detail = "the gateway is taking up its new routes".into();
            return Some(Obstacle::passing(Cause::RouteNotReady { detail }));
        }
        let is_early = needs_dns && route.steady_seconds < external.dns_delay_seconds.into();
        let host = external
            .host(&view.spec.name, target)
            .filter(|_| is_early)?;
        Some(Obstacle::passing(Cause::AwaitingDns { host }))
    })
}

/// What a record with the target `spec` starts from. Pods that gain or lose their certificate must
/// not decide by it what they announce.
pub(crate) fn announcing_after(record: &Record, spec: &ClusterSpec) -> Option<Announcing> {
    let changes_tls = spec.mode == Mode::Cluster
        && spec.tls.is_some() != record.spec().tls.is_some()
        && record.stage().is_created();
    let mut announcing = record.announcing.clone();
    announcing = announcing.or_else(|| changes_tls.then(|| record.announcing_or_implied()));
    // A new member may get the name of one that has gone, and a route of its own.
    if let Some(announcing) = &mut announcing {
        (announcing.routed).retain(|member| record.seats().any(|seat| seat.member == *member));
    }
    announcing
}

/// For a record that was made from the StatefulSets. Without it, the routes would pass for left over.
pub(crate) fn announcing_of_servers(view: &View) -> Option<Announcing> {
    let external = view.spec.external.clone().filter(|_| view.is_sharded())?;
    let setting = |member, key| view.server(member)?.reach.settings.get(key).cloned();
    let is_routed = |member: &MemberId| {
        let host = external.host(&view.spec.name, Some(*member));
        setting(*member, Reach::HOSTNAME).is_none_or(|live| Some(live) == host)
    };
    let members = || view.record.seats().map(|seat| seat.member);
    let prefers_addresses = |it| setting(it, Reach::ENDPOINT_TYPE).as_deref() == Some("ip");
    Some(Announcing {
        naming: match members().any(prefers_addresses) {
            true => Naming::Known,
            false => Naming::Preferred,
        },
        routed: members().filter(is_routed).collect(),
        external: Some(external.clone()),
    })
}
