//! The two steps of a restore: to load the files, and to remove the bookmarks.

use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use rediskube_backup::Archive;
use rediskube_model::backup::Offer;
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_reconcile::restore::{Holder, Room, holders};
use rediskube_redis::load::{self, Bookmark, Load};
use rediskube_redis::{self as redis};
use tokio::sync::mpsc;

use super::router::{Route, Router, Routes};
use super::{Access, CallError, Executor};

const CLIENT_NAME: &str = "rediskube-restore";

/// An archive that has been read through.
pub struct Verified {
    pub archive: Archive,
    pub offer: Offer,
}

impl Verified {
    /// Asks the servers whether they can take it. It changes nothing.
    pub async fn check(
        &self,
        record: &Record,
        observed: &Observed,
        access: &Access,
        holders: &[Holder],
    ) -> Result<Vec<Room>, CallError> {
        let rooms = holders.iter().map(|holder| async move {
            let primary = holder.primary;
            let server = observed
                .server(primary)
                .ok_or(CallError::NotServing(primary))?;
            let modules = load::modules(&access.links.of(primary)?).await?;
            let room = Room::running(record, holder, server, modules.into_keys().collect());
            room.check(&self.offer)
                .map_err(|cause| CallError::unfit(&self.offer, cause))?;
            Ok(room)
        });
        try_join_all(rooms).await
    }
}

pub(super) async fn load(executor: &Executor<'_>) -> Result<(), CallError> {
    let Executor {
        cluster,
        record,
        observed,
        access,
        ..
    } = *executor;
    let (verified, restoring) =
        (executor.verified.zip(record.restoring.as_ref())).ok_or(CallError::NothingToRestore)?;
    let (archive, holders) = (&verified.archive, &shards(executor)?);
    let rooms = verified.check(record, observed, access, holders).await?;
    let identity = format!("{} {}", restoring.id, archive.fingerprint());
    let bookmarks = Vec::from_iter(holders.iter().map(|it| Bookmark::new(&identity, &it.slots)));
    let opened = holders
        .iter()
        .zip(&bookmarks)
        .map(|(holder, bookmark)| async move {
            let peer = executor.peer(holder.primary)?;
            let raw = (access.logins).open_raw(cluster, record.spec(), holder.primary, CLIENT_NAME);
            let raw = raw.await?;
            let places = bookmark
                .open(&peer.link, peer.server, restoring.replaces)
                .await?;
            Ok::<_, CallError>((raw, places))
        });
    let (mut routes, mut loads) = (Vec::new(), Vec::new());
    let shards = holders.iter().zip(&bookmarks).zip(&rooms);
    for (((holder, bookmark), room), (raw, places)) in shards.zip(try_join_all(opened).await?) {
        let (batches, received) = mpsc::channel(1);
        routes.push(Route {
            slots: holder.slots.clone(),
            places,
            batches,
        });
        let load = Load {
            primary: access.links.of(holder.primary)?,
            bookmark,
            replicas: holder.replicas.len(),
            may_evict: room.may_evict,
        };
        loads.push(async move { Ok::<_, CallError>(load.run(raw, received).await?) });
    }
    let routes = Routes {
        shards: routes,
        lanes: archive.lanes(),
    };
    tokio::try_join!(biased; try_join_all(loads), read(executor, archive, routes))?;
    save_snapshots(executor, holders).await
}

/// Without an append-only file, a crash would bring back a snapshot from the middle of the restore.
async fn save_snapshots(executor: &Executor<'_>, holders: &[Holder]) -> Result<(), CallError> {
    let spec = executor.record.spec();
    let members = holders
        .iter()
        .flat_map(|it| it.replicas.iter().chain([&it.primary]));
    let members = Vec::from_iter(members.filter(|_| spec.is_persistent() && !spec.appends()));
    let saves = members.into_iter().map(|member| async move {
        Ok(redis::rewrite_files(&executor.access.links.of(*member)?, false).await?)
    });
    try_join_all(saves).await.map(drop)
}

/// The loads end when this has dropped `routes`.
async fn read(executor: &Executor<'_>, archive: &Archive, routes: Routes) -> Result<(), CallError> {
    let routes = &Arc::new(routes);
    let due = (archive.files.iter().enumerate()).filter(|(index, _)| routes.lack(*index));
    let replays = Vec::from_iter(due.map(|(index, file)| async move {
        (executor.report)(&format!("restore {}", file.url()));
        let router = Router::new(routes.clone(), index, &file.slots);
        archive.replay(file, router, Router::finish).await
    }));
    let replays = futures::stream::iter(replays).buffer_unordered(routes.lanes);
    Ok(replays.try_collect().await?)
}

pub(super) async fn end(executor: &Executor<'_>) -> Result<(), CallError> {
    let holders = shards(executor)?;
    let removals = holders.iter().map(|holder| async move {
        let primary = executor.access.links.of(holder.primary)?;
        Ok::<_, CallError>(
            Bookmark::remove_all(&primary, &holder.slots, holder.replicas.len()).await?,
        )
    });
    try_join_all(removals).await?;
    save_snapshots(executor, &holders).await
}

fn shards(executor: &Executor<'_>) -> Result<Vec<Holder>, CallError> {
    holders(executor.record, executor.observed).map_err(|_| CallError::PrimaryIsNotServing)
}
