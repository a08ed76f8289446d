//! The steps that touch a workload that is being taken over.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rediskube_engine::Fault;
use rediskube_model::layout::MemberId;
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::takeover::{ControllerKind, OldMember, Progress};
use serde_json::{Value, json};

use super::execute::no_logins;
use super::old_state::listener;
use super::{CONTROLLER_PATIENCE, Deployment, LONGEST_PAUSE, PAUSE};
use crate::api::{Kind, decode, name_of, text, unless_missing};
use crate::connection::Error;
use crate::foreign::pods::claim_names;
use crate::foreign::sources::{File, Sources};
use crate::foreign::{access, services};
use crate::redis::replication::Member;
use crate::redis::{Link, Replication, Trust, foreign};

/// A kubelet refreshes a mounted Secret within its sync period and its cache's lifetime.
const REFRESH_TIME: Duration = Duration::from_secs(180);
/// Marks what was appended to the old members' CA file. PEM readers skip such a line.
const ADDED: &str = "\n# Added by rediskube for a takeover\n";

impl Deployment {
    fn replication_login(&self, record: &Record, member: MemberId) -> Result<Replication, Fault> {
        let wanted = self.memory().vault.wanted(record.spec(), member, true);
        wanted
            .and_then(|wanted| wanted.replication)
            .ok_or_else(no_logins)
    }

    /// The user comes last, so that a server that has it is known to trust our certificates.
    pub(super) async fn prepare_old(
        &self,
        record: &Record,
        member: MemberId,
        old: &OldMember,
        link: &Link,
    ) -> Result<(), Fault> {
        if let Some(tls) = &record.spec().tls {
            self.extend_trust(&tls.secret_name, old, link).await?;
        }
        Ok(foreign::admit(link, &self.replication_login(record, member)?).await?)
    }

    pub(super) async fn dismiss_old(
        &self,
        record: &Record,
        old: &OldMember,
        link: &Link,
    ) -> Result<(), Fault> {
        if record.spec().tls.is_some() {
            let (_, authority) = self.old_authority(old).await?;
            if let Some((theirs, _)) = authority.text.split_once(ADDED) {
                self.write_file(&authority, theirs).await?;
            }
        }
        Ok(foreign::dismiss(link).await?)
    }

    async fn old_authority(&self, old: &OldMember) -> Result<(Value, File), Fault> {
        let pod = self.api.get(Kind::POD, &old.pod).await?.unwrap_or_default();
        let certificates = Sources::read(&self.api, &[&pod])
            .await?
            .certificates(&listener(&pod, old));
        let certificates = certificates
            .ok_or_else(|| Fault::Passing("its certificates cannot be found".into()))?;
        Ok((pod, certificates.authority))
    }

    async fn write_file(&self, file: &File, contents: &str) -> Result<(), Error> {
        let origin = &file.origin;
        let value = if origin.kind == Kind::SECRET {
            STANDARD.encode(contents)
        } else {
            contents.to_owned()
        };
        self.api
            .merge(
                origin.kind,
                &origin.name,
                &json!({"data": {&origin.key: value}}),
            )
            .await
            .map(drop)
    }

    /// Appends our CA to the file that the server trusts, and waits until it has taken that up.
    async fn extend_trust(&self, secret: &str, old: &OldMember, link: &Link) -> Result<(), Fault> {
        let ours = decode(
            &self
                .api
                .get(Kind::SECRET, secret)
                .await?
                .unwrap_or_default(),
        );
        let entry = |key: &str| {
            ours.get(key)
                .map_or("", |text| text.trim_start_matches('\u{feff}'))
        };
        let (pod, authority) = self.old_authority(old).await?;
        let trust = Trust::of_strangers(entry("tls.crt"), entry("tls.key"), &authority.text)
            .map_err(|cause| Fault::Passing(format!("Secret {secret} {cause}")))?;
        if self.accepts(&pod, old, link, &trust).await? {
            return Ok(());
        }
        let origin = format!(
            "{} of {} {}",
            authority.origin.key, authority.origin.kind.name, authority.origin.name
        );
        if authority.is_frozen {
            return Err(Fault::Final(format!(
                "it mounts {origin} by subPath, and cannot be given our CA while it runs. Append the ca.crt of Secret {secret} there, and restart the old pods one at a time"
            )));
        }
        let theirs = authority.text.split(ADDED).next().unwrap_or_default();
        self.write_file(&authority, &format!("{theirs}{ADDED}{}", entry("ca.crt")))
            .await?;
        let (path, begun) = (
            foreign::setting(link, "tls-ca-cert-file").await?,
            Instant::now(),
        );
        while begun.elapsed() < REFRESH_TIME {
            foreign::set(link, "tls-ca-cert-file", &path).await?;
            if self.accepts(&pod, old, link, &trust).await? {
                return Ok(());
            }
            tokio::time::sleep(LONGEST_PAUSE).await;
        }
        Err(Fault::Final(format!(
            "it does not accept the certificate of Secret {secret}, although its CA is now in {origin}"
        )))
    }

