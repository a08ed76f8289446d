//! A case of a table, and what `INFO` says of its members.

use serde::Deserialize;

/// How long ago member 0 stopped, and its replicas lost their link.
pub const STOPPED_SECONDS_AGO: u64 = 12;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub name: String,
    pub files: Files,
    pub me: Option<Member>,
    pub siblings: Vec<Member>,
    pub home: usize,
    pub other_shards: Vec<Shard>,
    pub voted: bool,
    pub slots_have_moved: bool,
    pub hears_most_primaries: bool,
    pub old_primary: Health,
    pub cache: bool,
    pub applying: bool,
    pub accept_data_loss: bool,
    pub sentinels: Vec<Sentinel>,
    pub waited: u64,
    pub does: Vec<String>,
}

impl Default for Case {
    fn default() -> Self {
        Self {
            name: String::new(),
            files: Files::Current,
            me: None,
            siblings: Vec::new(),
            home: 0,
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
            does: Vec::new(),
        }
    }
}

impl Case {
    /// With their numbers. Member 0 is `me`, unless the case says otherwise.
    pub fn members(&self, me: Role) -> Vec<(usize, Member)> {
        let me = self.me.clone().unwrap_or(Member::that_is(me));
        let all = [me].into_iter().chain(self.siblings.iter().cloned());
        all.enumerate().collect()
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Files {
    Current,
    Old,
    None,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Shard {
    Led,
    Orphaned,
    Empty,
    Silent,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Failing,
    Healthy,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Sentinel {
    Names(usize),
    Does(Idle),
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Idle {
    Nobody,
    Silent,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Silent,
    Primary,
    Replica,
    Empty,
    StalePrimary,
    Parked,
    Loading,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Member {
    pub is: Role,
    pub in_sync: bool,
    pub offset: u64,
    pub keys: Option<bool>,
    pub unnamed: bool,
    pub led_at: Option<u64>,
    pub followed_at: Option<u64>,
    pub followed: usize,
    pub heard: Option<bool>,
    pub lag: u64,
}

impl Member {
    pub fn that_is(is: Role) -> Self {
        Self {
            is,
            ..Self::default()
        }
    }

    /// The reply to `INFO`, with `more` lines about replication.
    pub fn info(&self, upstream: &str, more: &str) -> String {
        let follows = |host: &str, port: u16| {
            let down_for = if self.in_sync {
                STOPPED_SECONDS_AGO.to_string()
            } else {
                "-1".into()
            };
            format!(
                "role:slave\nmaster_host:{host}\nmaster_port:{port}\nmaster_link_status:down\n\
                 slave_repl_offset:{}\nmaster_link_down_since_seconds:{down_for}",
                self.offset
            )
        };
        let replication = match self.is {
            Role::Replica | Role::Loading => follows(upstream, 6379),
            Role::Parked => follows("127.0.0.1", 1),
            _ => "role:master".into(),
        };
        let keyspace = if self.keys.unwrap_or(self.is != Role::Empty) {
            "db0:keys=7,expires=0,avg_ttl=0\n"
        } else {
            ""
        };
        let loading = u8::from(self.is == Role::Loading);
        format!(
            "# Server\nuptime_in_seconds:60\n\n# Persistence\nloading:{loading}\n\n\
             # Replication\n{replication}\n{more}\n# Keyspace\n{keyspace}"
        )
        .replace('\n', "\r\n")
    }
}
