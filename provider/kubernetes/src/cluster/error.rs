//! Why a cluster's objects could not be read or written.

use rediskube_model::record;

use super::lease::Holder;
use crate::api::Kind;
use crate::connection;
use crate::render::SEAT_ANNOTATION;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub enum Error {
    #[error(transparent)]
    #[strum(transparent)]
    Api(#[from] connection::Error),
    #[error("cannot read ConfigMap {namespace}/{name}: {cause}")]
    UnreadableRecord {
        namespace: String,
        name: String,
        cause: RecordError,
    },
    #[error("the record is gone, and StatefulSet {name} cannot stand in for it: {cause}")]
    UnreadableSeat { name: String, cause: SeatError },
    #[error("cannot read the admitted pod: {0}")]
    UnreadablePod(String),
    #[error("{} {name} exists, and belongs to something else: remove it, or choose another name for the cluster", kind.name)]
    NameIsTaken { kind: Kind, name: String },
    #[error("this Kubernetes cluster has no kind {}: install the Prometheus Operator, or unset {}", .0.name, argument_for(*.0))]
    NoPrometheusOperator(Kind),
    #[error(
        "this Kubernetes cluster has no kind TLSRoute in gateway.networking.k8s.io/v1: install Gateway API 1.5 or later, or choose another external.type"
    )]
    NoGatewayApi,
    #[error("the StatefulSet controller has not seen the new template")]
    TemplateNotObserved,
    #[error("admission gives the pod other sizes than it asks for")]
    ResizeRewritten,
    #[error("the pod is gone")]
    PodIsGone,
    #[error("another apply has taken over")]
    RecordWasReplaced,
    #[error("another apply is changing it: {} has held Lease {lease} since {}, and is at \"{}\"", holder.identity, holder.since, holder.activity)]
    LeaseIsHeld { lease: String, holder: Box<Holder> },
    #[error("cannot keep its Lease: another apply has taken it")]
    LeaseWasTaken,
    #[error("cannot keep its Lease: {0}")]
    LeaseNotRenewed(String),
    #[error("it gave way to an apply")]
    GaveWay,
    #[error("interrupted")]
    Interrupted,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("it is the record of another cluster")]
    OfAnotherCluster,
    #[error("it belongs to something else; choose another name for the cluster")]
    NotOurs,
    #[error(transparent)]
    Format(record::RecordError),
}

#[derive(Debug, thiserror::Error)]
pub enum SeatError {
    #[error("its annotation {SEAT_ANNOTATION} is damaged ({0})")]
    Damaged(serde_json::Error),
    #[error("it has format {0}, so upgrade the provider")]
    TooNew(String),
}

fn argument_for(kind: Kind) -> &'static str {
    match kind == Kind::PROMETHEUS_RULE {
        true => "exporter.alerts",
        false => "exporter.monitor",
    }
}

impl Error {
    /// Whether the loop should try the same call again.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Api(error) => error.is_worth_waiting_for(),
            other => matches!(other, Self::TemplateNotObserved),
        }
    }
}
