//! Each refusal, beside the nearest request that is granted.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::observed::{Observed, Presence};
use rediskube_model::problem::Problem;
use rediskube_model::record::{Naming, Owner, PortSwitch};
use rediskube_model::step::Disruption;
use rediskube_model::survey::Unreachable;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::plan::Refusal;
use serde_json::json;

use crate::check;
use crate::scene::{
    Scene, controller, following_unreachable_original, new_cluster, quantity, settled,
};

const GRANTED: &str = "granted";

/// Such as `UnsafeChange: storage.size`.
fn outcome(scene: Scene) -> String {
    let Err(refusal) = scene.plan() else {
        return GRANTED.into();
    };
    let path = |problem: &Problem| problem.path.join(".");
    let facts = match &refusal {
        Refusal::InvalidArgument(problem) => path(problem),
        Refusal::UnsafeChange(problems) => Vec::from_iter(problems.iter().map(path)).join(", "),
        Refusal::Admission(reasons) => reasons.join(", "),
        Refusal::Placement(refusal) => format!("{:?}", refusal.kind),
        Refusal::OriginalIsUnreachable(cause) => format!("{cause:?}"),
        Refusal::OwnedByAnother(owner) => owner.to_string(),
    };
    format!("{}: {facts}", refusal.reason())
}

