//! Digests that are stored, and so must be the same in every release.

use sha2::{Digest, Sha256};

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Long enough to tell revisions apart, and short enough to read.
pub fn short(bytes: impl AsRef<[u8]>) -> String {
    let mut digest = sha256_hex(bytes);
    digest.truncate(16);
    digest
}
