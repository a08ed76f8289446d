//! Each step in the parts that the service makes of it. Anything may happen between two parts.

use std::collections::BTreeMap;

use rediskube_model::cluster::Mode;
use rediskube_model::config::Config;
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::memory::OUTPUT_BUFFER_LIMIT;
use rediskube_model::observed::{self, Claim, Observed, PodErrorKind};
use rediskube_model::record::Record;
use rediskube_model::slots::Slots;
use rediskube_model::step::{Action, Step};

use crate::changes::BAD_VALUE;
use crate::driver::{Fault, Halt, refused};
use crate::kubernetes::{Files, Template};
use crate::resize::sizes_of;
use crate::world::{SECOND, World};

type Outcome = Result<(), Halt>;

pub fn may_serve_empty(record: &Record) -> BTreeMap<u32, Slots> {
    let is_cache = record.spec().mode == Mode::Cluster && !record.spec().is_persistent();
    let slots = record.slots.iter().filter(|_| is_cache);
    slots
        .map(|(shard, slots)| (*shard, slots.clone()))
        .collect()
}

/// `CONFIG SET` names every class of buffer, and only the last is not the server's default.
fn as_in_a_file(key: &str, value: &str) -> String {
    let words = Vec::from_iter(value.split(' '));
    match key {
        OUTPUT_BUFFER_LIMIT => words[words.len() - 4..].join(" "),
        _ => value.to_owned(),
    }
}

impl World {
    pub fn take_step(&mut self, record: &Record, observed: &Observed, step: &Step) -> Outcome {
        self.interlude()?;
        match step {
            Step::WriteSchedule | Step::Restore | Step::EndRestore => {
                unreachable!("no seed has backups")
            }
            Step::WriteRoutes | Step::SwitchBus => unreachable!("no seed has routes or TLS"),
            Step::WriteLogins | Step::SettleLogins => self.has_logins = true,
            Step::WriteShared => {
                self.roster = record
                    .seats()
                    .map(|seat| (seat.member, seat.role))
                    .collect();
                self.may_serve_empty = may_serve_empty(record);
                self.sentinel_settings = record.spec().sentinel_settings();
            }
            Step::On(member, action) => {
                let seat = record.seats().find(|seat| seat.member == *member).unwrap();
                self.act(record, observed, seat, action)?;
            }
        }
        // The answer may be lost although the step was taken.
        self.interlude()
    }

    fn act(
        &mut self,
        record: &Record,
        observed: &Observed,
        seat: &Seat,
        action: &Action,
    ) -> Outcome {
        let member = seat.member;
        let pod = observed.members[&member]
            .pod
            .as_ref()
            .map(|pod| pod.uid.as_str());
        match action {
            Action::Create => {
                self.write_config(record, member);
                self.interlude()?;
                self.write_claim(record, member);
                self.interlude()?;
                self.write_template(record, seat, pod.is_none());
            }
            Action::WriteWorkload => self.write_template(record, seat, false),
            Action::WriteClaim => self.write_claim(record, member),
            Action::Restart { pinned } => {
                self.write_config(record, member);
                self.interlude()?;
                self.write_template(record, seat, *pinned);
                self.interlude()?;
                self.delete_pod_with_uid(member, pod);
            }
            Action::Resize(sizes) => self.resize(record, seat, pod, sizes)?,
            Action::FinishResize => {
                self.write_template(record, seat, false);
                self.interlude()?;
                self.mark_as_current(member, pod)?;
            }
            Action::AbandonResize => self.revert_resize(member, pod)?,
            Action::Rebuild => {
                self.delete_claim(member);
                self.interlude()?;
                self.delete_pod_with_uid(member, pod);
                self.count("volume rebuilt");
            }
            Action::Remove => {
                self.objects_of(member).template = None;
                self.interlude()?;
                self.delete_pod_with_uid(member, pod);
                // The garbage collector takes a pod that has come since.
                if self.objects_of(member).pod.is_some() {
                    self.delete_pod(member);
                }
                self.interlude()?;
                self.delete_claim(member);
                self.interlude()?;
                self.objects_of(member).config = None;
                self.interlude()?;
                let was_on_a_dead_node =
                    observed.members[&member].pod_error_kind() == Some(PodErrorKind::NodeDown);
                if was_on_a_dead_node && self.objects_of(member).pod.is_some() {
                    self.drop_pod(member);
                    self.count("member of a dead node replaced");
                }
            }
            Action::Tune(settings) => {
                let at = self.link(observed, member)?;
                self.servers[at].config.extend(settings.iter().cloned());
            }
            _ if member.shard().is_none() => self.command_sentinel(member, action)?,
            Action::Configure(settings) => {
                for (key, value) in settings {
                    let at = self.link(observed, member)?;
                    if value == BAD_VALUE {
                        return Err(Halt::Fault(Fault::Final(format!(
                            "the server refuses {key}"
                        ))));
                    }
                    let setting = Config::from([(key.clone(), as_in_a_file(key, value))]);
                    self.check_max_memory(record, at, &setting);
                    self.servers[at].config.extend(setting);
                    self.interlude()?;
                }
                self.write_config(record, member);
            }
            _ if self.mode == Mode::Cluster => self.command(observed, member, action)?,
            _ => self.command_replicated(record, observed, member, action)?,
        }
        Ok(())
    }

