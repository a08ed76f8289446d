//! Everything of which a node has a limited amount, as one vector.

use std::ops::{Index, IndexMut};

use rediskube_model::inventory::Size;

/// More than any pod asks, and small enough to add up without overflow.
pub const PLENTY: i64 = i64::MAX / 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Memory,
    Cpu,
    EphemeralStorage,
    Pods,
    Attachments,
    /// Unclaimed volumes, where none can be provisioned.
    Disks,
    /// What `max_members_per_node` allows.
    Share,
}

impl Resource {
    pub const ALL: [Self; 7] = [
        Self::Memory,
        Self::Cpu,
        Self::EphemeralStorage,
        Self::Pods,
        Self::Attachments,
        Self::Disks,
        Self::Share,
    ];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Room([i64; Resource::ALL.len()]);

impl Room {
    pub fn of(size: Size) -> Self {
        Self::default()
            .with(Resource::Memory, size.memory)
            .with(Resource::Cpu, size.cpu)
            .with(Resource::EphemeralStorage, size.ephemeral_storage)
    }

    pub fn with(mut self, resource: Resource, amount: i64) -> Self {
        self[resource] = amount.max(0);
        self
    }

    /// The first resource of which there is less than `need`.
    pub fn lacks(&self, need: &Self) -> Option<Resource> {
        (Resource::ALL.into_iter()).find(|&each| need[each] > self[each])
    }

    pub fn holds(&self, need: &Self) -> bool {
        self.0.iter().zip(need.0).all(|(&free, need)| need <= free)
    }

    /// Takes `need` if all of it is there.
    pub fn take(&mut self, need: &Self) -> bool {
        let holds = self.holds(need);
        if holds {
            (self.0.iter_mut().zip(need.0)).for_each(|(free, need)| *free -= need);
        }
        holds
    }

    pub fn give_back(&mut self, need: &Self) {
        (self.0.iter_mut().zip(need.0)).for_each(|(free, need)| *free += need);
    }

    /// How many times `need` fits.
    pub fn seats(&self, need: &Self) -> usize {
        let times = (self.0.iter().zip(need.0))
            .filter(|(_, need)| *need > 0)
            .map(|(free, need)| free / need);
        usize::try_from(times.min().unwrap_or(PLENTY)).unwrap_or(usize::MAX)
    }
}

impl Index<Resource> for Room {
    type Output = i64;

    fn index(&self, resource: Resource) -> &i64 {
        &self.0[resource as usize]
    }
}

impl IndexMut<Resource> for Room {
    fn index_mut(&mut self, resource: Resource) -> &mut i64 {
        &mut self.0[resource as usize]
    }
}
