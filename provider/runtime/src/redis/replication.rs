//! Changes roles outside cluster mode. Each change is also written to the server's config file,
//! from which the members learn after a power cut who led last.

use std::time::{Duration, Instant};

use redis::Cmd;
use rediskube_engine::Fault;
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

pub async fn follow(link: &Link, primary: &str, port: u16) -> Result<(), Fault> {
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
pub async fn take_over(heir: &Link, sentinels: &[Sentinel]) -> Result<(), Fault> {
    for sentinel in sentinels {
        sentinel.unwatch().await?;
    }
    // A primary that lost its heir while handing over refuses REPLICAOF. Any other refuses this.
    heir.batch([command(["FAILOVER", "ABORT"])]).await?;
    heir.run_all(vec![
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

pub(super) async fn replication(link: &Link) -> Result<Info, Fault> {
    Ok(Info::parse(
        &link.run(command(["INFO", "replication"])).await?,
    ))
}

/// Polls until `check` holds.
async fn within<F: Future<Output = Result<bool, Fault>>>(
    time: Duration,
    what: &str,
    check: impl Fn() -> F,
) -> Result<(), Fault> {
    let begun = Instant::now();
    while !check().await? {
        if begun.elapsed() > time {
            return Err(Fault::Passing(format!("{what} in {time:?}")));
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// The primary holds its clients' writes until the heir has caught up, or gives up by itself.
pub(super) async fn fail_over_to(primary: &Link, heir: &Member) -> Result<(), Fault> {
    let port = REDIS_PORT.to_string();
    primary
        .run(command([
            "FAILOVER", "TO", &heir.host, &port, "TIMEOUT", "3000",
        ]))
        .await?;
    let ended = within(
        FAILOVER_TIME,
        "the primary did not reach its heir",
        || async { Ok(replication(primary).await?.get("master_failover_state") == "no-failover") },
    )
    .await;
    let heir_now = replication(&heir.link).await;
    if matches!(&heir_now, Ok(info) if info.get("role") == "master") {
        return Ok(());
    }
    // It would hold its clients' writes for as long as it cannot connect.
    if ended.is_err() {
        primary.run(command(["FAILOVER", "ABORT"])).await?;
    }
    ended.and(heir_now).and(Err(Fault::Passing(
        "the heir did not catch up in time".into(),
    )))
}

/// With no sentinels the server does it all by itself, so nothing is lost if we are cut off.
pub async fn hand_over_alone(primary: &Member, heir: &Member) -> Result<(), Fault> {
    fail_over_to(&primary.link, heir).await?;
    let rewrite = || command(["CONFIG", "REWRITE"]);
    heir.link.run(rewrite()).await?;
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
    heir: &Member,
    others: &[Member],
    sentinel: &Sentinel,
) -> Result<(), Fault> {
    prefer(heir, others, sentinel).await?;
    primary
        .link
        .run(command(["CLIENT", "PAUSE", PAUSE_MS, "WRITE"]))
        .await?;
    let begun = async {
        let offset = replication(&primary.link)
            .await?
            .number("master_repl_offset");
        for replica in [heir].into_iter().chain(others) {
            within(CATCH_UP_TIME, "a replica did not catch up", || async {
                Ok(replication(&replica.link)
                    .await?
                    .number("slave_repl_offset")
                    >= offset)
            })
            .await?;
        }
        Ok::<_, Fault>(sentinel.fail_over().await)
    };
    match begun.await {
        Ok(Ok(())) => {}
        Ok(Err(super::LinkError::Refused(refusal))) if refusal.starts_with("INPROG") => {}
        // With no answer the failover may have begun, so the pause must run its course.
        Ok(Err(error @ (super::LinkError::Broken(_) | super::LinkError::Forward(_)))) => {
            return Err(error.into());
        }
        Ok(Err(refusal)) => return unpause(primary, refusal.into()).await,
        Err(fault) => return unpause(primary, fault).await,
    }
    within(
        SENTINEL_TIME,
        "the sentinel named no new primary",
        || async { Ok(sentinel.primary().await? != primary.host) },
    )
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

async fn unpause(primary: &Member, fault: Fault) -> Result<(), Fault> {
    primary.link.run(command(["CLIENT", "UNPAUSE"])).await?;
    Err(fault)
}

/// A sentinel cannot be told whom to promote, only whom to prefer. The pod's script takes the
/// preference back once no apply holds it.
async fn prefer(heir: &Member, others: &[Member], sentinel: &Sentinel) -> Result<(), Fault> {
    heir.link
        .run(priority(if others.is_empty() { "100" } else { "1" }))
        .await?;
    for other in others {
        other.link.run(priority("100")).await?;
    }
    within(
        SENTINEL_TIME,
        "the sentinel did not take note of the replica",
        || async {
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
                best.1 == heir.host && ranked.get(1).is_none_or(|second| second.0 > best.0)
            }))
        },
    )
    .await
}