    fn command(&mut self, observed: &Observed, member: MemberId, action: &Action) -> Outcome {
        let (at, now) = (self.link(observed, member)?, self.clock.now);
        let server = &mut self.servers[at];
        match action {
            Action::FeedReplicas => server.feeds_replicas = true,
            Action::Meet(peers) => {
                let addresses = peers
                    .iter()
                    .filter_map(|peer| observed.members[peer].address());
                server
                    .handshakes
                    .extend(addresses.map(|it| it.parse::<u32>().unwrap()));
            }
            Action::Forget(ids) => {
                let forget = |id: &String| server.forget(id.parse().unwrap(), now);
                let replies: Vec<_> = ids.iter().map(forget).collect();
                replies
                    .into_iter()
                    .collect::<Result<(), _>>()
                    .map_err(refused)?;
            }
            Action::Claim(slots) => self.claim(at, slots)?,
            Action::Follow(primary) => {
                let id = observed
                    .server(*primary)
                    .unwrap()
                    .table
                    .myself
                    .id
                    .parse()
                    .unwrap();
                let reply = server.replicate(id, now);
                let is_idle = server.table.slots.is_empty() && !server.table.has_open_slots();
                if reply.is_err_and(|refusal| refusal.contains("must be empty")) && is_idle {
                    let everything = server.keys.clone();
                    self.delete_keys(at, &everything);
                    self.servers[at].replicate(id, now).map_err(refused)?;
                } else {
                    reply.map_err(refused)?;
                }
            }
            Action::Promote(how) => {
                if let Err(refusal) = self.fail_over(at, *how) {
                    self.pass(6 * SECOND);
                    return Err(refused(refusal));
                }
            }
            Action::Close(_) if !server.table.is_primary() => {
                return Err(refused("it is a replica"));
            }
            Action::Close(slots) => server.table.close(slots),
            Action::Move {
                to,
                slots,
                atomically,
            } => {
                let source = server.process;
                let target = self.servers[self.link(observed, *to)?].process;
                self.hold([source, target])?;
                let outcome = if *atomically {
                    self.move_atomically(source, target, slots)
                } else {
                    let is_in_sync = |(other, server): &(MemberId, &observed::Server)| {
                        other.shard() == to.shard()
                            && server.upstream.as_ref().is_some_and(|it| it.link_is_up)
                    };
                    let replicas = observed.servers().filter(is_in_sync).map(|(it, _)| it);
                    let replicas = self.faults.processes_of(&Vec::from_iter(replicas));
                    let rivals = observed.servers().filter(|(other, server)| {
                        other.shard() == member.shard() && server.upstream.is_some()
                    });
                    let rivals = Vec::from_iter(rivals.map(|(it, _)| it));
                    let rivals = self.faults.processes_of(&rivals);
                    self.move_in_batch(source, target, [&replicas, &rivals], slots)
                };
                self.movers.clear();
                outcome?;
            }
            other => self.violate(format!("nothing here calls for {other:?}")),
        }
        Ok(())
    }

