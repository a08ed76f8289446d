//! A cluster's own Secrets: what they hold, and what they should.

use std::collections::BTreeMap;

use crate::acl::{self, DEFAULT_USER, User, Users};
use crate::cluster::{ClusterSpec, Password};
use crate::credentials::{Credentials, Supplied};
use crate::names;
use crate::observed::Logins;

/// The internal Secret is a stored format.
pub mod keys {
    pub const VERSION: &str = "version";
    pub const ADMIN_PASSWORD: &str = "admin-password";
    pub const REPLICATION_PASSWORD: &str = "replication-password";
    pub const REPLICATION_RULES: &str = "replication-rules";
    pub const EXPORTER_PASSWORD: &str = "exporter-password";
    pub const PASSWORD: &str = "password";
    pub const PASSWORD_VERSION: &str = "password-version";
    pub const PREVIOUS_HASH: &str = "previous-password-sha256";
    pub const PREVIOUS_USER_HASHES: &str = "previous-passwords.acl";
    pub const INHERITED_USERS: &str = "inherited.acl";
    pub const USERS: &str = "users.acl";
    pub const SENTINEL_USERS: &str = "sentinel.acl";
    pub const MOUNTED: [&str; 5] = [
        ADMIN_PASSWORD,
        REPLICATION_PASSWORD,
        REPLICATION_RULES,
        USERS,
        SENTINEL_USERS,
    ];
}

const FIRST_FORMAT: &str = "1";
/// It adds `PREVIOUS_USER_HASHES`, and is written only while there are any.
const SECOND_FORMAT: &str = "2";

/// A Secret's entries.
pub type Data = BTreeMap<String, String>;

/// Everything that bears on who may log in, as read at one moment.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// `None` while the internal Secret is missing or damaged.
    pub stored: Option<Credentials>,
    /// The password in the clients' Secret, if the provider keeps one.
    pub published: Option<Password>,
    supplied: Supplied,
    pub state: Logins,
    /// The users that every server should have.
    pub users: Users,
}

#[derive(Debug, thiserror::Error)]
#[error("Secret {name} has format version {version:?}: upgrade the provider")]
pub struct UnknownFormat {
    name: String,
    version: String,
}

impl Secrets {
    /// An error in `supplied` says what is wrong with an object that the spec names.
    pub fn of(
        spec: &ClusterSpec,
        internal: Option<&Data>,
        client: Option<&Data>,
        supplied: Result<Supplied, String>,
    ) -> Result<Self, UnknownFormat> {
        let version = internal.and_then(|data| data.get(keys::VERSION));
        let is_known = |version: &str| [FIRST_FORMAT, SECOND_FORMAT].contains(&version);
        if let Some(version) = version.filter(|version| !is_known(version)) {
            return Err(UnknownFormat {
                name: names::internal_secret(&spec.name),
                version: version.clone(),
            });
        }
        let mut secrets = Self {
            stored: internal.and_then(credentials_in),
            published: client
                .and_then(|data| data.get(keys::PASSWORD))
                .map(Password::new),
            users: users_in(internal.and_then(|data| data.get(keys::USERS))),
            ..Self::default()
        };
        match supplied {
            Ok(supplied) => {
                secrets.supplied = supplied;
                secrets.state = secrets.judge(spec, internal, client);
            }
            Err(reason) => secrets.state = Logins::Unusable(reason),
        }
        Ok(secrets)
    }

