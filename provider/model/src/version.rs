//! Images, server versions, and which of them can read whose data.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::cluster::{ClusterSpec, Engine, Mode};
use crate::names::check_image_name;
use crate::problem::Problems;

/// The minor version of a tag such as `8`, which stands for the newest of its line.
const NEWEST: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub engine: Engine,
    pub major: u32,
    pub minor: u32,
}

impl Version {
    /// Reads the start of `7.2.11`, `7.2-alpine` or `8`.
    pub fn parse(engine: Engine, text: &str) -> Option<Self> {
        let mut numbers = text.trim_start_matches('v').split('-').next()?.split('.');
        let major = numbers.next()?.parse().ok()?;
        let minor = numbers
            .next()
            .map_or(Some(NEWEST), |minor| minor.parse().ok())?;
        Some(Self {
            engine,
            major,
            minor,
        })
    }

    /// What an image's name says that it holds. Only the server can say for sure.
    pub fn of_image(image: &str) -> Option<Self> {
        let (repository, tag) = repository_and_tag(image)?;
        let engine = match repository {
            "redis" => Engine::Redis,
            "valkey" => Engine::Valkey,
            _ => return None,
        };
        Self::parse(engine, tag)
    }

    /// Whether it knows the writer's data format, and all its commands too: a replica drops a command
    /// that it does not know, and stays in sync.
    pub fn can_read(self, writer: Self) -> bool {
        /// The Redis from which Valkey was forked.
        const FORK: (u32, u32) = (7, 2);
        match (self.engine, writer.engine) {
            (Engine::Valkey, Engine::Redis) => writer.release() <= FORK,
            (Engine::Redis, Engine::Valkey) => self.release() >= FORK && writer.release() <= (8, 0),
            _ => self.release() >= writer.release(),
        }
    }

    /// Major and minor, with the last minor of a line that has ended.
    fn release(self) -> (u32, u32) {
        match (self.engine, self.major, self.minor) {
            (Engine::Redis, 6, NEWEST) => (6, 2),
            (Engine::Redis, 7, NEWEST) => (7, 4),
            (Engine::Valkey, 8, NEWEST) => (8, 1),
            (_, major, minor) => (major, minor),
        }
    }

    /// Redis 6 drops a message on the cluster bus that has an extension.
    pub fn knows_bus_extensions(self) -> bool {
        self.major >= 7
    }

    /// Whether it sends each client of a Redis Cluster to the port of that client's protocol.
    fn announces_both_ports(self) -> bool {
        self.release() >= (7, 2)
    }

    fn is_supported(self) -> bool {
        (self.major, self.minor)
            >= if self.engine == Engine::Redis {
                (6, 2)
            } else {
                (8, 0)
            }
    }
}

fn repository_and_tag(image: &str) -> Option<(&str, &str)> {
    let name = image.split('@').next()?.rsplit('/').next()?;
    name.split_once(':')
}

/// Whether the image's server sends extensions on the cluster bus to peers that have not asked for them.
pub fn needs_bus_extensions(image: &str, has_tls: bool) -> bool {
    let Some(version) = Version::of_image(image).filter(|it| it.engine == Engine::Redis) else {
        return false;
    };
    let patch = || {
        let (_, tag) = repository_and_tag(image)?;
        tag.split('-').next()?.split('.').nth(2)?.parse().ok()
    };
    // A tag with no patch number stands for the newest.
    match (version.release(), patch().unwrap_or(NEWEST)) {
        // With TLS the members announce their host names, which travel in an extension.
        ((7, 0), _) => has_tls,
        ((7, 2), ..7) | ((7, 4), ..2) => true,
        _ => false,
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.engine, self.major)?;
        if self.minor != NEWEST {
            write!(f, ".{}", self.minor)?;
        }
        Ok(())
    }
}

impl ClusterSpec {
    /// The image for a new cluster, or for one whose `engine`, `version` or `image` has changed.
    pub fn chosen_image(&self) -> String {
        let (repository, default) = match self.engine {
            Engine::Redis => ("docker.io/library/redis", "8.8.0"),
            Engine::Valkey => ("docker.io/valkey/valkey", "9.1.0"),
        };
        let official = || {
            format!(
                "{repository}:{}",
                self.version.as_deref().unwrap_or(default)
            )
        };
        self.image.clone().unwrap_or_else(official)
    }

