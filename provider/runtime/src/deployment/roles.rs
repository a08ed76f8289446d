//! Carries out the steps that differ between cluster mode and the other modes.

use rediskube_engine::Fault;
use rediskube_model::cluster::Mode;
use rediskube_model::layout::MemberId;
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::Promotion;

use super::Deployment;
use super::execute::{port_of, server};
use crate::redis::replication::{self, Member};
use crate::redis::{self, LinkError, Sentinel};

impl Deployment {
    pub(super) fn sentinel(
        &self,
        record: &Record,
        observed: &Observed,
        member: MemberId,
    ) -> Result<Sentinel, Fault> {
        Ok(Sentinel {
            link: self.link(observed, member)?,
            master_name: record.spec().master_name(),
        })
    }

    pub(super) async fn follow(
        &self,
        record: &Record,
        observed: &Observed,
        member: MemberId,
        primary: MemberId,
    ) -> Result<(), Fault> {
        let link = self.link(observed, member)?;
        match record.spec().mode {
            Mode::Cluster => {
                redis::follow(&link, &server(observed, primary)?.table.myself.id).await
            }
            Mode::Sentinel | Mode::Standalone => {
                // An old pod may have no DNS name.
                let address = observed
                    .members
                    .get(&primary)
                    .and_then(|state| state.address())
                    .filter(|_| primary.is_old());
                let host =
                    address.map_or_else(|| record.spec().member_host(primary), str::to_owned);
                replication::follow(&link, &host, port_of(record, primary)).await
            }
        }
    }

    pub(super) async fn promote(
        &self,
        record: &Record,
        observed: &Observed,
        heir: MemberId,
        how: Promotion,
    ) -> Result<(), Fault> {
        let spec = record.spec();
        if spec.mode == Mode::Cluster {
            if record.awaits_handover() {
                self.allow_elections(observed, heir).await?;
            }
            return redis::promote(&self.link(observed, heir)?, how).await;
        }
        let member = |member| {
            Ok::<_, Fault>(Member {
                link: self.link(observed, member)?,
                host: spec.member_host(member),
            })
        };
        let heir_host = spec.member_host(heir);
        let watchers = observed
            .servers()
            .filter_map(|(member, server)| Some((member, server.watch.as_ref()?)));
        // One that sees the heir goes first.
        let mut watchers: Vec<_> = watchers
            .map(|(member, watch)| (watch.replicas.get(&heir_host) != Some(&true), member))
            .collect();
        watchers.sort();
        let sentinels = watchers
            .into_iter()
            .map(|(_, member)| self.sentinel(record, observed, member))
            .collect::<Result<Vec<_>, _>>()?;
        match (how, sentinels.first()) {
            (Promotion::Forced, Some(sentinel)) => match sentinel.fail_over().await {
                Err(LinkError::Refused(refusal)) if refusal.contains("NOGOODSLAVE") => {
                    Err(Fault::Final(
                        "the sentinels find that it may lack the last primary's writes. Bring back \
                         the members that are down or, to promote it as it is, set \
                         accept_data_loss = true for one apply"
                            .into(),
                    ))
                }
                begun => Ok(begun?),
            },
            (Promotion::Forced | Promotion::Unilateral, _) => {
                replication::take_over(&member(heir)?.link, &sentinels).await
            }
            (Promotion::Coordinated, sentinel) => {
                let upstream = server(observed, heir)?
                    .upstream
                    .as_ref()
                    .map(|upstream| &upstream.host);
                let primary = observed
                    .servers()
                    .map(|(member, _)| member)
                    .find(|member| Some(&spec.member_host(*member)) == upstream);
                let primary =
                    primary.ok_or_else(|| Fault::Passing("its primary is not serving".into()))?;
                if primary.is_old() {
                    return self
                        .take_from_old(
                            record,
                            &self.link(observed, primary)?,
                            heir,
                            self.link(observed, heir)?,
                        )
                        .await;
                }
                let primary = member(primary)?;
                let others = observed.servers().filter(|(other, server)| {
                    *other != heir
                        && server
                            .upstream
                            .as_ref()
                            .is_some_and(|upstream| upstream.link_is_up)
                });
                let others = others
                    .map(|(other, _)| member(other))
                    .collect::<Result<Vec<_>, _>>()?;
                match sentinel {
                    Some(sentinel) => {
                        replication::hand_over(&primary, &member(heir)?, &others, sentinel).await
                    }
                    None => replication::hand_over_alone(&primary, &member(heir)?).await,
                }
            }
        }
    }
}
