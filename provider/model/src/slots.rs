//! Sets of hash slots.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub const SLOT_COUNT: usize = 16384;
const LAST_SLOT: u16 = SLOT_COUNT as u16 - 1;

/// Sorted inclusive ranges that neither touch nor overlap, written `0-99,200`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Slots(Vec<(u16, u16)>);

impl Slots {
    pub fn all() -> Self {
        Self(vec![(0, LAST_SLOT)])
    }

    /// The slots of one shard when `shards` divide them evenly and in order.
    pub fn even_share(shard: u32, shards: u32) -> Self {
        let bound = |shard: u32| {
            (shard as usize * SLOT_COUNT / shards.max(1) as usize).min(SLOT_COUNT) as u16
        };
        let (start, end) = (bound(shard), bound(shard + 1));
        Self::from_ranges((start < end).then(|| (start, end - 1)))
    }

    pub fn from_ranges(ranges: impl IntoIterator<Item = (u16, u16)>) -> Self {
        let mut sorted: Vec<_> = ranges.into_iter().collect();
        sorted.sort_unstable();
        let mut merged: Vec<(u16, u16)> = Vec::new();
        for (start, end) in sorted {
            match merged.last_mut() {
                Some(last) if start <= last.1.saturating_add(1) => last.1 = last.1.max(end),
                _ => merged.push((start, end)),
            }
        }
        Self(merged)
    }

    pub fn ranges(&self) -> &[(u16, u16)] {
        &self.0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u16> {
        self.0.iter().flat_map(|&(start, end)| start..=end)
    }

    pub fn len(&self) -> usize {
        self.0
            .iter()
            .map(|(start, end)| usize::from(end - start) + 1)
            .sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, slot: u16) -> bool {
        self.0
            .iter()
            .any(|&(start, end)| (start..=end).contains(&slot))
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::from_ranges(self.0.iter().chain(&other.0).copied())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.common_ranges(other).collect())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.common_ranges(other).next().is_some()
    }

    fn common_ranges(&self, other: &Self) -> impl Iterator<Item = (u16, u16)> {
        self.0.iter().flat_map(|&(start, end)| {
            let later = &other.0[other.0.partition_point(|it| it.1 < start)..];
            let touched = later.iter().take_while(move |it| it.0 <= end);
            touched.map(move |it| (it.0.max(start), it.1.min(end)))
        })
    }

    pub fn complement(&self) -> Self {
        let starts = [0].into_iter().chain(self.0.iter().map(|(_, end)| end + 1));
        let ends = self
            .0
            .iter()
            .map(|(start, _)| *start)
            .chain([LAST_SLOT + 1]);
        Self(
            starts
                .zip(ends)
                .filter(|(start, end)| start < end)
                .map(|(start, end)| (start, end - 1))
                .collect(),
        )
    }

    pub fn without(&self, other: &Self) -> Self {
        self.intersection(&other.complement())
    }

    /// The highest `count` slots.
    pub fn last(&self, count: usize) -> Self {
        let mut left = count;
        Self::from_ranges(self.0.iter().rev().map_while(|&(start, end)| {
            let taken = left.min(usize::from(end - start) + 1);
            left -= taken;
            (taken > 0).then(|| (end + 1 - taken as u16, end))
        }))
    }
}

impl FromIterator<u16> for Slots {
    fn from_iter<I: IntoIterator<Item = u16>>(slots: I) -> Self {
        Self::from_ranges(slots.into_iter().map(|slot| (slot, slot)))
    }
}

impl<'a> std::iter::Sum<&'a Slots> for Slots {
    fn sum<I: Iterator<Item = &'a Slots>>(sets: I) -> Self {
        Self::from_ranges(sets.flat_map(|set| set.0.iter().copied()))
    }
}

impl fmt::Display for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (start, end)) in self.0.iter().enumerate() {
            write!(f, "{}{start}", if index == 0 { "" } else { "," })?;
            if start != end {
                write!(f, "-{end}")?;
            }
        }
        Ok(())
    }
}

impl FromStr for Slots {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ranges = text.split_terminator(',').map(|range| {
            let (start, end) = range.split_once('-').unwrap_or((range, range));
            match (start.parse(), end.parse()) {
                (Ok(start), Ok(end)) if start <= end && end <= LAST_SLOT => Ok((start, end)),
                _ => Err(format!("{range:?} is not a range of slots")),
            }
        });
        Ok(Self::from_ranges(ranges.collect::<Result<Vec<_>, _>>()?))
    }
}

impl From<Slots> for String {
    fn from(slots: Slots) -> Self {
        slots.to_string()
    }
}

impl TryFrom<String> for Slots {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// The slot to which a key belongs.
pub fn slot_of(key: &[u8]) -> u16 {
    let after_brace = key
        .iter()
        .position(|it| *it == b'{')
        .map(|at| &key[at + 1..]);
    let tag = after_brace.and_then(|rest| Some(&rest[..rest.iter().position(|it| *it == b'}')?]));
    let hashed = tag.filter(|it| !it.is_empty()).unwrap_or(key);
    crc16::State::<crc16::XMODEM>::calculate(hashed) % SLOT_COUNT as u16
}

/// The least number that hashes to the slot.
pub fn tag_for(slot: u16) -> u32 {
    static TAGS: LazyLock<BTreeMap<u16, u32>> = LazyLock::new(|| {
        let (mut tags, mut tag) = (BTreeMap::new(), 0u32);
        while tags.len() < SLOT_COUNT {
            tags.entry(slot_of(tag.to_string().as_bytes()))
                .or_insert(tag);
            tag += 1;
        }
        tags
    });
    TAGS.get(&slot).copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(text: &str) -> Slots {
        text.parse().unwrap()
    }

    #[test]
    fn set_operations() {
        let some = slots("20-29,0-4,5-9,16383");
        assert_eq!(some.to_string(), "0-9,20-29,16383");
        assert_eq!(some.complement(), slots("10-19,30-16382"));
        assert_eq!(some.without(&slots("5-24")), slots("0-4,25-29,16383"));
        assert_eq!(some.last(13), slots("8-9,20-29,16383"));
        assert_eq!(some.last(99), some);
        assert!("5-16384".parse::<Slots>().is_err());
    }

    #[test]
    fn intersections_agree_with_those_of_bit_masks() {
        let set = |mask: u16| Slots::from_iter((0..7).filter(|slot| mask >> slot & 1 == 1));
        for (one, other) in (0..128).flat_map(|one| (0..128).map(move |other| (one, other))) {
            assert_eq!(set(one).intersection(&set(other)), set(one & other));
            assert_eq!(set(one).overlaps(&set(other)), one & other != 0);
        }
    }

    #[test]
    fn even_shares_cover_every_slot_once() {
        for shards in [1, 3, 7, 1000] {
            let shares: Vec<_> = (0..shards)
                .map(|shard| Slots::even_share(shard, shards))
                .collect();
            assert_eq!(shares.iter().sum::<Slots>(), Slots::all());
            assert_eq!(shares.iter().map(Slots::len).sum::<usize>(), SLOT_COUNT);
        }
    }

    #[test]
    fn a_key_is_hashed_by_its_first_tag_unless_that_is_empty() {
        assert_eq!(
            [&b"123456789"[..], b"a{123456789}{b}"].map(slot_of),
            [0x31c3; 2]
        );
        assert_ne!(slot_of(b"a{}{123456789}"), 0x31c3);
        assert!((Slots::all().iter()).all(|it| slot_of(tag_for(it).to_string().as_bytes()) == it));
    }
}
