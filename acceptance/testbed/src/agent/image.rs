//! Images, put together from an installed engine and the host's basic tools.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::sandbox::Args;
use crate::paths;
use crate::tools::{self, Package};

const REPOSITORIES: [(&str, &[Package]); 2] =
    [("redis", &tools::REDIS), ("valkey/valkey", &tools::VALKEY)];
/// These have the basic tools and nothing else, whatever their tag.
const TOOLS_ONLY: [&str; 3] = ["busybox", "alpine", "debian"];

/// Images of one program, which comes from the host whatever their tag: the repository, the
/// program's name in the image, and its file as Debian packages it.
const FROM_HOST: [(&str, &str, &str); 2] = [
    ("haproxy", "haproxy", tools::HAPROXY),
    (
        "oliver006/redis_exporter",
        "redis_exporter",
        tools::EXPORTER,
    ),
];

/// What both slim Debian and Alpine have. A script that needs more fails here as it would there.
const BASIC_TOOLS: &str = "[ awk base64 basename cat chgrp chmod chown cksum cmp comm cp cut date dd \
    df diff dirname du echo env expr false find flock fold getent grep gzip head hostname id install \
    ln ls md5sum mkdir mkfifo mktemp mv nice nl nohup nproc od paste printenv printf pwd readlink \
    realpath rm rmdir sed seq setsid sh sha1sum sha256sum sha512sum shuf sleep sort split stat sync \
    tac tail tar tee test timeout touch tr true truncate uname uniq wc which whoami xargs yes";

/// Where a container sees the host's programs and the engine's package. Neither is on its PATH.
const HOST: &str = "/.host";
const ENGINE: &str = "/.engine";
const ENTRYPOINT: &str = "docker-entrypoint.sh";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Image {
    engine: Option<Package>,
    has_bash: bool,
    /// The name of its one program, and the host's file.
    program: Option<(&'static str, &'static str)>,
}

pub(super) fn find(reference: &str) -> Option<Image> {
    let name = reference.split('@').next()?;
    let name = name
        .trim_start_matches("docker.io/")
        .trim_start_matches("library/");
    let (repository, tag) = name.split_once(':').unwrap_or((name, "latest"));
    if TOOLS_ONLY.contains(&repository) {
        return Some(Image {
            engine: None,
            has_bash: repository == "debian",
            program: None,
        });
    }
    if let Some((_, name, file)) = FROM_HOST.iter().find(|(known, ..)| *known == repository) {
        return Path::new(file).exists().then_some(Image {
            engine: None,
            has_bash: false,
            program: Some((name, file)),
        });
    }
    let (version, variant) = match tag.split_once('-') {
        Some(parts) => parts,
        None if tag.starts_with(|c: char| c.is_ascii_digit()) || tag == "latest" => {
            (tag, "bookworm")
        }
        None => ("latest", tag),
    };
    let is_alpine = variant.starts_with("alpine");
    if !is_alpine && !["bullseye", "bookworm", "trixie"].contains(&variant) {
        return None;
    }
    let (_, installed) = REPOSITORIES
        .iter()
        .find(|(known, _)| *known == repository)?;
    let fits = |package: &&Package| {
        version == "latest" || format!("{}.", package.version).starts_with(&format!("{version}."))
    };
    Some(Image {
        engine: Some(*installed.iter().find(fits)?),
        has_bash: !is_alpine,
        program: None,
    })
}

pub(super) fn refusal(reference: &str) -> String {
    let engines = REPOSITORIES.iter().flat_map(|(repository, installed)| {
        installed
            .iter()
            .map(move |package| format!("{repository}:{}", package.version))
    });
    let known: Vec<_> = engines.chain(TOOLS_ONLY.map(String::from)).collect();
    format!(
        "failed to pull image {reference:?}: not found (the testbed has {})",
        known.join(", ")
    )
}

