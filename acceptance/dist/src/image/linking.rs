//! What a binary needs beside itself: nothing if it is static, and otherwise this machine's glibc.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use elf::endian::AnyEndian;
use elf::{ElfStream, abi};

/// Before 2.34, glibc opens these for a lookup, and no program names them.
const RESOLVERS: [&str; 3] = ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"];
const LONGEST_PATH: u64 = 4096;

/// The files of this machine, by their paths in the image.
type Files = BTreeMap<String, PathBuf>;

pub(super) fn needs(architecture: &str, binary: &Path) -> Result<Files> {
    let Some(loader) = loader(architecture, binary)? else {
        return Ok(Files::new());
    };
    let mut files = libraries(binary).context(
        "it is linked dynamically, and not with the glibc of this machine. Build it for a \
         target such as x86_64-unknown-linux-musl, which links statically",
    )?;
    files.insert(loader.clone(), loader.into());
    Ok(files)
}

fn loader(architecture: &str, binary: &Path) -> Result<Option<String>> {
    let mut file = File::open(binary)?;
    let headers = ElfStream::<AnyEndian, _>::open_stream(&file)
        .ok()
        .context("it is no program for Linux")?;
    let built_for = match headers.ehdr.e_machine {
        abi::EM_X86_64 => "amd64",
        abi::EM_AARCH64 => "arm64",
        abi::EM_ARM => "arm",
        abi::EM_386 => "386",
        _ => "another architecture",
    };
    ensure!(
        built_for == architecture,
        "it is built for {built_for}, and not for {architecture}"
    );
    let mut segments = headers.segments().iter().copied();
    let Some(segment) = segments.find(|it| it.p_type == abi::PT_INTERP) else {
        return Ok(None);
    };
    file.seek(SeekFrom::Start(segment.p_offset))?;
    let path = std::io::read_to_string(file.take(segment.p_filesz.min(LONGEST_PATH)))?;
    Ok(Some(path.trim_end_matches('\0').into()))
}

/// All go beside the C library, where the loader looks without the cache that the image lacks.
fn libraries(binary: &Path) -> Result<Files> {
    let output = Command::new("ldd")
        .arg(std::path::absolute(binary)?)
        .env_remove("LD_LIBRARY_PATH")
        .env_remove("LD_PRELOAD")
        .env("LC_ALL", "C")
        .output()
        .context("cannot run ldd")?;
    let said = [output.stdout, output.stderr].concat();
    let said = String::from_utf8_lossy(&said);
    ensure!(output.status.success(), "ldd says: {}", said.trim());
    let mut by_name = parse_ldd(&said)?;
    let libc = by_name.get("libc.so.6").and_then(|file| file.parent());
    let folder = libc.context("it does not use libc.so.6")?.to_owned();
    let resolvers = RESOLVERS.map(|name| (name, folder.join(name)));
    by_name.extend(resolvers.into_iter().filter(|(_, file)| file.exists()));
    let placed = |(name, file)| (format!("{}/{name}", folder.display()), file);
    Ok(by_name.into_iter().map(placed).collect())
}

fn parse_ldd(output: &str) -> Result<BTreeMap<&str, PathBuf>> {
    let mut by_name = BTreeMap::new();
    for line in output.lines().map(str::trim) {
        if line.contains("not found") {
            bail!("ldd says: {line}");
        }
        // The loader is listed by its path, and not by a name.
        if let Some((name, rest)) = line.split_once(" => ")
            && let Some((file, _address)) = rest.rsplit_once(" (")
            && !name.starts_with('/')
        {
            by_name.insert(name, file.into());
        }
    }
    Ok(by_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_library_or_version_is_an_error() {
        let found = "\tlinux-vdso.so.1 (0x1)\n\tlibc.so.6 => /my libs/libc.so.6 (0x2)\n\
                     \t/lib64/ld.so.2 => /usr/lib64/ld.so.2 (0x3)\n";
        assert_eq!(
            parse_ldd(found).unwrap(),
            BTreeMap::from([("libc.so.6", "/my libs/libc.so.6".into())])
        );
        for lack in [
            "libz.so.1 => not found",
            "x: /lib/libc.so.6: version `GLIBC_2.99' not found (required by x)",
        ] {
            let error = parse_ldd(&format!("{found}{lack}")).unwrap_err();
            assert!(error.to_string().contains(lack), "{error}");
        }
    }
}
