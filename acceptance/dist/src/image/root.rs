//! The files of the image. It has no shell, and nothing in it needs to be writable.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::linking;
use crate::LICENSE;

pub const ENTRYPOINT: &str = "/usr/local/bin/terraform-provider-rediskube";

pub enum Source {
    Data(Vec<u8>),
    /// A program or library on this machine.
    Program(PathBuf),
}

/// By absolute path.
pub fn root(architecture: &str, binary: &Path) -> Result<BTreeMap<String, Source>> {
    let libraries = linking::needs(architecture, binary)
        .with_context(|| format!("cannot make an image of {}", binary.display()))?;
    let programs = (libraries.into_iter())
        .chain([(ENTRYPOINT.into(), binary.into())])
        .map(|(path, file)| (path, Source::Program(file)));
    let roots = certificate_authorities();
    let data = [
        // The first place in which rustls-native-certs looks.
        ("/etc/ssl/certs/ca-certificates.crt", roots.as_bytes()),
        ("/etc/nsswitch.conf", b"hosts: files dns\n"),
        ("/licenses/LICENSE", LICENSE),
        (
            "/licenses/ca-certificates.LICENSE",
            include_bytes!("ca-certificates.LICENSE"),
        ),
    ];
    let data = data.map(|(path, bytes)| (path.into(), Source::Data(bytes.into())));
    Ok(programs.chain(data).collect())
}

/// Mozilla's, as `Cargo.lock` pins them. This machine's might include private ones.
fn certificate_authorities() -> String {
    /// They make a line of 64 characters.
    const BYTES_A_LINE: usize = 48;
    let mut pem = String::new();
    for certificate in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in certificate.chunks(BYTES_A_LINE) {
            BASE64_STANDARD.encode_string(line, &mut pem);
            pem.push('\n');
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    pem
}
