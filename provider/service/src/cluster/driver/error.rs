//! Why one read, or one step, failed.

use rediskube_backup as backup;
use rediskube_kubernetes::{self as kubernetes, catalog, connection};
use rediskube_model::backup::Offer;
use rediskube_model::cluster::Mode;
use rediskube_model::layout::MemberId;
use rediskube_model::secrets::UnknownFormat;
use rediskube_reconcile::confinement;
use rediskube_reconcile::restore::Unfit;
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
    #[strum(serialize = "BackupUnusable")]
    Backup(Box<backup::Error>),
    #[error(transparent)]
    #[strum(transparent)]
    NotAllowed(#[from] confinement::Refusal),
    #[error(transparent)]
    #[strum(transparent)]
    StorageNotAllowed(backup::confined::Refusal),
    #[error("{url} {cause}")]
    BackupDoesNotFit { url: String, cause: Box<Unfit> },
    #[error(
        "the restore began with {0}, which has been deleted since. Name another backup by its own URL"
    )]
    BackupIsGone(String),
    #[error("Secret {0}, which is to hold the storage's login, does not exist")]
    StorageSecretIsMissing(String),
    #[error(
        "a member that is to give its data lags behind its primary, or is writing its own files"
    )]
    SourcesAreBusy,
    #[error("no member answers. For {member}, {cause}")]
    NoMemberAnswers { member: String, cause: String },
    #[error("the files of its restore have not been opened")]
    NothingToRestore,
    #[error(transparent)]
    UnreadableCatalog(#[from] catalog::Error),
    #[error(transparent)]
    UnknownSecretFormat(#[from] UnknownFormat),
    #[error(
        "its record is gone, and its members run in {mode} mode {} TLS. Apply such arguments first, which writes the record again",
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
            Self::Backup(error) => error.is_transient(),
            Self::InternalSecretIsMissing
            | Self::SourcesAreBusy
            | Self::NotConnected(_)
            | Self::NotServing(_)
            | Self::PrimaryIsNotServing => true,
            Self::UnreadableCatalog(_)
            | Self::NotAllowed(_)
            | Self::StorageNotAllowed(_)
            | Self::BackupDoesNotFit { .. }
            | Self::BackupIsGone(_)
            | Self::StorageSecretIsMissing(_)
            | Self::NoMemberAnswers { .. }
            | Self::NothingToRestore
            | Self::UnknownSecretFormat(_)
            | Self::MembersRunOtherwise { .. }
            | Self::SecretsAreMissing
            | Self::NotInRecord(_)
            | Self::NotAllowedOnOriginal(_)
            | Self::NoGoodReplica => false,
        }
    }
}

impl CallError {
    pub(in crate::cluster) fn unfit(offer: &Offer, cause: Unfit) -> Self {
        Self::BackupDoesNotFit {
            url: offer.url.to_string(),
            cause: Box::new(cause),
        }
    }
}

impl From<backup::Error> for CallError {
    fn from(error: backup::Error) -> Self {
        match error {
            backup::Error::NotAllowed(refusal) => Self::StorageNotAllowed(refusal),
            other => Self::Backup(Box::new(other)),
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
