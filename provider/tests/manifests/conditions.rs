//! The conditions of each state.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use terraform_provider_rediskube::controller::api::conditions::Readiness::{Available, Creating};
use terraform_provider_rediskube::controller::api::conditions::{Note, State, conditions};

pub fn second(second: i64) -> Time {
    Time(Timestamp::from_second(second).unwrap())
}

fn summary(all: &[Condition]) -> String {
    let word = |it: &Condition| format!("{}={}/{}", it.type_, it.status, it.reason);
    Vec::from_iter(all.iter().map(word)).join(" ")
}

#[test]
fn each_state_has_its_conditions() {
    let (idle, free) = ("False/NotReconciling", "False/NotStalled");
    let note = Note::new("Why", "Because.");
    for (state, synced, reconciling, stalled) in [
        (State::Settled, "True/ReconcileSuccess", idle, free),
        (State::Paused, "False/ReconcilePaused", "True/Paused", free),
        (
            State::Working(note.clone()),
            "True/ReconcileSuccess",
            "True/Why",
            free,
        ),
        (
            State::Retrying(note.clone()),
            "False/ReconcileError",
            "True/Why",
            free,
        ),
        (
            State::Stalled(note),
            "False/ReconcileError",
            idle,
            "True/Why",
        ),
    ] {
        let all = conditions(&[], (&state, Some(Available)), 5, &second(0));
        assert_eq!(
            summary(&all),
            format!(
                "Synced={synced} Ready=True/Available Reconciling={reconciling} Stalled={stalled}"
            )
        );
        assert!(all.iter().all(|it| it.observed_generation == Some(5)));
    }
}

#[test]
fn only_a_changed_status_gets_a_new_time() {
    let creating = State::working("Creating", "");
    let before = conditions(&[], (&creating, Some(Creating)), 1, &second(1));
    let after = conditions(&before, (&State::Settled, Some(Available)), 2, &second(2));
    let times = after.into_iter().map(|it| it.last_transition_time);
    assert_eq!(Vec::from_iter(times), [1, 2, 2, 1].map(second));
}

#[test]
fn readiness_that_was_not_read_stays_as_it_was() {
    let before = conditions(&[], (&State::Settled, Some(Available)), 1, &second(1));
    let after = conditions(&before, (&State::Paused, None), 2, &second(2));
    assert_eq!(after[1], before[1]);
    let never = conditions(&[], (&State::Paused, None), 1, &second(1));
    assert_eq!(summary(&never[1..2]), "Ready=False/Unavailable");
}

#[test]
fn a_pause_makes_nothing_look_done() {
    let paused_after = |state: State, generation| {
        let before = conditions(&[], (&state, Some(Available)), 1, &second(1));
        let once = conditions(&before, (&State::Paused, None), generation, &second(2));
        summary(&conditions(&once, (&State::Paused, None), generation, &second(3))[2..])
    };
    let waiting = "Reconciling=True/Paused Stalled=False/NotStalled";
    assert_eq!(paused_after(State::Settled, 2), waiting);
    assert_eq!(paused_after(State::working("Why", ""), 1), waiting);
    assert_eq!(
        paused_after(State::stalled("Why", ""), 1),
        "Reconciling=False/NotReconciling Stalled=True/Why"
    );
    assert_eq!(
        paused_after(State::Settled, 1),
        "Reconciling=False/NotReconciling Stalled=False/NotStalled"
    );
}

#[test]
fn a_long_message_is_cut_between_characters() {
    let state = State::stalled("Why", "€".repeat(20_000));
    let all = conditions(&[], (&state, None), 1, &second(0));
    assert!(all.iter().all(|it| it.message.len() <= 32_768));
    assert!(all[3].message.starts_with("€€€"));
}
