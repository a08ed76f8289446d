//! The URL of a folder or a file in object storage.

use std::fmt;
use std::str::FromStr;

/// S3's limit for a key, less room for the names that a backup adds.
const MAX_BYTES: usize = 800;
const EXPECTED: &str = "must start with s3://, gs://, az:// or file:///";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    S3,
    Google,
    Azure,
    File,
}

const SCHEMES: [(&str, Scheme); 4] = [
    ("s3", Scheme::S3),
    ("gs", Scheme::Google),
    ("az", Scheme::Azure),
    ("file", Scheme::File),
];

/// The path is taken as it is written, as the clouds' own tools take it, with no percent-encoding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    pub scheme: Scheme,
    /// Empty for a file.
    pub bucket: String,
    /// With no slash at either end.
    pub path: String,
}

impl Url {
    #[must_use]
    pub fn with_path(&self, path: &str) -> Self {
        Self {
            path: path.trim_matches('/').to_owned(),
            ..self.clone()
        }
    }

    #[must_use]
    pub fn join(&self, name: &str) -> Self {
        self.with_path(&format!("{}/{name}", self.path))
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    #[must_use]
    pub fn parent(&self) -> Self {
        self.with_path(self.path.rsplit_once('/').map_or("", |(parent, _)| parent))
    }
}

/// No error repeats the text, in which someone may have put a password or a signature.
impl FromStr for Url {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("must be at most {MAX_BYTES} bytes long"));
        }
        let (name, rest) = text.split_once("://").ok_or(EXPECTED)?;
        let (_, scheme) = *SCHEMES.iter().find(|it| it.0 == name).ok_or(EXPECTED)?;
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.contains(['@', ':']) || rest.contains('?') {
            return Err(
                "must hold no login, port or query. Keys and an endpoint belong in a Secret".into(),
            );
        }
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if scheme == Scheme::File && !rest.starts_with('/') {
            return Err("must have an absolute path, as in file:///var/backups".into());
        } else if scheme != Scheme::File && (bucket.is_empty() || !bucket.chars().all(is_name)) {
            return Err(format!("must name a bucket, as in {name}://bucket/redis"));
        }
        let parts: Vec<&str> = path.split('/').filter(|it| !it.is_empty()).collect();
        if parts.iter().any(|it| [".", ".."].contains(it)) || path.contains(char::is_control) {
            return Err("must have no \".\", \"..\" or control character in its path".into());
        }
        Ok(Self {
            scheme,
            bucket: bucket.to_owned(),
            path: parts.join("/"),
        })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = SCHEMES.iter().find(|it| it.1 == self.scheme);
        write!(f, "{}://{}", named.map_or("", |it| it.0), self.bucket)?;
        if self.scheme == Scheme::File || !self.path.is_empty() {
            write!(f, "/{}", self.path)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_reads_back_without_its_spare_slashes() {
        for (text, expected) in [
            ("s3://bucket", "s3://bucket"),
            ("s3://bucket/", "s3://bucket"),
            ("gs://b.example.com//a/b c/", "gs://b.example.com/a/b c"),
            ("az://container/100%/é", "az://container/100%/é"),
            ("file:///var/backups/", "file:///var/backups"),
            ("file:///", "file:///"),
        ] {
            assert_eq!(text.parse::<Url>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn a_bad_url_is_refused_and_not_repeated() {
        for (text, cause) in [
            ("/var/hunter2", "must start with"),
            ("https://host/hunter2", "must start with"),
            ("s3://key:hunter2@bucket", "no login"),
            ("s3://key:hunter2/more@bucket", "no login"),
            ("az://container/a?sig=hunter2", "no login"),
            ("s3:///hunter2", "must name a bucket"),
            ("file://hunter2/backups", "absolute path"),
            ("file:///a/../hunter2", "\"..\""),
            ("s3://bucket/hunter2\n", "control character"),
        ] {
            let error = text.parse::<Url>().unwrap_err();
            assert!(
                error.contains(cause) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
