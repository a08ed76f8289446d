use std::io;

use super::MAX_WHOLE_BYTES;

const SHOWN_NAME_BYTES: usize = 60;

/// Each message but that of `Io` completes a sentence that starts with the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// From the input or the sink, unchanged, or from a stream's temporary file.
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("is not an RDB file")]
    NotRdb,
    #[error("is cut off after {bytes} bytes")]
    CutOff { bytes: u64 },
    #[error("is damaged near byte {offset}: {cause}")]
    Damaged { offset: u64, cause: &'static str },
    #[error(
        "is an append-only file, whose commands after byte {offset} would be lost; use a file that SAVE or BGSAVE wrote"
    )]
    AppendOnly { offset: u64 },
    #[error("holds {0}, which this version of rediskube cannot restore")]
    Unsupported(String),
    #[error(
        "holds {what} with a part of more than {limit} MiB that cannot be sent in pieces",
        limit = MAX_WHOLE_BYTES >> 20
    )]
    TooLarge { what: String },
}

impl Error {
    /// Whether the file may well be sound, and a server may load it.
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::Unsupported(_) | Self::TooLarge { .. })
    }

    pub(super) fn too_large() -> Self {
        let what = "an entry".to_owned();
        Self::TooLarge { what }
    }

    pub(super) fn of_key(self, name: &[u8]) -> Self {
        let Self::TooLarge { .. } = self else {
            return self;
        };
        let shown = &name[..name.len().min(SHOWN_NAME_BYTES)];
        let more = if shown.len() < name.len() { "..." } else { "" };
        let what = format!("the key \"{}{more}\"", shown.escape_ascii());
        Self::TooLarge { what }
    }
}
