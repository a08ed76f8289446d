//! Puts as many items as possible into bins of limited size.

use std::collections::{BTreeMap, BTreeSet};

/// For each item, the index of the option that it gets. Items keep their first option where they can.
pub fn assign(options: &[Vec<usize>], size: impl Fn(usize) -> usize) -> Vec<Option<usize>> {
    let mut bins = Bins {
        options,
        size,
        chosen: vec![None; options.len()],
        contents: BTreeMap::new(),
    };
    for (item, options) in options.iter().enumerate() {
        if options.first().is_some_and(|&bin| bins.has_room(bin)) {
            bins.put(item, 0);
        }
    }
    // A bin from which nothing could be moved stays so.
    let mut dead_ends = BTreeSet::new();
    for item in 0..options.len() {
        let mut visited = dead_ends.clone();
        if bins.chosen[item].is_none() && !bins.make_room(item, &mut visited) {
            dead_ends = visited;
        }
    }
    bins.chosen
}

struct Bins<'a, F> {
    options: &'a [Vec<usize>],
    size: F,
    chosen: Vec<Option<usize>>,
    contents: BTreeMap<usize, BTreeSet<usize>>,
}

impl<F: Fn(usize) -> usize> Bins<'_, F> {
    fn load(&self, bin: usize) -> usize {
        self.contents.get(&bin).map_or(0, BTreeSet::len)
    }

    fn has_room(&self, bin: usize) -> bool {
        self.load(bin) < (self.size)(bin)
    }

    fn put(&mut self, item: usize, option: usize) {
        let bins = &self.options[item];
        if let Some(before) = self.chosen[item].replace(option) {
            self.contents.entry(bins[before]).or_default().remove(&item);
        }
        self.contents.entry(bins[option]).or_default().insert(item);
    }

    fn make_room(&mut self, item: usize, visited: &mut BTreeSet<usize>) -> bool {
        let bins = self.options[item].iter().copied().enumerate();
        let open = bins.clone().filter(|&(_, bin)| self.has_room(bin));
        if let Some((option, _)) = open.min_by_key(|&(_, bin)| self.load(bin)) {
            self.put(item, option);
            return true;
        }
        for (option, bin) in bins {
            if !visited.insert(bin) {
                continue;
            }
            // The last items first: those are the new shards, whose roles cost nothing to change.
            let others = self.contents.get(&bin).into_iter().flatten().rev();
            let others: Vec<_> = others.copied().collect();
            if others.iter().any(|&other| self.make_room(other, visited)) {
                self.put(item, option);
                return true;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_gives_way_only_to_one_with_no_other_choice() {
        let options = [vec![0, 1], vec![2, 1], vec![0], vec![0]];
        assert_eq!(assign(&options, |_| 1), [Some(1), Some(0), Some(0), None]);
    }
}
