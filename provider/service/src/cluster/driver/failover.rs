//! Promotes a replica, by the method that `reconcile::failover` has chosen.

use rediskube_model::layout::{MemberId, Role};
use rediskube_model::step::Promotion;
use rediskube_reconcile::failover::{Method, method};
use rediskube_redis::replication::{self, Member};
use rediskube_redis::{self as redis, LinkError, original};

use super::{CallError, Executor};

pub(super) async fn promote(
    executor: &Executor<'_>,
    replica: MemberId,
    how: Promotion,
) -> Result<(), CallError> {
    let Executor {
        record,
        observed,
        access,
        ..
    } = *executor;
    let (spec, links) = (record.spec(), &access.links);
    let member = |id| {
        (links.of(id)).map(|link| Member {
            link,
            host: spec.member_host(id),
            port: spec.peer_listener().port,
        })
    };
    match method(record, observed, replica, how).ok_or(CallError::PrimaryIsNotServing)? {
        Method::Cluster { let_in } => {
            for member in let_in {
                original::set(&links.of(member)?, "cluster-replica-no-failover", "no").await?;
            }
            redis::promote(&links.of(replica)?, how).await?;
        }
        Method::Sentinel(sentinel) => match executor.sentinel(sentinel)?.fail_over().await {
            Err(LinkError::Refused(refusal)) if refusal.contains("NOGOODSLAVE") => {
                return Err(CallError::NoGoodReplica);
            }
            begun => begun?,
        },
        Method::Unilateral { sentinels } => {
            let sentinels = sentinels.into_iter().map(|it| executor.sentinel(it));
            let sentinels = sentinels.collect::<Result<Vec<_>, _>>()?;
            replication::take_over(&links.of(replica)?, &sentinels).await?;
        }
        Method::FromOriginal { primary } => {
            let (primary, login) = (links.of(primary)?, executor.replication_login(replica)?);
            original::hand_over(&primary, &member(replica)?, &login, spec.tls.is_some()).await?;
        }
        Method::Paused {
            primary,
            other_replicas,
            sentinel,
        } => {
            let others = other_replicas.into_iter().map(member);
            let (others, sentinel) = (
                others.collect::<Result<Vec<_>, _>>()?,
                executor.sentinel(sentinel)?,
            );
            let (primary, replica) = (member(primary)?, member(replica)?);
            let has_proxies = record.seats().any(|seat| seat.role == Role::Proxy);
            replication::hand_over(&primary, &replica, &others, &sentinel, has_proxies).await?;
        }
        Method::Direct { primary } => {
            replication::hand_over_alone(&member(primary)?, &member(replica)?).await?
        }
    }
    Ok(())
}
