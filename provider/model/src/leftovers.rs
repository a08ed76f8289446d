//! What is left of a cluster that is being destroyed.

/// One object. `K` is whatever the reader needs, beside the name, to delete it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leftover<K> {
    pub part: Part,
    pub kind: K,
    pub name: String,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The CronJob, which takes its Jobs and their pods with it.
    Schedule,
    StatefulSet,
    Pod,
    /// Services, Secrets, ConfigMaps and the like, which hold no data.
    Shared,
    Claim,
    Record,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Exists,
    /// A deleted pod whose server may still be writing its files.
    Stopping,
    /// Deleted, and nothing waits for it: a finalizer may keep it, or a node that is down.
    Deleted,
}
