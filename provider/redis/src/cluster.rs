//! The commands that shape a Redis Cluster.

use std::time::{Duration, Instant};

use crate::Error;

use rediskube_model::observed::Table;
use rediskube_model::slots::Slots;
use rediskube_model::step::Promotion;

use super::inspect::Info;
use super::link::{Link, LinkError, command, text};
use super::table;

/// A server gives up on a manual failover after five seconds.
const FAILOVER_TIME: Duration = Duration::from_secs(6);

pub(super) async fn read_table(link: &Link) -> Result<Table, Error> {
    table::parse(&text(&link.run(command(["CLUSTER", "NODES"])).await?))
        .map_err(Error::UnreadableTable)
}

/// Each address comes with its port and, unless that is 10000 higher, the port of its bus.
pub async fn meet(link: &Link, addresses: Vec<(&str, u16, Option<u16>)>) -> Result<(), Error> {
    link.run_all(
        addresses
            .into_iter()
            .map(|(address, port, bus_port)| {
                let mut meet = command(["CLUSTER", "MEET", address]);
                meet.arg(port).arg(bus_port);
                meet
            })
            .collect(),
    )
    .await?;
    Ok(())
}

pub async fn forget(link: &Link, ids: &[String]) -> Result<(), Error> {
    let commands: Vec<_> = ids
        .iter()
        .map(|id| command(["CLUSTER", "FORGET", id]))
        .collect();
    // Newer servers pass the word on, so this one may have heard already.
    match link
        .batch(commands)
        .await?
        .into_iter()
        .filter_map(Result::err)
        .find(|refusal| !refusal.contains("Unknown node"))
    {
        Some(refusal) => Err(LinkError::Refused(refusal).into()),
        None => Ok(()),
    }
}

pub async fn claim(link: &Link, slots: &Slots, shard: u32) -> Result<(), Error> {
    // Epochs that differ from the start spare a new cluster some rounds of gossip.
    let is_new = link
        .run(command([
            "CLUSTER",
            "SET-CONFIG-EPOCH",
            &(shard + 1).to_string(),
        ]))
        .await
        .is_ok();
    let words = ["CLUSTER", "ADDSLOTS"]
        .map(str::to_owned)
        .into_iter()
        .chain(slots.iter().map(|slot| slot.to_string()));
    let commands = [command(words)]
        .into_iter()
        .chain((!is_new).then(|| command(["CLUSTER", "BUMPEPOCH"])));
    link.run_all(commands.collect()).await?;
    Ok(())
}

pub async fn follow(link: &Link, primary: &str) -> Result<(), Error> {
    let replicate = command(["CLUSTER", "REPLICATE", primary]);
    match link.run(replicate.clone()).await {
        Err(LinkError::Refused(refusal)) if refusal.contains("must be empty") => {
            // It gets the same refusal for having slots, and then its keys are the shard's.
            let table = read_table(link).await?;
            if !table.myself.slots.is_empty() || !table.open.is_empty() {
                return Err(Error::OwnsSlots);
            }
            link.run_all(vec![command(["FLUSHALL"]), replicate]).await?;
        }
        outcome => drop(outcome?),
    }
    Ok(())
}

pub async fn promote(link: &Link, how: Promotion) -> Result<(), Error> {
    let option = match how {
        Promotion::Coordinated => None,
        Promotion::Forced => Some("FORCE"),
        Promotion::Unilateral => Some("TAKEOVER"),
    };
    link.run(command(["CLUSTER", "FAILOVER"].into_iter().chain(option)))
        .await?;
    // The reply only says that it has begun.
    let begun = Instant::now();
    while Info::section(link, "replication").await?.get("role") != "master" {
        if begun.elapsed() > FAILOVER_TIME {
            return Err(Error::NoVotes);
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Ok(())
}
