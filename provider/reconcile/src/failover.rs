//! Chooses how a replica is promoted, and which members take part.

use rediskube_model::cluster::Mode;
use rediskube_model::layout::MemberId;
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::Promotion;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Method {
    /// `CLUSTER FAILOVER`. During a takeover the new members of the shard stay out of elections,
    /// and are first let in.
    Cluster { let_in: Vec<MemberId> },
    /// The primary is gone, and this sentinel chooses.
    Sentinel(MemberId),
    /// Nobody is left to choose. These sentinels look for the primary again.
    Unilateral { sentinels: Vec<MemberId> },
    /// The primary is an original server.
    FromOriginal { primary: MemberId },
    /// The primary pauses writes until its replicas have caught up, and the sentinel then promotes.
    Paused {
        primary: MemberId,
        other_replicas: Vec<MemberId>,
        sentinel: MemberId,
    },
    /// With no sentinels, the primary's own `FAILOVER`.
    Direct { primary: MemberId },
}

/// `None` while a planned failover finds the replica or its primary not serving.
pub fn method(
    record: &Record,
    observed: &Observed,
    replica: MemberId,
    how: Promotion,
) -> Option<Method> {
    let spec = record.spec();
    let serving = || observed.servers().map(|(member, _)| member);
    if spec.mode == Mode::Cluster {
        let is_kept_out = |member: &MemberId| {
            record.awaits_handover() && member.shard() == replica.shard() && !member.is_original()
        };
        return Some(Method::Cluster {
            let_in: serving().filter(is_kept_out).collect(),
        });
    }
    let sentinels = sentinels_for(observed, &spec.member_host(replica));
    let sentinel = match (how, sentinels.first()) {
        (Promotion::Coordinated, sentinel) => sentinel.copied(),
        (Promotion::Forced, Some(sentinel)) => return Some(Method::Sentinel(*sentinel)),
        (Promotion::Forced | Promotion::Unilateral, _) => {
            return Some(Method::Unilateral { sentinels });
        }
    };
    let upstream = observed.server(replica)?.upstream.as_ref()?;
    let primary = serving().find(|member| spec.member_host(*member) == upstream.host)?;
    let in_sync = observed.servers().filter(|(member, server)| {
        *member != replica && server.upstream.as_ref().is_some_and(|it| it.link_is_up)
    });
    Some(match sentinel {
        _ if primary.is_original() => Method::FromOriginal { primary },
        Some(sentinel) => Method::Paused {
            primary,
            other_replicas: in_sync.map(|(member, _)| member).collect(),
            sentinel,
        },
        None => Method::Direct { primary },
    })
}

/// Those that know a primary. One that sees the replica up comes first.
fn sentinels_for(observed: &Observed, replica_host: &str) -> Vec<MemberId> {
    let mut ranked: Vec<_> = (observed.servers())
        .filter_map(|(member, server)| {
            let sees_it = server.watch.as_ref()?.replicas.get(replica_host) == Some(&true);
            Some((!sees_it, member))
        })
        .collect();
    ranked.sort();
    ranked.into_iter().map(|(_, member)| member).collect()
}
