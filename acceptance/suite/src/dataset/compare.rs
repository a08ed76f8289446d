use std::collections::BTreeSet;

use super::{Data, Key};

const SHOWN_DIFFERENCES: usize = 10;
const SHOWN_BYTES: usize = 40;
const EXPIRY_TOLERANCE_MS: u64 = 1000;

impl Data {
    #[track_caller]
    pub fn assert_equals(&self, other: &Self) {
        let mut differences = Vec::new();
        for id in BTreeSet::from_iter(self.keys.keys().chain(other.keys.keys())) {
            let difference = match (self.keys.get(id), other.keys.get(id)) {
                (Some(left), Some(right)) => difference(left, right),
                (Some(_), None) => Some("is only on the left".to_owned()),
                (None, _) => Some("is only on the right".to_owned()),
            };
            let (database, name) = id;
            differences.extend(difference.map(|it| format!("{} in {database} {it}", show(name))));
        }
        for name in BTreeSet::from_iter(self.libraries.keys().chain(other.libraries.keys())) {
            if self.libraries.get(name) != other.libraries.get(name) {
                differences.push(format!(
                    "the library {name} differs, or is on one side only"
                ));
            }
        }
        assert!(
            differences.is_empty(),
            "{} differences between {} keys and {} keys:\n{}",
            differences.len(),
            self.key_count(),
            other.key_count(),
            differences[..differences.len().min(SHOWN_DIFFERENCES)].join("\n")
        );
    }
}

fn difference(left: &Key, right: &Key) -> Option<String> {
    if left.kind != right.kind {
        return Some(format!("is a {} and a {}", left.kind, right.kind));
    }
    let expires_alike = match (left.expiry, right.expiry) {
        (Some(left), Some(right)) => left.abs_diff(right) < EXPIRY_TOLERANCE_MS,
        (left, right) => left == right,
    };
    if !expires_alike {
        return Some(format!(
            "expires at {:?} and {:?}",
            left.expiry, right.expiry
        ));
    }
    let (left_count, right_count) = (left.rows.len(), right.rows.len());
    let mut indexes = 0..left_count.max(right_count);
    if let Some(index) = indexes.find(|it| left.rows.get(*it) != right.rows.get(*it)) {
        let [left, right] = [left, right].map(|key| {
            let words = key.rows.get(index).into_iter().flatten().take(6);
            Vec::from_iter(words.map(|it| show(it))).join(" ")
        });
        return Some(format!(
            "has {left_count} and {right_count} rows, and row {index} is [{left}] and [{right}]"
        ));
    }
    left.counters.iter().find_map(|(name, left)| {
        let right = right.counters.get(name).filter(|it| *it != left)?;
        Some(format!("has the {name} {} and {}", show(left), show(right)))
    })
}

fn show(bytes: &[u8]) -> String {
    match bytes.split_at_checked(SHOWN_BYTES) {
        Some((start, _)) => format!("\"{}\"... ({} bytes)", start.escape_ascii(), bytes.len()),
        None => format!("\"{}\"", bytes.escape_ascii()),
    }
}
