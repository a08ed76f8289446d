//! ACL users: ours, the default user, and the user's own.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::{ClusterSpec, Password};
use crate::digest::{self, sha256_hex};
use crate::names::{check_dns_name, quoted};
use crate::problem::Problems;

pub const DEFAULT_USER: &str = "default";
/// The provider, the pod's scripts and the sentinels log in as this user.
pub const ADMIN_USER: &str = "rediskube-admin";
/// The scripts of other pods log in as this user. Each pod's own scripts set its password.
pub const PEER_USER: &str = "rediskube-peer";
pub const EXPORTER_USER: &str = "rediskube-exporter";
/// Never logs in: its key pattern says which set of users the server was last given.
pub const REVISION_USER: &str = "rediskube-revision";
pub const REPLICATION_USER_PREFIX: &str = "rediskube-replication-";
pub const REPLICATION_RULES: [&str; 5] = ["-@all", "+psync", "+sync", "+replconf", "+ping"];
const RESERVED_PREFIX: &str = "rediskube-";
const MAX_FILE_BYTES: usize = 512 << 10;

/// Only its own shard knows this user, so a replica that dials a reused address is fed nothing.
pub fn replication_user(shard: u32) -> String {
    format!("{REPLICATION_USER_PREFIX}{shard}")
}

pub fn is_reserved(name: &str) -> bool {
    name.starts_with(RESERVED_PREFIX)
}

/// A user with its passwords hashed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct User {
    pub enabled: bool,
    pub needs_no_password: bool,
    pub password_hashes: BTreeSet<String>,
    pub rules: Vec<String>,
}

pub type Users = BTreeMap<String, User>;

impl User {
    pub fn new(rules: &str) -> Self {
        Self::from_words(["on"].into_iter().chain(rules.split_whitespace()))
    }

    pub fn with_password(mut self, password: &Password) -> Self {
        self.password_hashes.insert(sha256_hex(password.expose()));
        self
    }

    /// Applies the words of `ACL SETUSER` to a new user.
    pub fn from_words<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        let mut user = Self::default();
        for word in words {
            match (word.to_ascii_lowercase().as_str(), word.split_at_checked(1)) {
                ("on", _) => user.enabled = true,
                ("off", _) => user.enabled = false,
                ("reset", _) => user = Self::default(),
                // `words` always starts so, and a user must read back as it was written.
                ("resetchannels", _) if user.rules.is_empty() => {}
                (word @ ("nopass" | "resetpass"), _) => {
                    user.password_hashes.clear();
                    user.needs_no_password = word == "nopass";
                }
                (_, Some((">", password))) => user.add_hash(sha256_hex(password)),
                (_, Some(("#", hash))) => user.add_hash(hash.to_owned()),
                (_, Some(("<", password))) => {
                    user.password_hashes.remove(&sha256_hex(password));
                }
                (_, Some(("!", hash))) => {
                    user.password_hashes.remove(hash);
                }
                _ => user.rules.push(word.to_owned()),
            }
        }
        user
    }

    fn add_hash(&mut self, hash: String) {
        self.needs_no_password = false;
        self.password_hashes.insert(hash);
    }

    /// The words that make any user into this one, in a single command.
    pub fn words(&self) -> Vec<String> {
        // Redis 6.2 gives a reset user every channel, and later versions none.
        let flags = [
            "reset",
            "resetchannels",
            if self.enabled { "on" } else { "off" },
        ];
        let flags = flags
            .into_iter()
            .chain(self.needs_no_password.then_some("nopass"));
        let hashes = self.password_hashes.iter().map(|hash| format!("#{hash}"));
        flags
            .map(str::to_owned)
            .chain(hashes)
            .chain(self.rules.iter().cloned())
            .collect()
    }

    pub fn logs_in_like(&self, other: &Self) -> bool {
        (self.enabled, self.needs_no_password, &self.password_hashes)
            == (
                other.enabled,
                other.needs_no_password,
                &other.password_hashes,
            )
    }
}

/// Reads one line of an ACL file or of `ACL LIST`.
pub fn parse_line(line: &str) -> Option<(String, User)> {
    let mut words = line.split_whitespace();
    let name = words
        .next()
        .filter(|word| *word == "user")
        .and(words.next())?;
    Some((name.to_owned(), User::from_words(words)))
}

/// Errors give a line's number and never its text, which may hold a password.
pub fn parse_file(text: &str) -> Result<Users, String> {
    if text.len() > MAX_FILE_BYTES {
        return Err(format!("it is over {} KiB", MAX_FILE_BYTES >> 10));
    }
    let mut users = Users::new();
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        let at_line = |message: String| format!("line {}: {message}", index + 1);
        let (name, user) =
            parse_line(line).ok_or_else(|| at_line("expected `user NAME RULES`".into()))?;
        check_user(&name, &user).map_err(at_line)?;
        if users.insert(name.clone(), user).is_some() {
            return Err(at_line(format!("user {name} is declared twice")));
        }
    }
    Ok(users)
}

pub fn to_file(users: &Users) -> String {
    users
        .iter()
        .map(|(name, user)| format!("user {name} {}\n", user.words().join(" ")))
        .collect()
}

