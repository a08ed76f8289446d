//! What is wrong with the slots and the tables.

use rediskube_model::slots::Slots;
use rediskube_model::step::Disruption;

use super::membership::{Peers, stale_ids};
use super::moves::{open_slots, split_shard};
use crate::finding::{Difference, Finding};
use crate::view::View;

pub(crate) fn findings(view: &View) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |repair, difference| findings.push(Finding::new(repair, difference));
    if !view.serves_all_slots() {
        let slots = view.served.complement();
        add(Disruption::Failover, Difference::SlotsNotServed { slots });
    }
    let open: Slots = open_slots(view).map(|(_, open)| open.slot).collect();
    if !open.is_empty() {
        add(Disruption::Move, Difference::SlotsOpen { slots: open });
    }
    if let Some(owners) = split_shard(view) {
        let [one, other] = owners.map(|(member, _)| view.name(member));
        add(Disruption::Move, Difference::ShardSplit { one, other });
    }
    for id in stale_ids(view).into_iter().map(str::to_owned) {
        add(Disruption::None, Difference::TableEntryStale { id });
    }
    let peers = Peers::of(view);
    for (seat, server) in view.data_servers() {
        let member = view.name(seat.member);
        if let Some(stranger) = peers.strangers_to(seat.member, server).first() {
            let peer = view.name(*stranger);
            add(Disruption::None, Difference::PeerUnknown { member, peer });
        } else if view.serves_all_slots() && !server.table.is_ok {
            add(Disruption::None, Difference::ClusterDown { member });
        }
    }
    findings
}
