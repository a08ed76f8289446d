//! One server process, and its table of the cluster.

use std::collections::BTreeMap;
use std::fmt;

use rediskube_model::config::Config;
use rediskube_model::layout::MemberId;
use rediskube_model::slots::{SLOT_COUNT, Slots};
use rediskube_model::version::Version;

use crate::keys::Keys;
use crate::moves::AtomicMove;
use crate::replicated::{Standing, Upstream};
use crate::world::{SECOND, Time};

pub type Id = u32;
pub const NODE_TIMEOUT: Time = 5 * SECOND;

pub struct Server {
    pub member: MemberId,
    /// Tells this process from the member's earlier and later ones.
    pub process: u32,
    pub address: u32,
    /// Whether a partition has cut it off.
    pub is_severed: bool,
    /// Whether its preStop hook has begun.
    pub is_stopping: bool,
    pub started: Time,
    pub version: Version,
    pub config: Config,
    pub feeds_replicas: bool,
    /// Since when a move has kept this replica from elections.
    pub held_back_since: Option<Time>,
    /// Empty outside cluster mode.
    pub table: Table,
    /// Only outside cluster mode.
    pub standing: Option<Standing>,
    pub keys: Keys,
    pub replication: Replication,
    /// Until when its files are being written anew, and what the old ones hold.
    pub rewrite: Option<(Time, Keys)>,
    pub atomic_move: Option<AtomicMove>,
    /// The addresses that it has been told to meet.
    pub handshakes: Vec<u32>,
    /// Until when it ignores gossip about each id that it was told to forget.
    pub bans: BTreeMap<Id, Time>,
}

#[derive(Default)]
pub struct Replication {
    /// The address that it copies from, which outlasts its table's entry for it.
    pub source: Option<u32>,
    pub link: Link,
    /// Servers of one history can go on from each other with no full copy.
    pub history: u32,
    pub offset: u64,
    /// When its link broke, if it has been up since the process started.
    pub broke_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Link {
    #[default]
    Down,
    Syncing {
        from: u32,
        until: Time,
    },
    Up {
        from: u32,
        since: Time,
    },
}

/// What `nodes.conf` holds.
#[derive(Clone, Default)]
pub struct Table {
    pub id: Id,
    pub epoch: u64,
    pub current_epoch: u64,
    pub follows: Option<Id>,
    pub slots: Slots,
    pub peers: BTreeMap<Id, Peer>,
    pub importing: BTreeMap<Id, Slots>,
    pub migrating: BTreeMap<Id, Slots>,
}

#[derive(Clone, Default)]
pub struct Peer {
    pub address: Option<u32>,
    pub follows: Option<Id>,
    pub epoch: u64,
    pub slots: Slots,
    /// Those of its slots that it no longer claims, and that anyone may take.
    pub disowned: Slots,
    pub silent_since: Option<Time>,
    pub is_failing: bool,
    /// Until when no replica of this peer gets another vote.
    pub vote_rests_until: Time,
}

impl Table {
    pub fn is_primary(&self) -> bool {
        self.follows.is_none()
    }

    pub fn has_open_slots(&self) -> bool {
        !self.importing.is_empty() || !self.migrating.is_empty()
    }

    pub fn owners(&self) -> impl Iterator<Item = (&Id, &Peer)> {
        self.peers.iter().filter(|(_, peer)| !peer.slots.is_empty())
    }

    pub fn knows_all_slots(&self) -> bool {
        let others: usize = self.peers.values().map(|peer| peer.slots.len()).sum();
        others + self.slots.len() == SLOT_COUNT
    }

    pub fn is_ok(&self) -> bool {
        self.knows_all_slots() && self.owners().all(|(_, peer)| !peer.is_failing)
    }

    pub fn primary(&self) -> Option<&Peer> {
        self.peers.get(&self.follows?)
    }

    pub fn take_new_epoch(&mut self) {
        self.current_epoch += 1;
        self.epoch = self.current_epoch;
    }

    /// `CLUSTER BUMPEPOCH`, which leaves the highest epoch as it is.
    pub fn bump_epoch(&mut self) {
        if self.epoch == 0 || self.epoch != self.current_epoch {
            self.take_new_epoch();
        }
    }

    pub fn close(&mut self, slots: &Slots) {
        for marks in [&mut self.importing, &mut self.migrating] {
            marks.retain(|_, open| {
                *open = open.without(slots);
                !open.is_empty()
            });
        }
    }

