//! What all passes share.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use rediskube_kubernetes::connection::Connection;
use rediskube_model::record::Owner;
use rediskube_service::{Batch, Confinement, Scope};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::api::conditions::Note;
use super::nodes::NodesSeen;
use super::pace::Paces;
use super::settings::Settings;
use super::term::Term;

/// The most that Kubernetes takes is 1,024 bytes.
const MAX_EVENT_BYTES: usize = 1000;

pub struct Context {
    pub connection: Connection,
    pub settings: Settings,
    /// One for all clusters, so that no two of them book one seat.
    pub batch: Batch,
    pub nodes: watch::Sender<NodesSeen>,
    pub paces: Paces,
    /// Ends every watch, and stops every change where it stands.
    pub stop: CancellationToken,
    pub term: Term,
    confinement: Confinement,
    recorder: Recorder,
}

impl Context {
    pub fn new(connection: Connection, settings: Settings, stop: CancellationToken) -> Self {
        Self {
            recorder: Recorder::new(connection.client(), Reporter::from("rediskube")),
            confinement: settings.confinement(),
            connection,
            settings,
            batch: Batch::default(),
            nodes: watch::Sender::default(),
            paces: Paces::default(),
            stop,
            term: Term::default(),
        }
    }

    pub fn scope<'a>(&'a self, owner: &'a Owner) -> Scope<'a> {
        Scope {
            connection: &self.connection,
            batch: &self.batch,
            owner,
            confinement: Some(&self.confinement),
        }
    }

    /// Logs it too. An event that cannot be stored stops nothing.
    pub async fn event(&self, about: &ObjectReference, type_: EventType, note: &Note) {
        let (reason, message) = (note.reason, &note.message);
        let subject = [&about.kind, &about.namespace, &about.name].into_iter();
        let subject = Vec::from_iter(subject.flatten().cloned()).join("/");
        match type_ {
            EventType::Normal => tracing::info!("{subject}: {reason}: {message:?}"),
            EventType::Warning => tracing::warn!("{subject}: {reason}: {message:?}"),
        }
        let note = &message[..message.floor_char_boundary(MAX_EVENT_BYTES)];
        let event = Event {
            type_,
            reason: reason.into(),
            // Events of one action are counted as one, under the note of the first.
            action: format!("{reason}-{}", rediskube_model::digest::short(note)),
            note: Some(note.into()),
            secondary: None,
        };
        if let Err(error) = self.recorder.publish(&event, about).await {
            let error = rediskube_kubernetes::connection::Error::from(error);
            tracing::warn!("{subject}: cannot store an event: {error}");
        }
    }
}
