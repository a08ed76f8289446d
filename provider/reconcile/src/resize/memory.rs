//! Keeps a shard's data within the smallest memory limit among its members, whether they are
//! resized or restarted. A replica holds whatever its primary does, and any member may come to lead.

use std::collections::BTreeSet;

use rediskube_model::config::Config;
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::memory::{evicts, evicts_any_key, limit, needed_for};
use rediskube_model::observed::Server;
use rediskube_model::record::Rebalance;
use rediskube_model::step::Action;

use super::sizes::is_resizable;
use crate::obstacle::{Cause, Obstacle};
use crate::settings::settings_to_set;
use crate::verdict::{Verdict, steps, wait};
use crate::view::View;

/// The first of a shrink. It does not wait for a healthy cluster, since a member that starts with the
/// new limit can become healthy only once its primary's data fits.
pub(crate) fn lower_max_memory(view: &View) -> Verdict {
    let awaits_slots =
        view.record.rebalance == Some(Rebalance::BeforeRestarts) || !view.record.moving.is_empty();
    let mut servers = in_shrinking_shards(view)
        .filter(|_| !awaits_slots)
        .peekable();
    servers.peek()?;
    let wanted = view.record.target.server_config();
    let most = limit(&wanted, "maxmemory")?;
    // Otherwise a server would drop keys unasked, or refuse writes until someone deletes some.
    let may_lower = |member: MemberId| {
        let data_bytes = member.shard().and_then(|shard| view.data_bytes(shard));
        may_evict(view, &wanted)
            || data_bytes.is_some_and(|bytes| needed_for(bytes, &wanted) <= most)
    };
    let too_large = servers
        .filter(|(member, server)| allows_more_than(server, most) && may_lower(*member))
        .map(|(member, _)| (member, Action::Tune(lowering(&wanted))));
    steps(too_large)
}

/// No limit falls until the data fits.
pub(crate) fn await_evictions(view: &View) -> Verdict {
    let mut servers = in_shrinking_shards(view).peekable();
    servers.peek()?;
    let target = &view.record.target;
    let (most, fitting) = (target.max_memory(), target.fitting_data_bytes());
    let wanted = target.server_config();
    let has_most = limit(&wanted, "maxmemory").is_some();
    let too_full = servers.filter(|(_, server)| {
        server.data_bytes > fitting || (has_most && allows_more_than(server, most))
    });
    wait(too_full.map(|(member, server)| {
        let cause = Cause::DataTooLarge {
            member: view.name(member),
            data_bytes: server.data_bytes,
            max_bytes: most,
        };
        Obstacle::lasting(if may_evict(view, &wanted) { 120 } else { 5 }, cause)
    }))
}

/// The buffers' limits and the config file follow before a limit falls in place, since a container
/// that starts again reads that file.
pub(super) fn configure_shrinking(view: &View) -> Verdict {
    let shrinking = view
        .data_servers()
        .filter(|(seat, _)| view.shrinks(seat) && is_resizable(view, seat));
    let changes = shrinking
        .filter_map(|(seat, server)| Some((seat.member, settings_to_set(view, seat, server)?)));
    let first = changes.min_by_key(|(member, _)| view.leads(*member));
    steps(first.map(|(member, settings)| (member, Action::Configure(settings))))
}

/// Evictions leave memory fragmented. The kubelet would lower the limit to just above it, and the
/// next fork would be killed.
pub(super) fn still_in_use(view: &View, seat: &Seat) -> Option<Cause> {
    let server = view.server(seat.member).filter(|_| view.shrinks(seat))?;
    let max_bytes = view.record.target.fitting_resident_bytes();
    (server.resident_bytes > max_bytes).then(|| Cause::MemoryInUse {
        member: view.name(seat.member),
        resident_bytes: server.resident_bytes,
        max_bytes,
    })
}

fn in_shrinking_shards<'a>(view: &'a View) -> impl Iterator<Item = (MemberId, &'a Server)> {
    let shrinking = view.seats().filter(|(seat, _)| view.shrinks(seat));
    let shards: BTreeSet<u32> = (shrinking.filter_map(|(seat, _)| seat.member.shard())).collect();
    let members = shards.into_iter().flat_map(|shard| view.shard(shard));
    members
        .filter(|(member, _)| !member.is_original())
        .filter_map(|(member, state)| Some((member, state.server()?)))
}

fn may_evict(view: &View, wanted: &Config) -> bool {
    evicts_any_key(wanted) || (view.spec.accept_data_loss && evicts(wanted))
}

fn allows_more_than(server: &Server, bytes: u64) -> bool {
    limit(&server.config, "maxmemory").is_none_or(|live| live > bytes)
}

/// The backlog counts against `maxmemory`, so it would push out keys if it came last. The replicas'
/// buffers keep their size for now, since every eviction passes through them.
fn lowering(wanted: &Config) -> Vec<(String, String)> {
    let keys = ["maxmemory-policy", "repl-backlog-size", "maxmemory"].into_iter();
    keys.filter_map(|key| Some((key.to_owned(), wanted.get(key)?.clone())))
        .collect()
}
