//! The nested arguments of a cluster that say what runs and who may log in.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    #[default]
    Redis,
    Valkey,
}

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Password(String);

impl Password {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<password>")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// Whether clients need a password.
    pub enabled: bool,
    /// An existing Secret that holds the password. Unset, the provider keeps one of its own.
    pub secret_name: Option<String>,
    /// The password's key in that Secret.
    pub secret_key: String,
    /// The password, which reaches neither plan nor state. It is read when `password_wo_version` changes.
    #[serde(skip_serializing)]
    #[schemars(extend("writeOnly" = true, "x-sensitive" = true))]
    pub password_wo: Option<Password>,
    /// Change this number to take up a new `password_wo` or, without one, to generate a new password.
    pub password_wo_version: Option<u32>,
    /// Whether the password before the last change still works, for the default user and for each user in `acl`. Set it to false once all clients have moved.
    pub keep_previous: bool,
}

impl Default for Auth {
    fn default() -> Self {
        Self {
            enabled: true,
            secret_name: None,
            secret_key: "password".into(),
            password_wo: None,
            password_wo_version: None,
            keep_previous: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Acl {
    /// Users by name. An entry `default` restricts the default user, whose password comes from `auth`.
    pub users: BTreeMap<String, AclUser>,
    /// An existing Secret that holds an ACL file.
    pub secret_name: Option<String>,
    /// An existing ConfigMap that holds an ACL file.
    pub config_map_name: Option<String>,
    /// The file's key in that Secret or ConfigMap.
    pub key: String,
}

impl Default for Acl {
    fn default() -> Self {
        Self {
            users: BTreeMap::new(),
            secret_name: None,
            config_map_name: None,
            key: "users.acl".into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AclUser {
    /// What the user may do, as in `ACL SETUSER`, such as `~app:* +@read`. It holds no password.
    pub rules: String,
    /// An existing Secret that holds the user's password.
    #[serde(default)]
    pub secret_name: Option<String>,
    /// The password's key in that Secret.
    #[serde(default = "password_key")]
    pub secret_key: String,
}

pub(super) fn password_key() -> String {
    "password".into()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// How long a create may take, such as `90s`, `20m` or `1h30m`.
    pub create: String,
    /// How long an update may take.
    pub update: String,
    /// How long a destroy may take.
    pub delete: String,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            create: "20m".into(),
            update: "2h".into(),
            delete: "10m".into(),
        }
    }
}

/// Reads `1h30m` and the like.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = text
        .split_inclusive(['h', 'm', 's'])
        .try_fold(0u64, |sum, part| {
            let (count, unit) = [("h", 3600), ("m", 60), ("s", 1)]
                .into_iter()
                .find_map(|(suffix, unit)| Some((part.strip_suffix(suffix)?, unit)))?;
            sum.checked_add(u64::from(count.parse::<u32>().ok()?) * unit)
        });
    match seconds {
        Some(seconds) if seconds > 0 => Ok(Duration::from_secs(seconds)),
        _ => Err(format!(
            "{} is not a duration such as 90s, 20m or 1h30m",
            crate::names::quoted(text)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        assert_eq!(parse_duration("1h30m5s"), Ok(Duration::from_secs(5405)));
        for bad in ["", "10", "0s", "m", "1d", "-1s", "1.5h"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_password_is_neither_stored_nor_shown() {
        let auth = Auth {
            password_wo: Some(Password::new("hunter2")),
            ..Auth::default()
        };
        assert!(!serde_json::to_string(&auth).unwrap().contains("hunter2"));
        assert!(!format!("{auth:?}").contains("hunter2"));
    }
}
