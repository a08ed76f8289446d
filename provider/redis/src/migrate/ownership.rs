//! Gives the target the slots whose keys have all arrived.
//!
//! The target takes them without a vote. A replica of the source that was elected before it had heard
//! of that would win them back, and the target would delete their keys. So those replicas stand in
//! no election until they have heard.

use std::time::Duration;

use crate::Error;
use futures::future::try_join_all;

use super::{Move, NO_FAILOVER, all_within, set};
use crate::cluster::read_table;
use crate::inspect::Info;
use crate::link::{Link, command};

const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(10);

/// Where this fails, a replica's own script lets it stand again once it has heard from every primary.
pub(super) async fn give_slots(of: &Move<'_>) -> Result<(), Error> {
    for peer in [&of.source, &of.target] {
        let state = Info::parse(&peer.link.run(command(["CLUSTER", "INFO"])).await?);
        if state.get("cluster_state") != "ok" {
            return Err(Error::PrimaryIsCutOff);
        }
    }
    let rivals = || of.source_replicas.iter();
    try_join_all(rivals().map(|link| link.run(set(NO_FAILOVER, "yes")))).await?;
    of.target.take_slots(of.slots).await?;
    let owner = ["NODE", of.target.id()];
    of.source.set_slots(of.slots, &owner).await?;
    let informed = rivals().map(|link| release_once_informed(of, link));
    all_within(PATIENCE, informed, Error::SourceReplicaIsUnaware).await
}

async fn release_once_informed(of: &Move<'_>, replica: &Link) -> Result<(), Error> {
    loop {
        let table = read_table(replica).await?;
        let target = table.entry(of.target.id());
        if target.is_some_and(|target| of.slots.without(&target.slots).is_empty()) {
            replica.run(set(NO_FAILOVER, "no")).await?;
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
    }
}
