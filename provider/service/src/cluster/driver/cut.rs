//! Starts the snapshots of a backup, and streams them to the storage.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::jiff::Timestamp;
use rediskube_backup::{Draft, Manifest, Origin, ShardFile};
use rediskube_kubernetes::cluster::ClusterApi;
use rediskube_model::backup::Contents;
use rediskube_model::observed::{Observed, Server};
use rediskube_model::record::Record;
use rediskube_model::slots::Slots;
use rediskube_reconcile::backup::Source;
use rediskube_redis::{Snapshot, cut, load};

use super::{Access, CallError};

const CLIENT_NAME: &str = "rediskube-backup";

/// The servers have forked, and wait for their snapshots to be read.
pub struct Cut {
    time: Timestamp,
    pause: Duration,
    shards: Vec<(Snapshot, Described)>,
}

struct Described {
    server: Server,
    slots: Slots,
    modules: BTreeMap<String, String>,
}

impl Cut {
    /// `None`, with no client held up, while a source lags or cannot fork.
    pub async fn try_now(
        cluster: &ClusterApi,
        record: &Record,
        observed: &Observed,
        access: &Access,
        sources: &[Source],
    ) -> Result<Option<Self>, CallError> {
        let server = |member| observed.server(member).ok_or(CallError::NotServing(member));
        let shards = sources.iter().map(|it| {
            Ok(cut::Shard {
                primary: access.links.of(it.primary)?,
                primary_server: server(it.primary)?,
                source: access.links.of(it.member)?,
                source_server: server(it.member)?,
            })
        });
        let shards = shards.collect::<Result<Vec<_>, CallError>>()?;
        let prepared = sources
            .iter()
            .zip(&shards)
            .map(|(source, shard)| async move {
                let raw =
                    (access.logins).open_raw(cluster, record.spec(), source.member, CLIENT_NAME);
                let snapshot = Snapshot::prepare(raw.await?, shard.source_server).await?;
                let described = Described {
                    server: shard.source_server.clone(),
                    slots: source.slots.clone(),
                    modules: load::modules(&shard.source).await?,
                };
                Ok::<_, CallError>((snapshot, described))
            });
        let (mut snapshots, described): (Vec<_>, Vec<_>) =
            try_join_all(prepared).await?.into_iter().unzip();
        if !cut::are_ready(&shards).await? {
            return Ok(None);
        }
        let time = Timestamp::now();
        let pause = cut::cut(&shards, &mut snapshots, access.purpose.client_name()).await?;
        Ok(Some(Self {
            time,
            pause,
            shards: snapshots.into_iter().zip(described).collect(),
        }))
    }

    /// The text says why this release could not restore one of the files.
    pub async fn store_in(
        self,
        draft: &Draft,
        cluster: Origin,
    ) -> Result<(Manifest, Option<String>), CallError> {
        let stores =
            (self.shards.into_iter().enumerate()).map(|(index, (snapshot, shard))| async move {
                let stored =
                    draft.store(index, snapshot.into_file().await?, shard.server.data_bytes);
                Ok::<_, CallError>((stored.await?, shard))
            });
        let (mut files, mut contents, mut unreadable) = (Vec::new(), Contents::default(), None);
        for (
            stored,
            Described {
                server,
                slots,
                modules,
            },
        ) in try_join_all(stores).await?
        {
            let mut keys = server.keys;
            match stored.contents {
                Ok(mut found) => {
                    keys = found.key_count();
                    // The size was measured a moment before the cut.
                    if keys.abs_diff(server.keys) <= keys / 10 {
                        found.scale_memory_to(server.data_bytes);
                    }
                    contents.merge(found);
                }
                Err(cause) => unreadable = Some(format!("{} {cause}", stored.name)),
            }
            files.push(ShardFile {
                name: stored.name,
                bytes: stored.bytes,
                sha256: stored.sha256,
                keys,
                slots,
                rdb_version: stored.format,
                server: server.full_version,
                modules,
            });
        }
        let manifest = Manifest {
            cluster,
            created: self.time,
            release: env!("CARGO_PKG_VERSION").into(),
            pause_ms: self.pause.as_millis() as u64,
            is_restorable: unreadable.is_none(),
            files,
            contents,
        };
        Ok((manifest, unreadable))
    }
}
