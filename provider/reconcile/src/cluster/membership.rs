//! Keeps every member's table to exactly the members, at their present addresses.

use std::collections::BTreeSet;

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Server, Table};
use rediskube_model::step::Action;

use super::has_never_formed;
use crate::obstacle::{Cause, Obstacle};
use crate::outage::is_on_a_dead_node;
use crate::verdict::{Verdict, steps, wait};
use crate::view::View;

/// The servers that belong in the tables. A retiring one does only while it has or guards slots.
fn participants<'a>(view: &View<'a>) -> impl Iterator<Item = (MemberId, &'a Server)> {
    view.observed.servers().filter(|(member, server)| {
        let is_needed =
            view.leads(*member) || member.shard().is_some_and(|shard| !view.is_led(shard));
        let has_part = is_needed || !server.table.myself.slots.is_empty();
        view.state(*member)
            .pod
            .as_ref()
            .is_some_and(|pod| !pod.deleting)
            && (has_part || !view.record.is_retiring(*member))
    })
}

/// The members that this server does not know at their present addresses.
pub(super) fn strangers(view: &View, member: MemberId, server: &Server) -> Vec<MemberId> {
    let unknown = participants(view).filter(|(peer, other)| {
        let known = server
            .table
            .entry(&other.table.myself.id)
            .and_then(|entry| entry.address.as_deref());
        *peer != member && known != view.state(*peer).address()
    });
    unknown.map(|(peer, _)| peer).collect()
}

/// Every pair is introduced, which is several times faster than gossip from one seed.
pub(crate) fn meet(view: &View) -> Verdict {
    // A primary can be given an epoch of its own only while it is alone.
    if has_never_formed(view)
        && view
            .observed
            .servers()
            .all(|(_, server)| server.table.others.is_empty())
    {
        return None;
    }
    // Two servers that have yet to hear of the cluster's epoch settle their tie with small ones.
    // A replaced primary that then ties with one of them takes a new epoch, and outbids its successor.
    let is_new = |server: &Server| server.table.owners().next().is_none();
    let has_elders = !participants(view).all(|(_, server)| is_new(server));
    steps(participants(view).filter_map(|(member, server)| {
        let mut peers = strangers(view, member, server);
        if has_elders && is_new(server) {
            peers.retain(|peer| !view.server(*peer).is_some_and(is_new));
        }
        let greeted = server
            .table
            .others
            .iter()
            .filter(|entry| entry.in_handshake);
        let greeted: Vec<_> = greeted.map(|entry| entry.address.as_deref()).collect();
        peers.retain(|peer| !greeted.contains(&view.state(*peer).address()));
        (!peers.is_empty()).then_some((member, Action::Meet(peers)))
    }))
}

/// Waits until every table gives each member the role and the slots that it claims itself.
pub(crate) fn agree(view: &View) -> Verdict {
    if !view.serves_all_slots() {
        let slots = view.served.complement();
        return wait([Obstacle::passing(Cause::SlotsNotServed { slots })]);
    }
    let (member, _) = participants(view).find(|(member, server)| {
        let is_known = |peer: &Server| {
            let own = &peer.table.myself;
            server.table.entry(&own.id).is_some_and(|entry| {
                entry.slots == own.slots && entry.follows == own.follows && !entry.is_failing
            })
        };
        !server.table.is_ok
            || !participants(view).all(|(peer, other)| peer == *member || is_known(other))
    })?;
    let member = view.name(member);
    wait([Obstacle::lasting(180, Cause::TablesDisagree { member })])
}

/// Whether a table knows of a later claim to a serving primary's slots, as when its successor is down.
pub(crate) fn has_replaced_owner(view: &View) -> bool {
    let tables = || view.observed.servers().map(|(_, server)| &server.table);
    let claims = tables().flat_map(Table::owners);
    let mut absent = claims.filter(|it| view.member_with_id(&it.id).is_none());
    absent.any(|claim| {
        tables().any(|Table { myself, .. }| {
            claim.epoch > myself.epoch && !claim.slots.intersection(&myself.slots).is_empty()
        })
    })
}

/// The ids in the tables that are no member's. Only known while every member is serving.
pub(super) fn stale_ids<'a>(view: &View<'a>) -> BTreeSet<&'a str> {
    if !view
        .record
        .seats()
        .all(|seat| view.server(seat.member).is_some())
    {
        return BTreeSet::new();
    }
    let entries = view
        .observed
        .servers()
        .flat_map(|(_, server)| &server.table.others);
    let stale =
        entries.filter(|entry| !entry.in_handshake && view.member_with_id(&entry.id).is_none());
    stale.map(|entry| entry.id.as_str()).collect()
}

pub(crate) fn forget_stale(view: &View) -> Verdict {
    forget(view, &stale_ids(view))
}

pub(crate) fn forget_members(view: &View, members: &BTreeSet<MemberId>) -> Verdict {
    let servers = members.iter().filter_map(|member| view.server(*member));
    // One whose kubelet is down may be running, and is known only by its address.
    let unseen = members.iter().filter(|it| is_on_a_dead_node(view, **it));
    let addresses = Vec::from_iter(unseen.filter_map(|it| view.state(*it).address()));
    let entries = (view.observed.servers()).flat_map(|(_, server)| &server.table.others);
    let unseen = entries.filter(|entry| {
        (entry.address.as_deref()).is_some_and(|it| addresses.contains(&it))
            && entry.slots.is_empty()
            && !entry.in_handshake
            && view.member_with_id(&entry.id).is_none()
    });
    let entries = servers.map(|server| &server.table.myself).chain(unseen);
    forget(view, &entries.map(|entry| entry.id.as_str()).collect())
}

/// All at once: a server bans a forgotten id for a minute only, and would then learn it again.
pub(super) fn forget(view: &View, ids: &BTreeSet<&str>) -> Verdict {
    let staying = view
        .observed
        .servers()
        .filter(|(_, server)| !ids.contains(server.table.myself.id.as_str()));
    steps(staying.filter_map(|(member, server)| {
        let table = &server.table;
        // A server refuses to forget the primary that it follows.
        let known = ids
            .iter()
            .filter(|id| table.entry(id).is_some() && table.myself.follows.as_deref() != Some(id));
        let known: Vec<String> = known.map(|id| (*id).to_owned()).collect();
        (!known.is_empty()).then_some((member, Action::Forget(known)))
    }))
}
