//! Whether the running members can be rolled to another version.

use rediskube_model::problem::Problems;
use rediskube_model::record::{Record, Stage};
use rediskube_model::version::{Version, needs_bus_extensions};

use super::{Existing, risks};
use crate::member::has_failed;
use crate::roll::unreadable;

/// The versions that write the data: those of the primaries.
pub(crate) fn data_versions(existing: Existing) -> Vec<Version> {
    let shards = existing.record.slots.keys();
    shards.flat_map(|shard| writers(existing, *shard)).collect()
}

/// Empty when nothing says what wrote the shard's data.
fn writers(existing: Existing, shard: u32) -> Vec<Version> {
    let (view, record) = (existing.view(), existing.record);
    if let Some((_, leader)) = view.leader(shard) {
        return vec![leader.version];
    }
    let Some(baseline) = &record.baseline else {
        let servers = view.shard(shard).filter_map(|(_, state)| state.server());
        return servers.map(|server| server.version).collect();
    };
    // With no primary to ask, any member that an unfinished upgrade has started may have led last.
    let may_have_upgraded = !record.finished
        && record.layout.shard(shard).any(|seat| {
            let state = view.state(seat.member);
            state.pod.is_some() && !view.is_outdated(seat) && !has_failed(state)
        });
    let upgrade = Version::of_image(&record.target.image).filter(|_| may_have_upgraded);
    upgrade.into_iter().chain([baseline.data_version]).collect()
}

pub(super) fn check_version(existing: Existing, target: &Record, problems: &mut Problems) {
    if let Some(reason) = unknown_writer(existing, target)
        .or_else(|| unreadable_data(existing, target))
        .or_else(|| broken_bus(existing, target))
    {
        problems.add(&[target.spec().image_attribute()], reason);
    }
}

fn unknown_writer(existing: Existing, target: &Record) -> Option<String> {
    if existing.record.stage() != Stage::Recovered || !existing.changes_version(&target.target) {
        return None;
    }
    let mut shards = existing.record.slots.keys();
    let shard = shards.find(|shard| writers(existing, **shard).is_empty())?;
    Some(format!(
        "the record is gone and no member of shard {shard} answers, so it is not known which version wrote \
         its data. Apply with the image that it runs, {}, and change the version afterwards",
        existing.record.target.image
    ))
}

pub(super) fn unreadable_data(existing: Existing, target: &Record) -> Option<String> {
    let mut writers = data_versions(existing).into_iter();
    let cause = writers.find_map(|writer| unreadable(&target.target.image, writer))?;
    Some(cause.to_string())
}

fn broken_bus(existing: Existing, target: &Record) -> Option<String> {
    let (view, image) = (existing.view(), &target.target.image);
    if !view.is_sharded() || !needs_bus_extensions(image, target.spec().tls.is_some()) {
        return None;
    }
    // Before the cluster has formed, no member has anything to hand over.
    let formed = !existing.record.slots.is_empty();
    let running = existing.observed.servers().filter(|_| formed);
    let mut versions = data_versions(existing);
    versions.extend(running.map(|(_, server)| server.version));
    let old = versions.iter().find(|it| !it.knows_bus_extensions())?;
    Some(format!(
        "{old} drops what {image} sends on the cluster bus, so the cluster would fall apart during the roll. \
         Go to Redis 7.2.7, 7.4.2 or a later release of either, to Redis 8, or to Valkey"
    ))
}

pub(super) fn warnings(existing: Existing, target: &Record) -> Vec<String> {
    let version = Version::of_image(&target.target.image);
    let writers = data_versions(existing);
    let one_way = risks::one_way(version, &writers, existing.changes_version(&target.target));
    let view = existing.view();
    let ahead = view.data_servers().filter_map(|(seat, server)| {
        let version = version.filter(|version| !version.can_read(server.version))?;
        Some(format!(
            "{} runs {}: if {version} cannot read its files, its volume is deleted and it copies its primary again",
            view.name(seat.member),
            server.version
        ))
    });
    one_way.into_iter().chain(ahead).collect()
}
