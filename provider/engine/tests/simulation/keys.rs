//! Which keys a server or a volume holds.

use rediskube_model::slots::Slots;

/// A client writes in rounds, one new key to each slot. For each round, the slots whose key is here.
#[derive(Clone, Debug, Default)]
pub struct Keys(Vec<Slots>);

impl Keys {
    pub fn written(round: usize, slots: Slots) -> Self {
        let mut rounds = vec![Slots::default(); round];
        rounds.push(slots);
        Self(rounds)
    }

    pub fn rounds(&self) -> usize {
        self.0.len()
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|slots| slots.len() as u64).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Slots::is_empty)
    }

    pub fn slots(&self) -> Slots {
        self.0.iter().sum()
    }

    pub fn add(&mut self, other: &Self) {
        if self.0.len() < other.0.len() {
            self.0.resize(other.0.len(), Slots::default());
        }
        for (own, more) in self.0.iter_mut().zip(&other.0) {
            if own != more && !more.is_empty() {
                *own = own.union(more);
            }
        }
    }

    pub fn without(&self, other: &Self) -> Self {
        let rest = |(round, own): (usize, &Slots)| match other.0.get(round) {
            Some(gone) if gone == own => Slots::default(),
            Some(gone) => own.without(gone),
            None => own.clone(),
        };
        Self(self.0.iter().enumerate().map(rest).collect())
    }

    pub fn within(&self, slots: &Slots) -> Self {
        Self(self.0.iter().map(|own| own.intersection(slots)).collect())
    }

    /// Some of each slot's keys, as one `MIGRATE` takes.
    pub fn oldest(&self) -> Self {
        Self(self.0.iter().take(1).cloned().collect())
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.without(self).is_empty()
    }
}
