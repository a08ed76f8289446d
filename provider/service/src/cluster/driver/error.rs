//! Why one read, or one step, failed.

use rediskube_kubernetes::{self as kubernetes, catalog, connection};
use rediskube_model::cluster::Mode;
use rediskube_model::layout::MemberId;
use rediskube_model::secrets::UnknownFormat;
use rediskube_redis::{self as redis, LinkError};
use rediskube_takeover as takeover;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub enum CallError {
    #[error(transparent)]
    #[strum(transparent)]
    Kubernetes(#[from] kubernetes::cluster::Error),
    #[error(transparent)]
    #[strum(transparent)]
    Redis(#[from] redis::Error),
    #[error(transparent)]
    #[strum(transparent)]
    Takeover(#[from] takeover::Error),
    #[error(transparent)]
    UnreadableCatalog(#[from] catalog::Error),
    #[error(transparent)]
    UnknownSecretFormat(#[from] UnknownFormat),
    #[error(
        "its record is gone, and its members run in {} mode {} TLS. Apply such arguments first, which writes the record again",
        format!("{mode:?}").to_lowercase(),
        if *has_tls { "with" } else { "without" }
    )]
    MembersRunOtherwise { mode: Mode, has_tls: bool },
    #[error("its Secrets are missing")]
    SecretsAreMissing,
    #[error("the internal Secret is missing")]
    InternalSecretIsMissing,
    #[error("{0} is not in the record")]
    NotInRecord(MemberId),
    #[error("pod {0} belongs to the original workload, and cannot be changed in that way")]
    NotAllowedOnOriginal(String),
    #[error("{0} is not connected")]
    NotConnected(String),
    #[error("{0} is not serving")]
    NotServing(MemberId),
    #[error("its primary is not serving")]
    PrimaryIsNotServing,
    #[error(
        "the sentinels find that it may lack the last primary's writes. Bring back the members that \
         are down or, to promote it as it is, set accept_data_loss = true for one apply"
    )]
    NoGoodReplica,
}

impl rediskube_engine::CallError for CallError {
    fn is_transient(&self) -> bool {
        match self {
            Self::Kubernetes(error) => error.is_transient(),
            Self::Redis(error) => error.is_transient(),
            Self::Takeover(error) => error.is_transient(),
            Self::InternalSecretIsMissing
            | Self::NotConnected(_)
            | Self::NotServing(_)
            | Self::PrimaryIsNotServing => true,
            Self::UnreadableCatalog(_)
            | Self::UnknownSecretFormat(_)
            | Self::MembersRunOtherwise { .. }
            | Self::SecretsAreMissing
            | Self::NotInRecord(_)
            | Self::NotAllowedOnOriginal(_)
            | Self::NoGoodReplica => false,
        }
    }
}

impl From<connection::Error> for CallError {
    fn from(error: connection::Error) -> Self {
        Self::Kubernetes(error.into())
    }
}

impl From<LinkError> for CallError {
    fn from(error: LinkError) -> Self {
        Self::Redis(error.into())
    }
}