    fn claim(&mut self, at: usize, slots: &Slots) -> Outcome {
        let server = &mut self.servers[at];
        let table = &mut server.table;
        if table.peers.is_empty() && table.epoch == 0 {
            table.epoch = u64::from(server.member.shard().unwrap()) + 1;
            table.current_epoch = table.current_epoch.max(table.epoch);
        } else {
            table.bump_epoch();
        }
        let owned = table
            .peers
            .values()
            .map(|peer| &peer.slots)
            .chain([&table.slots]);
        if !table.is_primary() || owned.sum::<Slots>().overlaps(slots) {
            return Err(refused("Slot is already busy"));
        }
        table.assign(slots, table.id);
        Ok(())
    }

    /// A connection belongs to the process that was observed, and ends with it.
    pub fn link(&self, observed: &Observed, member: MemberId) -> Result<usize, Halt> {
        let seen = self.faults.seen.iter().find(|(it, _)| *it == member);
        let seen = seen.filter(|_| observed.server(member).is_some());
        self.connected(seen.ok_or(refused("it is not serving"))?.1)
    }

    pub fn connected(&self, process: u32) -> Result<usize, Halt> {
        let at = self.servers.iter().position(|it| it.process == process);
        at.filter(|at| !self.is_cut_off(self.servers[*at].member))
            .ok_or_else(|| refused("the connection is broken"))
    }

    fn write_config(&mut self, record: &Record, member: MemberId) {
        if member.shard().is_none() {
            return;
        }
        let file = (self.revisions.config.clone(), record.target.server_config());
        self.edit(member, |objects| objects.config = Some(file));
    }

    fn write_template(&mut self, record: &Record, seat: &Seat, pinned: bool) {
        let template = Template {
            revision: self.revisions.of_pod(seat.member).to_owned(),
            image: record.target.image.clone(),
            sizes: sizes_of(record.spec(), seat.role),
            grace_seconds: record.spec().grace_seconds(seat.role),
            node: seat.node.clone(),
            zone: seat.zone.clone().unwrap(),
            pinned: pinned && seat.node.is_some(),
            uses_claim: record.spec().has_claim(seat.member),
        };
        self.edit(seat.member, |objects| objects.template = Some(template));
    }

    fn write_claim(&mut self, record: &Record, member: MemberId) {
        let storage = &record.spec().storage;
        let requested_bytes = storage.size.units();
        match &mut self.objects_of(member).claim {
            _ if !record.spec().has_claim(member) => {}
            Some((claim, _)) if claim.bound && !claim.deleting => {
                claim.requested_bytes = claim.requested_bytes.max(requested_bytes);
            }
            Some(_) => {}
            none => {
                let class = storage.class.clone();
                *none = Some((
                    Claim {
                        requested_bytes,
                        class,
                        ..Claim::default()
                    },
                    Files::default(),
                ));
            }
        }
    }

    fn delete_claim(&mut self, member: MemberId) {
        if let Some((claim, _)) = &mut self.objects_of(member).claim {
            claim.deleting = true;
        }
    }

    fn delete_pod_with_uid(&mut self, member: MemberId, uid: Option<&str>) {
        let live = self
            .objects_of(member)
            .pod
            .as_ref()
            .map(|pod| pod.uid.to_string());
        if uid.is_some() && live.as_deref() == uid {
            self.delete_pod(member);
        }
    }
}
