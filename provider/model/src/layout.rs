//! Members, and where they sit.

use std::cmp::Ordering;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The loss that a spec demands to survive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Survive {
    Zone,
    Node,
    #[default]
    BestEffort,
}

/// The loss that a layout survives, weakest first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Survives {
    #[default]
    Nothing,
    Node,
    Zone,
}

impl Survive {
    /// The weakest level that meets the demand.
    pub fn least(self) -> Survives {
        match self {
            Self::Zone => Survives::Zone,
            Self::Node => Survives::Node,
            Self::BestEffort => Survives::Nothing,
        }
    }
}

impl fmt::Display for Survives {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Nothing => "nothing",
            Self::Node => "node",
            Self::Zone => "zone",
        })
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Primary,
    Replica,
    Sentinel,
    Proxy,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Primary => "primary",
            Self::Replica => "replica",
            Self::Sentinel => "sentinel",
            Self::Proxy => "proxy",
        })
    }
}

/// An original member's index is its position plus this, far above any that placement gives out.
/// Records store that index.
const FIRST_ORIGINAL_INDEX: u32 = 1000;

/// A member within its cluster, written `0-1`, `sentinel-0` or `proxy-0`. It says nothing of a
/// data member's role, which a failover changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum MemberId {
    Data {
        shard: u32,
        index: u32,
    },
    Sentinel(u32),
    Proxy(u32),
    /// A server of the workload that a takeover replaces. The first is written `0-1000`.
    Original {
        kind: MemberKind,
        /// Among all the servers of that workload, from 0.
        position: u32,
    },
}

/// What a member does, whether it is ours or an original one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MemberKind {
    Data { shard: u32 },
    Sentinel,
    Proxy,
}

impl MemberId {
    /// The member that is written with this index.
    pub fn with_index(kind: MemberKind, index: u32) -> Self {
        match (index.checked_sub(FIRST_ORIGINAL_INDEX), kind) {
            (Some(position), kind) => Self::Original { kind, position },
            (None, MemberKind::Data { shard }) => Self::Data { shard, index },
            (None, MemberKind::Sentinel) => Self::Sentinel(index),
            (None, MemberKind::Proxy) => Self::Proxy(index),
        }
    }

    /// Every id that a member of the shard can have, the original ones included.
    pub fn all_of_shard(shard: u32) -> RangeInclusive<Self> {
        let kind = MemberKind::Data { shard };
        Self::with_index(kind, 0)..=Self::with_index(kind, u32::MAX)
    }

    #[inline]
    pub fn kind(self) -> MemberKind {
        match self {
            Self::Data { shard, .. } => MemberKind::Data { shard },
            Self::Sentinel(_) => MemberKind::Sentinel,
            Self::Proxy(_) => MemberKind::Proxy,
            Self::Original { kind, .. } => kind,
        }
    }

    /// The number with which its written form ends.
    #[inline]
    pub fn index(self) -> u32 {
        match self {
            Self::Data { index, .. } | Self::Sentinel(index) | Self::Proxy(index) => index,
            Self::Original { position, .. } => FIRST_ORIGINAL_INDEX.saturating_add(position),
        }
    }

    pub fn is_original(self) -> bool {
        matches!(self, Self::Original { .. })
    }

    pub fn shard(self) -> Option<u32> {
        match self.kind() {
            MemberKind::Data { shard } => Some(shard),
            MemberKind::Sentinel | MemberKind::Proxy => None,
        }
    }

    pub fn component(self) -> &'static str {
        match self.kind() {
            MemberKind::Data { .. } => "data",
            MemberKind::Sentinel => "sentinel",
            MemberKind::Proxy => "proxy",
        }
    }

    /// The same for members that stand in for each other.
    pub fn group(self) -> (&'static str, Option<u32>) {
        (self.component(), self.shard())
    }

    /// The member's full name, which is also its StatefulSet's.
    pub fn name(self, cluster: &str) -> String {
        format!("{cluster}-{self}")
    }

    pub fn pod_name(self, cluster: &str) -> String {
        format!("{cluster}-{self}-0")
    }

    pub fn claim_name(self, cluster: &str) -> String {
        format!("data-{cluster}-{self}")
    }

    pub fn from_name(cluster: &str, name: &str) -> Option<Self> {
        name.strip_prefix(cluster)?.strip_prefix('-')?.parse().ok()
    }

    pub fn from_claim_name(cluster: &str, claim: &str) -> Option<Self> {
        Self::from_name(cluster, claim.strip_prefix("data-")?)
    }
}

