//! What one provider process shares between all its calls.

use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock, PoisonError};

use rediskube_kubernetes::connection::Connection;
use rediskube_service::Batch;

use crate::holdings::Holdings;

#[derive(Default)]
pub struct Session {
    /// Stays empty while the provider block holds unknown values.
    pub(crate) connection: OnceLock<Connection>,
    pub batch: Batch,
    pub(crate) holdings: Holdings,
    postponed: Mutex<BTreeSet<Postponed>>,
}

/// Something in this plan whose arguments are unknown until apply, so that the ledger cannot hold it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Postponed {
    NodePool(String),
    ZoneSpread(String),
}

impl Session {
    /// `None` while the provider block holds unknown values, which is never so at apply.
    pub fn connection(&self) -> Option<&Connection> {
        self.connection.get()
    }

    pub fn postpone(&self, what: Postponed) {
        self.postponed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(what);
    }

    /// If so, checks that depend on it must wait for apply too.
    pub fn is_postponed(&self, what: &Postponed) -> bool {
        self.postponed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .contains(what)
    }
}
