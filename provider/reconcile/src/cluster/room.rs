//! Whether a shard has the memory for the slots that it is to take.

use rediskube_model::layout::MemberId;
use rediskube_model::memory::{evicts, limit, needed_for, way_out};
use rediskube_model::record::SlotMove;
use rediskube_model::step::Action;

use super::balance::Weights;
use crate::obstacle::{Cause, Obstacle};
use crate::resize::grow_shard;
use crate::roll::roll_shard;
use crate::verdict::{Verdict, steps};
use crate::view::View;

/// For the error of the estimate, and for what clients write while an open batch moves.
const MARGIN_BYTES: u64 = 8 << 20;

/// Asked before a batch begins. No slot is open then, so every other change can still be made.
pub(super) fn lack_of_room(view: &View, weights: &Weights, batch: &SlotMove) -> Option<Obstacle> {
    let (member, receiver) = view.leader(batch.to)?;
    let bytes = weights.bytes(&batch.slots);
    // A limit that was lifted to finish an open batch is no room for another.
    let specs = view.record.settled_and_target();
    let asked = specs.map(|arguments| arguments.max_memory()).max()?;
    let most = limit(&receiver.config, "maxmemory").map_or(asked, |live| live.min(asked));
    let needed = needed_for(receiver.data_bytes.saturating_add(bytes), &receiver.config);
    let may_evict = view.spec.accept_data_loss && evicts(&receiver.config);
    (bytes > 0 && needed > most && !may_evict).then(|| {
        let cause = Cause::ReceiverFull {
            shard: batch.to,
            member: view.name(member),
            needed_bytes: needed,
            max_bytes: most,
            way_out: way_out(&receiver.config),
        };
        Obstacle::lasting(5, cause)
    })
}

/// An open batch must arrive before anything else can change. So a receiver that is nearly full
/// gets its new size ahead of the other shards or, if it evicts nothing, borrows what its pod has spare.
pub(super) fn make_room(view: &View, weights: &Weights, batch: &SlotMove) -> Verdict {
    let (member, receiver) = view.leader(batch.to)?;
    let live = limit(&receiver.config, "maxmemory")?;
    let data_bytes = receiver
        .data_bytes
        .saturating_add(weights.bytes(&batch.slots));
    if needed_for(data_bytes, &receiver.config).saturating_add(MARGIN_BYTES) <= live {
        return None;
    }
    // One with no slots cannot hand over the keys that have reached it.
    let may_restart = !receiver.table.myself.slots.is_empty();
    let spare = match evicts(&receiver.config) {
        true => view
            .record
            .safe_memory()
            .min(view.record.target.max_memory()),
        false => view.record.safe_memory(),
    };
    resize(view, batch.to, may_restart).or_else(|| raise(member, live, spare))
}

/// Gives one shard its larger size ahead of the others.
pub(super) fn resize(view: &View, shard: u32, may_restart: bool) -> Verdict {
    let (member, leader) = view.leader(shard)?;
    let (live, wanted) = (
        limit(&leader.config, "maxmemory")?,
        view.record.target.max_memory(),
    );
    let seat = view.record.layout.seat(member);
    match seat.is_some_and(|seat| view.is_outdated(seat)) {
        true if wanted > live => {
            grow_shard(view, shard).or_else(|| may_restart.then(|| roll_shard(view, shard))?)
        }
        true => None,
        false => raise(member, live, wanted),
    }
}

fn raise(member: MemberId, live: u64, bytes: u64) -> Verdict {
    let setting = ("maxmemory".to_owned(), bytes.to_string());
    steps((bytes > live).then(|| (member, Action::Tune(vec![setting]))))
}
