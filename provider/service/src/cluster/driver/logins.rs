//! The passwords and certificates with which the members are reached.

use rediskube_kubernetes::cluster::{ClusterApi, secrets};
use rediskube_kubernetes::connection;
use rediskube_model::acl::{self, ADMIN_USER, DEFAULT_USER, Users};
use rediskube_model::cluster::{ClusterSpec, Password};
use rediskube_model::credentials::{Credentials, Inheritance, Supplied};
use rediskube_model::digest::hex;
use rediskube_model::layout::MemberId;
use rediskube_model::secrets::{Secrets, replication_user};
use rediskube_model::{names, observed};
use rediskube_redis::{Link, LinkError, Login, Raw, Replication, Tls, Trust, Wanted};

use super::CallError;

#[derive(Clone, Debug)]
pub struct Logins {
    pub secrets: Secrets,
    /// `None` with no TLS, and while its Secret is not usable.
    pub trust: Option<Trust>,
}

impl Logins {
    pub async fn read(
        cluster: &ClusterApi,
        spec: &ClusterSpec,
        inheritance: Option<&Inheritance>,
    ) -> Result<Self, CallError> {
        let (internal, client) = (
            names::internal_secret(&spec.name),
            names::client_secret(&spec.name),
        );
        let (internal, client, supplied, trust) = tokio::try_join!(
            secrets::read_own(cluster, &internal),
            secrets::read_own(cluster, &client),
            secrets::read_supplied(&cluster.api, spec),
            read_trust(cluster, spec)
        )?;
        let supplied = supplied.map(|supplied| Supplied {
            inheritance: inheritance.cloned(),
            ..supplied
        });
        let mut secrets = Secrets::of(spec, internal.as_ref(), client.as_ref(), supplied)?;
        let trust = trust.unwrap_or_else(|reason| {
            secrets.state = observed::Logins::Unusable(reason);
            None
        });
        Ok(Self { secrets, trust })
    }

    /// Only what it takes to log in as the provider, which needs no right to any other Secret.
    pub async fn read_own(cluster: &ClusterApi, spec: &ClusterSpec) -> Result<Self, CallError> {
        let internal = names::internal_secret(&spec.name);
        let (internal, trust) = tokio::try_join!(
            secrets::read_own(cluster, &internal),
            read_trust(cluster, spec)
        )?;
        let internal = internal.ok_or(CallError::InternalSecretIsMissing)?;
        Ok(Self {
            secrets: Secrets::of(spec, Some(&internal), None, Err(String::new()))?,
            trust: trust.map_err(LinkError::Broken)?,
        })
    }

    pub async fn open(
        &self,
        cluster: &ClusterApi,
        spec: &ClusterSpec,
        (member, pod): (MemberId, &str),
        name: &str,
    ) -> Result<Link, LinkError> {
        let port = spec.peer_listener().port_of(member);
        let stream = cluster.api.port_forward(pod, port);
        Link::open(stream, self.tls(spec, member)?, &self.candidates(), name).await
    }

    pub async fn open_raw(
        &self,
        cluster: &ClusterApi,
        spec: &ClusterSpec,
        member: MemberId,
        name: &str,
    ) -> Result<Raw, CallError> {
        let stored = self.secrets.stored.as_ref();
        let login = Login {
            user: ADMIN_USER,
            password: &stored.ok_or(CallError::InternalSecretIsMissing)?.admin,
        };
        let pod = member.pod_name(&spec.name);
        let stream = cluster.api.port_forward(&pod, spec.peer_listener().port);
        Ok(Box::pin(Raw::open(stream, self.tls(spec, member)?, &login, name)).await?)
    }

    /// What the internal Secret should hold next. Any password that this makes up is new each time.
    pub fn next(&self, spec: &ClusterSpec) -> Credentials {
        self.secrets.next(spec, generate)
    }

    /// The users that an apply would give the servers, or what is wrong with an object that the spec names.
    pub fn next_users(&self, spec: &ClusterSpec) -> Result<Users, String> {
        match &self.secrets.state {
            observed::Logins::Unusable(reason) => Err(reason.clone()),
            _ => Ok(self.secrets.users_of(spec, &self.next(spec))),
        }
    }

    /// An error, and not plain text, while the Secret of a cluster with TLS is not usable.
    pub fn tls(&self, spec: &ClusterSpec, member: MemberId) -> Result<Tls<'_>, LinkError> {
        if !spec.peer_listener().is_tls {
            return Ok(None);
        }
        if self.trust.is_none() {
            return Err(LinkError::Broken("the TLS Secret is not usable".into()));
        }
        Ok((self.trust.as_ref()).map(|trust| (trust, spec.member_host(member))))
    }

    /// An outside name that the certificate lacks. Of a Secret that is not usable nothing is known.
    pub fn uncovered_name(&self, spec: &ClusterSpec) -> Option<String> {
        let (trust, mut names) = (self.trust.as_ref()?, spec.external_names().into_iter());
        names.find(|(host, _)| !trust.covers(host)).map(|it| it.1)
    }

    /// In the order in which to try them on one of our servers.
    pub fn candidates(&self) -> Vec<Login<'_>> {
        let admin = (self.secrets.stored.iter()).map(|stored| Login {
            user: ADMIN_USER,
            password: &stored.admin,
        });
        // Should the internal Secret be lost, the default user can give the servers a new one's logins.
        let clients = (self.secrets.client_passwords()).map(|password| Login {
            user: DEFAULT_USER,
            password,
        });
        admin.chain(clients).collect()
    }

    /// The users and the replication login that a member should have.
    pub fn wanted(
        &self,
        spec: &ClusterSpec,
        member: MemberId,
        feeds_replicas: bool,
    ) -> Option<Wanted> {
        let (stored, users) = (self.secrets.stored.as_ref()?, &self.secrets.users);
        Some(Wanted {
            users: match member.shard() {
                Some(_) => users.clone(),
                None => Credentials::sentinel_users(spec, users),
            },
            admin_password: stored.admin.clone(),
            replication: self.replication(member, feeds_replicas),
        })
    }

    /// The login with which the replicas of the member's shard copy.
    pub fn replication(&self, member: MemberId, is_enabled: bool) -> Option<Replication> {
        let stored = self.secrets.stored.as_ref()?;
        Some(Replication {
            name: acl::replication_user(member.shard()?),
            user: replication_user(stored, is_enabled),
            password: stored.replication.clone(),
        })
    }
}

/// The inner error says what is wrong with the TLS Secret.
async fn read_trust(
    cluster: &ClusterApi,
    spec: &ClusterSpec,
) -> Result<Result<Option<Trust>, String>, connection::Error> {
    let Some(tls) = &spec.tls else {
        return Ok(Ok(None));
    };
    // Members get new names as they move, so only a wildcard will do.
    let any_member = spec.member_host(MemberId::Data {
        shard: u32::MAX,
        index: 0,
    });
    let wildcard = format!(
        "the members' names, *.{}",
        spec.service_host(&names::members_service(&spec.name))
    );
    let trust = match secrets::read_dated(&cluster.api, &tls.secret_name).await? {
        Some((data, changed)) => {
            Trust::from_secret(&data, (&any_member, &wildcard)).map(|it| it.changed_at(changed))
        }
        None => Err("does not exist".to_owned()),
    };
    let name = &tls.secret_name;
    Ok(trust
        .map(Some)
        .map_err(|cause| format!("Secret {name}, which tls.secret_name names, {cause}")))
}

fn generate() -> Password {
    Password::new(hex(&rand::random::<[u8; 24]>()))
}
