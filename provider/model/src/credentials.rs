//! A cluster's passwords, and how those of its clients are rotated.

use std::collections::{BTreeMap, BTreeSet};

use crate::acl::{self, ADMIN_USER, DEFAULT_USER, EXPORTER_USER, User, Users};
use crate::cluster::{ClusterSpec, Password};
use crate::digest::sha256_hex;

const EVERYTHING: &str = "~* &* +@all";
/// With no password to keep them out, a stray sentinel or replica could otherwise take a member over.
const NO_REPLICATION: &str = "-replicaof -slaveof -psync -sync -failover";
/// What the exporter and the proxy's check send. Every supported server must know each command.
const EXPORTER_RULES: &str = "-@all +ping +info +client|setname +config|get +cluster|info \
    +slowlog|get +slowlog|len +latency|latest +latency|histogram";

/// Enough to find the primary. A bare `SENTINEL FAILOVER` loses writes, so it is not among these.
const SENTINEL_CLIENT_RULES: &str = "&* -@all +auth +hello +ping +info +role +command +client|setname +client|id \
    +subscribe +unsubscribe +psubscribe +punsubscribe +sentinel|get-master-addr-by-name +sentinel|master \
    +sentinel|masters +sentinel|replicas +sentinel|slaves +sentinel|sentinels +sentinel|ckquorum +sentinel|myid";

/// What the internal Secret holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub admin: Password,
    pub replication: Password,
    pub exporter: Password,
    /// The default user's password.
    pub client: Password,
    /// The `password_wo_version` under which `client` was taken.
    pub client_version: Option<u32>,
    /// The hash of the password before it, while that still works.
    pub previous_hash: Option<String>,
    /// The same for the other users, by name.
    pub previous_user_hashes: BTreeMap<String, BTreeSet<String>>,
    /// The users of a workload that was taken over. Those of the spec replace them.
    pub inherited: Users,
}

/// What the Secrets and ConfigMaps that the spec names hold now.
#[derive(Clone, Debug, Default)]
pub struct Supplied {
    pub password: Option<Password>,
    pub user_passwords: BTreeMap<String, Password>,
    pub file_users: Users,
    /// Set while a takeover can still ask the original servers.
    pub inheritance: Option<Inheritance>,
}

/// The logins of a workload that is being taken over.
#[derive(Clone, Debug, Default)]
pub struct Inheritance {
    pub password: Option<Password>,
    pub users: Users,
}

impl Supplied {
    /// A user that the spec declares is not inherited, so that it goes when the spec drops it.
    fn inherited(&self, spec: &ClusterSpec) -> Option<Users> {
        let mut users = self.inheritance.as_ref()?.users.clone();
        users.retain(|name, user| {
            !self.file_users.contains_key(name)
                && !spec.acl.users.contains_key(name)
                && acl::check_user(name, user).is_ok()
        });
        // Its password comes from `auth`, so that it can be rotated.
        if let Some(default) = users.get_mut(DEFAULT_USER) {
            default.password_hashes.clear();
        }
        Some(users)
    }
}

impl Credentials {
    /// `published` is the password that clients were given, should only the internal Secret be lost.
    pub fn new(
        spec: &ClusterSpec,
        supplied: &Supplied,
        published: Option<Password>,
        mut generate: impl FnMut() -> Password,
    ) -> Self {
        let given = supplied
            .password
            .clone()
            .or_else(|| spec.auth.password_wo.clone())
            .or(published)
            .or_else(|| supplied.inheritance.as_ref()?.password.clone());
        Self {
            admin: generate(),
            replication: generate(),
            exporter: generate(),
            client: given.unwrap_or_else(generate),
            client_version: spec.auth.password_wo_version,
            previous_hash: None,
            previous_user_hashes: BTreeMap::new(),
            inherited: supplied.inherited(spec).unwrap_or_default(),
        }
    }

