//! Members, and where they sit.

use std::fmt;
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

/// A member within its cluster, written `0-1`, `sentinel-0` or `proxy-0`. It says nothing of a
/// data member's role, which a failover changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum MemberId {
    Data { shard: u32, index: u32 },
    Sentinel(u32),
    Proxy(u32),
}

impl MemberId {
    pub fn shard(self) -> Option<u32> {
        match self {
            Self::Data { shard, .. } => Some(shard),
            Self::Sentinel(_) | Self::Proxy(_) => None,
        }
    }

    pub fn component(self) -> &'static str {
        match self {
            Self::Data { .. } => "data",
            Self::Sentinel(_) => "sentinel",
            Self::Proxy(_) => "proxy",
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

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data { shard, index } => write!(f, "{shard}-{index}"),
            Self::Sentinel(index) | Self::Proxy(index) => write!(f, "{}-{index}", self.component()),
        }
    }
}

impl FromStr for MemberId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (group, index) = text.split_once('-')?;
            let index = index.parse().ok()?;
            Some(match group {
                "sentinel" => Self::Sentinel(index),
                "proxy" => Self::Proxy(index),
                shard => Self::Data {
                    shard: shard.parse().ok()?,
                    index,
                },
            })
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
}
