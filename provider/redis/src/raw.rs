//! A connection that carries bulk data, for which a `Link` would hold too much in memory.

use std::fmt::Display;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, ReadBuf, ReadHalf,
    WriteHalf, copy, sink, split,
};
use tokio::time::timeout;

use crate::link::{LinkError, Login, QUICK, Stream, Tls, broken, command, over, silent};

const MAX_LINE_BYTES: u64 = 64 << 10;

pub struct Raw {
    pub(crate) replies: Replies,
    pub(crate) requests: Requests,
}

pub(crate) struct Replies {
    pub stream: BufReader<Drained<ReadHalf<Box<dyn Stream>>>>,
    line: Vec<u8>,
}

pub(crate) struct Requests(WriteHalf<Box<dyn Stream>>);

impl Raw {
    /// `dial` is as for `Link::open`.
    pub async fn open<S: Stream, F: Future<Output = Option<String>>>(
        dial: impl Future<Output = Result<(S, F), impl Display>>,
        tls: Tls<'_>,
        login: &Login<'_>,
        name: &str,
    ) -> Result<Self, LinkError> {
        over(dial, tls, |stream| async move {
            let (reader, writer) = split(stream);
            let mut raw = Self {
                replies: Replies {
                    stream: BufReader::new(Drained(reader)),
                    line: Vec::new(),
                },
                requests: Requests(writer),
            };
            raw.run(&["AUTH", login.user, login.password.expose()])
                .await?;
            raw.run(&["CLIENT", "SETNAME", name]).await?;
            Ok(raw)
        })
        .await
    }

    /// For a command whose reply matters only if it is a refusal.
    pub(crate) async fn run(&mut self, words: &[&str]) -> Result<(), LinkError> {
        within(QUICK, async {
            self.requests
                .send(&command(words).get_packed_command())
                .await?;
            self.replies.skip().await.map(drop)
        })
        .await
    }
}

impl Requests {
    pub async fn send(&mut self, bytes: &[u8]) -> Result<(), LinkError> {
        self.0.write_all(bytes).await.map_err(broken)?;
        self.0.flush().await.map_err(broken)
    }
}

impl Replies {
    /// Without its end. A refusal is an error.
    pub async fn line(&mut self) -> Result<&[u8], LinkError> {
        self.line.clear();
        let mut limited = (&mut self.stream).take(MAX_LINE_BYTES);
        (limited.read_until(b'\n', &mut self.line).await).map_err(broken)?;
        match (self.line.ends_with(b"\n"), self.line.trim_ascii_end()) {
            (false, _) => Err(broken("the server has closed it")),
            (true, [b'-', refusal @ ..]) => {
                let refusal = String::from_utf8_lossy(refusal);
                // An unknown command is answered with its arguments.
                let cause = refusal.split(", with args").next().unwrap_or_default();
                Err(LinkError::Refused(cause.to_owned()))
            }
            (true, line) => Ok(line),
        }
    }

    /// Reads one reply, and gives it if it is a number.
    pub async fn skip(&mut self) -> Result<Option<u64>, LinkError> {
        let mut left: u64 = 1;
        let mut last = None;
        while left > 0 {
            left -= 1;
            let line = self.line().await?;
            let (kind, rest) = line.split_first().unwrap_or((&0, &[]));
            last = str::from_utf8(rest)
                .ok()
                .and_then(|it| it.parse::<u64>().ok());
            match (*kind, last) {
                (b'*', Some(count)) => left = left.saturating_add(count),
                (b'$', Some(length)) => {
                    let mut text = (&mut self.stream).take(length.saturating_add(2));
                    copy(&mut text, &mut sink()).await.map_err(broken)?;
                }
                (b'+' | b':' | b'*' | b'$', _) => {}
                _ => return Err(broken("the answer is not of the Redis protocol")),
            }
        }
        Ok(last)
    }
}

/// Gives what has arrived before it gives an error. In Redis 8 a fork writes a snapshot straight to
/// the TLS session, so the alert with which the server then closes it cannot be decrypted, and
/// rustls reports that ahead of the data before it.
pub(crate) struct Drained<R>(R);

impl<R: AsyncRead + Unpin> AsyncRead for Drained<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Err(error) = ready!(Pin::new(&mut self.0).poll_read(cx, buffer)) else {
            return Poll::Ready(Ok(()));
        };
        let before = buffer.filled().len();
        let _ = Pin::new(&mut self.0).poll_read(cx, buffer);
        Poll::Ready((buffer.filled().len() > before).then_some(()).ok_or(error))
    }
}

pub(crate) async fn within<T, E: From<LinkError>>(
    deadline: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    timeout(deadline, work)
        .await
        .map_err(|_| silent(deadline))?
}
