//! The record as it is stored, and the migrations from its earlier versions.
//!
//! Even a new field needs a new version, since an older provider would drop it. A record is
//! migrated in memory as it is read, and is stored in the new version by the next apply.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Owner, Record};

type Fields = Map<String, Value>;

/// The first takes version 1 to version 2, and so on. None may change a pod's revision.
const MIGRATIONS: [fn(&mut Fields); 1] = [add_owner];

pub const RECORD_VERSION: u32 = MIGRATIONS.len() as u32 + 1;

/// Version 2 also adds `memory_rule`, whose absence stands for the rule of version 1.
fn add_owner(record: &mut Fields) {
    record.insert("owner".into(), json!(Owner::Terraform));
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(
        "it has format version {0}, and this provider reads up to {RECORD_VERSION}: upgrade the provider"
    )]
    TooNew(u64),
    #[error("it is not a valid record: {0}")]
    Invalid(#[from] serde_json::Error),
}

impl Record {
    pub fn from_json(text: &str) -> Result<Self, RecordError> {
        let mut fields: Fields = serde_json::from_str(text)?;
        let stored = fields.get("version").unwrap_or(&Value::Null);
        let version = std::num::NonZeroU64::deserialize(stored)?.get();
        let due = usize::try_from(version - 1)
            .ok()
            .and_then(|done| MIGRATIONS.get(done..));
        for migrate in due.ok_or(RecordError::TooNew(version))? {
            migrate(&mut fields);
        }
        fields.insert("version".into(), RECORD_VERSION.into());
        Ok(serde_json::from_value(fields.into())?)
    }

    pub fn to_json(&self) -> String {
        json!(self).to_string()
    }
}
