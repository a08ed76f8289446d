//! The connections to the members' servers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU16, Ordering};

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Observed, Presence};
use rediskube_redis::{Link, LinkError, READER_NAME};

use super::{CallError, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Read,
    /// Only under the Lease.
    Apply,
}

impl Purpose {
    /// How a connection shows in `CLIENT LIST`. While an apply's is open, a home primary does not
    /// take its role back.
    pub fn client_name(self) -> &'static str {
        match self {
            Self::Read => READER_NAME,
            Self::Apply => "rediskube-apply",
        }
    }
}

/// Keeps connections open from one observation to the next. The key is a pod's uid and a member,
/// since an original pod may hold two. The uid is empty where the pods were not read.
#[derive(Default)]
pub struct Pool {
    open: Mutex<BTreeMap<(String, MemberId), Link>>,
    port: AtomicU16,
}

/// The connections on which the members of one observation were asked.
pub struct Links {
    cluster: String,
    by_member: BTreeMap<MemberId, Link>,
}

impl Pool {
    /// Asks over the connection that is open, or over a new one if that fails.
    pub async fn ask<I: Future<Output = Result<Presence, LinkError>>>(
        &self,
        (pod_uid, member): (&str, MemberId),
        connect: impl Future<Output = Result<Link, LinkError>>,
        inspect: impl Fn(Link) -> I,
    ) -> Presence {
        let key = (pod_uid.to_owned(), member);
        let known = lock(&self.open).get(&key).cloned();
        if let Some(link) = known {
            if let Ok(presence) = inspect(link).await {
                return presence;
            }
            lock(&self.open).remove(&key);
        }
        let asked = async {
            let link = connect.await?;
            let presence = inspect(link.clone()).await?;
            lock(&self.open).insert(key, link);
            Ok(presence)
        };
        (asked.await).unwrap_or_else(|error: LinkError| Presence::Unreachable(error.to_string()))
    }

    /// Closes the connections to any other port, so that an answer proves this one.
    pub fn use_port(&self, port: u16) {
        if self.port.swap(port, Ordering::Relaxed) != port {
            lock(&self.open).clear();
        }
    }

    /// Closes the connections to all other pods.
    pub fn keep(&self, pod_uids: &BTreeSet<&str>) {
        lock(&self.open).retain(|(uid, _), _| pod_uids.contains(uid.as_str()));
    }

    pub fn links(&self, cluster: &str, observed: &Observed) -> Links {
        let open = lock(&self.open);
        let by_member = observed.members.iter().filter_map(|(member, state)| {
            let uid = state.pod.as_ref().map(|it| it.uid.clone());
            let link = open.get(&(uid.unwrap_or_default(), *member))?;
            Some((*member, link.clone()))
        });
        Links {
            cluster: cluster.to_owned(),
            by_member: by_member.collect(),
        }
    }
}

impl Links {
    pub fn of(&self, member: MemberId) -> Result<Link, CallError> {
        let link = self.by_member.get(&member).cloned();
        link.ok_or_else(|| CallError::NotConnected(member.name(&self.cluster)))
    }
}
