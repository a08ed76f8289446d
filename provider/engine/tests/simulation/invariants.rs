//! What must hold after every step, and at the end. It is judged on the world, not on an observation.

use rediskube_model::cluster::Mode;
use rediskube_model::layout::MemberId;
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::slots::{SLOT_COUNT, Slots};
use rediskube_model::step::{Action, Disruption, Step};
use rediskube_model::version::Version;

use crate::changes::is_bad;
use crate::keys::Keys;
use crate::kubernetes::Objects;
use crate::process::DEFAULT_HZ;
use crate::resize::sizes_of;
use crate::world::World;

impl World {
    /// Every acknowledged value is in some server's memory, or on a volume that can be read.
    pub fn check_copies(&mut self) {
        if !std::mem::take(&mut self.has_dropped_keys) {
            return;
        }
        let files = self.objects.values().filter_map(Objects::files);
        let saved = files
            .filter(|it| !it.is_corrupt)
            .filter_map(|it| it.data.as_ref());
        let copies = self
            .servers
            .iter()
            .map(|it| &it.keys)
            .chain(saved.map(|(_, keys)| keys));
        let mut held = Keys::default();
        copies.for_each(|keys| held.add(keys));
        let held = held.renamed(None);
        let mut lost = self.client.acknowledged.without(&held);
        lost.add(&self.client.hidden.without(&held));
        if !lost.is_empty() {
            self.violate(format!(
                "the last copy of keys in slots {} is gone",
                lost.slots()
            ));
        }
    }

    /// Once slots have moved, their keys have one value each again.
    pub fn check_moved(&mut self, target: usize, slots: &Slots) {
        if let Err(why) = self.client.read_all(slots, &self.servers[target].keys) {
            self.violate(format!("after a move, {why}"));
        }
        self.client.in_doubt = self.client.in_doubt.without(slots);
    }

    pub fn check_step(
        &mut self,
        record: &Record,
        observed: &Observed,
        step: &Step,
        cap: Disruption,
    ) {
        let Step::On(member, action) = step else {
            return;
        };
        let server = observed.server(*member);
        let needed = match action {
            Action::Move { .. } | Action::Remove | Action::Rebuild => Disruption::Move,
            Action::Restart { .. } if server.is_some() => Disruption::Restart,
            Action::Promote(_) => Disruption::Failover,
            _ => Disruption::None,
        };
        if needed > cap {
            self.violate(format!("{action:?} on {member} goes beyond the cap, {cap}"));
        }
        let leads = server.is_some_and(|server| match self.mode {
            Mode::Cluster => !server.table.myself.slots.is_empty(),
            Mode::Sentinel | Mode::Standalone => {
                member.shard().is_some() && server.upstream.is_none()
            }
        });
        let spec = record.spec();
        if matches!(action, Action::Restart { .. })
            && leads
            && spec.replica_count() > 0
            && is_bad(spec)
        {
            self.violate(format!(
                "a bad change restarts {member}, which is a primary"
            ));
        }
    }

    /// Changes a member's objects, and counts those that a bad change has reached.
    pub fn edit(&mut self, member: MemberId, change: impl FnOnce(&mut Objects)) {
        let is_serving = self.faults.seen.iter().any(|(it, _)| *it == member);
        let objects = self.objects_of(member);
        change(objects);
        objects.was_harmed = objects.is_bad() && (objects.was_harmed || is_serving);
        let harmed = self
            .objects
            .iter()
            .filter(|(_, it)| it.was_harmed && it.template.is_some());
        let harmed: Vec<String> = harmed.map(|(member, _)| member.to_string()).collect();
        if harmed.len() > 1 {
            self.violate(format!("a bad change has reached {}", harmed.join(" and ")));
        }
    }

