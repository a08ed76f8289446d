//! Judges a round by the keys before it, the client's writes, and the keys after it. It does no I/O.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

const CONFLICT: &str = "rediskube:conflict:{";
/// `MIGRATE` carries the time that is left, so a deadline moves by however long that took.
const EXPIRY_DRIFT_SECONDS: u64 = 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// No item is ever appended twice.
    List(Vec<u64>),
    /// It starts far above what a round adds.
    Counter(u64),
    /// Old data that nobody writes, or a digest of it.
    Fixed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub value: Value,
    /// In seconds of Unix time.
    pub expires_at: Option<u64>,
}

pub type Keys = BTreeMap<String, Stored>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Append(u64),
    Increment,
    /// Of a whole list, with the items that the server said it held.
    Delete(Vec<u64>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The write may have been applied, even after later ones, or not at all.
    Missing,
    Acknowledged,
    /// `WAIT` counted every replica.
    Confirmed,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub action: Action,
    pub answer: Answer,
}

/// Each key's writes in the order of sending, without those that a server refused.
pub type History = BTreeMap<String, Vec<Write>>;

/// What a round's faults leave standing. Old data and confirmed writes always survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    Acknowledged,
    Confirmed,
    /// After a crash in a batch move, a key may also be left as two reported copies.
    ConfirmedInEitherCopy,
}

