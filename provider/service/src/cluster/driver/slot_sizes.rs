//! Measures the slots, through the primaries' connections.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rediskube_model::observed::Observed;
use rediskube_model::sizes::SlotSizes;
use rediskube_model::slots::Slots;
use rediskube_redis as redis;

use super::links::Links;
use super::{CallError, lock};

/// A measure costs the servers time, so it is kept this long, or twenty times as long as it took.
const FRESH_FOR: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// The last measure, and when it expires.
#[derive(Default)]
pub struct SlotSizeCache(Mutex<Option<(Arc<SlotSizes>, Instant)>>);

impl SlotSizeCache {
    /// A primary that does not answer is left out.
    pub async fn measure(&self, observed: &Observed, links: &Links) -> Arc<SlotSizes> {
        let (begun, known) = (Instant::now(), lock(&self.0).clone());
        if let Some((sizes, _)) = known.filter(|(_, expires)| begun < *expires) {
            return sizes;
        }
        let owners = observed
            .servers()
            .filter(|(_, server)| !server.table.myself.slots.is_empty());
        let measures = owners.map(|(member, server)| async move {
            let owned = &server.table.myself.slots;
            let slots = redis::measure(&links.of(member)?, owned).await?;
            Ok::<_, CallError>((owned, slots, server.data_bytes))
        });
        let mut sizes = SlotSizes::default();
        for measure in futures::future::join_all(measures).await {
            match measure {
                Ok((owned, slots, data_bytes)) => sizes.add_shard(owned, slots, data_bytes),
                Err(error) => tracing::warn!("cannot measure a shard's slots: {error}"),
            }
        }
        let fresh_for = if sizes.measured == Slots::all() {
            FRESH_FOR
        } else {
            RETRY_AFTER
        };
        let (sizes, expires) = (
            Arc::new(sizes),
            Instant::now() + fresh_for.max(begun.elapsed() * 20),
        );
        *lock(&self.0) = Some((sizes.clone(), expires));
        sizes
    }
}