/// Shard by shard, then the sentinels, then the proxies. In each, ours come before the original ones.
impl Ord for MemberId {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |id: &Self| match *id {
            Self::Original { kind, position } => (kind, true, position),
            ours => (ours.kind(), false, ours.index()),
        };
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for MemberId {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shard() {
            Some(shard) => write!(f, "{shard}-{}", self.index()),
            None => write!(f, "{}-{}", self.component(), self.index()),
        }
    }
}

impl FromStr for MemberId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (group, index) = text.split_once('-')?;
            let kind = match group {
                "sentinel" => MemberKind::Sentinel,
                "proxy" => MemberKind::Proxy,
                shard => MemberKind::Data {
                    shard: shard.parse().ok()?,
                },
            };
            Some(Self::with_index(kind, index.parse().ok()?))
        };
        parse()
            .filter(|id| id.to_string() == text)
            .ok_or_else(|| format!("{text:?} names no member"))
    }
}

impl From<MemberId> for String {
    fn from(id: MemberId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for MemberId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// One member's place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub member: MemberId,
    /// The home role: each shard has exactly one `Primary`.
    pub role: Role,
    /// `None` is a node that an autoscaler has yet to add.
    pub node: Option<String>,
    /// `None` is a node with no zone label.
    pub zone: Option<String>,
}

/// A seat for every member, in the order of their ids.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub seats: Vec<Seat>,
    pub survives: Survives,
    /// The node label from which the zones were read.
    pub topology_key: String,
}

impl Layout {
    pub fn seat(&self, member: MemberId) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.member == member)
    }

    pub fn shard(&self, shard: u32) -> impl Iterator<Item = &Seat> {
        self.seats
            .iter()
            .filter(move |seat| seat.member.shard() == Some(shard))
    }

    pub fn home_primary(&self, shard: u32) -> Option<MemberId> {
        self.shard(shard)
            .find(|seat| seat.role == Role::Primary)
            .map(|seat| seat.member)
    }
}

/// A member as outputs show it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    /// The member's name, which is also its StatefulSet's.
    pub name: String,
    /// Its shard; null for a sentinel or proxy.
    pub shard: Option<u32>,
    /// Its role.
    pub role: Role,
    /// Its node; null while it has none.
    pub node: Option<String>,
    /// Its zone; null on a node with no zone label.
    pub zone: Option<String>,
}

impl Seat {
    pub fn to_member(&self, cluster: &str) -> Member {
        Member {
            name: self.member.name(cluster),
            shard: self.member.shard(),
            role: self.role,
            node: self.node.clone(),
            zone: self.zone.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_belongs_to_one_cluster_only() {
        let member = MemberId::Data { shard: 0, index: 1 };
        assert_eq!(member.pod_name("sessions"), "sessions-0-1-0");
        assert_eq!(
            MemberId::from_claim_name("a-1", "data-a-1-0-1"),
            Some(member)
        );
        assert_eq!(MemberId::from_claim_name("a", "data-a-1-0-1"), None);
        assert_eq!(MemberId::from_claim_name("a", "data-a-00-1"), None);
    }

    fn original(kind: MemberKind, position: u32) -> MemberId {
        MemberId::Original { kind, position }
    }

    #[test]
    fn an_original_member_is_stored_with_an_index_from_1000() {
        for (text, member) in [
            (
                "0-999",
                MemberId::Data {
                    shard: 0,
                    index: 999,
                },
            ),
            ("0-1000", original(MemberKind::Data { shard: 0 }, 0)),
            ("2-1005", original(MemberKind::Data { shard: 2 }, 5)),
            (
                "1000-0",
                MemberId::Data {
                    shard: 1000,
                    index: 0,
                },
            ),
            ("sentinel-999", MemberId::Sentinel(999)),
            ("sentinel-1003", original(MemberKind::Sentinel, 3)),
            (
                "0-4294967295",
                original(MemberKind::Data { shard: 0 }, u32::MAX - 1000),
            ),
        ] {
            assert_eq!(serde_json::json!(member), text);
            assert_eq!(text.parse(), Ok(member));
        }
    }

    #[test]
    fn original_members_sort_after_ours_of_their_own_kind_and_shard() {
        let sorted = [
            "0-0",
            "0-999",
            "0-1000",
            "0-1002",
            "1-0",
            "1-1001",
            "10-0",
            "sentinel-0",
            "sentinel-2",
            "sentinel-1000",
            "proxy-0",
        ];
        let members = sorted.map(|text| text.parse::<MemberId>().unwrap());
        for (left, one) in members.iter().enumerate() {
            for (right, other) in members.iter().enumerate() {
                assert_eq!(one.cmp(other), left.cmp(&right), "{one} and {other}");
            }
            let is_in_range = MemberId::all_of_shard(1).contains(one);
            assert_eq!(is_in_range, one.shard() == Some(1), "{one}");
        }
    }
}
