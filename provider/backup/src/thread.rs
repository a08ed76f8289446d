//! Runs the parsers and the compression, which block, beside the runtime.

use std::io::{self, Read};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use tokio::runtime::Handle;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tokio_util::sync::CancellationToken;

use crate::Error;

/// `work` reads `input`, which ends early if this future is dropped. It gets a thread of its own,
/// since all shards must be read at once and the runtime's pool has a limit.
pub async fn reading<T: Send + 'static>(
    input: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    work: impl FnOnce(&mut dyn Read) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (stop, runtime) = (CancellationToken::new(), Handle::current());
    let input = Box::pin(input.take_until(stop.clone().cancelled_owned()));
    let _stop_on_drop = stop.drop_guard();
    let (done, outcome) = tokio::sync::oneshot::channel();
    let spawned = std::thread::Builder::new().spawn(move || {
        let _context = runtime.enter();
        let _ = done.send(work(&mut SyncIoBridge::new(StreamReader::new(input))));
    });
    spawned.map_err(|_| Error::Stopped)?;
    outcome.await.map_err(|_| Error::Stopped)?
}
