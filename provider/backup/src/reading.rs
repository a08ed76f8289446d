//! Reads a stored file from start to end, in constant memory.

use std::io::{self, Read};

use bytes::Bytes;
use futures::Stream;
use rediskube_model::backup::{Contents, Scheme, Url};
use rediskube_model::digest::hex;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use crate::rdb::{self, Header};
use crate::store::Object;
use crate::{Error, Store, thread};

/// Each is a request of its own, so that no request stays open while the servers are slow.
const RANGE_BYTES: u64 = 2 << 20;
/// A disk answers at once, and each of the many threads that read it would hold on to a range.
const LOCAL_RANGE_BYTES: u64 = 128 << 10;
/// Enough for a block of zstd.
const START_BYTES: u64 = 256 << 10;
const MISMATCH: &str = "is damaged: its checksum is not the one in the manifest";

pub type Parsed = Result<(Header, Contents), rdb::Error>;

/// Gives `parse` the file, decompressed if its name says so. With `sha256` it checks that too.
pub async fn parse(
    store: &Store,
    file: &Object,
    sha256: Option<String>,
    parse: impl FnOnce(&mut dyn Read) -> Parsed + Send + 'static,
) -> Result<(Header, Contents), Error> {
    let url = file.url.clone();
    thread::reading(ranges(store.clone(), file.clone()), move |input| {
        let mut hash = sha256.as_ref().map(|_| Sha256::new());
        let hashing = Watched::new(input, |bytes: &[u8]| {
            hash.iter_mut().for_each(|it| it.update(bytes));
            Ok(())
        });
        let parsed = (decompressed(&url, hashing).map_err(rdb::Error::Io))
            .and_then(|mut it| parse(&mut it))
            .map_err(|error| failure(&url, error))?;
        match hash.map(|it| hex(&it.finalize())) == sha256 {
            true => Ok(parsed),
            false => Err(Error::unreadable(&url, MISMATCH)),
        }
    })
    .await
}

pub async fn header(store: &Store, file: &Object) -> Result<Header, Error> {
    let start = store.read(file, 0, START_BYTES).await?;
    (decompressed(&file.url, &start[..]).map_err(rdb::Error::Io))
        .and_then(rdb::header)
        .map_err(|error| failure(&file.url, error))
}

fn decompressed<'a>(url: &Url, input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match url.name().ends_with(".zst") {
        true => Box::new(zstd::Decoder::new(input)?),
        false => Box::new(input),
    })
}

fn failure(url: &Url, error: rdb::Error) -> Error {
    match error {
        rdb::Error::Io(error) => error.downcast::<Error>().unwrap_or_else(|error| {
            Error::unreadable(
                url,
                format!("is cut off or damaged, and cannot be decompressed: {error}"),
            )
        }),
        other => Error::unreadable(url, other),
    }
}

/// The next range is fetched while one is being read.
fn ranges(store: Store, file: Object) -> impl Stream<Item = io::Result<Bytes>> {
    let (sender, mut receiver) = mpsc::channel(1);
    let length = match file.url.scheme {
        Scheme::File => LOCAL_RANGE_BYTES,
        _ => RANGE_BYTES,
    };
    tokio::spawn(async move {
        for start in (0..file.bytes).step_by(length as usize) {
            let Ok(room) = sender.reserve().await else {
                return;
            };
            let range = store.read(&file, start, length).await;
            let has_failed = range.is_err();
            room.send(range.map_err(io::Error::other));
            if has_failed {
                return;
            }
        }
    });
    futures::stream::poll_fn(move |cx| receiver.poll_recv(cx))
}

/// Shows a function each byte that is read.
pub struct Watched<R, F> {
    input: R,
    watch: F,
}

impl<R, F> Watched<R, F> {
    pub fn new(input: R, watch: F) -> Self {
        Self { input, watch }
    }
}

impl<R: Read, F: FnMut(&[u8]) -> io::Result<()>> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        (self.watch)(&buffer[..count])?;
        Ok(count)
    }
}