    /// The step of a password rotation, or of a repair, that is due.
    fn judge(&self, spec: &ClusterSpec, internal: Option<&Data>, client: Option<&Data>) -> Logins {
        let (internal_name, client_name) = (
            names::internal_secret(&spec.name),
            names::client_secret(&spec.name),
        );
        let (Some(stored), Some(internal)) = (&self.stored, internal) else {
            return Logins::Outdated(format!("Secret {internal_name} is missing or incomplete"));
        };
        // Whichever password would be made up, it is not the stored one, which is never empty.
        let rotated = stored
            .rotated(spec, &self.supplied, || Password::new(""))
            .keeping_replaced(spec, &self.supplied, &self.users);
        let holds = |live: &Data, wanted: Data| {
            wanted
                .iter()
                .all(|(key, value)| live.get(key) == Some(value))
        };
        if rotated.client != stored.client {
            Logins::Outdated("the password has changed, and the servers do not have it yet".into())
        } else if !holds(internal, self.internal_data(spec, &rotated)) {
            Logins::Outdated(format!(
                "the users in Secret {internal_name} differ from the spec, or from the Secrets that it names"
            ))
        } else if stored.settled(spec) != *stored {
            Logins::Unsettled("the previous password still works".into())
        } else {
            match (client_data(spec, stored), client) {
                (Some(_), None) => Logins::Unsettled(format!("Secret {client_name} is missing")),
                (Some(wanted), Some(live)) if !holds(live, wanted.clone()) => {
                    Logins::Unsettled(format!("Secret {client_name} was edited"))
                }
                (None, Some(_)) if spec.auth.secret_name.as_ref() != Some(&client_name) => {
                    Logins::Unsettled(format!("Secret {client_name} is no longer needed"))
                }
                _ => Logins::Settled,
            }
        }
    }

    /// What the internal Secret should hold next.
    pub fn next(&self, spec: &ClusterSpec, generate: impl FnMut() -> Password) -> Credentials {
        match &self.stored {
            Some(stored) => stored
                .rotated(spec, &self.supplied, generate)
                .keeping_replaced(spec, &self.supplied, &self.users)
                .still_accepting(self.published.as_ref(), stored),
            None => Credentials::new(spec, &self.supplied, self.published.clone(), generate),
        }
    }

    pub fn users_of(&self, spec: &ClusterSpec, credentials: &Credentials) -> Users {
        credentials.users(spec, &self.supplied)
    }

