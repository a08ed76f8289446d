//! Which members hold which keys, at a moment when that is beyond doubt.

use rediskube_model::layout::MemberId;
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::slots::{SLOT_COUNT, Slots};

use crate::view::View;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub primary: MemberId,
    /// Those that are in sync.
    pub replicas: Vec<MemberId>,
    /// All of them outside cluster mode.
    pub slots: Slots,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("slots are moving")]
    SlotsMoving,
    #[error("shard {shard} has no primary that answers")]
    NoPrimary { shard: u32 },
}

/// One for each shard that has slots.
pub fn holders(record: &Record, observed: &Observed) -> Result<Vec<Holder>, Doubt> {
    holders_in(&View::new(record, observed))
}

pub(crate) fn holders_in(view: &View) -> Result<Vec<Holder>, Doubt> {
    if view.slots_are_moving() || !view.record.moving.is_empty() {
        return Err(Doubt::SlotsMoving);
    }
    let holder = |shard: u32| {
        let (primary, server) = view.leader(shard)?;
        let members = view.shard(shard).map(|(member, _)| member);
        let slots = match view.is_sharded() {
            true => server.table.myself.slots.clone(),
            false => Slots::all(),
        };
        (!slots.is_empty()).then(|| Holder {
            primary,
            replicas: members.filter(|it| view.is_in_sync(*it)).collect(),
            slots,
        })
    };
    let shards = view.record.shards();
    let holders = Vec::from_iter(shards.iter().copied().filter_map(holder));
    let slots = || holders.iter().map(|it| &it.slots);
    if slots().sum::<Slots>() != Slots::all() {
        let lacking = shards.into_iter().find(|it| holder(*it).is_none());
        return Err(lacking.map_or(Doubt::SlotsMoving, |shard| Doubt::NoPrimary { shard }));
    }
    match slots().map(Slots::len).sum() {
        SLOT_COUNT => Ok(holders),
        _ => Err(Doubt::SlotsMoving),
    }
}
