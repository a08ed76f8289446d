//! Mutated import ids.

use std::fmt::Display;
use std::str::FromStr;

use rediskube_fuzz::{Fuzz, fuzz_tests};

use super::{cluster, name, taint};
use crate::typed::Resource;

fuzz_tests!(cluster_ids: 2000, taint_ids: 2000, names: 2000);

/// An id's parts become parts of a URL.
fn is_plain(name: &str) -> bool {
    let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !name.is_empty() && name.bytes().all(allowed)
}

fn respelled<T: FromStr + Display>(id: &str) -> Option<String> {
    Some(id.parse::<T>().ok()?.to_string())
}

fn cluster_ids(fuzz: Fuzz) {
    fuzz.text(&["default/sessions", "team-1/a"], |id| {
        let Ok(identity) = id.parse::<cluster::Identity>() else {
            return false;
        };
        assert!(is_plain(&identity.namespace) && identity.name.split('.').all(is_plain));
        assert_eq!(identity.to_string(), id);
        true
    });
}

fn taint_ids(fuzz: Fuzz) {
    let respelled = respelled::<<taint::Taint as Resource>::Identity>;
    let corpus = [
        "pool/cache/dedicated:NoSchedule",
        "nodes/b,a.example/example.com/gpu:NoExecute",
    ];
    fuzz.text(&corpus, |id| {
        let Some(usual) = respelled(id) else {
            return false;
        };
        // Only the order of the nodes may differ.
        let words = |id| std::collections::BTreeSet::from_iter(str::split(id, ['/', ',']));
        assert_eq!(words(&usual), words(id));
        assert_eq!(respelled(&usual).as_ref(), Some(&usual));
        true
    });
}

fn names(fuzz: Fuzz) {
    fuzz.text(&["cache", "zone-ha-2"], |id| {
        let name = id.parse::<name::Name>();
        name.inspect(|it| assert!(it.name == id && is_plain(id)))
            .is_ok()
    });
}
