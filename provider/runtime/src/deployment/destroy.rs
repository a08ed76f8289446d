//! Removes a cluster. The record goes last, so that a destroy that is cut off can be run again.

use rediskube_engine::{Cluster, Fault};
use rediskube_model::layout::MemberId;
use rediskube_model::names;

use super::{Deployment, is_ours};
use crate::api::{Kind, condition, is_deleting, name_of, text};
use crate::render::shared_kinds;

impl Deployment {
    pub async fn destroy(&self, keep_volumes: bool) -> Result<(), Fault> {
        self.report("destroy");
        let is_member = |name: &str| MemberId::from_name(&self.name, name).is_some();
        self.delete_where(Kind::STATEFUL_SET, is_member).await?;
        self.await_pods().await?;
        let shared = self
            .objects(shared_kinds(self.record().await?.as_ref()))
            .await?;
        for (kind, name) in shared.left_over(&[]).collect::<Vec<_>>() {
            self.api.delete(kind, name, None).await?;
        }
        for name in [
            names::client_secret(&self.name),
            names::internal_secret(&self.name),
        ] {
            if self
                .api
                .get(Kind::SECRET, &name)
                .await?
                .is_some_and(|secret| is_ours(&secret, &self.name))
            {
                self.api.delete(Kind::SECRET, &name, None).await?;
            }
        }
        if !keep_volumes {
            self.delete_where(Kind::CLAIM, |name| {
                MemberId::from_claim_name(&self.name, name).is_some()
            })
            .await?;
        }
        self.delete_where(Kind::CONFIG_MAP, |name| {
            is_member(name) || name == names::shared_config_map(&self.name)
        })
        .await?;
        Ok(self
            .api
            .delete(Kind::CONFIG_MAP, &names::record(&self.name), None)
            .await?)
    }

    /// Goes by name as well as by label, since others may put our labels on objects of their own.
    async fn delete_where(
        &self,
        kind: Kind,
        is_our_name: impl Fn(&str) -> bool,
    ) -> Result<(), Fault> {
        let objects = self.api.list(kind, &self.selector()).await?;
        let names: Vec<&str> = objects
            .iter()
            .map(name_of)
            .filter(|name| is_our_name(name))
            .collect();
        futures::future::try_join_all(
            names
                .into_iter()
                .map(|name| self.api.delete(kind, name, None))
                .collect::<Vec<_>>(),
        )
        .await?;
        Ok(())
    }

    /// The servers write the last of their data as they stop. A pod on a node that is down never ends.
    async fn await_pods(&self) -> Result<(), Fault> {
        loop {
            let mut is_stopping = false;
            for pod in self.api.list(Kind::POD, &self.selector()).await? {
                if name_of(&pod)
                    .strip_suffix("-0")
                    .and_then(|name| MemberId::from_name(&self.name, name))
                    .is_none()
                {
                    continue;
                }
                if !is_deleting(&pod) {
                    self.api.delete(Kind::POD, name_of(&pod), None).await?;
                    is_stopping = true;
                } else if !is_stopping && pod["spec"]["nodeName"].is_string() {
                    let node = self
                        .api
                        .get(Kind::NODE, text(&pod["spec"]["nodeName"]))
                        .await?
                        .unwrap_or_default();
                    is_stopping = condition(&node, "Ready")["status"] == "True";
                }
            }
            if !is_stopping {
                return Ok(());
            }
            self.pause().await;
        }
    }
}