    pub fn check_end(&mut self, record: &Record) -> Result<(), String> {
        let (spec, seats) = (record.spec(), &record.layout.seats);
        let ensure =
            |holds: bool, what: &str| holds.then_some(()).ok_or(format!("in the end, {what}"));
        let members = (spec.shard_count() * (spec.replica_count() + 1)) as usize;
        ensure(
            seats.len() == members + spec.sentinel_count() as usize,
            "the layout has the wrong size",
        )?;
        ensure(
            self.objects
                .keys()
                .eq(seats.iter().map(|seat| &seat.member)),
            "objects are left over",
        )?;
        let mut config = record.target.server_config();
        config.entry("hz".into()).or_insert(DEFAULT_HZ.into());
        let is_sharded = self.mode == Mode::Cluster;
        let mut served = Slots::default();
        for seat in seats.iter().filter(|seat| seat.member.shard().is_some()) {
            let member = seat.member;
            let ensure = |holds, what: &str| ensure(holds, &format!("{member} {what}"));
            let server = |member| self.servers.iter().find(|it| it.member == member);
            let home = self.due_primary(record, member.shard().unwrap());
            let (Some(server), Some(home)) = (server(member), server(home)) else {
                return ensure(false, "or its primary is not running");
            };
            let (table, objects) = (&server.table, &self.objects[&member]);
            ensure(
                Some(server.version) == Version::of_image(&record.target.image),
                "has another version",
            )?;
            ensure(server.config == config, "has other settings")?;
            let (sizes, pod) = (sizes_of(spec, seat.role), objects.pod.as_ref().unwrap());
            let template = &objects.template.as_ref().unwrap().sizes;
            ensure(
                [&pod.live.sizing.asked, &pod.live.sizing.actual, template] == [&sizes; 3],
                "has another size",
            )?;
            ensure(
                !is_sharded || table.is_ok() && !table.has_open_slots(),
                "has slots that are not in order",
            )?;
            ensure(
                !is_sharded || table.peers.len() + 1 == members,
                "knows too many or too few",
            )?;
            let storage = objects
                .claim
                .as_ref()
                .map(|(claim, _)| (&claim.class, claim.requested_bytes));
            let is_as_asked = storage.map_or(!spec.storage.enabled, |(class, bytes)| {
                spec.storage.enabled
                    && *class == spec.storage.class
                    && bytes >= spec.storage.size.units()
            });
            ensure(is_as_asked, "has other storage")?;
            if member == home.member {
                let share = SLOT_COUNT / spec.shard_count() as usize;
                ensure(server.is_primary(), "has not taken its role back")?;
                ensure(
                    (share..=share + 1).contains(&server.slots().len()),
                    "has an uneven share",
                )?;
                served = served.union(&server.slots());
            } else {
                ensure(
                    server.is_fed_by(home.process),
                    "is not in sync with its home primary",
                )?;
            }
            let slots = home.slots();
            let read = self.client.read_all(&slots, &server.keys);
            read.map_err(|why| format!("in the end, on {member}, {why}"))?;
            let hidden = self.client.hidden.within(&slots);
            ensure(
                hidden.without(&server.keys.renamed(None)).is_empty(),
                "lacks the other copy of a key that was on both sides",
            )?;
        }
        ensure(served == Slots::all(), "some slots are not served")?;
        self.check_sentinels(record)
    }

    /// Only in cluster mode does a home primary take its role back between applies.
    fn due_primary(&self, record: &Record, shard: u32) -> MemberId {
        let mut primaries = self.servers.iter().filter(|it| it.is_primary());
        let present = primaries.next().filter(|_| self.mode != Mode::Cluster);
        present.map_or(record.layout.home_primary(shard).unwrap(), |it| it.member)
    }

    fn check_sentinels(&self, record: &Record) -> Result<(), String> {
        let members = || record.layout.seats.iter().map(|seat| seat.member);
        for member in members().filter(|it| it.shard().is_none()) {
            let sentinel = self.sentinel_of(member).map(|at| &self.sentinels[at]);
            let is_right = sentinel.is_some_and(|sentinel| {
                Some(sentinel.version) == Version::of_image(&record.target.image)
                    && sentinel.watch.as_ref().is_some_and(|watch| {
                        watch.primary == self.due_primary(record, 0)
                            && watch.settings == record.spec().sentinel_settings()
                            && (watch.heard.keys().copied())
                                .eq(members().filter(|it| *it != member))
                    })
            });
            if !is_right {
                return Err(format!("in the end, {member} is not as the spec says"));
            }
        }
        Ok(())
    }
}
