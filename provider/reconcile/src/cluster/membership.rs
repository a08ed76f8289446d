//! Keeps every member's table to exactly the members, at their present addresses.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Entry, Server, Table};
use rediskube_model::step::Action;

use super::has_never_formed;
use crate::obstacle::{Cause, Obstacle};
use crate::outage::is_on_a_dead_node;
use crate::verdict::{Verdict, steps, wait};
use crate::view::View;

/// Each makes two servers connect and write their tables to disk. All pairs of 16 members fit.
const INTRODUCTIONS_PER_ROUND: usize = 256;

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

/// The participants, gathered once, since every table is compared with all of them.
pub(super) struct Peers<'a>(Vec<Peer<'a>>);

struct Peer<'a> {
    member: MemberId,
    own: &'a Entry,
    address: Option<&'a str>,
}

impl<'a> Peers<'a> {
    pub fn of(view: &View<'a>) -> Self {
        let peers = participants(view).map(|(member, server)| Peer {
            member,
            own: &server.table.myself,
            address: view.state(member).address(),
        });
        Self(peers.collect())
    }

    /// Each of the others, with its entry in this member's table.
    fn seen_by(
        &self,
        member: MemberId,
        table: &'a Table,
    ) -> impl Iterator<Item = (&Peer<'a>, Option<&'a Entry>)> {
        let entries: HashMap<_, _> = (table.others.iter().map(|it| (&it.id, it))).collect();
        let others = self.0.iter().filter(move |peer| peer.member != member);
        others.map(move |peer| (peer, entries.get(&peer.own.id).copied()))
    }

    /// The members that this server does not know at their present addresses.
    pub fn strangers_to(&self, member: MemberId, server: &'a Server) -> Vec<MemberId> {
        let unknown = self.seen_by(member, &server.table).filter(|(peer, entry)| {
            entry.and_then(|entry| entry.address.as_deref()) != peer.address
        });
        unknown.map(|(peer, _)| peer.member).collect()
    }
}

/// Every pair is introduced, which is several times faster than gossip from one seed. In a large
/// cluster that takes many rounds, during which gossip does most of the work.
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
    let (new, elders): (BTreeMap<_, _>, _) = participants(view).partition(|(_, it)| is_new(it));
    let all = Peers::of(view);
    steps(participants(view).filter_map(|(member, server)| {
        let mut peers = all.strangers_to(member, server);
        if !elders.is_empty() && new.contains_key(&member) {
            peers.retain(|peer| !new.contains_key(peer));
        }
        let greeted = server
            .table
            .others
            .iter()
            .filter(|entry| entry.in_handshake);
        let greeted: BTreeSet<_> = greeted.map(|entry| entry.address.as_deref()).collect();
        peers.retain(|peer| !greeted.contains(&view.state(*peer).address()));
        peers.truncate(INTRODUCTIONS_PER_ROUND.div_ceil(all.0.len()));
        (!peers.is_empty()).then_some((member, Action::Meet(peers)))
    }))
}

/// Waits until every table gives each member the role and the slots that it claims itself.
pub(crate) fn agree(view: &View) -> Verdict {
    if !view.serves_all_slots() {
        let slots = view.served.complement();
        return wait([Obstacle::passing(Cause::SlotsNotServed { slots })]);
    }
    let all = Peers::of(view);
    let (member, _) = participants(view).find(|(member, server)| {
        let is_known = |(Peer { own, .. }, entry): (&Peer, Option<&Entry>)| {
            entry.is_some_and(|entry| {
                entry.slots == own.slots && entry.follows == own.follows && !entry.is_failing
            })
        };
        !server.table.is_ok || !all.seen_by(*member, &server.table).all(is_known)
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
            claim.epoch > myself.epoch && claim.slots.overlaps(&myself.slots)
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
