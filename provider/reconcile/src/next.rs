//! The order in which a cluster is mended and changed.

use std::borrow::Cow;

use rediskube_model::observed::Observed;
use rediskube_model::record::{Rebalance, Record};
use rediskube_model::step::{Action, Disruption, Step};

use crate::revisions::Revisions;
use crate::takeover::phases as takeover;
use crate::verdict::{Next, Verdict, gather};
use crate::view::View;
use crate::{
    cluster, health, outage, provision, reach, replicated, resize, restore, retire, roll, settings,
    sync, volumes,
};

type Phase = fn(&View) -> Verdict;

/// Each of these is safe on a damaged cluster, so one that must wait does not hold up the others.
const CLUSTER_REPAIRS: &[Phase] = &[
    resize::lower_max_memory,
    provision::write_objects,
    cluster::promote_before_reviving,
    provision::revive,
    settings::write_users,
    cluster::promote_orphans,
    cluster::cover_slots,
    cluster::restore_node_timeout,
    cluster::finish_moves,
    retire::remove_spent,
    cluster::meet,
    cluster::follow,
    roll::restart_laggard,
    sync::end_looping_syncs,
    volumes::grow_claims,
    health::all_members,
    cluster::agree,
];

const REPLICATED_REPAIRS: &[Phase] = &[
    resize::lower_max_memory,
    provision::write_objects,
    provision::revive,
    settings::write_users,
    replicated::promote_orphan,
    replicated::follow,
    replicated::correct_sentinels,
    retire::remove_spent,
    roll::restart_laggard,
    sync::end_looping_syncs,
    volumes::grow_claims,
    health::all_members,
];

/// These start only from a healthy cluster, and each only when those before it are content. So a
/// change that harms one member goes no further.
const CLUSTER_CHANGES: &[Phase] = &[
    settings::note_data_version,
    settings::settle_logins,
    health::all_know_the_members,
    reach::switch,
    reach::announce,
    |view| cluster::rebalance(view, Rebalance::BeforeRestarts),
    settings::note_other_starts,
    resize::await_evictions,
    resize::in_place,
    settings::configure,
    roll::roll,
    |view| cluster::rebalance(view, Rebalance::AfterRestarts),
    cluster::forget_stale,
    retire::await_removal,
    restore::at_create,
    settings::keep_baseline,
    health::all_ready,
    volumes::all_sound,
    reach::await_routes,
    reach::await_names,
];

const REPLICATED_CHANGES: &[Phase] = &[
    replicated::mark_formed,
    settings::note_data_version,
    settings::settle_logins,
    health::all_know_the_members,
    reach::switch,
    reach::note_proxies,
    reach::write_routes,
    settings::note_other_starts,
    resize::await_evictions,
    resize::in_place,
    settings::configure,
    replicated::configure_sentinels,
    roll::roll,
    retire::await_removal,
    replicated::forget_stale,
    restore::at_create,
    settings::keep_baseline,
    health::all_ready,
    volumes::all_sound,
    reach::await_routes,
];

/// What reaches the healthy members while others are away. None of it restarts or moves a member.
const CHANGES_IN_AN_OUTAGE: &[Phase] = &[
    settings::note_data_version,
    settings::settle_logins,
    health::all_know_the_members,
    settings::note_other_starts,
    settings::configure,
    replicated::configure_sentinels,
    outage::write_config_files,
    reach::note_proxies,
    reach::announce,
    reach::write_routes,
    replicated::forget_stale,
    restore::at_create,
    settings::keep_baseline,
    outage::present_members_are_ready,
    outage::present_volumes_are_sound,
    reach::await_routes,
    reach::await_names,
];

/// While original members may lead, nothing is done to them but to let ours copy and take over.
const CLUSTER_TAKEOVER_REPAIRS: &[Phase] = &[
    provision::write_objects,
    provision::revive,
    settings::write_users,
    |view| takeover::when_failovers_are_ours(view, cluster::promote_orphans),
    takeover::remove_own_spent,
    cluster::meet,
    cluster::follow,
    roll::restart_laggard,
    volumes::grow_claims,
    takeover::all_are_well,
    cluster::agree,
];

const REPLICATED_TAKEOVER_REPAIRS: &[Phase] = &[
    provision::write_objects,
    provision::revive,
    settings::write_users,
    |view| takeover::when_failovers_are_ours(view, replicated::promote_orphan),
    replicated::follow,
    takeover::remove_own_spent,
    roll::restart_laggard,
    volumes::grow_claims,
    takeover::all_are_well,
];

const TAKEOVER_CHANGES: &[Phase] = &[
    settings::settle_logins,
    settings::configure,
    takeover::restart_follower,
    settings::keep_baseline,
    takeover::advance,
];

/// What to do now. `cap` only holds back what can be left undone; the caller enforces it.
pub fn next(record: &Record, revisions: &Revisions, observed: &Observed, cap: Disruption) -> Next {
    let view = View::with_revisions(record, Cow::Borrowed(revisions), observed, cap);
    let is_taking_over = record.awaits_handover();
    let gate = is_taking_over.then(|| takeover::gate(&view));
    if let Some(first) = gate.flatten().or_else(|| provision::write_shared(&view)) {
        return first;
    }
    let (repairs, changes) = match (view.is_sharded(), is_taking_over) {
        (true, false) => (CLUSTER_REPAIRS, CLUSTER_CHANGES),
        (false, false) => (REPLICATED_REPAIRS, REPLICATED_CHANGES),
        (true, true) => (CLUSTER_TAKEOVER_REPAIRS, TAKEOVER_CHANGES),
        (false, true) => (REPLICATED_TAKEOVER_REPAIRS, TAKEOVER_CHANGES),
    };
    let changes = match gather(repairs.iter().map(|phase| phase(&view))) {
        None => changes,
        Some(Next::Wait(obstacles)) if outage::can_go_on(&view, &obstacles) => CHANGES_IN_AN_OUTAGE,
        Some(next) => return next,
    };
    let verdict = changes.iter().find_map(|phase| phase(&view));
    (verdict.or_else(|| provision::write_schedule(&view))).unwrap_or(Next::Done)
}

/// What a loop that gives up should still do, so that it leaves no cluster slow to fail over, and
/// no resize for a kubelet to make later.
pub fn parting_steps(record: &Record, observed: &Observed) -> Vec<Step> {
    let view = View::new(record, observed);
    let mut steps = match cluster::restore_node_timeout(&view) {
        Some(Next::Steps(steps)) => steps,
        _ => Vec::new(),
    };
    steps.extend(resize::pending(&view).map(|(it, _)| Step::On(it.member, Action::AbandonResize)));
    steps
}

pub fn disruption_of(step: &Step, observed: &Observed) -> Disruption {
    match step {
        Step::On(_, Action::Move { .. } | Action::Remove | Action::Rebuild) => Disruption::Move,
        Step::On(member, Action::Restart { .. }) if observed.server(*member).is_some() => {
            Disruption::Restart
        }
        Step::On(_, Action::Promote(_)) => Disruption::Failover,
        _ => Disruption::None,
    }
}