    pub fn internal_data(&self, spec: &ClusterSpec, credentials: &Credentials) -> Data {
        let replication = replication_user(credentials, true).words();
        let users = self.users_of(spec, credentials);
        let previous = previous_passwords_file(credentials);
        let version = previous.as_ref().map_or(FIRST_FORMAT, |_| SECOND_FORMAT);
        let entries = [
            (keys::VERSION, version.to_owned()),
            (keys::ADMIN_PASSWORD, credentials.admin.expose().to_owned()),
            (
                keys::REPLICATION_PASSWORD,
                credentials.replication.expose().to_owned(),
            ),
            // The start script says for itself whether the user is on.
            (
                keys::REPLICATION_RULES,
                replication
                    .into_iter()
                    .skip_while(|word| !word.starts_with('#'))
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
            (
                keys::EXPORTER_PASSWORD,
                credentials.exporter.expose().to_owned(),
            ),
            (keys::PASSWORD, credentials.client.expose().to_owned()),
            (
                keys::PASSWORD_VERSION,
                credentials
                    .client_version
                    .map(|version| version.to_string())
                    .unwrap_or_default(),
            ),
            (
                keys::PREVIOUS_HASH,
                credentials.previous_hash.clone().unwrap_or_default(),
            ),
            (keys::INHERITED_USERS, acl::to_file(&credentials.inherited)),
            (keys::USERS, acl::to_file(&users)),
            (
                keys::SENTINEL_USERS,
                acl::to_file(&Credentials::sentinel_users(spec, &users)),
            ),
        ];
        entries
            .into_iter()
            .chain(previous.map(|file| (keys::PREVIOUS_USER_HASHES, file)))
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }

    /// The passwords that the default user may have, for when the admin's is lost.
    pub fn client_passwords(&self) -> impl Iterator<Item = &Password> {
        self.stored
            .iter()
            .map(|stored| &stored.client)
            .chain(&self.published)
            .chain(&self.supplied.password)
    }

    /// Hides our passwords in text that a container wrote.
    pub fn redact(&self, text: &str) -> String {
        let internal = self
            .stored
            .iter()
            .flat_map(|stored| [&stored.admin, &stored.replication, &stored.exporter]);
        internal.fold(text.to_owned(), |text, password| {
            text.replace(password.expose(), "<password>")
        })
    }
}

pub fn replication_user(credentials: &Credentials, enabled: bool) -> User {
    User {
        enabled,
        ..User::from_words(acl::REPLICATION_RULES)
    }
    .with_password(&credentials.replication)
}

/// `None` when clients have a Secret of their own, or need none.
pub fn client_data(spec: &ClusterSpec, credentials: &Credentials) -> Option<Data> {
    let entries = [
        ("username", DEFAULT_USER),
        (keys::PASSWORD, credentials.client.expose()),
    ];
    let data = entries
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect();
    (spec.auth.enabled && spec.auth.secret_name.is_none()).then_some(data)
}

fn previous_passwords_file(credentials: &Credentials) -> Option<String> {
    let users = (credentials.previous_user_hashes.iter()).map(|(name, hashes)| {
        let user = User {
            password_hashes: hashes.clone(),
            ..User::default()
        };
        (name.clone(), user)
    });
    Some(acl::to_file(&users.collect())).filter(|file| !file.is_empty())
}

fn users_in(file: Option<&String>) -> Users {
    file.into_iter()
        .flat_map(|file| file.lines())
        .filter_map(acl::parse_line)
        .collect()
}

fn credentials_in(data: &Data) -> Option<Credentials> {
    let entry = |key: &str| data.get(key).filter(|value| !value.is_empty());
    // The start script writes these into a config file as they are.
    let generated = |key| {
        entry(key)
            .filter(|text| text.bytes().all(|byte| byte.is_ascii_alphanumeric()))
            .map(Password::new)
    };
    Some(Credentials {
        admin: generated(keys::ADMIN_PASSWORD)?,
        replication: generated(keys::REPLICATION_PASSWORD)?,
        exporter: generated(keys::EXPORTER_PASSWORD)?,
        client: Password::new(entry(keys::PASSWORD)?),
        client_version: entry(keys::PASSWORD_VERSION).and_then(|version| version.parse().ok()),
        previous_hash: entry(keys::PREVIOUS_HASH).cloned(),
        previous_user_hashes: users_in(entry(keys::PREVIOUS_USER_HASHES))
            .into_iter()
            .map(|(name, user)| (name, user.password_hashes))
            .collect(),
        inherited: users_in(entry(keys::INHERITED_USERS)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::sha256_hex;

    /// Applies each of the user's rules with its `keep_previous`. Gives the passwords that then
    /// work, and the Secret's format.
    fn after(applies: &[(&str, bool)]) -> (String, String) {
        let (mut spec, mut internal) = (ClusterSpec::named("a"), None);
        for (rules, keep_previous) in applies {
            spec.auth.keep_previous = *keep_previous;
            let supplied = Supplied {
                file_users: acl::parse_file(&format!("user app {rules}")).unwrap(),
                ..Supplied::default()
            };
            let write = |internal: Option<&Data>| {
                let secrets = Secrets::of(&spec, internal, None, Ok(supplied.clone())).unwrap();
                let next = secrets.next(&spec, || Password::new("generated"));
                secrets.internal_data(&spec, &next)
            };
            let written = write(internal.as_ref());
            assert_eq!(write(Some(&written)), written, "a second apply changes it");
            internal = Some(written);
        }
        let internal = internal.unwrap();
        let hashes = &users_in(internal.get(keys::USERS))["app"].password_hashes;
        let works = |password: &&str| hashes.contains(&sha256_hex(password));
        let passwords = ["a", "b", "c"].into_iter().filter(works).collect();
        (passwords, internal[keys::VERSION].clone())
    }

    #[test]
    fn a_users_replaced_password_works_while_it_is_kept() {
        let check = |applies: &[(&str, bool)], passwords: &str, format: &str| {
            assert_eq!(
                after(applies),
                (passwords.into(), format.into()),
                "{applies:?}"
            );
        };
        let (first, second) = (("on >a", false), ("on >b", true));
        check(&[first, ("on >b", false)], "b", "1");
        check(&[first, ("on >a", true)], "a", "1");
        check(&[first, second], "ab", "2");
        check(&[first, second, ("on >b +get", true)], "ab", "2");
        check(&[first, second, ("on >b", false)], "b", "1");
        check(&[first, second, ("on >c", true)], "bc", "2");
        check(&[first, second, ("on >a", true)], "ab", "2");
        check(&[first, second, ("on", true)], "", "1");
        check(&[("on >a >b", true), second], "b", "1");
        check(&[("off >a", true), second], "b", "1");
    }
}
