//! Writes a backup: each shard's snapshot as it streams in, and the manifest last.

use std::io::{self, Read, Write};
use std::sync::Arc;

use bytes::Bytes;
use futures::Stream;
use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use rediskube_model::backup::{Contents, Format, Url};
use tokio::sync::Mutex;
use zstd::stream::raw::CParameter;

use crate::parts::{Buffers, Parts, Upload};
use crate::reading::Watched;
use crate::{Backup, Error, Manifest, Store, manifest, rdb, thread};

/// The servers have already compressed the longer strings.
const LEVEL: i32 = 1;
/// A small table stays in the processor's cache, and what the servers have left has few repeats.
const HASH_LOG: u32 = 11;
const HEADER_BYTES: u64 = 9;

/// A backup that is not yet listed.
pub struct Draft {
    store: Store,
    url: Url,
    uploads: Vec<Upload>,
    buffers: Arc<Buffers>,
}

/// One shard's file.
pub struct Stored {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
    pub format: Format,
    /// The error is why this release could not restore it. The file is whole all the same.
    pub contents: Result<Contents, String>,
}

impl Draft {
    /// Finds out whether the storage takes the files, before any server has to do anything.
    pub async fn begin(store: &Store, cluster_folder: &Url, files: usize) -> Result<Self, Error> {
        let url = cluster_folder.join(&new_id());
        let uploads = (0..files).map(|index| {
            let url = url.join(&file_name(index));
            async move { Ok::<_, Error>(Arc::new(Mutex::new(store.begin_upload(&url).await?))) }
        });
        Ok(Self {
            uploads: try_join_all(uploads).await?,
            store: store.clone(),
            url,
            buffers: Arc::new(Buffers::for_files(files)),
        })
    }

    /// Checks, compresses and stores one snapshot. `data_bytes` is the memory that its data takes.
    pub async fn store(
        &self,
        index: usize,
        snapshot: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
        data_bytes: u64,
    ) -> Result<Stored, Error> {
        let name = file_name(index);
        let upload = self.uploads.get(index).ok_or(Error::Stopped)?.clone();
        let (store, url) = (self.store.clone(), self.url.join(&name));
        let parts = Parts::new(store, url, upload, self.buffers.clone(), data_bytes);
        thread::reading(snapshot, move |input| compress(input, parts, name)).await
    }

    pub async fn finish(&self, manifest: Manifest) -> Result<Backup, Error> {
        let url = self.url.clone();
        (self
            .store
            .write(&url.join(manifest::NAME), manifest.to_json()))
        .await?;
        Ok(Backup { url, manifest })
    }

    /// Removes what has been written, as far as the storage lets it.
    pub async fn discard(self) {
        let store = &self.store;
        // A manifest may have arrived although its answer did not.
        if store.delete(&self.url.join(manifest::NAME)).await.is_err()
            && !matches!(store.find(&self.url.join(manifest::NAME)).await, Ok(None))
        {
            return;
        }
        let removals = self.uploads.iter().enumerate().map(|(index, upload)| {
            let url = self.url.join(&file_name(index));
            async move {
                tokio::join!(
                    async { upload.lock().await.abort().await },
                    store.delete(&url)
                )
            }
        });
        join_all(removals).await;
        Store::delete_empty_folder(&self.url).await;
    }
}

/// It sorts by time, and no two backups get the same.
fn new_id() -> String {
    let time = Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    format!("{time}-{:08x}", rand::random::<u32>())
}

pub(crate) fn is_id(name: &str) -> bool {
    let shape = "00000000T000000.000Z-00000000";
    let fits = |(have, want): (u8, u8)| have == want || (want == b'0' && have.is_ascii_hexdigit());
    name.len() == shape.len() && name.bytes().zip(shape.bytes()).all(fits)
}

fn file_name(index: usize) -> String {
    format!("shard-{index}.rdb.zst")
}

fn compress(input: &mut dyn Read, parts: Parts, name: String) -> Result<Stored, Error> {
    let url = parts.url.clone();
    let failed = |cause: String| Error::SnapshotFailed {
        url: url.clone(),
        cause,
    };
    let broke = |error: io::Error| match error.downcast::<Error>() {
        Ok(of_storage) => of_storage,
        Err(error) => failed(format!("broke off: {error}")),
    };
    let mut encoder = zstd::Encoder::new(parts, LEVEL).map_err(broke)?;
    (encoder.set_parameter(CParameter::HashLog(HASH_LOG))).map_err(broke)?;
    let mut copying = Watched::new(input, |bytes: &[u8]| encoder.write_all(bytes));
    let mut header = Vec::new();
    ((&mut copying).take(HEADER_BYTES).read_to_end(&mut header)).map_err(broke)?;
    let (format, contents) = match rdb::survey(header.as_slice().chain(&mut copying)) {
        Ok((header, contents)) => (header.format, Ok(contents)),
        Err(rdb::Error::Io(error)) => return Err(broke(error)),
        // A server that is newer than this release must still be backed up.
        Err(error) if error.is_unsupported() => {
            io::copy(&mut copying, &mut io::sink()).map_err(broke)?;
            let header = rdb::header(header.as_slice()).map_err(|it| failed(it.to_string()))?;
            (header.format, Err(error.to_string()))
        }
        Err(error) => return Err(failed(error.to_string())),
    };
    let (bytes, sha256) = encoder.finish().map_err(broke)?.complete()?;
    Ok(Stored {
        name,
        bytes,
        sha256,
        format,
        contents,
    })
}
