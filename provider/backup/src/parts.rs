//! Cuts a file into parts of one size, and sends each while the next fills.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use object_store::MultipartUpload;
use rediskube_model::backup::Url;
use rediskube_model::digest::hex;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinError, JoinSet};

use crate::{Error, Store};

/// S3 takes no smaller part, and at most 10,000 of them.
const LEAST_PART_BYTES: u64 = 5 << 20;
const PLANNED_PARTS: u64 = 5000;
/// With more shards than this, they take turns.
const MOST_BUFFERS: usize = 8;

pub type Upload = Arc<tokio::sync::Mutex<Box<dyn MultipartUpload>>>;

/// The memory for the parts of all files. It is used again, since an allocator holds on to blocks
/// of this size in each thread.
pub struct Buffers {
    permits: Arc<Semaphore>,
    spare: Mutex<Vec<Vec<u8>>>,
}

struct Buffer {
    bytes: Vec<u8>,
    home: Arc<Buffers>,
}

impl Buffers {
    pub fn for_files(files: usize) -> Self {
        Self {
            permits: Arc::new(Semaphore::new((files + 2).min(MOST_BUFFERS))),
            spare: Mutex::default(),
        }
    }

    fn spare(&self) -> MutexGuard<'_, Vec<Vec<u8>>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_for_one(self: &Arc<Self>, length: usize) -> io::Result<(Buffer, OwnedSemaphorePermit)> {
        let permit = Handle::current().block_on(self.permits.clone().acquire_owned());
        let (mut bytes, home) = (self.spare().pop().unwrap_or_default(), self.clone());
        bytes.clear();
        bytes.reserve_exact(length);
        Ok((Buffer { bytes, home }, permit.map_err(io::Error::other)?))
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.home.spare().push(std::mem::take(&mut self.bytes));
    }
}

/// It blocks, so it is written to outside the runtime's own threads.
pub struct Parts {
    store: Store,
    pub url: Url,
    upload: Upload,
    part_bytes: usize,
    buffers: Arc<Buffers>,
    filling: Option<(Buffer, OwnedSemaphorePermit)>,
    sending: JoinSet<object_store::Result<()>>,
    hash: Sha256,
    bytes: u64,
}

impl Parts {
    /// `data_bytes` is a guess at the file's size.
    pub fn new(
        store: Store,
        url: Url,
        upload: Upload,
        buffers: Arc<Buffers>,
        data_bytes: u64,
    ) -> Self {
        Self {
            store,
            url,
            upload,
            part_bytes: (data_bytes / PLANNED_PARTS).max(LEAST_PART_BYTES) as usize,
            buffers,
            filling: None,
            sending: JoinSet::new(),
            hash: Sha256::new(),
            bytes: 0,
        }
    }

    /// Gives the file's size and checksum.
    pub fn complete(mut self) -> Result<(u64, String), Error> {
        self.send()?;
        Handle::current().block_on(async {
            while let Some(ended) = self.sending.join_next().await {
                self.check(ended)?;
            }
            let completed = self.upload.lock().await.complete().await;
            completed.map_err(self.store.failed("write", &self.url))
        })?;
        Ok((self.bytes, hex(&self.hash.finalize())))
    }

    fn send(&mut self) -> Result<(), Error> {
        if let Some((part, permit)) = self.filling.take() {
            let sent = self
                .upload
                .blocking_lock()
                .put_part(Bytes::from_owner(part).into());
            self.sending.spawn(async move {
                let _held = permit;
                sent.await
            });
        }
        while let Some(ended) = self.sending.try_join_next() {
            self.check(ended)?;
        }
        Ok(())
    }

    fn check(&self, ended: Result<object_store::Result<()>, JoinError>) -> Result<(), Error> {
        (ended.map_err(|_| Error::Stopped)?).map_err(self.store.failed("write", &self.url))
    }
}

impl Write for Parts {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (Buffer { bytes: part, .. }, _) = match &mut self.filling {
            Some(filling) => filling,
            empty => empty.insert(self.buffers.wait_for_one(self.part_bytes)?),
        };
        let taken = &bytes[..bytes.len().min(self.part_bytes - part.len())];
        part.extend_from_slice(taken);
        self.hash.update(taken);
        self.bytes += taken.len() as u64;
        if part.len() == self.part_bytes {
            self.send().map_err(io::Error::other)?;
        }
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
