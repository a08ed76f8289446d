use rediskube_model::catalog::NodePoolSpec;
use rediskube_model::scheduling::{Effect, Taint};
use serde_json::{Value as Json, json};

use super::*;

fn node(taints: Json) -> Node {
    serde_json::from_value(json!({"metadata": {"name": "n"}, "spec": {"taints": taints}})).unwrap()
}

fn wants(owner: &str, value: &str) -> Marking {
    let taint = Taint {
        key: "dedicated".into(),
        value: value.into(),
        effect: Effect::NoSchedule,
    };
    let pool = NodePoolSpec {
        node_names: vec!["n".into()],
        ..NodePoolSpec::default()
    };
    Marking {
        owner: owner.into(),
        marks: vec![Mark::Taint(taint)],
        pool: Some(pool),
    }
}

fn leaves(owner: &str) -> Marking {
    Marking::none(owner.into())
}

fn after(node: &Node, markings: &[Marking]) -> Node {
    markings
        .iter()
        .fold(node.clone(), |node, marking| marking.edit(&node).after)
}

fn findings(marking: Marking, node: Node) -> Vec<String> {
    survey(&marking, &[node])
        .iter()
        .map(Finding::to_string)
        .collect()
}

#[test]
fn others_taints_come_back_whole() {
    let theirs = json!({"key": "dedicated", "value": "x", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"});
    let before = node(json!([theirs]));
    let marked = after(&before, &[wants("a", "old"), wants("a", "new")]);
    let ours = json!({"key": "dedicated", "value": "new", "effect": "NoSchedule"});
    assert_eq!(
        marks::patch(&before, &marked)["spec"]["taints"],
        json!([theirs, ours])
    );
    assert_eq!(after(&marked, &[leaves("a")]), before);
}

#[test]
fn what_was_there_before_is_neither_changed_nor_removed() {
    let before = node(json!([{"key": "dedicated", "value": "cache", "effect": "NoSchedule"}]));
    assert_eq!(
        after(
            &before,
            &[wants("a", "cache"), wants("a", "other"), leaves("a")]
        ),
        before
    );
    assert!(findings(wants("a", "cache"), before.clone()).is_empty());
    assert_eq!(
        findings(wants("a", "other"), before),
        [
            "taint dedicated=other:NoSchedule cannot go on n, where someone else has put taint dedicated=cache:NoSchedule"
        ]
    );
}

#[test]
fn a_shared_mark_goes_with_its_last_owner() {
    let bare = node(json!([]));
    let shared = after(
        &bare,
        &[wants("a", "cache"), wants("ab", "cache"), leaves("a")],
    );
    assert_eq!(shared.taints.len(), 1);
    assert!(findings(wants("a", "other"), shared.clone())[0].contains("recorded in ab"));
    assert_eq!(after(&shared, &[leaves("ab")]), bare);
}

#[test]
fn a_value_changed_by_hand_is_mended_but_never_removed() {
    let mut edited = after(&node(json!([])), &[wants("a", "cache")]);
    edited.taints[0].taint.value = "mine".into();
    assert_eq!(
        after(&edited, &[wants("a", "cache")]).taints[0].taint.value,
        "cache"
    );
    assert_eq!(after(&edited, &[leaves("a")]).taints, edited.taints);
}

#[test]
fn claims_of_a_newer_version_are_left_alone() {
    let newer = Node {
        claims: Some(r#"{"version":2,"claims":[]}"#.into()),
        ..node(json!([]))
    };
    assert_eq!(after(&newer, &[wants("a", "cache")]), newer);
    assert!(findings(wants("a", "cache"), newer.clone())[0].contains("newer version"));
    assert!(findings(leaves("a"), newer).is_empty());
}
