//! The steps that change an original workload.

use std::time::{Duration, Instant};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use rediskube_kubernetes::api::{Api, Kind, unless_missing};
use rediskube_kubernetes::cluster::{CONTROLLER_POLLS, POLL};
use rediskube_kubernetes::connection;
use rediskube_kubernetes::object::{decode, name_of, uid_of};
use rediskube_model::record::Record;
use rediskube_model::takeover::{ControllerKind, OriginalMember};
use rediskube_redis::{Link, Replication, Trust, original};
use serde_json::json;

use crate::pods::claim_names;
pub use crate::redirect::{Misdirected, misdirected_services, redirect_services};
use crate::sources::{File, Sources};
use crate::{Error, access, listeners};

/// A kubelet refreshes a mounted Secret within its sync period and its cache's lifetime.
const REFRESH_TIME: Duration = Duration::from_secs(180);
const RELOAD_EVERY: Duration = Duration::from_secs(1);
/// Marks what was appended to the original servers' CA file. PEM readers skip such a line.
const ADDED: &str = "\n# Added by rediskube for a takeover\n";

/// One original server, with a connection to it.
pub struct OriginalServer<'a> {
    pub api: &'a Api,
    pub record: &'a Record,
    pub member: &'a OriginalMember,
    pub link: &'a Link,
}

impl OriginalServer<'_> {
    /// The user comes last, so that a server that has it is known to trust the new members.
    pub async fn add_replication_user(&self, login: &Replication) -> Result<(), Error> {
        if let Some(tls) = &self.record.spec().tls {
            self.extend_trust(&tls.secret_name).await?;
        }
        Ok(original::add_replication_user(self.link, login).await?)
    }

    pub async fn drop_replication_user(&self) -> Result<(), Error> {
        if self.record.spec().tls.is_some() {
            let (_, authority) = self.authority().await?;
            if let Some((original_text, _)) = authority.text.split_once(ADDED) {
                write_file(self.api, &authority, original_text).await?;
            }
        }
        Ok(original::drop_replication_user(self.link).await?)
    }

    async fn authority(&self) -> Result<(Pod, File), Error> {
        let pod = self.api.of::<Pod>().get(&self.member.pod).await?;
        let pod = pod.ok_or(Error::NoCertificates)?;
        let sources = Sources::read(self.api, &[&pod]).await?;
        let certificates = sources
            .certificates(&listeners::of_member(&pod, self.member))
            .ok_or(Error::NoCertificates)?;
        Ok((pod, certificates.authority))
    }

    /// Appends the new members' CA to the file that the server trusts, and waits until it has taken that up.
    async fn extend_trust(&self, secret: &str) -> Result<(), Error> {
        let entries = decode(
            &self
                .api
                .of::<Secret>()
                .get(secret)
                .await?
                .unwrap_or_default(),
        );
        let entry = |key: &str| {
            entries
                .get(key)
                .map_or("", |text| text.trim_start_matches('\u{feff}'))
        };
        let secret = secret.to_owned();
        let (pod, authority) = self.authority().await?;
        let trust = match Trust::for_any_name(entry("tls.crt"), entry("tls.key"), &authority.text) {
            Ok(trust) => trust,
            Err(cause) => return Err(Error::UnusableTlsSecret { secret, cause }),
        };
        if self.accepts(&pod, &trust).await? {
            return Ok(());
        }
        let origin = &authority.origin;
        let file = format!("{} of {} {}", origin.key, origin.kind.name, origin.name);
        if authority.is_frozen {
            return Err(Error::AuthorityIsFrozen { file, secret });
        }
        let original_text = authority.text.split(ADDED).next().unwrap_or_default();
        write_file(
            self.api,
            &authority,
            &format!("{original_text}{ADDED}{}", entry("ca.crt")),
        )
        .await?;
        let path = original::setting(self.link, "tls-ca-cert-file").await?;
        let begun = Instant::now();
        while begun.elapsed() < REFRESH_TIME {
            original::set(self.link, "tls-ca-cert-file", &path).await?;
            if self.accepts(&pod, &trust).await? {
                return Ok(());
            }
            tokio::time::sleep(RELOAD_EVERY).await;
        }
        Err(Error::CertificateRefused { file, secret })
    }

    async fn accepts(&self, pod: &Pod, trust: &Trust) -> Result<bool, Error> {
        // A server that asks clients for no certificate still checks those of its peers.
        let must_ask = original::setting(self.link, "tls-auth-clients").await? == "no";
        if must_ask {
            original::set(self.link, "tls-auth-clients", "optional").await?;
        }
        let opened = access::open(self.api, pod, self.member.port, Some(trust)).await;
        if must_ask {
            original::set(self.link, "tls-auth-clients", "no").await?;
        }
        Ok(opened.is_ok())
    }
}

async fn write_file(api: &Api, file: &File, contents: &str) -> Result<(), connection::Error> {
    let origin = &file.origin;
    let value = if origin.kind == Kind::SECRET {
        json!(ByteString(contents.into()))
    } else {
        json!(contents)
    };
    let patch = json!({"data": {&origin.key: value}});
    api.of_kind(origin.kind)
        .merge(&origin.name, &patch)
        .await
        .map(drop)
}

/// Its claims and the other pods of its controller stay.
pub async fn remove(api: &Api, member: &OriginalMember) -> Result<(), Error> {
    let (pods, claims) = (api.of::<Pod>(), api.of::<PersistentVolumeClaim>());
    let pod = pods.get(&member.pod).await?;
    let disowned = json!({"metadata": {"ownerReferences": null}});
    for claim in pod.iter().flat_map(claim_names) {
        unless_missing(claims.merge(claim, &disowned).await)?;
    }
    if let Some(controller) = &member.controller {
        let kind = Kind::of_controller(controller.kind);
        match controller.kind {
            // Its pods have no lasting names, so any that it has made since must go with it.
            ControllerKind::Deployment => api.of_kind(kind).delete(&controller.name, None).await?,
            _ => api.of_kind(kind).delete_alone(&controller.name).await?,
        }
        await_deletion(api, kind, &controller.name).await?;
    }
    if let Some(pod) = &pod {
        pods.delete(name_of(pod), Some(uid_of(pod))).await?;
    }
    Ok(())
}

async fn await_deletion(api: &Api, kind: Kind, name: &str) -> Result<(), Error> {
    let mut finalizers = Vec::new();
    for _ in 0..CONTROLLER_POLLS {
        match api.of_kind(kind).get(name).await? {
            Some(object) => finalizers = object.metadata.finalizers.unwrap_or_default(),
            None => return Ok(()),
        }
        tokio::time::sleep(POLL).await;
    }
    Err(Error::KeptByFinalizers {
        kind,
        name: name.to_owned(),
        finalizers,
    })
}
