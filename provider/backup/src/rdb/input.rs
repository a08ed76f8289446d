//! Buffers the file, sums it, and can keep a copy of what is read in order to send it or reread it.

use std::io::{ErrorKind, Read};
use std::mem;

use crc_fast::{CrcAlgorithm, Digest};

use super::Error;

const BUFFER_BYTES: usize = 64 << 10;

pub struct Input<R> {
    source: R,
    buffer: Vec<u8>,
    /// The offset in the file of the buffer's start.
    start: u64,
    at: usize,
    end: usize,
    /// The checksum covers the buffer up to here.
    summed: usize,
    checksum: Digest,
    recording: Option<Recording>,
}

struct Recording {
    bytes: Vec<u8>,
    /// What was read of the buffer from here on is not in `bytes` yet.
    from: usize,
    limit: usize,
}

impl<R: Read> Input<R> {
    pub fn new(source: R, offset: u64) -> Self {
        Self {
            source,
            buffer: vec![0; BUFFER_BYTES],
            start: offset,
            at: 0,
            end: 0,
            summed: 0,
            checksum: Digest::new(CrcAlgorithm::Crc64Redis),
            recording: None,
        }
    }

    pub fn offset(&self) -> u64 {
        self.start + self.at as u64
    }

    pub fn damaged(&self, cause: &'static str) -> Error {
        let offset = self.offset();
        Error::Damaged { offset, cause }
    }

    /// The next byte, unless the file ends here.
    pub fn peek(&mut self) -> Result<Option<u8>, Error> {
        if self.at == self.end {
            self.refill()?;
        }
        Ok(self.buffer[self.at..self.end].first().copied())
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Error> {
        if self.at == self.end {
            self.demand()?;
        }
        self.at += 1;
        Ok(self.buffer[self.at - 1])
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        if let Some(array) = self.buffer[self.at..self.end].first_chunk() {
            self.at += N;
            return Ok(*array);
        }
        let mut array = [0; N];
        for byte in &mut array {
            *byte = self.byte()?;
        }
        Ok(array)
    }

    #[inline]
    pub fn skip(&mut self, count: u64) -> Result<(), Error> {
        if count > (self.end - self.at) as u64 {
            self.check_room(count)?;
        }
        self.take(count, |_| ())
    }

    /// `out` grows only as the bytes arrive.
    #[inline]
    pub fn append(&mut self, count: u64, out: &mut Vec<u8>) -> Result<(), Error> {
        self.take(count, |bytes| out.extend_from_slice(bytes))
    }

    /// Of all that was read.
    pub fn checksum(&mut self) -> u64 {
        self.sum();
        self.checksum.finalize()
    }

    /// Adds all that `read` reads to `out`, even if it fails. It fails with `TooLarge` as soon as it
    /// is clear that `out` would grow past `limit`.
    pub fn record<T>(
        &mut self,
        out: &mut Vec<u8>,
        limit: usize,
        read: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (bytes, from) = (mem::take(out), self.at);
        self.recording = Some(Recording { bytes, from, limit });
        let result = read(self).and_then(|it| self.check_room(0).map(|()| it));
        if let Some(Recording { bytes, from, .. }) = self.recording.take() {
            *out = bytes;
            out.extend_from_slice(&self.buffer[from..self.at]);
        }
        result
    }

    /// Goes back over `bytes`, which must be the last that were read.
    pub fn unread(&mut self, bytes: &[u8]) {
        if bytes.len() <= self.at {
            self.at -= bytes.len();
            return;
        }
        self.sum();
        let added = bytes.len() - self.at;
        self.buffer.splice(..0, bytes[..added].iter().copied());
        self.start -= added as u64;
        self.summed += added;
        self.end += added;
        self.at = 0;
    }

    #[inline]
    fn take(&mut self, mut count: u64, mut each: impl FnMut(&[u8])) -> Result<(), Error> {
        loop {
            let step = count.min((self.end - self.at) as u64) as usize;
            each(&self.buffer[self.at..self.at + step]);
            self.at += step;
            count -= step as u64;
            if count == 0 {
                return Ok(());
            }
            self.demand()?;
        }
    }

    fn check_room(&self, count: u64) -> Result<(), Error> {
        let Some(Recording { bytes, from, limit }) = &self.recording else {
            return Ok(());
        };
        let recorded = (bytes.len() + self.at - from) as u64;
        match recorded.saturating_add(count) > *limit as u64 {
            true => Err(Error::too_large()),
            false => Ok(()),
        }
    }

    fn sum(&mut self) {
        if self.summed < self.at {
            self.checksum.update(&self.buffer[self.summed..self.at]);
            self.summed = self.at;
        }
    }

    #[cold]
    fn demand(&mut self) -> Result<(), Error> {
        self.refill()?;
        match self.end {
            0 => Err(Error::CutOff { bytes: self.start }),
            _ => Ok(()),
        }
    }

    /// Replaces a buffer that is used up. It is left empty at the end of the file.
    fn refill(&mut self) -> Result<(), Error> {
        self.check_room(0)?;
        self.sum();
        if let Some(Recording { bytes, from, .. }) = &mut self.recording {
            bytes.extend_from_slice(&self.buffer[mem::take(from)..self.end]);
        }
        self.start += self.end as u64;
        (self.at, self.end, self.summed) = (0, 0, 0);
        self.buffer.truncate(BUFFER_BYTES);
        self.end = loop {
            match self.source.read(&mut self.buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        Ok(())
    }
}