impl Image {
    pub fn working_dir(self) -> &'static str {
        if self.engine.is_some() { "/data" } else { "/" }
    }

    /// `command` replaces the image's entrypoint and its default arguments; `args` only the latter.
    pub fn command_line(self, mut command: Vec<String>, mut args: Vec<String>) -> Vec<String> {
        if command.is_empty() {
            command.extend(self.engine.map(|_| ENTRYPOINT.into()));
            command.extend(self.program.map(|(name, _)| name.into()));
            if args.is_empty() && self.program.is_none() {
                args.push(self.engine.map_or("sh", |engine| engine.name).into());
            }
        }
        [command, args].concat()
    }

    pub fn mount(self, args: &mut Args) {
        for libraries in [
            "/lib",
            "/lib64",
            "/usr/lib",
            "/usr/lib64",
            "/etc/ld.so.cache",
        ] {
            args.bind("--ro-bind-try", libraries, libraries);
        }
        for programs in ["/usr", "/bin"] {
            args.bind("--ro-bind", programs, format!("{HOST}{programs}"));
        }
        args.bind("--ro-bind", tools_folder(self.has_bash), "/usr/bin");
        args.add([
            "--symlink",
            "usr/bin",
            "/bin",
            "--dir",
            "/tmp",
            "--dir",
            self.working_dir(),
        ]);
        if let Some((name, file)) = self.program {
            args.bind("--ro-bind", file, format!("/usr/local/bin/{name}"));
        }
        if let Some(engine) = self.engine {
            args.bind("--ro-bind", engine.prefix(), ENGINE);
            args.bind("--ro-bind", engine_folder(engine), "/usr/local/bin");
        }
    }
}

fn tools_folder(has_bash: bool) -> PathBuf {
    paths::state(if has_bash {
        "images/tools-and-bash"
    } else {
        "images/tools"
    })
}

fn engine_folder(engine: Package) -> PathBuf {
    paths::state(format!("images/{}-{}", engine.name, engine.version))
}

/// Makes the folders of links that become `/usr/bin` and `/usr/local/bin`.
pub(super) fn prepare() -> Result<()> {
    for has_bash in [false, true] {
        let folder = tools_folder(has_bash);
        fs::create_dir_all(&folder)?;
        for tool in BASIC_TOOLS
            .split_whitespace()
            .chain(has_bash.then_some("bash"))
        {
            let found = ["/usr/bin", "/bin"]
                .iter()
                .find_map(|bin| Path::new(bin).join(tool).canonicalize().ok());
            if let Some(program) = found {
                symlink(format!("{HOST}{}", program.display()), folder.join(tool))?;
            }
        }
    }
    for engine in REPOSITORIES.iter().flat_map(|(_, installed)| *installed) {
        let folder = engine_folder(*engine);
        fs::create_dir_all(&folder)?;
        for entry in fs::read_dir(engine.program(""))? {
            let name = entry?.file_name();
            if ["redis-", "valkey-"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                symlink(
                    Path::new(ENGINE).join("bin").join(&name),
                    folder.join(&name),
                )?;
            }
        }
        fs::write(
            folder.join(ENTRYPOINT),
            include_str!("docker-entrypoint.sh"),
        )?;
        fs::set_permissions(folder.join(ENTRYPOINT), fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_picks_an_installed_version() {
        for (reference, version) in [
            ("redis", Some("8.8.0")),
            ("redis:alpine", Some("8.8.0")),
            ("docker.io/library/redis:8.8", Some("8.8.0")),
            ("redis:7.2-alpine3.21", Some("7.2.11")),
            ("redis:6@sha256:0123", Some("6.2.6")),
            ("docker.io/valkey/valkey:9.1.0-trixie", Some("9.1.0")),
            ("redis:7.2.1", None),
            ("redis:8.8-typo", None),
            ("redis:typo", None),
            ("valkey/valkey:8", None),
            ("example.com/redis:8.8.0", None),
        ] {
            let found = find(reference)
                .and_then(|image| image.engine)
                .map(|engine| engine.version);
            assert_eq!(found, version, "{reference}");
        }
    }
}
