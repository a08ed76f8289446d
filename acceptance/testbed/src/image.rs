//! Which images the testbed has, whatever kind of node runs them.

use std::path::Path;

use nix::sys::signal::Signal;

use crate::tools::{self, Package};

/// The image that `cargo xtask dist` makes, of the current build of the provider. Any other tag has it too.
pub const OUR_IMAGE: &str = "rediskube:test";

const REPOSITORIES: [(&str, &[Package]); 2] =
    [("redis", &tools::REDIS), ("valkey/valkey", &tools::VALKEY)];
/// These have the basic tools and nothing else, whatever their tag.
const TOOLS_ONLY: [&str; 3] = ["busybox", "alpine", "debian"];

/// Images of one program, which is Debian's whatever their tag.
const PROGRAMS: [(&str, Image); 2] = [
    ("haproxy", Image::Proxy),
    ("oliver006/redis_exporter", Image::Exporter),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Image {
    Tools(Base),
    Engine(Package, Base),
    Proxy,
    Exporter,
    Ours,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Base {
    Debian,
    Alpine,
}

impl Image {
    pub fn engine(self) -> Option<Package> {
        match self {
            Self::Engine(package, _) => Some(package),
            _ => None,
        }
    }

    /// The name of its one program, and that file as Debian packages it.
    pub fn program(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Proxy => Some(("haproxy", tools::HAPROXY)),
            Self::Exporter => Some(("redis_exporter", tools::EXPORTER)),
            Self::Tools(_) | Self::Engine(..) | Self::Ours => None,
        }
    }

    pub fn working_dir(self) -> &'static str {
        match self {
            Self::Engine(..) => "/data",
            _ => "/",
        }
    }

    /// What ends its containers gracefully.
    pub fn stop_signal(self) -> Signal {
        match self {
            Self::Proxy => Signal::SIGUSR1,
            _ => Signal::SIGTERM,
        }
    }
}

pub(crate) fn engines() -> impl Iterator<Item = Package> {
    REPOSITORIES.iter().flat_map(|(_, all)| all.iter().copied())
}

pub(crate) fn find(reference: &str) -> Option<Image> {
    let name = reference.split('@').next()?;
    let name = name
        .trim_start_matches("docker.io/")
        .trim_start_matches("library/");
    let (repository, tag) = name.split_once(':').unwrap_or((name, "latest"));
    let base = |is_alpine| {
        if is_alpine {
            Base::Alpine
        } else {
            Base::Debian
        }
    };
    if repository == rediskube_dist::image::REPOSITORY {
        return Some(Image::Ours);
    }
    if TOOLS_ONLY.contains(&repository) {
        return Some(Image::Tools(base(repository != "debian")));
    }
    if let Some((_, image)) = PROGRAMS.iter().find(|(known, _)| *known == repository) {
        return Path::new(image.program()?.1).exists().then_some(*image);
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
    Some(Image::Engine(
        *installed.iter().find(fits)?,
        base(is_alpine),
    ))
}

pub(crate) fn refusal(reference: &str) -> String {
    let engines = REPOSITORIES.iter().flat_map(|(repository, installed)| {
        installed
            .iter()
            .map(move |package| format!("{repository}:{}", package.version))
    });
    let others = TOOLS_ONLY.into_iter().chain([OUR_IMAGE]);
    let known: Vec<_> = engines.chain(others.map(String::from)).collect();
    format!(
        "failed to pull image {reference:?}: not found (the testbed has {})",
        known.join(", ")
    )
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
                .and_then(Image::engine)
                .map(|engine| engine.version);
            assert_eq!(found, version, "{reference}");
        }
    }
}
