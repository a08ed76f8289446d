//! The way to each member's server.

use rediskube_engine::Fault;
use rediskube_model::acl::{self, ADMIN_USER, DEFAULT_USER};
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::credentials::Credentials;
use rediskube_model::layout::MemberId;
use rediskube_model::names::{REDIS_PORT, SENTINEL_PORT};
use rediskube_model::observed::{Observed, Presence};
use rediskube_model::record::Record;
use serde_json::Value;

use super::Deployment;
use super::logins::{Vault, replication_user};
use crate::api::{name_of, text};
use crate::redis::{
    self, Destination, Link, LinkError, Login, READER_NAME, Replication, Sentinel, Wanted,
};

/// While a connection of this name is open, a home primary does not take its role back.
const APPLY_NAME: &str = "rediskube-apply";

impl Vault {
    /// The users and the replication login that a member of this shard should have.
    pub(super) fn wanted(
        &self,
        spec: &ClusterSpec,
        member: MemberId,
        feeds_replicas: bool,
    ) -> Option<Wanted> {
        let stored = self.stored.as_ref()?;
        let replication = member.shard().map(|shard| Replication {
            name: acl::replication_user(shard),
            user: replication_user(stored, feeds_replicas),
            password: stored.replication.clone(),
        });
        let users = if replication.is_some() {
            self.users.clone()
        } else {
            Credentials::sentinel_users(spec, &self.users)
        };
        Some(Wanted {
            users,
            admin_password: stored.admin.clone(),
            replication,
        })
    }
}

impl Deployment {
    pub(super) async fn ask_server(
        &self,
        record: &Record,
        member: MemberId,
        pod: &Value,
        vault: &Vault,
    ) -> Presence {
        let key = (text(&pod["metadata"]["uid"]).to_owned(), member);
        let spec = record.spec();
        let wanted = vault.wanted(spec, member, true);
        let inspect = async |link: Link| match member {
            MemberId::Sentinel(_) => {
                Sentinel {
                    link,
                    master_name: spec.master_name(),
                }
                .inspect(wanted.as_ref())
                .await
            }
            _ => redis::inspect(&link, spec.mode, wanted.as_ref()).await,
        };
        let known = self.memory().links.get(&key).cloned();
        if let Some(link) = known {
            if let Ok(presence) = inspect(link).await {
                return presence;
            }
            self.memory().links.remove(&key);
        }
        let connected = async {
            let port = if member.shard().is_some() {
                REDIS_PORT
            } else {
                SENTINEL_PORT
            };
            let tls = match (&spec.tls, &vault.trust) {
                (Some(_), None) => {
                    return Err(LinkError::Broken("the TLS Secret is not usable".into()));
                }
                (_, trust) => trust
                    .as_ref()
                    .map(|trust| (trust, spec.member_host(member))),
            };
            let link = self
                .connect(
                    Destination {
                        pod: name_of(pod),
                        port,
                        tls,
                    },
                    vault,
                )
                .await?;
            let presence = inspect(link.clone()).await?;
            self.memory().links.insert(key, link);
            Ok::<_, LinkError>(presence)
        };
        connected
            .await
            .unwrap_or_else(|error| Presence::Unreachable(error.to_string()))
    }

    async fn connect(&self, to: Destination<'_>, vault: &Vault) -> Result<Link, LinkError> {
        let admin = vault.stored.iter().map(|stored| Login {
            user: ADMIN_USER,
            password: &stored.admin,
        });
        // Should the internal Secret be lost, the default user can give the servers a new one's logins.
        let clients = vault.client_passwords().map(|password| Login {
            user: DEFAULT_USER,
            password,
        });
        let logins: Vec<Login> = admin.chain(clients).collect();
        Link::open(&self.api, to, &logins, self.client_name()).await
    }

    pub(super) fn client_name(&self) -> &'static str {
        if self.memory().is_applying {
            APPLY_NAME
        } else {
            READER_NAME
        }
    }

    /// The connection on which the member was last observed.
    pub(super) fn link(&self, observed: &Observed, member: MemberId) -> Result<Link, Fault> {
        let pod = observed
            .members
            .get(&member)
            .and_then(|state| state.pod.as_ref());
        let link = pod.and_then(|pod| self.memory().links.get(&(pod.uid.clone(), member)).cloned());
        link.ok_or_else(|| Fault::Passing(format!("{} is not connected", member.name(&self.name))))
    }
}
