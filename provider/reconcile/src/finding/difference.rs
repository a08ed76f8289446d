//! Each kind of finding, with its facts and its wording.

use rediskube_model::config::shown;
use rediskube_model::layout::{Role, Survives};
use rediskube_model::quantity::Quantity;
use rediskube_model::slots::Slots;
use rediskube_model::words::some_of;

use crate::obstacle::Cause;

const MAX_FIELDS: usize = 5;

/// Members go by the names that a person sees.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Difference {
    // The cluster as a whole.
    #[error("ConfigMap {config_map} is missing")]
    RecordMissing { config_map: String },
    #[error(
        "the last apply has not finished: apply again to finish it, or apply the earlier \
         configuration to turn back"
    )]
    ApplyUnfinished,
    #[error("{detail}")]
    LoginsOutdated { detail: String },
    #[error("{detail}")]
    LoginsUnsettled { detail: String },
    #[error("{detail}")]
    LoginsUnusable { detail: String },
    #[error("{detail}")]
    SharedObjectDrifted { detail: String },

    // A member's objects.
    #[error("StatefulSet {member} is missing")]
    StatefulSetMissing { member: String },
    #[error("StatefulSet {member} {drift}")]
    StatefulSetDrifted { member: String, drift: String },
    #[error("StatefulSet {member} is still pinned to one node")]
    StatefulSetPinned { member: String },
    #[error("{member} was started from an edited StatefulSet, which {drift}")]
    StartedFromEditedStatefulSet { member: String, drift: String },
    #[error("{member} has yet to restart with its new settings")]
    RestartPending { member: String },
    #[error("{member} has yet to get its new cpu or memory")]
    ResizePending { member: String },
    #[error("claim {claim} is missing")]
    ClaimMissing { claim: String },
    #[error("claim {claim} has lost its volume")]
    ClaimLost { claim: String },
    #[error("claim {claim} is being deleted")]
    ClaimDeleting { claim: String },
    #[error("claim {claim} has {present}, not {wanted}")]
    ClaimTooSmall {
        claim: String,
        present: Quantity,
        wanted: Quantity,
    },
    #[error("ConfigMap {member} is missing")]
    ConfigMapMissing { member: String },
    #[error("ConfigMap {member} differs from the spec{}", listed(how))]
    ConfigMapDrifted { member: String, how: Vec<String> },
    #[error(
        "{member} was started from a ConfigMap that differs from the spec{}",
        listed(how)
    )]
    StartedFromOtherConfigMap { member: String, how: Vec<String> },

    // A member's server.
    /// An apply would wait for the same thing.
    #[error(transparent)]
    Unwell(Cause),
    #[error("on {member}, {drift}")]
    UsersDrifted { member: String, drift: String },
    #[error(
        "on {member}, the rules of user {user} were changed: {}",
        changed_rules(live, expected)
    )]
    UserRulesChanged {
        member: String,
        user: String,
        live: String,
        expected: String,
    },
    #[error("on {member}, the replication user is off")]
    ReplicationUserOff { member: String },
    #[error(
        "on {member}, {key} was set to {}, and should be {}",
        shown(key, live),
        shown(key, expected)
    )]
    SettingDrifted {
        member: String,
        key: String,
        live: String,
        expected: String,
    },
    #[error("{member} has a route from outside, and has yet to announce its name")]
    NameNotAnnounced { member: String },
    #[error("on {member}, {key} is {live:?}, and should be {expected:?}")]
    AnnouncementDrifted {
        member: String,
        key: String,
        live: String,
        expected: String,
    },
    #[error("on {sentinel}, {key} was changed to {live}, and should be {expected}")]
    SentinelSettingDrifted {
        sentinel: String,
        key: String,
        live: String,
        expected: String,
    },
    #[error("{sentinel} has a stale entry, {host}")]
    SentinelEntryStale { sentinel: String, host: String },

    // The slots and tables of a Redis Cluster.
    #[error("no member serves slots {slots}")]
    SlotsNotServed { slots: Slots },
    #[error("slots {slots} are open: their move was begun and not finished")]
    SlotsOpen { slots: Slots },
    #[error("{one} and {other} are both primaries of one shard, each with some of its slots")]
    ShardSplit { one: String, other: String },
    #[error("the cluster's table has a stale entry, {id}")]
    TableEntryStale { id: String },
    #[error("{member} does not know {peer} at its address")]
    PeerUnknown { member: String, peer: String },
    #[error("{member} reports that the cluster is down")]
    ClusterDown { member: String },

    // Where the members sit, and what they survive.
    #[error("{}: members have come to share a node or zone", weaker(live, planned))]
    WeakenedBySharedPlace { live: Survives, planned: Survives },
    #[error("{}: not every member is healthy", weaker(live, planned))]
    WeakenedByUnhealthyMember { live: Survives, planned: Survives },
    #[error("{}: home primary {} has not taken its role back", weaker(live, planned), home_primaries.join(", "))]
    WeakenedByFailover {
        live: Survives,
        planned: Survives,
        home_primaries: Vec<String>,
    },
    #[error("survives is \"{planned}\", and the nodes now allow \"{possible}\"")]
    SaferLayoutPossible {
        planned: Survives,
        possible: Survives,
    },
    #[error(
        "its node pool or zone spread has changed since the members were placed{}",
        listed(how)
    )]
    PoolOrSpreadChanged { how: Vec<String> },
    #[error("{member} could not be scheduled again if it restarted: {why}")]
    NotReschedulable { member: String, why: String },

    // A workload that is only observed.
    #[error("{member} holds the only copy of its data")]
    OnlyCopy { member: String },
    #[error("{} hold the same data, and are all on node {node}", members.join(" and "))]
    CopiesOnOneNode { members: Vec<String>, node: String },
    #[error("{} hold the same data, and are all in {zone}", members.join(" and "))]
    CopiesInOneZone { members: Vec<String>, zone: String },
    #[error("{there} of the {all} {} are in {zone}, so no failover could be voted without it", voters(*voter))]
    VotersInOneZone {
        voter: Role,
        zone: String,
        there: usize,
        all: usize,
    },
    #[error("there are no sentinels, so nothing fails over")]
    NoSentinels,
}

fn listed(how: &[String]) -> String {
    let (first, rest) = how.split_at(how.len().min(MAX_FIELDS));
    match (first, rest.len()) {
        ([], _) => String::new(),
        (_, 0) => format!(": {}", first.join("; ")),
        (_, more) => format!(": {}; and {more} more", first.join("; ")),
    }
}

fn changed_rules(live: &str, expected: &str) -> String {
    let only_in = |these: &str, those: &str, verb: &str| {
        let rules = these.split_whitespace();
        let rules = rules.filter(|rule| !those.split_whitespace().any(|it| it == *rule));
        let rules: Vec<&str> = rules.collect();
        (!rules.is_empty()).then(|| format!("it {verb} {}", some_of(&rules, MAX_FIELDS)))
    };
    let changes = [
        only_in(live, expected, "has gained"),
        only_in(expected, live, "has lost"),
    ];
    match Vec::from_iter(changes.into_iter().flatten()) {
        changes if changes.is_empty() => "they are in another order".into(),
        changes => changes.join(", and "),
    }
}

fn weaker(live: &Survives, planned: &Survives) -> String {
    format!("survives is \"{live}\", and should be \"{planned}\"")
}

fn voters(role: Role) -> &'static str {
    match role {
        Role::Sentinel => "sentinels",
        _ => "primaries",
    }
}
