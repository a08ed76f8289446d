//! The conditions that Crossplane, Flux and Argo CD read.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// The most that Kubernetes takes is 32,768 bytes.
const MAX_MESSAGE_BYTES: usize = 16_000;

/// Named as Crossplane names the reasons of `Ready`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Available,
    Unavailable,
    Creating,
    Deleting,
}

/// Where an object stands with its manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Settled,
    Paused,
    Working(Note),
    /// A call failed, and the same may well succeed.
    Retrying(Note),
    /// It needs a person, or other nodes.
    Stalled(Note),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// In CamelCase, for programs.
    pub reason: &'static str,
    pub message: String,
}

impl Note {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { reason, message }
    }
}

impl State {
    pub fn working(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Working(Note::new(reason, message))
    }

    pub fn stalled(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Stalled(Note::new(reason, message))
    }

    pub fn note(&self) -> Option<&Note> {
        match self {
            Self::Settled | Self::Paused => None,
            Self::Working(note) | Self::Retrying(note) | Self::Stalled(note) => Some(note),
        }
    }
}

/// `Synced` comes first, since a health check may stop at the first that it knows. Flux takes
/// `Reconciling` before `Stalled`, so at most one of them is true. With no `readiness`, `Ready` stays.
pub fn conditions(
    before: &[Condition],
    (state, readiness): (&State, Option<Readiness>),
    generation: i64,
    now: &Time,
) -> Vec<Condition> {
    let earlier = |kind: &str| before.iter().find(|it| it.type_ == kind);
    let condition = |kind: &str, is_true: bool, reason: &str, message: &str| {
        let status = if is_true { "True" } else { "False" };
        let unchanged = earlier(kind).filter(|it| it.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].into(),
            observed_generation: Some(generation),
            last_transition_time: unchanged.map_or(now, |it| &it.last_transition_time).clone(),
        }
    };
    let of_note = |kind: &str, note: Option<&Note>| match note {
        Some(note) => condition(kind, true, note.reason, &note.message),
        None => condition(kind, false, &format!("Not{kind}"), ""),
    };
    let synced = match state {
        State::Settled | State::Working(_) => condition("Synced", true, "ReconcileSuccess", ""),
        State::Paused => condition("Synced", false, "ReconcilePaused", ""),
        State::Retrying(note) | State::Stalled(note) => {
            condition("Synced", false, "ReconcileError", &note.message)
        }
    };
    let ready = match (readiness, earlier("Ready")) {
        (None, Some(ready)) => ready.clone(),
        (readiness, _) => {
            let readiness = readiness.unwrap_or(Readiness::Unavailable);
            let is_ready = readiness == Readiness::Available;
            condition("Ready", is_ready, &format!("{readiness:?}"), "")
        }
    };
    if *state == State::Paused {
        // A pause must not make what was unfinished, or is new, look done.
        let holding = |kind| earlier(kind).filter(|it| it.status == "True");
        let is_new = earlier("Synced").is_none_or(|it| it.observed_generation != Some(generation));
        let waits = is_new || holding("Reconciling").is_some();
        let paused = waits.then(|| Note::new("Paused", "It goes on when the pause ends."));
        let stalled = holding("Stalled").filter(|_| !waits).cloned();
        let stalled = stalled.unwrap_or_else(|| of_note("Stalled", None));
        return vec![
            synced,
            ready,
            of_note("Reconciling", paused.as_ref()),
            stalled,
        ];
    }
    let is_stalled = matches!(state, State::Stalled(_));
    vec![
        synced,
        ready,
        of_note("Reconciling", state.note().filter(|_| !is_stalled)),
        of_note("Stalled", state.note().filter(|_| is_stalled)),
    ]
}
