//! What the plan of a takeover refuses, and what it says that clients may notice.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Observed, Presence, Upstream};
use rediskube_model::step::Disruption;
use rediskube_model::survey::When;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::forecast::{Basis, Known};
use rediskube_reconcile::plan::{Prior, Refusal};

use crate::builder::{sharded, standalone, with_sentinels};
use crate::scene::{Scene, following_original};

/// The original primary of shard 0 follows a server that is not there.
fn demote(observed: &mut Observed) {
    let is_it = |member: &MemberId| member.is_original() && member.shard() == Some(0);
    for (_, state) in observed.members.iter_mut().filter(|(it, _)| is_it(it)) {
        if let Presence::Serving(server) = &mut state.presence {
            server.upstream = Some(Upstream::default());
        }
    }
}

fn refusal(scene: &Scene) -> String {
    match scene.plan() {
        Err(Refusal::UnsafeChange(problems)) => problems.iter().map(ToString::to_string).collect(),
        _ => String::new(),
    }
}

#[test]
fn a_shard_with_no_primary_is_refused_in_every_mode() {
    for (cluster, way_out) in [
        (sharded(), "CLUSTER FAILOVER TAKEOVER on pod redis-0"),
        (with_sentinels(), "REPLICAOF NO ONE on pod redis-0"),
        (standalone(), "REPLICAOF NO ONE on pod redis-0"),
    ] {
        let scene = following_original(cluster, |_| ());
        assert!(!refusal(&scene).contains("no primary"));
        let scene = scene.observed(demote);
        let refusal = refusal(&scene);
        assert_eq!(refusal.matches("has no primary").count(), 1, "{refusal}");
        assert!(
            refusal.contains(way_out) && refusal.contains("accept_data_loss"),
            "{refusal}"
        );
    }
}

#[test]
fn changes_has_the_losses_that_hold_under_the_planned_arguments() {
    let scene = following_original(sharded(), |survey| {
        survey.losses.notes = vec![
            (When::Always, "a name".into()),
            (When::WithProxy, "a port".into()),
            (When::WithoutNetworkPolicy, "a guard".into()),
        ];
    });
    let snapshot = scene.snapshot();
    let known = Known {
        prior: Prior {
            spec: snapshot.record.spec(),
            has_original: true,
            has_members: true,
            replaceable: &[],
            repair: Disruption::None,
        },
        basis: &Basis::from_bytes(&Basis::of(snapshot).to_bytes()).unwrap(),
        members: &snapshot.members(),
        survives: snapshot.survives(),
        findings: &[],
    };
    let said = |edit: fn(&mut ClusterSpec)| {
        let mut spec = snapshot.record.spec().clone();
        edit(&mut spec);
        let changes = known.changes(&spec);
        ["a name", "a port", "a guard"]
            .map(|it| changes.contains(&format!("not kept as it is: {it}")))
    };
    assert_eq!(
        said(|it| it.takeover = Takeover::Complete),
        [true, false, true]
    );
    assert_eq!(
        said(|it| it.network_policy.enabled = true),
        [true, false, false]
    );
    assert_eq!(said(|it| it.takeover = Takeover::Observe), [false; 3]);
}
