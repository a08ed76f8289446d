//! Counts how often a replica's full sync begins. No server tells that of one replica.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Observed, Server};
use rediskube_redis as redis;

use super::links::Links;
use super::lock;

/// By the uids of a replica's and its primary's pods: the primary's count when we first saw it out of sync.
type FirstCounts = BTreeMap<(String, String), u64>;

#[derive(Default)]
pub struct SyncCounter(Mutex<FirstCounts>);

impl SyncCounter {
    pub async fn attempts(&self, observed: &Observed, links: &Links) -> BTreeMap<MemberId, u64> {
        let is_waiting = |server: &Server| {
            server
                .upstream
                .as_ref()
                .is_some_and(|upstream| !upstream.link_is_up)
        };
        let uid = |member: MemberId| Some(observed.members.get(&member)?.pod.as_ref()?.uid.clone());
        let earlier = std::mem::take(&mut *lock(&self.0));
        let (mut first_counts, mut attempts) = (FirstCounts::new(), BTreeMap::new());
        let primaries = observed
            .servers()
            .filter(|(member, server)| member.shard().is_some() && server.upstream.is_none());
        for (primary, _) in primaries.collect::<Vec<_>>() {
            // One that is loading a copy gives no other answer.
            let waiting: Vec<MemberId> = (observed.members.iter())
                .filter(|(member, state)| {
                    member.shard() == primary.shard()
                        && state.pod.is_some()
                        && state.server().is_none_or(is_waiting)
                })
                .map(|(member, _)| *member)
                .collect();
            let Some(link) = links.of(primary).ok().filter(|_| !waiting.is_empty()) else {
                continue;
            };
            let Ok(count) = redis::full_syncs(&link).await else {
                continue;
            };
            for (replica, pods) in waiting
                .iter()
                .filter_map(|replica| Some((*replica, uid(*replica).zip(uid(primary))?)))
            {
                let first = earlier.get(&pods).copied().unwrap_or(count);
                attempts.insert(replica, count.saturating_sub(first) / waiting.len() as u64);
                first_counts.insert(pods, first);
            }
        }
        *lock(&self.0) = first_counts;
        attempts
    }
}
