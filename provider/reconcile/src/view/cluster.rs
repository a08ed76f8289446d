//! Who leads each shard of a Redis Cluster.

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Entry, Server};

use super::View;
use crate::member::holds_nothing;

/// The primary that has the shard's slots. A shard with none yet is led by its home primary, unless
/// another member has its keys, or is being sent some.
pub(super) fn leader(view: &View, shard: u32) -> Option<MemberId> {
    let servers = || {
        view.shard(shard)
            .filter_map(|(member, state)| Some((member, state.server()?)))
    };
    let primaries = || servers().filter(|(_, server)| server.table.myself.follows.is_none());
    let owners = primaries().filter(|(_, server)| !server.table.myself.slots.is_empty());
    if let Some((owner, _)) = owners.max_by_key(|(_, server)| server.table.myself.epoch) {
        return Some(owner);
    }
    let has_data = |server: &Server| {
        server.keys > 0 || lost_primary(view, server).is_some_and(|lost| !lost.slots.is_empty())
    };
    let has_orphan =
        servers().any(|(_, server)| lost_primary(view, server).is_some() && has_data(server));
    let may_be_elsewhere = !view.is_led(shard)
        && view.shard(shard).any(|(member, state)| {
            state.server().is_none() && !(view.record.is_retiring(member) && holds_nothing(state))
        });
    if has_orphan || may_be_elsewhere {
        return None;
    }
    let is_followed =
        |id: &String| servers().any(|(_, server)| server.table.myself.follows.as_ref() == Some(id));
    let home = view.record.layout.home_primary(shard);
    let rank = |(member, server): &(MemberId, &Server)| {
        (
            server.keys,
            !server.table.open.is_empty(),
            Some(*member) == home,
            is_followed(&server.table.myself.id),
        )
    };
    primaries().max_by_key(rank).map(|(member, _)| member)
}

/// The entry of the primary that a replica follows, when no serving member is that primary.
pub(crate) fn lost_primary<'a>(view: &View, server: &'a Server) -> Option<&'a Entry> {
    let id = server.table.myself.follows.as_ref()?;
    server
        .table
        .entry(id)
        .filter(|_| view.member_with_id(id).is_none())
}
