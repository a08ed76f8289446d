//! The files of a release. The same binaries give the same bytes.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::DeflateEncoder};
use rawzip::{CompressionMethod, ZipArchiveWriter};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{LICENSE, NAME, NOTICES, VERSION, sha256};

const MIRROR: &str = "mirror/terraform.local/rediskube/rediskube";

const SYSTEMS: [&str; 4] = ["linux", "darwin", "windows", "freebsd"];
const ARCHITECTURES: [&str; 4] = ["amd64", "arm64", "arm", "386"];

pub struct Build {
    platform: String,
    binary: Vec<u8>,
    notices: Vec<u8>,
}

impl Build {
    pub fn new(platform: &str, binary: Vec<u8>, notices: &[u8]) -> Result<Self> {
        ensure!(
            platform
                .split_once('_')
                .is_some_and(|(os, arch)| SYSTEMS.contains(&os) && ARCHITECTURES.contains(&arch)),
            "{platform} is not a platform under Terraform's names, such as linux_amd64 or darwin_arm64"
        );
        Ok(Self {
            platform: platform.into(),
            binary,
            notices: notices.into(),
        })
    }

    /// Each file's name, mode and contents, in the order of the names.
    fn entries(&self) -> [(String, u32, &[u8]); 3] {
        let suffix = if self.platform.starts_with("windows") {
            ".exe"
        } else {
            ""
        };
        [
            ("LICENSE".into(), 0o644, LICENSE),
            (NOTICES.into(), 0o644, &self.notices),
            (format!("{NAME}_v{VERSION}{suffix}"), 0o755, &self.binary),
        ]
    }

    fn zip(&self) -> Result<Vec<u8>> {
        let mut zip = ZipArchiveWriter::new(Vec::new());
        for (name, mode, contents) in self.entries() {
            let file = zip.new_file(name.as_str()).unix_permissions(mode);
            let (mut entry, config) = file
                .compression_method(CompressionMethod::DEFLATE)
                .start()?;
            let mut writer = config.wrap(DeflateEncoder::new(&mut entry, Compression::default()));
            writer.write_all(contents)?;
            let (encoder, descriptor) = writer.finish()?;
            encoder.finish()?;
            entry.finish(descriptor)?;
        }
        Ok(zip.finish()?)
    }

    /// What lock files and mirrors call `h1`: a checksum of the checksums of the files.
    fn content_hash(&self) -> String {
        let lines = self
            .entries()
            .map(|(name, _, contents)| checksum_line(&name, contents));
        format!(
            "h1:{}",
            BASE64_STANDARD.encode(Sha256::digest(lines.concat()))
        )
    }
}

/// By path: a registry's files, and under `mirror/` a folder to use or to serve as a mirror.
pub fn files(builds: &[Build]) -> Result<BTreeMap<String, Vec<u8>>> {
    let json = |value: Value| format!("{value:#}\n").into_bytes();
    let (mut registry, mut mirror, mut archives) = (BTreeMap::new(), BTreeMap::new(), json!({}));
    for build in builds {
        let (name, zip) = (
            format!("{NAME}_{VERSION}_{}.zip", build.platform),
            build.zip()?,
        );
        ensure!(
            !registry.contains_key(&name),
            "{} is named twice",
            build.platform
        );
        archives[&build.platform] = json!({"url": name, "hashes": [build.content_hash()]});
        mirror.insert(name.clone(), zip.clone());
        registry.insert(name, zip);
    }
    mirror.insert(
        "index.json".into(),
        json(json!({"versions": {VERSION: {}}})),
    );
    mirror.insert(
        format!("{VERSION}.json"),
        json(json!({"archives": archives})),
    );

    let manifest = json!({"version": 1, "metadata": {"protocol_versions": ["6.0"]}});
    registry.insert(format!("{NAME}_{VERSION}_manifest.json"), json(manifest));
    let sums: String = registry
        .iter()
        .map(|(name, contents)| checksum_line(name, contents))
        .collect();
    registry.insert(format!("{NAME}_{VERSION}_SHA256SUMS"), sums.into_bytes());

    registry.extend(
        mirror
            .into_iter()
            .map(|(name, contents)| (format!("{MIRROR}/{name}"), contents)),
    );
    Ok(registry)
}

/// As `sha256sum` prints it.
fn checksum_line(name: &str, contents: &[u8]) -> String {
    format!("{}  {name}\n", sha256(contents))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(platform: &str) -> Build {
        Build::new(platform, platform.into(), b"theirs").unwrap()
    }

    #[test]
    fn each_platform_gets_a_zip_with_a_checksum() {
        let files = files(&[build("windows_amd64"), build("darwin_arm64")]).unwrap();
        let sums = str::from_utf8(&files[&format!("{NAME}_{VERSION}_SHA256SUMS")]).unwrap();
        assert_eq!(sums.lines().count(), 3);
        for (platform, suffix) in [("windows_amd64", ".exe"), ("darwin_arm64", "")] {
            let name = format!("{NAME}_{VERSION}_{platform}.zip");
            assert!(sums.contains(&checksum_line(&name, &files[&name])));
            let zip = rawzip::ZipArchive::from_slice(&files[&name]).unwrap();
            let binary = zip.entries().last().unwrap().unwrap();
            let path = binary.file_path().try_normalize().unwrap();
            assert_eq!(path.as_ref(), format!("{NAME}_v{VERSION}{suffix}"));
            assert_eq!(binary.mode().permissions(), 0o755);
            let entry = zip.get_entry(binary.wayfinder()).unwrap();
            let contents = flate2::read::DeflateDecoder::new(entry.data());
            assert_eq!(std::io::read_to_string(contents).unwrap(), platform);
        }
    }

    #[test]
    fn a_platform_must_be_terraforms_and_be_named_once() {
        for platform in ["macos_arm64", "linux_x86_64", "linux", "../linux_amd64"] {
            assert!(Build::new(platform, Vec::new(), b"").is_err(), "{platform}");
        }
        assert!(files(&[build("linux_amd64"), build("linux_amd64")]).is_err());
    }
}
