//! What has lately gone wrong with members that may be running again. No apply can repair it, so it
//! is said, and plans no update.

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Exit, FailedWrite, Observed};
use rediskube_model::record::Record;
use rediskube_model::step::Disruption;

use crate::sync::{ATTEMPTS_OF_A_LOOP, looping_sync};
use crate::view::View;
use crate::volumes::{is_growing, unfinished_growth};

/// For how long a kill for lack of memory is worth telling.
const KILL_SECONDS: i64 = 24 * 3600;
/// The kubelet takes a container for recovered once it has run this long.
const STABLE_SECONDS: i64 = 600;
const RESTARTS_OF_A_LOOP: u64 = 3;

pub fn incidents(record: &Record, observed: &Observed) -> Vec<String> {
    let view = View::new(record, observed, Disruption::None);
    let mut incidents = Vec::new();
    for (seat, state) in view.seats() {
        let member = seat.member;
        incidents.extend((state.exits.iter()).filter_map(|it| of_exit(&view, member, it)));
        // A server may not try either of these again for a long time.
        let task = match state.server().and_then(|it| it.failed_write) {
            Some(FailedWrite::Rewrite) => Some("rewrite its append-only file"),
            Some(FailedWrite::Snapshot) => Some("write its snapshot"),
            Some(FailedWrite::AppendOnlyFile) | None => None,
        };
        incidents.extend(task.map(|task| {
            format!(
                "{} could not {task}. Its volume may be full, or its fork was killed for lack of \
                 memory: raise storage.size or resources.memory",
                view.name(member)
            )
        }));
        let growth = unfinished_growth(&view, seat).filter(|_| !is_growing(&view));
        incidents.extend(growth.map(|it| it.to_string()));
        let loops = observed.sync_attempts.get(&member) >= Some(&ATTEMPTS_OF_A_LOOP);
        let leader = view.leader_of(member).filter(|_| loops);
        incidents.extend(leader.map(|(leader, _)| looping_sync(&view, member, leader).to_string()));
    }
    incidents
}

fn of_exit(view: &View, member: MemberId, exit: &Exit) -> Option<String> {
    let Exit {
        container,
        code,
        restarts,
        ..
    } = exit;
    let (name, minutes) = (view.name(member), exit.seconds_ago.max(0) / 60);
    if exit.was_out_of_memory && exit.seconds_ago < KILL_SECONDS {
        let way_out = match member.shard() {
            Some(_) if container == "redis" => "Raise resources.memory, or lower config.maxmemory",
            _ => "Give it more memory",
        };
        return Some(format!(
            "container {container} of {name} was killed for lack of memory (OOMKilled) {minutes} \
             minutes ago. {way_out}"
        ));
    }
    let is_loop = *restarts >= RESTARTS_OF_A_LOOP
        && *code != 0
        && exit.ran_seconds.max(exit.seconds_ago) < STABLE_SECONDS;
    is_loop.then(|| {
        format!(
            "container {container} of {name} keeps restarting: {restarts} times so far, last with \
             code {code} after {} seconds. `kubectl logs --previous` has its last words",
            exit.ran_seconds
        )
    })
}
