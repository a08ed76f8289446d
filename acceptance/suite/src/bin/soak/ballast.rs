//! Keys that a backup round adds, so that its commands last long enough to be killed mid-way.

use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{Rng, SeedableRng};

use crate::check::Keys;
use crate::data;
use crate::route::{Access, Router, command};

pub const PREFIX: &str = "ballast:";
/// The keys of a group share a slot, so that one command writes them all.
const GROUPS: usize = 150;
const KEYS_OF_A_GROUP: usize = 200;
const VALUE_BYTES: usize = 1200;
/// They fit in the one shard of Sentinel mode.
pub const BYTES: u64 = (GROUPS * KEYS_OF_A_GROUP * VALUE_BYTES) as u64;

fn groups() -> impl Iterator<Item = Vec<String>> {
    (0..GROUPS).map(|group| {
        let name = |number| format!("{PREFIX}{{{group}}}{number}");
        (0..KEYS_OF_A_GROUP).map(name).collect()
    })
}

/// The values are random, or compression would leave little to upload.
pub fn add(access: &Access, keys: &mut Keys, replicas: usize) {
    let (mut router, mut random) = (Router::new(access), Random::seed_from_u64(rand::random()));
    let mut value = [0; VALUE_BYTES];
    for group in groups() {
        let mut set = redis::cmd("MSET");
        for name in &group {
            random.fill_bytes(&mut value);
            set.arg(name).arg(value.as_slice());
        }
        data::write(&mut router, &group[0], &[set], replicas);
    }
    let (before, found) = (keys.len(), data::read(access).into_iter());
    keys.extend(found.filter(|(name, _)| name.starts_with(PREFIX)));
    assert_eq!(keys.len() - before, GROUPS * KEYS_OF_A_GROUP, "the ballast");
}

pub fn remove(access: &Access, keys: &mut Keys, replicas: usize) {
    let mut router = Router::new(access);
    for group in groups() {
        data::write(&mut router, &group[0], &[command("DEL", &group)], replicas);
    }
    keys.retain(|name, _| !name.starts_with(PREFIX));
}
