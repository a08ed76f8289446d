//! Fills in a record that was made from the StatefulSets, after the stored one was deleted.

use std::collections::BTreeMap;

use rediskube_model::record::Record;
use rediskube_model::slots::Slots;

use super::Existing;
use crate::cluster::slots_by_shard;
use crate::reach;
use crate::view::View;

impl Existing<'_> {
    /// The record with what the servers can tell. Without it, the cluster would pass for one that
    /// has never held data, and a change would be checked against its own arguments.
    pub fn with_what_servers_know(&self) -> Record {
        let (view, mut record) = (self.view(), self.record.clone());
        record.slots = slots(&view);
        record.announcing = reach::announcing_of_servers(&view);
        let Some(settled) = &mut record.settled else {
            return record;
        };
        let owners = u32::try_from(record.slots.len()).unwrap_or(u32::MAX);
        if owners > settled.spec.shard_count() {
            settled.spec.shards = Some(owners);
        }
        let limits = view
            .data_servers()
            .filter_map(|(_, server)| server.config.get("maxmemory")?.parse::<u64>().ok());
        if let Some(limit) = limits.max().filter(|it| *it > settled.max_memory()) {
            (settled.spec.config).insert("maxmemory".into(), limit.to_string());
        }
        record
    }
}

/// While some slots are not served, any shard may hold them.
fn slots(view: &View) -> BTreeMap<u32, Slots> {
    if !view.is_sharded() {
        return [(0, Slots::all())].into();
    }
    let mut owned = slots_by_shard(view);
    if owned.values().sum::<Slots>() != Slots::all() {
        for shard in view.record.shards() {
            owned.entry(shard).or_default();
        }
    }
    owned
}