#[track_caller]
fn check_outcomes<const N: usize>(cases: [(&'static str, Scene, &str); N]) {
    check(cases.map(|(name, scene, expected)| (name, outcome(scene), expected)));
}

#[test]
fn names_that_the_catalog_lacks() {
    check_outcomes([
        (
            "a pool",
            new_cluster().asking_for(|it| it.node_pool = Some("missing".into())),
            "InvalidArgument: node_pool",
        ),
        (
            "a spread",
            new_cluster().asking_for(|it| it.zone_spread = Some("missing".into())),
            "InvalidArgument: zone_spread",
        ),
    ]);
}

#[test]
fn kept_volumes() {
    let of_four_shards = || new_cluster().with_claim_of("3-0");
    check_outcomes([
        (
            "they hold more shards",
            of_four_shards(),
            "InvalidArgument: shards",
        ),
        (
            "they hold as many",
            of_four_shards().asking_for(|it| it.shards = Some(4)),
            GRANTED,
        ),
        (
            "they are being deleted",
            of_four_shards().deleting_every_claim(),
            GRANTED,
        ),
        (
            "the new cluster has no volumes",
            of_four_shards().asking_for(|it| it.storage.enabled = false),
            GRANTED,
        ),
        (
            "a replacement with fewer shards would find them",
            settled().replacing().asking_for(|it| it.shards = Some(1)),
            "UnsafeChange: shards",
        ),
    ]);
}

#[test]
fn larger_volumes() {
    let larger = || settled().asking_for(|it| it.storage.size = quantity("2Gi"));
    check_outcomes([
        ("the class can grow", larger(), GRANTED),
        (
            "it cannot",
            larger().class_cannot_grow(),
            "InvalidArgument: storage.size",
        ),
        (
            "it cannot, and need not",
            settled().class_cannot_grow(),
            GRANTED,
        ),
    ]);
}

#[test]
fn unsafe_changes() {
    let smaller = || settled().asking_for(|it| it.storage.size = quantity("512Mi"));
    check_outcomes([
        ("a smaller volume", smaller(), "UnsafeChange: storage.size"),
        (
            "a version that cannot read the data",
            settled().asking_for(|it| it.version = Some("6.2.6".into())),
            "UnsafeChange: version",
        ),
        (
            "every problem is named at once",
            smaller().asking_for(|it| it.cluster_domain = "other.local".into()),
            "UnsafeChange: storage.size, cluster_domain",
        ),
    ]);
}

#[test]
fn admission() {
    check_outcomes([
        (
            "a new cluster",
            new_cluster().admission_refuses("why"),
            "AdmissionRefuses: why",
        ),
        (
            "members may restart",
            settled()
                .admission_refuses("why")
                .capped_at(Disruption::Restart),
            "AdmissionRefuses: why",
        ),
    ]);
}

#[test]
fn no_room() {
    let closed = || settled().every_node_cordoned();
    check_outcomes([
        (
            "members larger than any node",
            new_cluster().asking_for(|it| it.resources.memory = quantity("8Gi")),
            "DoesNotFit: Impossible",
        ),
        (
            "another shard needs seats",
            closed().asking_for(|it| it.shards = Some(4)),
            "DoesNotFit: Impossible",
        ),
        (
            "a member that restarts needs its seat again",
            closed().asking_for(|it| it.resources.memory = quantity("200Mi")),
            "DoesNotFit: Impossible",
        ),
    ]);
}

#[test]
fn an_unreachable_original() {
    let following = || following_unreachable_original(Unreachable::NoLogin);
    check_outcomes([
        (
            "the takeover cannot go on",
            following(),
            "OriginalIsUnreachable: NoLogin",
        ),
        (
            "it can be turned back",
            following().asking_for(|it| it.takeover = Takeover::Observe),
            GRANTED,
        ),
    ]);
}

#[test]
fn another_owner() {
    let of_controller = || settled().record(|it| it.owner = controller("db"));
    check_outcomes([
        (
            "a controller asks for Terraform's",
            settled().asked_by(controller("db")),
            "OwnedByAnother: Terraform",
        ),
        (
            "Terraform asks for a controller's",
            of_controller().asked_by(Owner::Terraform),
            "OwnedByAnother: the controller's object db",
        ),
        (
            "another object of the controller asks",
            of_controller().asked_by(controller("other")),
            "OwnedByAnother: the controller's object db",
        ),
        (
            "the create has not finished",
            of_controller().record(|it| it.settled = None),
            "OwnedByAnother: the controller's object db",
        ),
    ]);
}

const BEGUN: PortSwitch = PortSwitch {
    from_tls: false,
    has_begun: true,
};

fn with_tls(mode: &'static str) -> impl Fn(&mut ClusterSpec) {
    move |spec| {
        let tls = json!({"secret_name": "c", "mode": mode, "port": 6380});
        spec.tls = serde_json::from_value(tls).unwrap();
    }
}

fn expose(spec: &mut ClusterSpec) {
    let external = json!({"type": "load_balancer", "domain": "example.com"});
    spec.external = serde_json::from_value(external).unwrap();
}

fn settled_with(edit: impl Fn(&mut ClusterSpec)) -> Scene {
    settled().asking_for(&edit).record(|it| {
        edit(&mut it.target.spec);
        it.settled = Some(it.target.clone());
    })
}

#[test]
fn no_stage_of_tls_is_skipped_after_an_apply_that_did_not_finish() {
    let cut_off = |target: &dyn Fn(&mut ClusterSpec), is_switching| {
        settled_with(with_tls("allow")).record(|it| {
            target(&mut it.target.spec);
            it.finished = false;
            it.port_switch = Some(BEGUN).filter(|_| is_switching);
        })
    };
    let (off, refused) = (|it: &mut ClusterSpec| it.tls = None, "UnsafeChange: tls");
    let in_switch = || cut_off(&with_tls("prefer"), true);
    check_outcomes([
        (
            "the next",
            settled_with(with_tls("allow")).asking_for(with_tls("prefer")),
            GRANTED,
        ),
        (
            "a switch goes on",
            in_switch().asking_for(with_tls("prefer")),
            GRANTED,
        ),
        ("a switch turns back", in_switch(), GRANTED),
        (
            "a port closes in a switch",
            in_switch().asking_for(with_tls("require")),
            refused,
        ),
        (
            "the other port closes",
            in_switch().asking_for(off),
            refused,
        ),
        (
            "it closes in the turn back",
            cut_off(&|_| (), true).asking_for(off),
            refused,
        ),
        (
            "some may lack the port",
            cut_off(&off, false).asking_for(with_tls("prefer")),
            refused,
        ),
        (
            "some may still lack it",
            cut_off(&|_| (), false).asking_for(with_tls("prefer")),
            refused,
        ),
    ]);
    let first = settled().asking_for(with_tls("allow")).planned().target;
    assert_eq!(first.announcing.as_ref().unwrap().naming, Naming::Addresses);
    let switch = |scene: Scene| scene.planned().target.port_switch;
    let waiting = Some(PortSwitch {
        has_begun: false,
        ..BEGUN
    });
    assert_eq!(first.port_switch, None);
    assert_eq!(
        switch(settled_with(with_tls("allow")).asking_for(with_tls("prefer"))),
        waiting
    );
    assert_eq!(switch(in_switch()), Some(BEGUN));
    assert_eq!(
        switch(in_switch().record(|it| it.port_switch = waiting)),
        None
    );
}

#[test]
fn a_way_in_that_would_be_open_or_useless() {
    let old_servers = |observed: &mut Observed| {
        for state in observed.members.values_mut() {
            if let Presence::Serving(server) = &mut state.presence {
                (server.version.major, server.version.minor) = (6, 2);
            }
        }
    };
    let refused = "InvalidArgument: external";
    check_outcomes([
        ("a new one", settled().asking_for(expose), GRANTED),
        (
            "a user with no password",
            settled().asking_for(expose).with_user("on nopass"),
            refused,
        ),
        (
            "that user is off",
            settled().asking_for(expose).with_user("off nopass"),
            GRANTED,
        ),
        (
            "a route has yet to be deleted",
            settled()
                .with_user("on nopass")
                .observed(|it| it.route_drift = vec!["left".into()]),
            refused,
        ),
        (
            "nothing is exposed",
            settled().with_user("on nopass"),
            GRANTED,
        ),
        (
            "a certificate lacks the names",
            settled().asking_for(expose).refusing_routes(),
            refused,
        ),
        (
            "it has come to lack them",
            settled_with(expose).refusing_routes(),
            GRANTED,
        ),
        (
            "the servers have yet to be upgraded",
            settled().asking_for(expose).observed(old_servers),
            "UnsafeChange: engine",
        ),
    ]);
    let warnings = settled().asking_for(expose).planned().warnings.join("\n");
    assert!(warnings.contains("exposed without TLS"), "{warnings}");
    assert!(warnings.contains("7 load balancers") && warnings.contains("a-2-1.example.com"));
}
