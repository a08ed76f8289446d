//! Why an original workload could not be read or changed.

use rediskube_kubernetes::api::Kind;
use rediskube_kubernetes::connection;
use rediskube_redis::LinkError;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub enum Error {
    #[error(transparent)]
    #[strum(transparent)]
    Api(#[from] connection::Error),
    #[error(transparent)]
    #[strum(transparent)]
    Link(#[from] LinkError),
    #[error("{} {name} has no pods", kind.name)]
    NoPods { kind: Kind, name: String },
    #[error("its certificates cannot be found")]
    NoCertificates,
    #[error("Secret {secret} {cause}")]
    UnusableTlsSecret { secret: String, cause: String },
    #[error(
        "it mounts {file} by subPath, and cannot be given the new CA while it runs. Append the ca.crt of Secret {secret} there, and restart the original pods one at a time"
    )]
    AuthorityIsFrozen { file: String, secret: String },
    #[error(
        "it does not accept the certificate of Secret {secret}, although its CA is now in {file}"
    )]
    CertificateRefused { file: String, secret: String },
    #[error("{} {name} has been deleted, and its finalizers keep it: {finalizers:?}", kind.name)]
    KeptByFinalizers {
        kind: Kind,
        name: String,
        finalizers: Vec<String>,
    },
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Api(error) => error.is_worth_waiting_for(),
            Self::Link(_)
            | Self::NoCertificates
            | Self::UnusableTlsSecret { .. }
            | Self::KeptByFinalizers { .. } => true,
            Self::NoPods { .. }
            | Self::AuthorityIsFrozen { .. }
            | Self::CertificateRefused { .. } => false,
        }
    }
}
