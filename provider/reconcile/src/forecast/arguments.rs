//! What a change of the arguments does, in words.

use std::collections::BTreeSet;

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::config;
use rediskube_model::layout::{Member, Role};
use rediskube_model::memory::evicts;
use rediskube_model::record::Arguments;
use rediskube_model::slots::SLOT_COUNT;
use rediskube_model::version::Version;

use super::Basis;
use crate::change::{about, counted, failovers, listed, only_sizes_differ, risks};
use crate::disruption::may_need_other_nodes;
use crate::outage::changes_the_files;
use crate::waves;

pub(super) struct Edit<'a> {
    pub before: &'a ClusterSpec,
    pub after: &'a ClusterSpec,
    pub basis: &'a Basis,
    pub members: &'a [Member],
}

impl Edit<'_> {
    pub fn lines(&self) -> Vec<String> {
        [
            self.live(),
            self.shards(),
            self.teams(),
            self.seats(),
            self.restarts(),
        ]
        .concat()
    }

    pub fn needs_every_member(&self) -> bool {
        let (before, after) = (self.before, self.after);
        !self.outdated().is_empty()
            || self.replaces_volumes()
            || changes_the_files(before, after)
            || before.peer_listener() != after.peer_listener()
            || (after.mode == Mode::Cluster && !after.is_reached_like(before))
            || may_need_other_nodes(before, after)
            || before.shard_count() != after.shard_count()
            || before.replica_count() > after.replica_count()
    }

    fn image(&self) -> String {
        match self.before.names_same_image_as(self.after) {
            true => self.basis.image.clone(),
            false => self.after.chosen_image(),
        }
    }

    fn live(&self) -> Vec<String> {
        let (before, after) = (self.before, self.after);
        let keys: BTreeSet<_> = before.config.keys().chain(after.config.keys()).collect();
        let differs = |key: &&String| before.config.get(*key) != after.config.get(*key);
        let keys: Vec<String> = keys.into_iter().filter(differs).cloned().collect();
        let logins = |spec: &ClusterSpec| (crate::plan::as_stored(spec).auth, spec.acl.clone());
        let (from, to) = (&before.storage.size, &after.storage.size);
        let grows = after.storage.enabled && to > from && !self.replaces_volumes();
        [
            listed("change the settings", &keys),
            (after.sentinel_count() > 0 && before.sentinel_settings() != after.sentinel_settings())
                .then(|| "change the sentinels' settings".to_owned()),
            (logins(before) != logins(after))
                .then(|| "change the users or their passwords".to_owned()),
            grows.then(|| {
                format!("grow every volume from {from} to {to}, which cannot be turned back")
            }),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    fn bytes(&self, is_counted: impl Fn(u32) -> bool) -> u64 {
        let shards = self
            .basis
            .shard_bytes
            .iter()
            .filter(|(shard, _)| is_counted(**shard));
        shards.fold(0, |sum, (_, bytes)| sum.saturating_add(*bytes))
    }

    /// Such as ", which copies about 12Mi of data". Empty when no size is known.
    fn copying(&self, bytes: u64) -> String {
        match self.basis.shard_bytes.is_empty() {
            true => String::new(),
            false => format!(", which copies {}", about(bytes)),
        }
    }

    fn and_volumes(&self) -> &'static str {
        if self.before.storage.enabled {
            ", and delete their volumes"
        } else {
            ""
        }
    }

    fn shards(&self) -> Vec<String> {
        let (from, to) = (self.before.shard_count(), self.after.shard_count());
        let (difference, most) = (u64::from(from.abs_diff(to)), u64::from(from.max(to)));
        let moving = |bytes| {
            let slots = SLOT_COUNT as u64 * difference / most;
            format!("move about {slots} slots{}", self.copying(bytes))
        };
        if to > from {
            let team = self.after.replica_count() as usize + 1;
            let shards = counted(difference as usize, "shard");
            vec![
                format!("add {shards} of {}", counted(team, "member")),
                moving(self.bytes(|_| true) / most * difference),
            ]
        } else if to < from {
            let leaving = self.names(|member| member.shard >= Some(to));
            let removal = listed("remove", &leaving).map(|line| line + self.and_volumes());
            [moving(self.bytes(|shard| shard >= to))]
                .into_iter()
                .chain(removal)
                .collect()
        } else {
            Vec::new()
        }
    }

    fn teams(&self) -> Vec<String> {
        let counts = |count: fn(&ClusterSpec) -> u32, noun| {
            let (from, to) = (count(self.before), count(self.after));
            let verb = if to > from { "add" } else { "remove" };
            (from != to).then(|| format!("{verb} {}", counted(from.abs_diff(to) as usize, noun)))
        };
        let added = self
            .after
            .replica_count()
            .saturating_sub(self.before.replica_count());
        let replicas = counts(ClusterSpec::replica_count, "replica").map(|line| match added {
            0 => format!("{line} from each shard{}", self.and_volumes()),
            _ => {
                let bytes = self.bytes(|_| true).saturating_mul(added.into());
                format!("{line} to each shard{}", self.copying(bytes))
            }
        });
        let sentinels = counts(ClusterSpec::sentinel_count, "sentinel");
        let proxies = counts(ClusterSpec::proxy_count, "proxy pod");
        [replicas, sentinels, proxies]
            .into_iter()
            .flatten()
            .collect()
    }

    fn replaces_volumes(&self) -> bool {
        let (before, after) = (&self.before.storage, &self.after.storage);
        let names_other_class = after.class.is_some()
            && after.class != before.class
            && self
                .basis
                .storage_classes
                .iter()
                .any(|it| *it != after.class);
        before.enabled != after.enabled || (after.enabled && names_other_class)
    }

    fn seats(&self) -> Vec<String> {
        let shards = self.after.shard_count().min(self.before.shard_count());
        if self.replaces_volumes() {
            let copies = u64::from(self.after.replica_count()) + 1;
            let copying = self.copying(self.bytes(|_| true).saturating_mul(copies));
            let old = self.names(|member| member.shard.is_some());
            let lines = [
                Some(format!("replace every data member with a new one{copying}")),
                failovers(shards as usize),
                listed("remove", &old).map(|line| line + self.and_volumes()),
            ];
            return lines.into_iter().flatten().collect();
        }
        let largest = self.basis.shard_bytes.values().max().copied();
        let line = may_need_other_nodes(self.before, self.after).then(|| {
            format!(
                "move any member whose node no longer suits it: by a restart within its zone, or else \
                 to a new member{}. A primary fails over to another member first{}",
                self.copying(largest.unwrap_or_default()),
                if self.before.storage.enabled { ", and a replaced member's volume is deleted" } else { "" }
            )
        });
        let is_alone = line.is_some() && self.after.replica_count() == 0;
        let downtime = "a shard with no replica has downtime if its member restarts";
        line.into_iter()
            .chain(is_alone.then(|| downtime.into()))
            .collect()
    }

    fn names(&self, is_wanted: impl Fn(&Member) -> bool) -> Vec<String> {
        let members = self.members.iter().filter(|member| is_wanted(member));
        members.map(|member| member.name.clone()).collect()
    }

    fn arguments(&self) -> [Arguments; 2] {
        let with = |spec: &ClusterSpec, image| Arguments {
            spec: spec.clone(),
            image,
            memory_rule: self.basis.memory_rule,
        };
        [
            with(self.before, self.basis.image.clone()),
            with(self.after, self.image()),
        ]
    }

    fn evictions(&self) -> Option<String> {
        let [before, after] = self.arguments();
        let room = after.max_memory();
        let all = self.bytes(|_| true);
        let excess = match self.after.shard_count() {
            same if same == self.before.shard_count() => (self.basis.shard_bytes.values())
                .map(|it| it.saturating_sub(room))
                .fold(0, u64::saturating_add),
            other => all.saturating_sub(room.saturating_mul(other.into())),
        };
        let has_less =
            room < before.max_memory() || self.after.shard_count() < self.before.shard_count();
        (has_less && excess > 0 && evicts(&after.server_config()))
            .then(|| format!("evict {}, which no longer fits", about(excess)))
    }

    fn needs_a_start(&self, role: Role) -> bool {
        let [_, after] = self.arguments();
        let remaining = after.server_config();
        let mut removed = (self.before.config.keys()).filter(|key| !config::sets(&remaining, key));
        matches!(role, Role::Primary | Role::Replica)
            && (self.after.differs_at_start_from(self.before)
                || removed.any(|key| !self.basis.resettable.contains(key)))
    }

    fn outdates(&self, role: Role) -> bool {
        let [before, after] = self.arguments();
        let tolerations = |spec: &ClusterSpec| spec.position_of(role).tolerations;
        before.pod_settings(role) != after.pod_settings(role)
            || tolerations(self.before) != tolerations(self.after)
            || self.needs_a_start(role)
    }

    fn outdated(&self) -> Vec<&Member> {
        let roles = self.after.roles().into_iter();
        let roles: Vec<Role> = roles.filter(|role| self.outdates(*role)).collect();
        let stays = |shard| shard < self.after.shard_count() && !self.replaces_volumes();
        (self.members.iter())
            .filter(|member| roles.contains(&member.role) && member.shard.is_none_or(stays))
            .collect()
    }

    fn restarts(&self) -> Vec<String> {
        let (resizing, restarting): (Vec<_>, Vec<_>) =
            self.outdated().into_iter().partition(|it| {
                only_sizes_differ(self.before, self.after, it.role) && !self.needs_a_start(it.role)
            });
        let names = |members: &[&Member]| Vec::from_iter(members.iter().map(|it| it.name.clone()));
        let resizes_a_lone_member =
            self.after.replica_count() == 0 && resizing.iter().any(|it| it.shard.is_some());
        let primaries = restarting
            .iter()
            .filter(|it| it.role == Role::Primary)
            .count();
        let pace = if waves::are_possible(self.after) {
            ". One goes first, and then several shards at once where `survives` allows it"
        } else {
            ", one at a time"
        };
        let image = self.image();
        let changes_image = image != self.basis.image;
        [
            changes_image.then(|| format!("change the image from {} to {image}", self.basis.image)),
            self.evictions(),
            listed("resize", &names(&resizing)).map(|line| {
                line + " in place. A member that Kubernetes cannot resize gets a new pod instead"
            }),
            resizes_a_lone_member.then(|| risks::DOWNTIME_UNLESS_RESIZED.to_owned()),
            listed("restart", &names(&restarting)).map(|line| line + pace),
            match self.after.replica_count() {
                0 => (primaries > 0).then(|| risks::DOWNTIME.to_owned()),
                _ => failovers(primaries),
            },
            risks::one_way(Version::of_image(&image), &self.basis.writers, true)
                .filter(|_| changes_image),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