    pub fn assign(&mut self, slots: &Slots, owner: Id) {
        let edit = |id: Id, owned: &mut Slots| {
            if id == owner {
                *owned = owned.union(slots);
            } else if owned.overlaps(slots) {
                *owned = owned.without(slots);
            }
        };
        edit(self.id, &mut self.slots);
        for (id, peer) in &mut self.peers {
            edit(*id, &mut peer.slots);
        }
    }
}

impl Server {
    pub fn is_primary(&self) -> bool {
        match &self.standing {
            Some(standing) => standing.upstream == Upstream::Nobody,
            None => self.table.is_primary(),
        }
    }

    pub fn follows(&self, other: &Self) -> bool {
        match &self.standing {
            Some(standing) => standing.upstream == Upstream::Member(other.member),
            None => self.table.follows == Some(other.table.id),
        }
    }

    /// The slots that it claims.
    pub fn slots(&self) -> Slots {
        if self.standing.is_some() && self.is_primary() {
            Slots::all()
        } else {
            self.table.slots.clone()
        }
    }

    /// Whether Redis or Sentinel would let it lead by themselves, whatever it lacks.
    pub fn is_electable(&self) -> bool {
        match &self.standing {
            Some(standing) => standing.priority > 0,
            None => !self.is_primary() && self.has_synced(),
        }
    }

    /// Whether no partition lies between them.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.is_severed == other.is_severed
    }

    pub fn is_linked(&self) -> bool {
        matches!(self.replication.link, Link::Up { .. })
    }

    pub fn is_fed_by(&self, process: u32) -> bool {
        matches!(self.replication.link, Link::Up { from, .. } if from == process)
    }

    pub fn has_synced(&self) -> bool {
        self.is_linked() || self.replication.broke_at.is_some()
    }

    /// Whether its table has the other's present address, and can get there.
    pub fn reaches(&self, other: &Self) -> bool {
        let peer = self.table.peers.get(&other.table.id);
        self.is_beside(other) && peer.is_some_and(|peer| peer.address == Some(other.address))
    }

    pub fn break_link(&mut self, now: Time) {
        if self.is_linked() {
            self.replication.broke_at = Some(now);
        }
        self.replication.link = Link::Down;
    }

    pub fn start_following(&mut self, primary: Id, now: Time) {
        self.break_link(now);
        // A link to the new primary has yet to be up.
        self.replication.broke_at = None;
        self.table.follows = Some(primary);
        self.table.close(&Slots::all());
        self.replication.source = self.table.primary().and_then(|peer| peer.address);
    }

    /// `CLUSTER REPLICATE`.
    pub fn replicate(&mut self, primary: Id, now: Time) -> Result<(), &'static str> {
        let peer = self.table.peers.get(&primary).ok_or("Unknown node")?;
        if peer.follows.is_some() {
            return Err("I can only replicate a master");
        }
        if self.table.is_primary() && !(self.table.slots.is_empty() && self.keys.is_empty()) {
            return Err("the node must be empty");
        }
        self.start_following(primary, now);
        Ok(())
    }

    /// `CLUSTER FORGET`.
    pub fn forget(&mut self, id: Id, now: Time) -> Result<(), &'static str> {
        if id == self.table.id || self.table.follows == Some(id) {
            return Err("Can't forget myself or my master");
        }
        if self.table.peers.remove(&id).is_some() {
            self.table.importing.remove(&id);
            self.table.migrating.remove(&id);
            self.bans.insert(id, now + 60 * SECOND);
        }
        Ok(())
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (table, keys) = (&self.table, self.keys.count());
        write!(
            f,
            "{} #{} at {}, {keys} keys, ",
            self.version, table.id, self.address
        )?;
        write!(f, "round {}, ", self.keys.latest_round())?;
        if let Some(Standing {
            upstream,
            last_role,
            priority,
            ..
        }) = &self.standing
        {
            let link = self.replication.link;
            return write!(
                f,
                "follows {upstream:?}, {link:?}, priority {priority}, {last_role:?}"
            );
        }
        match table.follows {
            Some(id) => write!(f, "follows #{id}, {:?}", self.replication.link)?,
            None => write!(f, "epoch {}, slots [{}]", table.epoch, table.slots)?,
        }
        for (arrow, marks) in [("<-", &table.importing), ("->", &table.migrating)] {
            for (id, slots) in marks {
                write!(f, " [{slots}{arrow}#{id}]")?;
            }
        }
        write!(f, ", knows")?;
        for (id, peer) in &table.peers {
            write!(f, " #{id}{}", if peer.is_failing { "!" } else { "" })?;
            if !peer.slots.is_empty() {
                write!(f, "({})", peer.slots.len())?;
            }
        }
        Ok(())
    }
}
