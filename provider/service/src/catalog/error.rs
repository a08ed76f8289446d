//! How an operation on a pool, taint or spread fails, and what it finds and warns of.

use rediskube_kubernetes::connection::MayPass;
use rediskube_kubernetes::{catalog, connection, nodes};
use rediskube_model::record::Owner;
use rediskube_model::scheduling::Requirement;

#[derive(Debug, strum::IntoStaticStr)]
pub enum Error {
    /// A call on the ConfigMap of the `kind` with this name failed.
    RecordCallFailed {
        action: RecordAction,
        kind: &'static str,
        name: String,
        cause: catalog::Error,
    },
    CannotListRecords {
        kind: &'static str,
        cause: catalog::Error,
    },
    /// The record that was to be imported cannot be used.
    UnusableRecord(catalog::Error),
    /// An import finds only the ids that are `known`.
    NotRecorded {
        kind: &'static str,
        id: String,
        namespace: String,
        known: Vec<String>,
    },
    AlreadyExists {
        kind: &'static str,
        id: String,
    },
    ChangedSincePlan {
        kind: &'static str,
        name: String,
    },
    /// `name` and `namespace` are those of the record.
    OwnedByAnother {
        kind: &'static str,
        name: String,
        namespace: String,
        owner: Owner,
    },
    NoSuchPool(String),
    CannotListNodes(connection::Error),
    /// Some nodes may have been changed, and the same operation goes on from there.
    CannotMarkNodes(connection::Error),
    /// Others have put these marks on the nodes.
    MarksAreTaken(Vec<nodes::Finding>),
    CannotListMembers(connection::Error),
    CannotListClusters(connection::Error),
    /// These members do not tolerate the taint.
    WouldEvict(Vec<String>),
}

#[derive(Clone, Copy, Debug)]
pub enum RecordAction {
    Read,
    Write,
    Delete,
}

#[derive(Debug)]
pub enum Warning {
    /// The create will be refused, unless what exists is destroyed first.
    AlreadyExists { kind: &'static str, id: String },
    /// They may have left, or their names may be mistyped.
    AbsentNodes(Vec<String>),
    /// No node meets these.
    EmptyPool(Vec<Requirement>),
    /// An apply would meet this error as things are now.
    MayFail(Error),
}

/// One way in which the nodes or the record differ from the arguments.
#[derive(Debug, thiserror::Error)]
pub enum Finding {
    #[error("{0}")]
    Nodes(nodes::Finding),
    #[error("the ConfigMap {0} is missing")]
    RecordIsMissing(String),
    #[error("{0}")]
    RecordIsUnusable(catalog::Error),
    #[error("its creation was not finished")]
    CreateIsUnfinished,
    #[error("its pool is not recorded")]
    PoolIsMissing,
}

impl Error {
    /// A name for the cause, for programs to match on.
    pub fn reason(&self) -> &'static str {
        self.into()
    }

    /// Whether the same operation may succeed later, with nobody's help.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::RecordCallFailed { cause, .. } | Self::CannotListRecords { cause, .. } => {
                cause.may_pass()
            }
            Self::CannotListNodes(cause)
            | Self::CannotMarkNodes(cause)
            | Self::CannotListMembers(cause)
            | Self::CannotListClusters(cause) => cause.may_pass(),
            Self::AlreadyExists { .. } | Self::ChangedSincePlan { .. } => true,
            _ => false,
        }
    }

    /// An error if `refuses`, and otherwise a warning.
    pub(super) fn or_warning(self, refuses: bool, warnings: &mut Vec<Warning>) -> Result<(), Self> {
        if refuses {
            return Err(self);
        }
        warnings.push(Warning::MayFail(self));
        Ok(())
    }
}
