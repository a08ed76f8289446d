//! Changes roles outside cluster mode. Each change is also written to the server's config file,
//! from which the members learn after a power cut who led last.

use std::time::{Duration, Instant};

use crate::{Error, Wait};
use redis::{Cmd, Value};
use rediskube_model::acl::EXPORTER_USER;

use super::inspect::Info;
use super::link::{Link, LinkError, command, list, pairs};
use super::sentinel::Sentinel;

/// Should we be cut off halfway, the old primary's own script demotes it within this time.
const PAUSE_MS: &str = "30000";
const CATCH_UP_TIME: Duration = Duration::from_secs(3);
const FAILOVER_TIME: Duration = Duration::from_secs(15);
/// A sentinel looks at each replica every ten seconds.
const SENTINEL_TIME: Duration = Duration::from_secs(15);
/// During a failover, a sentinel looks at a replica once its last look is this old.
const FAILOVER_LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// A sentinel takes three turns of its timer to send the promotion.
const PROMOTION_TIME: Duration = Duration::from_millis(350);
/// Several times what a proxy needs to notice that a member fails its check.
const PROXY_TIME: Duration = Duration::from_secs(2);
const DISCONNECT_INTERVAL: Duration = Duration::from_millis(250);

pub struct Member {
    pub link: Link,
    pub host: String,
    pub port: u16,
}

fn disconnect_clients() -> Cmd {
    command(["CLIENT", "KILL", "TYPE", "normal"])
}

/// The proxies' check logs in as this user.
fn show_to_proxies(is_shown: bool) -> Cmd {
    let state = if is_shown { "on" } else { "off" };
    command(["ACL", "SETUSER", EXPORTER_USER, state])
}

/// The clients go first and in the same turn, or they would be told READONLY or UNBLOCKED.
async fn demote(link: &Link, primary: &str, port: u16, then: Vec<Cmd>) -> Result<(), Error> {
    let commands = vec![
        command(["MULTI"]),
        disconnect_clients(),
        command(["REPLICAOF", primary, &port.to_string()]),
        command(["CONFIG", "REWRITE"]),
        command(["EXEC"]),
    ];
    let replies = link.run_all([commands, then].concat()).await?;
    match Value::Array(replies).extract_error() {
        Ok(_) => Ok(()),
        Err(refusal) => Err(LinkError::Refused(refusal.to_string()).into()),
    }
}

pub async fn follow(link: &Link, primary: &str, port: u16) -> Result<(), Error> {
    demote(link, primary, port, Vec::new()).await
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
    Ok(Info::section(link, "replication").await?)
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
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

/// The primary holds its clients' writes until the candidate has caught up, or gives up by itself.
pub(super) async fn fail_over_to(primary: &Link, candidate: &Member) -> Result<(), Error> {
    let port = candidate.port.to_string();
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
        .run_all(vec![rewrite(), disconnect_clients()])
        .await?;
    Ok(())
}

/// A bare `SENTINEL FAILOVER` leaves the old primary taking writes for ten seconds, and loses them.
pub async fn hand_over(
    primary: &Member,
    candidate: &Member,
    others: &[Member],
    sentinel: &Sentinel,
    has_proxies: bool,
) -> Result<(), Error> {
    prefer(candidate, others, sentinel).await?;
    // One each for the pause, the offset, every replica and the failover.
    let round_trips = u32::try_from(others.len()).unwrap_or(0) + 4;
    await_best_moment(candidate, sentinel, round_trips).await?;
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
        Ok(Err(LinkError::Refused(refusal))) if refusal.starts_with("INPROG") => {}
        // With no answer the failover may have begun, so the pause must run its course.
        Ok(Err(error @ LinkError::Broken(_))) => {
            return Err(error.into());
        }
        Ok(Err(refusal)) => return unpause(primary, refusal.into()).await,
        Err(error) => return unpause(primary, error).await,
    }
    // Should we be cut off, the pod's readiness probe or the next apply shows it again.
    if has_proxies {
        primary.link.run(show_to_proxies(false)).await?;
    }
    let named = async {
        within(SENTINEL_TIME, Wait::SentinelNamesPrimary, || async {
            Ok(sentinel.primary().await? != primary.host)
        })
        .await?;
        sentinel.primary().await
    };
    let successor = match named.await {
        Ok(successor) => successor,
        // It may stay the primary, and its probe leaves it hidden for as long as we are connected.
        Err(error) => {
            primary.link.run(show_to_proxies(true)).await?;
            return Err(error);
        }
    };
    if has_proxies {
        turn_clients_away(&primary.link).await?;
    }
    let release = vec![show_to_proxies(true), command(["CLIENT", "UNPAUSE"])];
    demote(&primary.link, &successor, candidate.port, release).await
}

/// Even a paused replica answers READONLY, so it stays a paused primary until no proxy leads to it.
async fn turn_clients_away(primary: &Link) -> Result<(), Error> {
    let begun = Instant::now();
    while begun.elapsed() < PROXY_TIME {
        primary.run(disconnect_clients()).await?;
        tokio::time::sleep(DISCONNECT_INTERVAL).await;
    }
    Ok(())
}

/// A sentinel names the new primary only after its next look at it. A failover that begins at any
/// other time has it look just before the promotion, and so pauses clients for a second longer.
async fn await_best_moment(
    candidate: &Member,
    sentinel: &Sentinel,
    round_trips: u32,
) -> Result<(), Error> {
    let begun = Instant::now();
    while begun.elapsed() < SENTINEL_TIME {
        let asked = Instant::now();
        let Some(age) = sentinel.time_since_look_at(&candidate.host).await? else {
            break;
        };
        if let Some(wait) = time_to_best_moment(age, asked.elapsed() * round_trips) {
            tokio::time::sleep(wait).await;
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// `None` if it has passed for a look of this age.
fn time_to_best_moment(age: Duration, preparation: Duration) -> Option<Duration> {
    let latest = FAILOVER_LOOK_INTERVAL - PROMOTION_TIME;
    Some(latest.checked_sub(age)?.saturating_sub(preparation))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failover_begins_so_that_the_next_look_follows_the_promotion() {
        let wait = |age, preparation| {
            let [age, preparation] = [age, preparation].map(Duration::from_millis);
            time_to_best_moment(age, preparation).map(|wait| wait.as_millis())
        };
        assert_eq!(wait(100, 20), Some(530));
        assert_eq!(wait(100, 2000), Some(0));
        assert_eq!(wait(700, 20), None);
    }
}