    /// These arguments, changed to name `image` if they rule it out. A default rules out no version.
    pub fn running(&self, image: &str) -> Self {
        let is_default = self.image.is_none() && self.version.is_none();
        let has_same_engine = Version::of_image(image).is_none_or(|it| it.engine == self.engine);
        if self.chosen_image() == image || (is_default && has_same_engine) {
            return self.clone();
        }
        Self {
            image: Some(image.into()),
            version: None,
            ..self.clone()
        }
    }

    pub fn names_same_image_as(&self, other: &Self) -> bool {
        (self.engine, &self.version, &self.image) == (other.engine, &other.version, &other.image)
    }

    /// The attribute that decides the image.
    pub fn image_attribute(&self) -> &'static str {
        match (&self.image, &self.version) {
            (Some(_), _) => "image",
            (None, Some(_)) => "version",
            (None, None) => "engine",
        }
    }

    /// Whether a server of this version can send clients to the ports and names that the spec has.
    pub fn check_reach_of(&self, version: Version) -> Result<(), String> {
        if self.mode != Mode::Cluster {
            Ok(())
        } else if !self.has_usual_ports() && !version.announces_both_ports() {
            Err(format!(
                "in cluster mode, {version} cannot have a second port or another than 6379. Go to Redis 7.2 or Valkey first"
            ))
        } else if self.external.is_some() && !version.knows_bus_extensions() {
            Err(format!(
                "{version} cannot announce a host name, so it would send outside clients to the pods' addresses. Go to Redis 7 or Valkey first"
            ))
        } else {
            Ok(())
        }
    }

    pub(crate) fn check_image(&self, problems: &mut Problems) {
        if self.image.is_some() && self.version.is_some() {
            problems.add(&["version"], "set version or image, not both");
        }
        let image = self.chosen_image();
        let path = [self.image_attribute()];
        problems.check(&path, check_image_name(&image));
        match Version::of_image(&image) {
            Some(version) if version.is_supported() => {
                problems.check(&path, self.check_reach_of(version));
            }
            Some(version) => problems.add(
                &path,
                format!("{version} is too old: the oldest are Redis 6.2 and Valkey 8"),
            ),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn who_can_read_whose_data() {
        for (reader, writer, can) in [
            ("redis:8.8.0", "redis:7.2.11", true),
            ("redis:8.6", "redis:8.8", false),
            ("redis:7.4", "redis:8.2-alpine", false),
            ("redis:7.4", "redis:8.0", false),
            ("redis:8.2", "redis:8.4", false),
            ("redis:8.0.1", "redis:8.0.4", true),
            ("redis:7.4", "redis:7", true),
            ("valkey/valkey:8.0", "valkey/valkey:8.1", false),
            ("valkey/valkey:9.0", "valkey/valkey:9.1", false),
            ("valkey/valkey:8.0", "redis:6.2", true),
            ("redis:7.0", "valkey/valkey:8.0", false),
            ("redis:8.8", "valkey/valkey:8.1", false),
            ("redis:6.2", "redis:7.2", false),
            ("redis:8", "redis:8.8", true),
            ("redis:8.8", "redis:9.0", false),
            ("valkey/valkey:9.1", "redis:7.2", true),
            ("valkey/valkey:9.1", "redis:7.4", false),
            ("redis:8.8", "valkey/valkey:9.1", false),
            ("redis:7.2", "host:5000/valkey:8.0@sha256:00", true),
        ] {
            let version = |image| Version::of_image(image).unwrap();
            assert_eq!(
                version(reader).can_read(version(writer)),
                can,
                "{reader} from {writer}"
            );
        }
    }

    #[test]
    fn who_sends_what_redis_6_drops() {
        for (image, plain, with_tls) in [
            ("redis:6.2.14", false, false),
            ("redis:7.0.15", false, true),
            ("redis:7.2.6-alpine", true, true),
            ("redis:7.2.7", false, false),
            ("redis:7.2", false, false),
            ("redis:7.4.0", true, true),
            ("redis:7.4.1@sha256:00", true, true),
            ("redis:7.4.7", false, false),
            ("redis:7", false, false),
            ("redis:8.0.0", false, false),
            ("valkey/valkey:8.0.0", false, false),
        ] {
            let sends = [false, true].map(|has_tls| needs_bus_extensions(image, has_tls));
            assert_eq!(sends, [plain, with_tls], "{image}");
        }
    }

    #[test]
    fn other_names_say_nothing() {
        for image in [
            "redis",
            "redis:latest",
            "example.com/cache:7.2",
            "host:5000/redis",
        ] {
            assert_eq!(Version::of_image(image), None, "{image}");
        }
    }
}