    async fn accepts(
        &self,
        pod: &Value,
        old: &OldMember,
        link: &Link,
        trust: &Trust,
    ) -> Result<bool, Fault> {
        // A server that asks clients for no certificate still checks those of its peers.
        let must_ask = foreign::setting(link, "tls-auth-clients").await? == "no";
        if must_ask {
            foreign::set(link, "tls-auth-clients", "optional").await?;
        }
        let opened = access::open(&self.api, pod, old.port, Some(trust)).await;
        if must_ask {
            foreign::set(link, "tls-auth-clients", "no").await?;
        }
        Ok(opened.is_ok())
    }

    /// Ours stand aside in elections until one of them is asked to lead.
    pub(super) async fn allow_elections(
        &self,
        observed: &Observed,
        heir: MemberId,
    ) -> Result<(), Fault> {
        for (member, _) in observed
            .servers()
            .filter(|(member, _)| member.shard() == heir.shard() && !member.is_old())
        {
            foreign::set(
                &self.link(observed, member)?,
                "cluster-replica-no-failover",
                "no",
            )
            .await?;
        }
        Ok(())
    }

    pub(super) async fn take_from_old(
        &self,
        record: &Record,
        old: &Link,
        heir: MemberId,
        link: Link,
    ) -> Result<(), Fault> {
        let spec = record.spec();
        let member = Member {
            link,
            host: spec.member_host(heir),
        };
        foreign::hand_over(
            old,
            &member,
            &self.replication_login(record, heir)?,
            spec.tls.is_some(),
        )
        .await
    }

    async fn await_deletion(&self, kind: Kind, name: &str) -> Result<(), Fault> {
        let mut finalizers = Value::Null;
        for _ in 0..CONTROLLER_PATIENCE {
            match self.api.get(kind, name).await? {
                Some(object) => finalizers = object["metadata"]["finalizers"].clone(),
                None => return Ok(()),
            }
            tokio::time::sleep(PAUSE).await;
        }
        Err(Fault::Passing(format!(
            "{} {name} has been deleted, and its finalizers keep it: {finalizers}",
            kind.name
        )))
    }

    /// Its claims and the other pods of its controller stay.
    pub(super) async fn remove_old(&self, old: &OldMember) -> Result<(), Fault> {
        let pod = self.api.get(Kind::POD, &old.pod).await?;
        let disowned = json!({"metadata": {"ownerReferences": null}});
        for claim in pod.iter().flat_map(claim_names) {
            unless_missing(self.api.merge(Kind::CLAIM, claim, &disowned).await)?;
        }
        if let Some(controller) = &old.controller {
            let kind = Kind::of_controller(controller.kind);
            match controller.kind {
                // Its pods have no lasting names, so any that it has made since must go with it.
                ControllerKind::Deployment => self.api.delete(kind, &controller.name, None).await?,
                _ => self.api.delete_alone(kind, &controller.name).await?,
            }
            self.await_deletion(kind, &controller.name).await?;
        }
        if let Some(pod) = pod {
            self.api
                .delete(
                    Kind::POD,
                    name_of(&pod),
                    Some(text(&pod["metadata"]["uid"])),
                )
                .await?;
        }
        Ok(())
    }

    /// The kept Services that do not lead to our pods, each as it should be and whether it exists.
    pub(super) async fn astray_services(
        &self,
        record: &Record,
    ) -> Result<Vec<(Value, bool)>, Error> {
        let (spec, mut astray) = (record.spec(), Vec::new());
        for kept in record
            .kept_services()
            .iter()
            .filter(|_| record.progress() == Some(Progress::HandedOver))
        {
            let live = self.api.get(Kind::SERVICE, &kept.name).await?;
            let wanted = services::redirected(spec, kept, live.as_ref());
            // The others are the user's to delete once their clients have moved.
            let is_needed = live.is_some() || kept.name == spec.client_service();
            if is_needed
                && live
                    .as_ref()
                    .is_none_or(|live| live["spec"] != wanted["spec"])
            {
                astray.push((wanted, live.is_some()));
            }
        }
        Ok(astray)
    }

    pub(super) async fn redirect_services(&self, record: &Record) -> Result<(), Error> {
        for (service, exists) in self.astray_services(record).await? {
            match exists {
                true => self.api.replace(Kind::SERVICE, &service).await?,
                false => self.api.create(Kind::SERVICE, &service).await?,
            };
        }
        Ok(())
    }
}
