//! The decisions of the pods' scripts, as pure functions of what a script can find out.
//!
//! `provider/kubernetes/scripts/tests` has the tables that both these and the real scripts must
//! pass, and a README that explains each fact and decision.

pub mod cluster;
pub mod sentinel;
mod tables;

use serde::Deserialize;

/// Members go by their place in `Facts::members`.
pub const ME: usize = 0;
/// How long a primary that has restarted holds back, so that a silent replica can be elected.
pub const ELECTION_SECONDS: u64 = 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Facts {
    pub files: Files,
    pub me: Member,
    pub siblings: Vec<Member>,
    pub home: Option<usize>,
    pub other_shards: Vec<Shard>,
    pub voted: bool,
    pub slots_have_moved: bool,
    pub hears_most_primaries: bool,
    pub old_primary: Health,
    pub cache: bool,
    pub applying: bool,
    pub accept_data_loss: bool,
    pub sentinels: Vec<Answer>,
    pub waited: u64,
}

impl Default for Facts {
    fn default() -> Self {
        Self {
            files: Files::Current,
            me: Member::default(),
            siblings: Vec::new(),
            home: Some(ME),
            other_shards: vec![Shard::Led; 2],
            voted: true,
            slots_have_moved: false,
            hears_most_primaries: true,
            old_primary: Health::Failing,
            cache: false,
            applying: false,
            accept_data_loss: false,
            sentinels: Vec::new(),
            waited: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Files {
    Current,
    Old,
    None,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Member {
    /// Its place in the order of names, which breaks ties.
    #[serde(skip)]
    pub name: u32,
    pub is: Is,
    pub in_sync: bool,
    pub offset: u64,
    pub keys: Option<bool>,
    pub unnamed: bool,
    pub led_at: Option<u64>,
    pub followed_at: Option<u64>,
    pub followed: Option<usize>,
    pub heard: Option<bool>,
    pub lag: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Is {
    #[default]
    Silent,
    Loading,
    Primary,
    StalePrimary,
    Empty,
    Replica,
    /// A replica of some other primary than the one in question.
    Stray,
    Parked,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shard {
    Led,
    Orphaned,
    Empty,
    Silent,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Failing,
    Healthy,
}

/// A sentinel's, when it is asked for the primary.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Nobody,
    Silent,
    #[serde(untagged)]
    Names(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Force(usize),
    Takeover(usize),
    Wait,
    Start,
    Join,
    Refuse,
    Follow(usize),
    /// The shard's slots on record.
    Claim,
    Failover(usize),
    Promote(usize),
    Watch(usize),
    /// It takes the epoch of the peers that name the same primary.
    Inherit,
    /// It takes the time as its epoch.
    Overrule,
}

impl Member {
    fn is(&self) -> Is {
        if self.unnamed { Is::Silent } else { self.is }
    }

    pub fn has_had_a_role(&self) -> bool {
        self.led_at.or(self.followed_at).is_some()
    }

    fn has_keys(&self) -> bool {
        self.keys.unwrap_or(self.is != Is::Empty)
    }

    fn is_heard(&self) -> bool {
        self.heard.unwrap_or(self.is != Is::Silent)
    }
}

impl Facts {
    fn members(&self) -> impl Iterator<Item = (usize, &Member)> {
        [&self.me].into_iter().chain(&self.siblings).enumerate()
    }

    fn those(&self, is: Is) -> impl Iterator<Item = (usize, &Member)> {
        self.members().skip(1).filter(move |(_, it)| it.is() == is)
    }

    pub fn any(&self, is: Is) -> bool {
        self.those(is).next().is_some()
    }

    /// The first of the replicas with the most writes.
    fn best_replica(&self, qualifies: impl Fn(&Member) -> bool) -> Option<usize> {
        let replicas = self.those(Is::Replica).filter(|(_, it)| qualifies(it));
        let best = replicas.min_by_key(|(_, it)| std::cmp::Reverse(it.offset));
        best.map(|(number, _)| number)
    }
}
