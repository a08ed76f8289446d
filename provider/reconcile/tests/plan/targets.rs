//! What the planner aims at when it does not refuse.

use rediskube_model::layout::Survives;
use rediskube_model::record::{Owner, Record, Stage};
use rediskube_model::step::Disruption;
use rediskube_model::survey::Unreachable;
use rediskube_reconcile::change::Summary;
use serde_json::json;

use crate::check;
use crate::scene::{
    Scene, after_a_failover, controller, following_unreachable_original, new_cluster, quantity,
    settled,
};

#[test]
fn a_new_cluster_has_a_seat_for_each_member_and_survives_a_zone() {
    let plan = new_cluster().planned();
    let layout = &plan.target.layout;
    let seated = layout.seats.iter().filter(|seat| seat.node.is_some());
    let members = Vec::from_iter(seated.map(|seat| seat.member.to_string()));
    assert_eq!(members, ["0-0", "0-1", "1-0", "1-1", "2-0", "2-1"]);
    assert_eq!(layout.survives, Survives::Zone);
    assert_eq!(plan.target.stage(), Stage::Creating);
    assert!(plan.booking.is_some());
    assert_eq!(plan.cannot_move, None);
}

#[test]
fn planning_a_settled_cluster_again_changes_nothing() {
    let case = |name, scene: Scene| {
        let plan = scene.planned();
        let begun = Record {
            finished: false,
            ..scene.stored().clone()
        };
        (
            name,
            (plan.changes, plan.target),
            (Summary::default(), begun),
        )
    };
    check([
        case(
            "nothing may be disturbed",
            settled().capped_at(Disruption::None),
        ),
        case(
            "members may restart",
            settled().capped_at(Disruption::Restart),
        ),
        case("members may move", settled().capped_at(Disruption::Move)),
    ]);
}

#[test]
fn the_target_names_the_asker_as_its_owner() {
    let owner = |scene: Scene| scene.planned().target.owner;
    let of_controller = || settled().record(|it| it.owner = controller("db"));
    check([
        (
            "a new cluster",
            owner(new_cluster().asked_by(controller("db"))),
            controller("db"),
        ),
        (
            "the owner asks again",
            owner(of_controller().asked_by(controller("db"))),
            controller("db"),
        ),
        (
            "a recovered record has no owner yet",
            owner(of_controller().record(|it| it.is_recovered = true)),
            Owner::Terraform,
        ),
    ]);
}

#[test]
fn admission_only_warns_when_nothing_restarts() {
    let warns = |cap| {
        let plan = settled().admission_refuses("why").capped_at(cap).planned();
        plan.warnings.contains(&"why".into())
    };
    check([
        ("nothing is disturbed", warns(Disruption::None), true),
        ("a failover at most", warns(Disruption::Failover), true),
    ]);
}

#[test]
fn with_no_room_anywhere_what_needs_no_seat_is_still_done() {
    let case = |name, scene: Scene| {
        let scene = scene.every_node_cordoned();
        let plan = scene.planned();
        assert!(plan.cannot_move.is_some(), "{name}: it does not say why");
        assert_eq!(plan.booking, None, "{name}");
        let unmoved = (Summary::default(), scene.stored().layout.clone());
        (name, (plan.changes, plan.target.layout), unmoved)
    };
    check([
        case("a repair", settled()),
        case(
            "a larger volume",
            settled().asking_for(|it| it.storage.size = quantity("2Gi")),
        ),
    ]);
}

#[test]
fn the_zones_do_not_depend_on_what_another_cluster_has_booked() {
    let zones = |scene: Scene| {
        let seats = scene.planned().target.layout.seats.into_iter();
        Vec::from_iter(seats.map(|seat| seat.zone))
    };
    let crowded = new_cluster().loaded("a1", "1Gi").loaded("a2", "1Gi");
    assert_eq!(zones(crowded), zones(new_cluster()));
}

#[test]
fn a_failover_is_announced_only_where_the_cap_allows_it() {
    let promoted = |cap| {
        after_a_failover()
            .capped_at(cap)
            .planned()
            .changes
            .promoted
            .len()
    };
    assert_eq!(
        [Disruption::None, Disruption::Failover].map(promoted),
        [0, 1]
    );
}

#[test]
fn a_kept_service_stays_as_it_was_judged_while_an_original_primary_answered() {
    let kept = |has_primary: bool| {
        let scene = following_unreachable_original(Unreachable::NoLogin);
        let mut survey = scene.snapshot().survey.clone().unwrap();
        let mut record = scene.stored().clone();
        let service =
            json!({"name": "writers", "is_headless": false, "component": "proxy", "ports": {}});
        record.original.as_mut().unwrap().services = vec![serde_json::from_value(service).unwrap()];
        survey.seats.retain(|_| has_primary);
        survey.update(&record).kept_services().len()
    };
    assert_eq!([true, false].map(kept), [0, 1]);
}
