//! Why a backup could not be written or read.

use rediskube_model::backup::Url;

use crate::confined;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the URL {0}")]
    InvalidUrl(String),
    #[error("{place} {cause}")]
    InvalidStorageLogin { place: String, cause: String },
    #[error(transparent)]
    NotAllowed(#[from] confined::Refusal),
    #[error("cannot {verb} {url}: {cause}")]
    StorageFailed {
        verb: &'static str,
        url: Url,
        cause: String,
        /// Neither a refusal nor a missing file.
        may_pass: bool,
    },
    #[error("there is no backup and no .rdb file at {0}")]
    NoBackup(Url),
    #[error("{0} has no manifest, so that backup was never finished, or is being deleted")]
    UnfinishedBackup(Url),
    #[error("{url} is not one cluster's folder. Name one of those under it: {folders}")]
    AmbiguousBackup { url: Url, folders: String },
    #[error("{url} has more than {most} files under it. Name a folder further down")]
    TooManyFiles { url: Url, most: usize },
    #[error("{url} {cause}")]
    UnreadableBackup { url: Url, cause: String },
    #[error("the snapshot for {url} {cause}")]
    SnapshotFailed { url: Url, cause: String },
    /// Whatever was given the keys has stopped taking them, and knows why.
    #[error("the reading was stopped")]
    Stopped,
}

impl Error {
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::StorageFailed { may_pass: true, .. })
    }

    pub(crate) fn unreadable(url: &Url, cause: impl ToString) -> Self {
        Self::UnreadableBackup {
            url: url.clone(),
            cause: cause.to_string(),
        }
    }
}