    /// The first half of a rotation: the new password works beside the old one.
    pub fn rotated(
        &self,
        spec: &ClusterSpec,
        supplied: &Supplied,
        generate: impl FnOnce() -> Password,
    ) -> Self {
        let version = spec.auth.password_wo_version;
        let client = match (&supplied.password, &spec.auth.password_wo) {
            (Some(password), _) => password.clone(),
            _ if version == self.client_version => self.client.clone(),
            (None, Some(password)) => password.clone(),
            (None, None) if version.is_some() => generate(),
            (None, None) => self.client.clone(),
        };
        let replaced = (client != self.client).then(|| sha256_hex(self.client.expose()));
        Self {
            client,
            client_version: version,
            previous_hash: replaced.or_else(|| self.previous_hash.clone()),
            inherited: supplied
                .inherited(spec)
                .unwrap_or_else(|| self.inherited.clone()),
            ..self.clone()
        }
    }

    /// Keeps the passwords that the other users had in `accepted` until they were given new ones. A
    /// password that goes with no new one in its place is revoked at once.
    pub fn keeping_replaced(
        mut self,
        spec: &ClusterSpec,
        supplied: &Supplied,
        accepted: &Users,
    ) -> Self {
        let mut kept = std::mem::take(&mut self.previous_user_hashes);
        if !spec.auth.keep_previous {
            return self;
        }
        for (name, user) in self.users(spec, supplied) {
            let wanted = &user.password_hashes;
            if name == DEFAULT_USER || acl::is_reserved(&name) || wanted.is_empty() {
                continue;
            }
            let Some(before) = accepted.get(&name).filter(|before| before.enabled) else {
                continue;
            };
            let kept = kept.remove(&name).unwrap_or_default();
            let current = &before.password_hashes - &kept;
            let previous = match wanted.is_subset(&current) {
                true => &kept - wanted,
                false => &current - wanted,
            };
            if !previous.is_empty() {
                self.previous_user_hashes.insert(name, previous);
            }
        }
        self
    }

    /// Keeps the password that clients hold, where a rotation from `before` never reached them.
    pub fn still_accepting(self, published: Option<&Password>, before: &Self) -> Self {
        let held = published
            .filter(|password| **password != self.client)
            .map(|password| sha256_hex(password.expose()));
        let previous_hash = held
            .filter(|hash| before.previous_hash.as_ref() == Some(hash))
            .or(self.previous_hash);
        Self {
            previous_hash,
            ..self
        }
    }

    /// The second half, once every server and the clients' Secret have the new password.
    pub fn settled(&self, spec: &ClusterSpec) -> Self {
        let previous_hash = self
            .previous_hash
            .clone()
            .filter(|_| spec.auth.keep_previous);
        Self {
            previous_hash,
            ..self.clone()
        }
    }

    /// The same logins for a sentinel, which would refuse rules about commands that it lacks.
    pub fn sentinel_users(spec: &ClusterSpec, users: &Users) -> Users {
        let adapt = |(name, user): (&String, &User)| {
            let rules = match name.as_str() {
                acl::REVISION_USER => return (name.clone(), user.clone()),
                ADMIN_USER => EVERYTHING,
                EXPORTER_USER => "-@all",
                DEFAULT_USER if !spec.sentinel.auth => {
                    return (
                        name.clone(),
                        User::new(&format!("nopass {SENTINEL_CLIENT_RULES}")),
                    );
                }
                _ => SENTINEL_CLIENT_RULES,
            };
            (
                name.clone(),
                User {
                    rules: User::new(rules).rules,
                    ..user.clone()
                },
            )
        };
        users.iter().map(adapt).collect()
    }

