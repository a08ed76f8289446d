//! Images, server versions, and which of them can read whose data.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::cluster::{ClusterSpec, Engine};
use crate::names::quoted;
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
        let (repository, tag) = image
            .split('@')
            .next()?
            .rsplit('/')
            .next()?
            .split_once(':')?;
        let engine = match repository {
            "redis" => Engine::Redis,
            "valkey" => Engine::Valkey,
            _ => return None,
        };
        Self::parse(engine, tag)
    }

    /// The version of the RDB format, which files, replication and `MIGRATE` all use.
    fn data_format(self) -> u32 {
        match (self.engine, (self.major, self.minor)) {
            (Engine::Valkey, (..9, _)) => 11,
            (Engine::Valkey, _) => 80,
            (Engine::Redis, (..7, _)) => 9,
            (Engine::Redis, (7, ..2)) => 10,
            (Engine::Redis, (7, ..4)) => 11,
            (Engine::Redis, (7, _) | (8, ..6)) => 12,
            (Engine::Redis, (8, ..8)) => 13,
            (Engine::Redis, _) => 14,
        }
    }

    pub fn can_read(self, writer: Self) -> bool {
        const LAST_SHARED_FORMAT: u32 = 11;
        // Past the versions that the table knows, any release may have changed the format.
        let unknown = match writer.engine {
            Engine::Redis => (writer.major, writer.minor) > (8, 8),
            Engine::Valkey => (writer.major, writer.minor) > (9, 1),
        };
        if self.engine != writer.engine {
            writer.data_format() <= LAST_SHARED_FORMAT.min(self.data_format())
        } else if unknown {
            (self.major, self.minor) >= (writer.major, writer.minor)
        } else {
            self.data_format() >= writer.data_format()
        }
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

    pub(crate) fn check_image(&self, problems: &mut Problems) {
        if self.image.is_some() && self.version.is_some() {
            problems.add(&["version"], "set version or image, not both");
        }
        let image = self.chosen_image();
        let path = [self.image_attribute()];
        problems.check(&path, check_image_name(&image));
        if let Some(version) = Version::of_image(&image).filter(|version| !version.is_supported()) {
            problems.add(
                &path,
                format!("{version} is too old: the oldest are Redis 6.2 and Valkey 8"),
            );
        }
    }
}

pub(crate) fn check_image_name(image: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    if (1..=512).contains(&image.len()) && image.chars().all(allowed) && !image.ends_with(':') {
        return Ok(());
    }
    Err(format!("{} is not the name of an image", quoted(image)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn who_can_read_whose_data() {
        for (reader, writer, can) in [
            ("redis:8.8.0", "redis:7.2.11", true),
            ("redis:8.6", "redis:8.8", false),
            ("redis:7.4", "redis:8.2-alpine", true),
            ("redis:6.2", "redis:7.2", false),
            ("redis:8", "redis:8.8", true),
            ("redis:8.8", "redis:9.0", false),
            ("valkey/valkey:9.1", "redis:7.2", true),
            ("valkey/valkey:9.1", "redis:7.4", false),
            ("redis:8.8", "valkey/valkey:9.1", false),
            ("redis:7.2", "host:5000/valkey:8.1@sha256:00", true),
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
