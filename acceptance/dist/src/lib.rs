//! What a release consists of. The testbeds run the same image.

pub mod image;
pub mod oci;
pub mod release;

use sha2::{Digest, Sha256};

const NAME: &str = "terraform-provider-rediskube";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The file with the licences of the crates.
const NOTICES: &str = "THIRD-PARTY-NOTICES";
const LICENSE: &[u8] = include_bytes!("../../../LICENSE");

fn sha256(bytes: &[u8]) -> String {
    let digest = Sha256::digest(bytes);
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
