//! A server's data as an RDB file, taken as a replica would take it.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::Stream;
use rediskube_model::cluster::Engine;
use rediskube_model::observed::Server;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::link::{LinkError, broken, command};
use crate::raw::{Raw, within};

/// A server sends nothing while it writes one large value to its buffer.
const SILENCE: Duration = Duration::from_secs(120);
const CHUNK_BYTES: usize = 128 << 10;

pub struct Snapshot(Raw);

/// A point in a primary's history of writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub history: String,
    pub offset: u64,
}

/// How the end of the file is known.
enum End {
    /// After so many more bytes.
    Length(u64),
    /// By these bytes, which are not part of it.
    Mark(Vec<u8>),
}

impl Snapshot {
    /// The server does no work for it yet.
    pub async fn prepare(mut raw: Raw, server: &Server) -> Result<Self, LinkError> {
        raw.run(&["REPLCONF", "capa", "eof"]).await?;
        raw.run(&["REPLCONF", "rdb-only", "1"]).await?;
        // Otherwise Valkey 9 writes an older format, and fails at the first value that does not fit it.
        if server.version.engine == Engine::Valkey {
            let version = server.full_version.split(' ').next_back();
            raw.run(&["REPLCONF", "version", version.unwrap_or_default()])
                .await?;
        }
        // A sentinel would remember us as a replica of the primary, but for a port that cannot exist.
        match raw.run(&["REPLCONF", "listening-port", "-1"]).await {
            Ok(()) | Err(LinkError::Refused(_)) => Ok(Self(raw)),
            Err(error) => Err(error),
        }
    }

    /// Returns once the server has fixed what the file will hold.
    pub(crate) async fn start(&mut self) -> Result<Position, LinkError> {
        let request = command(["PSYNC", "?", "-1"]).get_packed_command();
        self.0.requests.send(&request).await?;
        let answer = self.next_line().await?;
        let position = answer.strip_prefix("+FULLRESYNC ").and_then(|rest| {
            let (history, offset) = rest.split_once(' ')?;
            Some(Position {
                history: history.to_owned(),
                offset: offset.parse().ok()?,
            })
        });
        position.ok_or_else(|| broken("the server did not begin a full sync"))
    }

    /// It ends with an error unless the server has sent all of the file.
    pub async fn into_file(
        mut self,
    ) -> Result<impl Stream<Item = io::Result<Bytes>> + Send + 'static, LinkError> {
        let line = within(SILENCE, self.next_line()).await?;
        let end = match line.strip_prefix("$EOF:") {
            Some(mark) => Some(End::Mark(mark.into())),
            None => (line.strip_prefix('$').and_then(|it| it.parse().ok())).map(End::Length),
        };
        let end = end.ok_or_else(|| broken("the server did not send a file"))?;
        Ok(chunks(self.0.replies.stream, end))
    }

    /// A server that is not ready keeps the connection alive with empty lines.
    async fn next_line(&mut self) -> Result<String, LinkError> {
        loop {
            let line = self.0.replies.line().await?;
            if !line.is_empty() {
                return Ok(String::from_utf8_lossy(line).into_owned());
            }
        }
    }
}

fn chunks(input: impl AsyncRead + Unpin, end: End) -> impl Stream<Item = io::Result<Bytes>> {
    let start = Some((input, end, BytesMut::new()));
    futures::stream::try_unfold(start, |state| async move {
        let Some((mut input, mut end, mut buffer)) = state else {
            return Ok(None);
        };
        buffer.reserve(CHUNK_BYTES);
        if tokio::time::timeout(SILENCE, input.read_buf(&mut buffer)).await?? == 0 {
            let cause = "the server closed the connection. It may have stopped, its fork may have \
                         been killed for lack of memory, or the storage kept it waiting for longer \
                         than repl-timeout";
            return Err(io::Error::other(cause));
        }
        let (usable, has_ended) = match &mut end {
            End::Length(left) => {
                let usable = (*left).min(buffer.len() as u64);
                *left -= usable;
                (usable as usize, *left == 0)
            }
            End::Mark(mark) => (
                buffer.len().saturating_sub(mark.len()),
                buffer.ends_with(mark),
            ),
        };
        let chunk = buffer.split_to(usable).freeze();
        Ok(Some((chunk, (!has_ended).then_some((input, end, buffer)))))
    })
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;

    use super::*;

    async fn read(sent: &[u8], split: usize, end: End) -> io::Result<Vec<u8>> {
        let input = sent[..split].chain(&sent[split..]);
        Ok(chunks(input, end).try_collect::<Vec<_>>().await?.concat())
    }

    #[tokio::test]
    async fn the_file_ends_at_its_mark_or_length_wherever_the_reads_fall() {
        let (sent, mark) = (b"the file<mark>", || End::Mark(b"<mark>".into()));
        for split in 1..sent.len() {
            assert_eq!(read(sent, split, mark()).await.unwrap(), b"the file");
            assert_eq!(
                read(sent, split, End::Length(8)).await.unwrap(),
                b"the file"
            );
            assert!(read(&sent[..split], 1, mark()).await.is_err());
            assert!(read(&sent[..split], 1, End::Length(14)).await.is_err());
        }
    }
}
