//! Measures the keys of each slot.

use std::collections::BTreeMap;
use std::time::Duration;

use rediskube_model::sizes::SlotSize;
use rediskube_model::slots::Slots;

use super::script::{self, number};
use crate::inspect::Info;
use crate::link::{Link, LinkError, list, text};

/// A shard with more keys than this is sampled.
const KEYS_PER_SHARD: u64 = 2_000_000;
/// The server serves nobody during a call, which ends with the slot that brings it to this many keys.
const KEYS_PER_CALL: u64 = 10_000;
const KEYS_PER_SLOT: u64 = 25_000;
const SLOTS_PER_CALL: usize = 2048;
const DEADLINE: Duration = Duration::from_secs(15);

/// Takes the keys to sample per slot and per call, then slots. Gives a row for each slot that it reached.
const MEASURE: &str = "
local rows, left = {}, tonumber(ARGV[2])
for index = 3, #ARGV do
  local keys = redis.call('CLUSTER', 'GETKEYSINSLOT', ARGV[index], ARGV[1])
  local count = redis.call('CLUSTER', 'COUNTKEYSINSLOT', ARGV[index])
  local sum, most, largest = 0, 0, ''
  for _, key in ipairs(keys) do
    local bytes = size(key, 64)
    sum = sum + bytes
    if bytes > most then most, largest = bytes, key end
  end
  if count > #keys and #keys > 1 then sum = sum + (sum - most) / (#keys - 1) * (count - #keys) end
  rows[#rows + 1] = {count, sum, most, string.sub(largest, 1, 256)}
  left = left - #keys
  if left <= 0 then break end
end
return rows";

/// Changes nothing, not even when a key was last used.
pub async fn measure(link: &Link, slots: &Slots) -> Result<BTreeMap<u16, SlotSize>, LinkError> {
    let keyspace = Info::section(link, "keyspace").await?;
    let per_slot = match keyspace.keys() {
        ..=KEYS_PER_SHARD => KEYS_PER_SLOT,
        _ => KEYS_PER_SHARD / slots.len().max(1) as u64,
    };
    let limits = [per_slot.min(KEYS_PER_SLOT), KEYS_PER_CALL];
    let slots: Vec<u16> = slots.iter().collect();
    let mut sizes: BTreeMap<u16, SlotSize> = BTreeMap::new();
    for (database, _) in keyspace.databases() {
        let mut left = slots.as_slice();
        while !left.is_empty() {
            let mut call = script::call(MEASURE);
            call.arg(&limits)
                .arg(&left[..left.len().min(SLOTS_PER_CALL)]);
            let rows = script::run(link, database, vec![call], DEADLINE).await?;
            let (reached, rest) = left
                .split_at_checked(list(&rows).len())
                .filter(|(reached, _)| !reached.is_empty())
                .ok_or_else(|| LinkError::Broken("the server did not measure its slots".into()))?;
            for (slot, row) in reached.iter().zip(list(&rows)) {
                if let [keys, bytes, most, largest] = list(row)
                    && number(keys) > 0
                {
                    let size = sizes.entry(*slot).or_default();
                    size.keys = size.keys.saturating_add(number(keys));
                    size.bytes = size.bytes.saturating_add(number(bytes));
                    if number(most) > size.largest_key_bytes {
                        (size.largest_key, size.largest_key_bytes) = (text(largest), number(most));
                    }
                }
            }
            left = rest;
        }
    }
    Ok(sizes)
}