/// Adds the user that names this set. The admin's random password keeps the digest from giving
/// away weaker ones.
pub fn stamp(mut users: Users, variant: Option<&str>) -> Users {
    let marker = format!(
        "~{}",
        digest::short(to_file(&users) + variant.unwrap_or_default())
    );
    users.insert(REVISION_USER.into(), User::from_words([marker.as_str()]));
    users
}

pub fn revision_of(users: &Users) -> Option<&str> {
    users
        .get(REVISION_USER)?
        .rules
        .iter()
        .find_map(|rule| rule.strip_prefix('~'))
}

pub fn check_user(name: &str, user: &User) -> Result<(), String> {
    // An ACL file has no quoting, and the pods pass its lines to the CLI, which has.
    let is_plain = |word: &str| {
        !word.contains(|c: char| c.is_control() || c.is_whitespace() || "\"'".contains(c))
    };
    let is_rule = |rule: &str| {
        rule.starts_with(['+', '-', '~', '%', '&', '('])
            || ["all", "no", "reset", "clear", "sanitize-", "skip-", "db="]
                .iter()
                .any(|start| rule.starts_with(start))
    };
    let is_hash = |hash: &String| {
        hash.len() == 64
            && hash
                .bytes()
                .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    if name.is_empty() || !is_plain(name) {
        Err(format!(
            "the name {} holds a space, a quote or a control character",
            quoted(name)
        ))
    } else if is_reserved(name) {
        Err(format!(
            "names that start with {RESERVED_PREFIX} are the provider's"
        ))
    } else if let Some(index) = user
        .rules
        .iter()
        .position(|rule| !is_plain(rule) || !is_rule(rule))
    {
        Err(format!(
            "rule {} of user {name} is not an ACL rule, or holds a quote or a control character",
            index + 1
        ))
    } else if !user.password_hashes.iter().all(is_hash) {
        Err(format!(
            "a password hash of user {name} is not 64 lower-case hex digits"
        ))
    } else {
        Ok(())
    }
}

impl ClusterSpec {
    pub(crate) fn check_logins(&self, problems: &mut Problems) {
        let (auth, acl) = (&self.auth, &self.acl);
        for (path, name) in [
            (["auth", "secret_name"], &auth.secret_name),
            (["acl", "secret_name"], &acl.secret_name),
            (["acl", "config_map_name"], &acl.config_map_name),
        ] {
            if let Some(name) = name {
                problems.check(&path, check_dns_name(name));
            }
        }
        if acl.secret_name.is_some() && acl.config_map_name.is_some() {
            problems.add(
                &["acl", "config_map_name"],
                "set secret_name or config_map_name, not both",
            );
        }
        if let Some(password) = &auth.password_wo {
            problems.check(&["auth", "password_wo"], check_password(password));
            if auth.secret_name.is_some() {
                problems.add(
                    &["auth", "password_wo"],
                    "set password_wo or secret_name, not both",
                );
            }
        }
        for (name, declared) in &acl.users {
            let user = User::new(&declared.rules);
            let path = |attribute| ["acl", "users", name.as_str(), attribute];
            problems.check(&path("rules"), check_user(name, &user));
            if declared
                .rules
                .split_whitespace()
                .any(|word| word.starts_with(['>', '<']))
            {
                problems.add(
                    &path("rules"),
                    "a password here would reach the state: use secret_name",
                );
            }
            match &declared.secret_name {
                Some(_) if name == DEFAULT_USER => problems.add(
                    &path("secret_name"),
                    "the default user's password comes from auth",
                ),
                Some(secret) => problems.check(&path("secret_name"), check_dns_name(secret)),
                None if name != DEFAULT_USER
                    && user.enabled
                    && !user.needs_no_password
                    && user.password_hashes.is_empty() =>
                {
                    problems.add(
                        &path("secret_name"),
                        "name the Secret with this user's password",
                    );
                }
                None => {}
            }
        }
    }
}

pub fn check_password(password: &Password) -> Result<(), String> {
    match password.expose().len() {
        1..=4096 => Ok(()),
        _ => Err("a password has 1 to 4096 bytes".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one_and_keeps_no_password() {
        let clean = parse_file("user app on >s3cret ~app:* +@read\n").unwrap();
        assert_eq!(
            parse_file("\u{feff}# ours\r\n\r\nuser  app on >s3cret ~app:* +@read \r\n"),
            Ok(clean.clone())
        );
        assert_eq!(
            to_file(&clean),
            format!(
                "user app reset resetchannels on #{} ~app:* +@read\n",
                sha256_hex("s3cret")
            )
        );
        assert_eq!(parse_file(&to_file(&clean)), Ok(clean));
    }

    #[test]
    fn an_error_names_the_line_and_quotes_nothing_of_it() {
        let error = parse_file("user a on nopass\nuser b on >my s3cret +@all").unwrap_err();
        assert!(error.starts_with("line 2: rule 1 of user b"), "{error}");
        assert!(!error.contains("s3cret"));
        assert!(parse_file("user rediskube-admin on nopass").is_err());
    }
}
