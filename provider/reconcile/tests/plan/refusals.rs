//! Each refusal, beside the nearest request that is granted.

use rediskube_model::problem::Problem;
use rediskube_model::record::Owner;
use rediskube_model::step::Disruption;
use rediskube_model::survey::Unreachable;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::plan::Refusal;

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