    /// Every user but the shard's replication user.
    pub fn users(&self, spec: &ClusterSpec, supplied: &Supplied) -> Users {
        let mut users = self.inherited.clone();
        users.extend(supplied.file_users.clone());
        for (name, declared) in &spec.acl.users {
            let user = User::new(&declared.rules);
            let password = supplied.user_passwords.get(name);
            users.insert(
                name.clone(),
                password.into_iter().fold(user, User::with_password),
            );
        }
        for (name, hashes) in &self.previous_user_hashes {
            if let Some(user) = users.get_mut(name) {
                user.password_hashes.extend(hashes.iter().cloned());
            }
        }
        let default = users
            .entry(DEFAULT_USER.into())
            .or_insert_with(|| User::new(EVERYTHING));
        default.needs_no_password = !spec.auth.enabled;
        if spec.auth.enabled {
            default
                .password_hashes
                .insert(sha256_hex(self.client.expose()));
            default.password_hashes.extend(self.previous_hash.clone());
        } else {
            default.password_hashes.clear();
            default
                .rules
                .extend(NO_REPLICATION.split(' ').map(str::to_owned));
        }
        users.insert(
            ADMIN_USER.into(),
            User::new(EVERYTHING).with_password(&self.admin),
        );
        users.insert(
            EXPORTER_USER.into(),
            User::new(EXPORTER_RULES).with_password(&self.exporter),
        );
        // The sentinels' users follow from these, so a change of theirs must change the revision.
        acl::stamp(users, (!spec.sentinel.auth).then_some("open sentinels"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepted(credentials: &Credentials, spec: &ClusterSpec) -> Vec<&'static str> {
        let hashes = &credentials.users(spec, &Supplied::default())[DEFAULT_USER].password_hashes;
        ["old", "new", "generated"]
            .into_iter()
            .filter(|text| hashes.contains(&sha256_hex(text)))
            .collect()
    }

    #[test]
    fn inherited_users_outlast_the_original_servers_and_their_password_can_be_rotated() {
        let users = acl::parse_file(
            "user default on >old ~* +@all -keys\nuser app on >a +get\nuser own on >b",
        )
        .unwrap();
        let inheritance = Some(Inheritance {
            password: Some(Password::new("old")),
            users,
        });
        let (nothing, generate) = (Supplied::default(), || Password::new("generated"));
        let mut spec = ClusterSpec::named("a");
        spec.acl.users.insert(
            "own".into(),
            serde_json::from_str(r#"{"rules": "nopass"}"#).unwrap(),
        );
        let first = Credentials::new(
            &spec,
            &Supplied {
                inheritance,
                ..Supplied::default()
            },
            None,
            generate,
        );
        assert_eq!(accepted(&first, &spec), ["old"]);

        spec.acl.users.clear();
        spec.auth.password_wo_version = Some(1);
        let later = first.rotated(&spec, &nothing, generate).settled(&spec);
        assert_eq!(accepted(&later, &spec), ["generated"]);
        let users = later.users(&spec, &nothing);
        assert_eq!(users[DEFAULT_USER].rules, ["~*", "+@all", "-keys"]);
        assert_eq!(
            (users.contains_key("app"), users.contains_key("own")),
            (true, false)
        );
    }

    #[test]
    fn both_passwords_work_until_the_rotation_is_settled() {
        let (nothing, generate) = (Supplied::default(), || Password::new("generated"));
        let mut spec = ClusterSpec::named("a");
        spec.auth.password_wo = Some(Password::new("old"));
        let first = Credentials::new(&spec, &nothing, None, generate);

        spec.auth.password_wo = Some(Password::new("new"));
        assert_eq!(
            first.rotated(&spec, &nothing, generate),
            first,
            "the version has not changed"
        );
        spec.auth.password_wo_version = Some(2);
        let rotated = first.rotated(&spec, &nothing, generate);
        assert_eq!(accepted(&rotated, &spec), ["old", "new"]);
        assert_eq!(rotated.rotated(&spec, &nothing, generate), rotated);
        assert_eq!(accepted(&rotated.settled(&spec), &spec), ["new"]);
        spec.auth.keep_previous = true;
        assert_eq!(accepted(&rotated.settled(&spec), &spec), ["old", "new"]);

        spec.auth.password_wo = None;
        spec.auth.password_wo_version = Some(3);
        let again = rotated
            .rotated(&spec, &nothing, generate)
            .still_accepting(Some(&first.client), &rotated);
        assert_eq!(
            accepted(&again, &spec),
            ["old", "generated"],
            "clients were never given the new one"
        );
        assert_eq!(
            accepted(&first.rotated(&spec, &nothing, generate), &spec),
            ["old", "generated"]
        );
    }
}
