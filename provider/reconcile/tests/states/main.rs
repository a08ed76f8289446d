//! What the loop does next in states that are hard to bring about with real servers.

mod checks;
mod joining;
mod limits;
mod moves;
mod retire;
mod sentinels;
mod settings;
mod takeover;
mod zones;

use rediskube_model::cluster::{ClusterSpec, Engine, Mode};
use rediskube_model::layout::{Layout, MemberId, Role, Seat};
use rediskube_model::observed::{Claim, MemberState, Pod, Server, Workload};
use rediskube_model::record::{Arguments, Record, Terms};
use rediskube_model::slots::Slots;
use rediskube_model::version::Version;

/// A standalone server that has held data, and is moving from one member to another.
fn moving(from: MemberId, to: MemberId) -> Record {
    let spec = ClusterSpec {
        mode: Mode::Standalone,
        ..ClusterSpec::named("a")
    };
    let seat = |member| Seat {
        member,
        role: Role::Primary,
        node: None,
        zone: None,
    };
    let layout = Layout {
        seats: vec![seat(to)],
        ..Layout::default()
    };
    let arguments = Arguments::new(spec);
    Record {
        retiring: vec![seat(from)],
        slots: [(0, Slots::all())].into(),
        ..Record::new(arguments, Terms::default(), layout)
    }
}

/// A member whose objects are all as the record wants them.
fn up_to_date(record: &Record) -> MemberState {
    MemberState {
        workload: Some(Workload::default()),
        config_revision: Some(record.config_revision()),
        claim: Some(Claim::default()),
        pod: Some(Pod {
            revision: record.pod_revision(Role::Primary),
            ..Pod::default()
        }),
        ..MemberState::default()
    }
}

fn primary(keys: u64, offset: u64) -> Server {
    Server {
        version: Version {
            engine: Engine::Redis,
            major: 7,
            minor: 2,
        },
        full_version: "Redis 7.2.11".into(),
        uptime_seconds: 3600,
        upstream: None,
        offset,
        keys,
        data_bytes: 0,
        resident_bytes: 0,
        files_are_whole: true,
        failed_write: None,
        usage: Default::default(),
        feeds_replicas: true,
        config: Default::default(),
        users_drift: None,
        members_revision: String::new(),
        rules: Default::default(),
        table: Default::default(),
        watch: None,
        parked: None,
        reach: Default::default(),
    }
}
