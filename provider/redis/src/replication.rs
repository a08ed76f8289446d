//! Changes roles outside cluster mode. Each change is also written to the server's config file,
//! from which the members learn after a power cut who led last.

use std::time::{Duration, Instant};

use crate::{Error, Wait};
use redis::Cmd;
use rediskube_model::names::REDIS_PORT;

use super::inspect::Info;
use super::link::{Link, command, list, pairs};
use super::sentinel::Sentinel;

/// Should we be cut off halfway, the old primary's own script demotes it within this time.
const PAUSE_MS: &str = "30000";
const CATCH_UP_TIME: Duration = Duration::from_secs(3);
const FAILOVER_TIME: Duration = Duration::from_secs(15);
/// A sentinel looks at each replica every ten seconds.
const SENTINEL_TIME: Duration = Duration::from_secs(15);

pub struct Member {
    pub link: Link,
    pub host: String,
}

fn replica_of(host: &str, port: u16) -> Vec<Cmd> {
    vec![
        command(["REPLICAOF", host, &port.to_string()]),
        command(["CONFIG", "REWRITE"]),
    ]
}

pub async fn follow(link: &Link, primary: &str, port: u16) -> Result<(), Error> {
    link.run_all(
        [
            replica_of(primary, port),
            vec![command(["CLIENT", "KILL", "TYPE", "normal"])],
        ]
        .concat(),
    )
    .await?;
    Ok(())
}

/// For when nobody else is left to decide. The sentinels look for the primary afresh.
pub async fn take_over(candidate: &Link, sentinels: &[Sentinel]) -> Result<(), Error> {
    for sentinel in sentinels {
        sentinel.unwatch().await?;
    }
    // A primary that lost its candidate while handing over refuses REPLICAOF. Any other refuses this.
    candidate.batch([command(["FAILOVER", "ABORT"])]).await?;
    candidate
        .run_all(vec![
            command(["REPLICAOF", "NO", "ONE"]),
            priority("100"),
            command(["CONFIG", "REWRITE"]),
        ])
        .await?;
    Ok(())
}

fn priority(value: &str) -> Cmd {
    command(["CONFIG", "SET", "replica-priority", value])
}

pub(super) async fn replication(link: &Link) -> Result<Info, Error> {
    Ok(Info::parse(
        &link.run(command(["INFO", "replication"])).await?,
    ))
}

/// Polls until `check` holds.
async fn within<F: Future<Output = Result<bool, Error>>>(
    time: Duration,
    what: Wait,
    check: impl Fn() -> F,
) -> Result<(), Error> {
    let begun = Instant::now();
    while !check().await? {
        if begun.elapsed() > time {
            return Err(Error::TimedOut { what, time });
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// The primary holds its clients' writes until the candidate has caught up, or gives up by itself.
pub(super) async fn fail_over_to(primary: &Link, candidate: &Member) -> Result<(), Error> {
    let port = REDIS_PORT.to_string();
    primary
        .run(command([
            "FAILOVER",
            "TO",
            &candidate.host,
            &port,
            "TIMEOUT",
            "3000",
        ]))
        .await?;
    let ended = within(FAILOVER_TIME, Wait::PrimaryReachesReplica, || async {
        Ok(replication(primary).await?.get("master_failover_state") == "no-failover")
    })
    .await;
    let candidate_now = replication(&candidate.link).await;
    if matches!(&candidate_now, Ok(info) if info.get("role") == "master") {
        return Ok(());
    }
    // It would hold its clients' writes for as long as it cannot connect.
    if ended.is_err() {
        primary.run(command(["FAILOVER", "ABORT"])).await?;
    }
    ended.and(candidate_now).and(Err(Error::FailoverAbandoned))
}

/// With no sentinels the server does it all by itself, so nothing is lost if we are cut off.
pub async fn hand_over_alone(primary: &Member, candidate: &Member) -> Result<(), Error> {
    fail_over_to(&primary.link, candidate).await?;
    let rewrite = || command(["CONFIG", "REWRITE"]);
    candidate.link.run(rewrite()).await?;
    primary
        .link
        .run_all(vec![
            rewrite(),
            command(["CLIENT", "KILL", "TYPE", "normal"]),
        ])
        .await?;
    Ok(())
}

/// A bare `SENTINEL FAILOVER` leaves the old primary taking writes for ten seconds, and loses them.
pub async fn hand_over(
    primary: &Member,
    candidate: &Member,
    others: &[Member],
    sentinel: &Sentinel,
) -> Result<(), Error> {
    prefer(candidate, others, sentinel).await?;
    primary
        .link
        .run(command(["CLIENT", "PAUSE", PAUSE_MS, "WRITE"]))
        .await?;
    let begun = async {
        let offset = replication(&primary.link)
            .await?
            .number("master_repl_offset");
        for replica in [candidate].into_iter().chain(others) {
            within(CATCH_UP_TIME, Wait::ReplicaCatchesUp, || async {
                Ok(replication(&replica.link)
                    .await?
                    .number("slave_repl_offset")
                    >= offset)
            })
            .await?;
        }
        Ok::<_, Error>(sentinel.fail_over().await)
    };
    match begun.await {
        Ok(Ok(())) => {}
        Ok(Err(super::LinkError::Refused(refusal))) if refusal.starts_with("INPROG") => {}
        // With no answer the failover may have begun, so the pause must run its course.
        Ok(Err(error @ super::LinkError::Broken(_))) => {
            return Err(error.into());
        }
        Ok(Err(refusal)) => return unpause(primary, refusal.into()).await,
        Err(error) => return unpause(primary, error).await,
    }
    within(SENTINEL_TIME, Wait::SentinelNamesPrimary, || async {
        Ok(sentinel.primary().await? != primary.host)
    })
    .await?;
    let demote = replica_of(&sentinel.primary().await?, REDIS_PORT);
    primary
        .link
        .run_all(
            [
                demote,
                vec![
                    command(["CLIENT", "KILL", "TYPE", "normal"]),
                    command(["CLIENT", "UNPAUSE"]),
                ],
            ]
            .concat(),
        )
        .await?;
    Ok(())
}

async fn unpause(primary: &Member, error: Error) -> Result<(), Error> {
    primary.link.run(command(["CLIENT", "UNPAUSE"])).await?;
    Err(error)
}

/// A sentinel cannot be told whom to promote, only whom to prefer. The pod's script takes the
/// preference back once no apply holds it.
async fn prefer(candidate: &Member, others: &[Member], sentinel: &Sentinel) -> Result<(), Error> {
    candidate
        .link
        .run(priority(if others.is_empty() { "100" } else { "1" }))
        .await?;
    for other in others {
        other.link.run(priority("100")).await?;
    }
    within(SENTINEL_TIME, Wait::SentinelSeesReplica, || async {
        let replicas = sentinel.replicas().await?;
        let usable = list(&replicas)
            .iter()
            .map(pairs)
            .filter(|replica| replica.get("flags").is_some_and(|flags| flags == "slave"));
        let mut ranked: Vec<(u32, String)> = usable
            .filter_map(|mut replica| {
                Some((
                    replica.get("slave-priority")?.parse().ok()?,
                    replica.remove("ip")?,
                ))
            })
            .collect();
        ranked.retain(|(priority, _)| *priority > 0);
        ranked.sort();
        Ok(ranked.first().is_some_and(|best| {
            best.1 == candidate.host && ranked.get(1).is_none_or(|second| second.0 > best.0)
        }))
    })
    .await
}