impl Promise {
    fn covers(self, answer: Answer) -> bool {
        match answer {
            Answer::Missing => false,
            Answer::Acknowledged => self == Self::Acknowledged,
            Answer::Confirmed => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Damage {
    /// Items from before the round.
    LostOldItems(Vec<u64>),
    LostItems(Vec<u64>),
    RepeatedItems(Vec<u64>),
    /// They were deleted, or their write was refused.
    ResurrectedItems(Vec<u64>),
    LostIncrements {
        at_least: u64,
        found: u64,
    },
    RepeatedIncrements {
        at_most: u64,
        found: u64,
    },
    LostKey,
    ChangedValue,
    ChangedExpiry {
        before: Option<u64>,
        after: Option<u64>,
    },
    UnknownKey,
    /// A second copy, in a round that gave no cause for one.
    NeedlessCopy,
    UnreportedCopy,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub damage: Vec<(String, Damage)>,
    /// Acknowledged writes that are gone, and that the promise did not cover.
    pub excused: u64,
    /// The keys, with each second copy merged into its first.
    pub merged: Keys,
}

/// The key of which `name` is the second copy.
pub fn original(name: &str) -> Option<&str> {
    let (_tag, rest) = name.strip_prefix(CONFLICT)?.split_once("}:")?;
    let (seconds, key) = rest.split_once(':')?;
    seconds.parse::<u64>().ok().map(|_| key)
}

/// `report` is what the round's applies told their user.
pub fn check(
    before: &Keys,
    history: &History,
    after: &Keys,
    promise: Promise,
    report: &str,
) -> Verdict {
    let mut verdict = Verdict::default();
    let is_known = |key: &str| before.contains_key(key) || history.contains_key(key);
    let mut second_copies = BTreeMap::<&str, Vec<&Stored>>::new();
    for (name, stored) in after.iter().filter(|(name, _)| !is_known(name)) {
        let damage = match original(name).filter(|key| is_known(key)) {
            None => Damage::UnknownKey,
            Some(_) if promise != Promise::ConfirmedInEitherCopy => Damage::NeedlessCopy,
            Some(_) if !report.contains(name) => Damage::UnreportedCopy,
            Some(key) => {
                second_copies.entry(key).or_default().push(stored);
                continue;
            }
        };
        verdict.damage.push((name.clone(), damage));
    }
    for key in before.keys().chain(history.keys()).collect::<BTreeSet<_>>() {
        let mut copies = second_copies.remove(key.as_str()).unwrap_or_default();
        copies.extend(after.get(key));
        let mut case = Case {
            writes: history.get(key).map_or(&[], Vec::as_slice),
            promise,
            damage: Vec::new(),
            excused: 0,
        };
        if let Some(merged) = case.judge(before.get(key), &copies) {
            verdict.merged.insert(key.clone(), merged);
        }
        verdict.excused += case.excused;
        verdict
            .damage
            .extend(case.damage.into_iter().map(|damage| (key.clone(), damage)));
    }
    verdict
}

/// For keys that must be exactly as they were, such as after a restore.
pub fn differences(before: &Keys, after: &Keys) -> Vec<(String, Damage)> {
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let damage = |name: &String| match (before.get(name), after.get(name)) {
        (None, _) => Some(Damage::UnknownKey),
        (_, None) => Some(Damage::LostKey),
        (Some(old), Some(new)) if old.value != new.value => Some(Damage::ChangedValue),
        (Some(old), Some(new)) => {
            let (before, after) = (old.expires_at, new.expires_at);
            (!is_near(before, after)).then_some(Damage::ChangedExpiry { before, after })
        }
    };
    names
        .into_iter()
        .filter_map(|name| damage(name).map(|damage| (name.clone(), damage)))
        .collect()
}

/// One key. Each judgement returns the merger of its copies.
struct Case<'a> {
    writes: &'a [Write],
    promise: Promise,
    damage: Vec<Damage>,
    excused: u64,
}

impl Case<'_> {
    fn judge(&mut self, before: Option<&Stored>, copies: &[&Stored]) -> Option<Stored> {
        let expiry = before.and_then(|stored| stored.expires_at);
        for copy in copies
            .iter()
            .filter(|copy| !is_near(expiry, copy.expires_at))
        {
            self.damage.push(Damage::ChangedExpiry {
                before: expiry,
                after: copy.expires_at,
            });
        }
        let values: Vec<&Value> = copies.iter().map(|copy| &copy.value).collect();
        let value = match before.map(|stored| &stored.value) {
            None => self.list(&[], &values),
            Some(Value::List(old)) => self.list(old, &values),
            Some(Value::Counter(old)) => self.counter(*old, &values),
            Some(old @ Value::Fixed(_)) => self.fixed(old, &values),
        };
        Some(Stored {
            value: value?,
            expires_at: copies.last()?.expires_at,
        })
    }

    fn fixed(&mut self, old: &Value, copies: &[&Value]) -> Option<Value> {
        if copies.is_empty() {
            self.damage.push(Damage::LostKey);
        } else if copies.iter().any(|copy| *copy != old) {
            self.damage.push(Damage::ChangedValue);
        }
        Some(old.clone())
    }

    fn counter(&mut self, old: u64, copies: &[&Value]) -> Option<Value> {
        let counts = self.of_one_type(copies, |value| match value {
            Value::Counter(count) => Some(*count),
            _ => None,
        });
        let old_plus = |counts: &dyn Fn(Answer) -> bool| {
            old + self
                .writes
                .iter()
                .filter(|write| counts(write.answer))
                .count() as u64
        };
        let at_least = old_plus(&|answer| self.promise.covers(answer));
        let acknowledged = old_plus(&|answer| answer != Answer::Missing);
        let at_most = old_plus(&|_| true);
        // Copies of the old counter may share increments. One that began anew at zero shares none.
        let (heirs, fresh): (Vec<u64>, Vec<u64>) = counts.iter().partition(|count| **count >= old);
        let fresh: u64 = fresh.iter().sum();
        let fewest = fresh + heirs.iter().max().unwrap_or(&0);
        let most = fresh + heirs.iter().sum::<u64>() - old * heirs.len().saturating_sub(1) as u64;
        if most < at_least {
            self.damage.push(Damage::LostIncrements {
                at_least,
                found: most,
            });
        } else if fewest > at_most {
            self.damage.push(Damage::RepeatedIncrements {
                at_most,
                found: fewest,
            });
        } else {
            self.excused += acknowledged.saturating_sub(most);
        }
        Some(Value::Counter(most.min(at_most)))
    }

    fn list(&mut self, old: &[u64], copies: &[&Value]) -> Option<Value> {
        let copies = self.of_one_type(copies, |value| match value {
            Value::List(items) => Some(items.as_slice()),
            _ => None,
        });
        let mut items = Items::new(old);
        for write in self.writes {
            items.follow(write, self.promise);
        }
        for copy in &copies {
            items.inspect(copy);
        }
        let mut seen = BTreeSet::new();
        let mut merged = copies.concat();
        merged.retain(|item| seen.insert(*item));
        // A deletion reaches only one of two copies.
        let in_all = |item: &&u64| copies.iter().all(|copy| copy.contains(item));
        let back = merged
            .iter()
            .filter(|item| items.deleted.contains(item))
            .filter(in_all);
        items.resurrected.extend(back);
        merged.retain(|item| !items.deleted.contains(item));

        let (mut lost_old, mut lost) = (BTreeSet::new(), BTreeSet::new());
        for (item, answer) in items
            .unaccounted_for()
            .filter(|(item, _)| !seen.contains(item))
        {
            if old.contains(&item) {
                lost_old.insert(item);
            } else if self.promise.covers(answer) {
                lost.insert(item);
            } else if answer != Answer::Missing {
                self.excused += 1;
            }
        }
        self.note(Damage::LostOldItems, lost_old);
        self.note(Damage::LostItems, lost);
        self.note(Damage::RepeatedItems, items.repeated);
        self.note(Damage::ResurrectedItems, items.resurrected);
        (!merged.is_empty()).then_some(Value::List(merged))
    }

    fn of_one_type<'v, T>(
        &mut self,
        copies: &[&'v Value],
        read: fn(&'v Value) -> Option<T>,
    ) -> Vec<T> {
        let fitting: Vec<T> = copies.iter().copied().filter_map(read).collect();
        if fitting.len() < copies.len() {
            self.damage.push(Damage::ChangedValue);
        }
        fitting
    }

    fn note(&mut self, kind: fn(Vec<u64>) -> Damage, items: BTreeSet<u64>) {
        if !items.is_empty() {
            self.damage.push(kind(items.into_iter().collect()));
        }
    }
}

/// What the writes so far say of a list's items.
#[derive(Default)]
struct Items {
    appended: BTreeMap<u64, Answer>,
    /// A deletion saw them, so they may be gone.
    taken: BTreeSet<u64>,
    /// They must be gone.
    deleted: BTreeSet<u64>,
    /// A deletion had no answer, so any item may be gone.
    may_be_emptied: bool,
    repeated: BTreeSet<u64>,
    resurrected: BTreeSet<u64>,
}

impl Items {
    fn new(old: &[u64]) -> Self {
        Self {
            appended: old.iter().map(|item| (*item, Answer::Confirmed)).collect(),
            ..Self::default()
        }
    }

    fn follow(&mut self, write: &Write, promise: Promise) {
        match &write.action {
            Action::Append(item) => _ = self.appended.insert(*item, write.answer),
            Action::Increment => {}
            Action::Delete(_) if write.answer == Answer::Missing => self.may_be_emptied = true,
            Action::Delete(held) => {
                self.inspect(held);
                self.taken.extend(held);
                if !promise.covers(write.answer) {
                    return;
                }
                self.resurrected
                    .extend(held.iter().filter(|item| self.deleted.contains(item)));
                self.deleted.extend(held);
                // With the list in one place, the deletion also covers what it failed to see.
                if promise != Promise::ConfirmedInEitherCopy {
                    let earlier = self
                        .appended
                        .iter()
                        .filter(|(_, answer)| promise.covers(**answer));
                    self.deleted.extend(earlier.map(|(item, _)| item));
                }
            }
        }
    }

    /// Looks for what no state of the list may hold.
    fn inspect(&mut self, list: &[u64]) {
        let mut seen = BTreeSet::new();
        self.repeated
            .extend(list.iter().filter(|item| !seen.insert(**item)));
        self.resurrected
            .extend(list.iter().filter(|item| !self.appended.contains_key(item)));
    }

    fn unaccounted_for(&self) -> impl Iterator<Item = (u64, Answer)> {
        let all = self.appended.iter().map(|(item, answer)| (*item, *answer));
        all.filter(|(item, _)| !self.may_be_emptied && !self.taken.contains(item))
    }
}

fn is_near(before: Option<u64>, after: Option<u64>) -> bool {
    match (before, after) {
        (Some(before), Some(after)) => before.abs_diff(after) <= EXPIRY_DRIFT_SECONDS,
        _ => before == after,
    }
}
