//! The flags without which the scripts touch no file, and give up no data.

use rediskube_model::cluster::Mode;
use rediskube_model::config::Config;
use rediskube_model::record::Record;

/// Files of the shared ConfigMap, each with its text.
pub(super) fn permissions(record: &Record) -> impl Iterator<Item = (&'static str, String)> {
    let spec = record.spec();
    // Until a change has reached every member, some start with the settings from before it.
    let wanted = record.target.server_config();
    let earlier = record.baseline.iter().map(|baseline| &baseline.config);
    let without_log: Vec<&Config> = earlier
        .chain([&wanted])
        .filter(|config| config.get("appendonly").is_some_and(|value| value == "no"))
        .collect();
    let saves = |config: &&Config| {
        let value = config.get("save");
        value.is_none_or(|value| value.contains(|c: char| c.is_ascii_digit()))
    };
    // While slots are on their way, only an apply knows whose they are.
    let are_at_rest = record.moving.is_empty() && record.rebalance.is_none();
    let serves_empty = spec.mode == Mode::Cluster
        && !spec.is_persistent()
        && are_at_rest
        && !record.slots.is_empty();
    let slots = || {
        let owners = record.slots.iter().filter(|(_, slots)| !slots.is_empty());
        owners
            .map(|(shard, slots)| format!("{shard} {slots}\n"))
            .collect()
    };
    let flag = |is_set: bool| is_set.then(|| "yes".to_owned());
    [
        (
            "may-set-aside-append-only-file",
            flag(!without_log.is_empty()),
        ),
        ("may-set-aside-all", flag(!without_log.iter().all(saves))),
        ("may-lose-data", flag(spec.accept_data_loss)),
        ("may-serve-empty", serves_empty.then(slots)),
    ]
    .into_iter()
    .filter_map(|(name, text)| Some((name, text?)))
}
