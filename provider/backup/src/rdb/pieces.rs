//! Builds a large string or collection with many small commands.

use std::fmt;
use std::io::Read;

use super::input::Input;
use super::kind::{Collection, Kind};
use super::packed::{Cause, Entries, Packing};
use super::string::Head;
use super::value::Visitor;
use super::words::Words;
use super::{Error, Limits, Sink, float};

pub struct Pieces<'a, S> {
    sink: &'a mut S,
    name: &'a [u8],
    kind: Kind,
    limits: Limits,
    words: Words,
    /// Of the fields in `words`, each with its index there.
    expiries: Vec<(i64, usize)>,
}

impl<'a, S: Sink> Pieces<'a, S> {
    pub fn new(sink: &'a mut S, name: &'a [u8], kind: Kind, limits: Limits) -> Self {
        Self {
            sink,
            name,
            kind,
            limits,
            words: Words::default(),
            expiries: Vec::new(),
        }
    }

    fn unpack_element(&mut self, entries: &mut Entries) -> Result<(), Cause> {
        self.words.push(entries.entry()?);
        if let Some(Collection::SortedSet | Collection::Hash) = self.kind.collection() {
            self.words.push(entries.entry()?);
        }
        if let Kind::PackedExpiringHash { .. } = self.kind
            && let at @ 1.. = entries.integer()?
        {
            self.expiry(at);
        }
        Ok(())
    }

    fn send(&mut self) -> Result<(), Error> {
        if self.words.count() == 0 {
            return Ok(());
        }
        let command = match self.kind.collection() {
            Some(Collection::List) => "RPUSH",
            Some(Collection::Set) => "SADD",
            Some(Collection::SortedSet) => "ZADD",
            Some(Collection::Hash) => "HSET",
            // Nothing else has elements.
            None => "ARMSET",
        };
        self.words.send(self.sink, command, self.name)?;
        self.expiries.sort_unstable();
        for fields in self.expiries.chunk_by(|a, b| a.0 == b.0) {
            let (at, count) = (fields[0].0.to_string(), fields.len().to_string());
            let (at, count) = (at.as_bytes(), count.as_bytes());
            let mut words: Vec<&[u8]> = vec![b"HPEXPIREAT", self.name, at, b"FIELDS", count];
            words.extend(fields.iter().map(|(_, index)| self.words.get(*index)));
            self.sink.command(&words)?;
        }
        self.expiries.clear();
        self.words.clear();
        Ok(())
    }
}

impl<S: Sink> Visitor for Pieces<'_, S> {
    fn string(&mut self, input: &mut Input<impl Read>, head: Head) -> Result<(), Error> {
        let Some(last) = head.length().checked_sub(1) else {
            return Ok(self.sink.command(&[b"SET", self.name, b""])?);
        };
        let mut set = |offset: u64, bytes: &[u8]| {
            let offset = offset.to_string();
            self.sink
                .command(&[b"SETRANGE", self.name, offset.as_bytes(), bytes])
        };
        let mut offset = 0;
        input.body_in_pieces(head, self.limits.piece, |piece| {
            if offset == 0 {
                // The server then allocates once and exactly, and fills the string with zeros.
                set(last, &[0])?;
            }
            if piece.iter().any(|it| *it != 0) {
                set(offset, piece)?;
            }
            offset += piece.len() as u64;
            Ok(())
        })
    }

    fn word(&mut self, input: &mut Input<impl Read>, head: Head) -> Result<(), Error> {
        self.words.read(input, head, self.limits.whole)
    }

    fn packed(
        &mut self,
        input: &mut Input<impl Read>,
        head: Head,
        packing: Packing,
    ) -> Result<(), Error> {
        let mut bytes = Vec::new();
        input.body(head, &mut bytes, self.limits.whole)?;
        let damaged = |cause| input.damaged(cause);
        let mut entries = Entries::new(packing, &bytes).map_err(damaged)?;
        while !entries.is_empty() {
            self.unpack_element(&mut entries).map_err(damaged)?;
            self.end_element()?;
        }
        Ok(())
    }

    fn number(&mut self, number: impl fmt::Display) {
        self.words.print(number);
    }

    fn float(&mut self, number: f64) {
        self.words.print(float::text(number));
    }

    fn expiry(&mut self, milliseconds: i64) {
        self.expiries
            .push((milliseconds.max(1), self.words.count() - 2));
    }

    fn end_element(&mut self) -> Result<(), Error> {
        if self.kind.collection() == Some(Collection::SortedSet) {
            // A file has the score second, and ZADD has it first.
            self.words.swap();
        }
        match self.words.size() < self.limits.piece {
            true => Ok(()),
            false => self.send(),
        }
    }

    fn end(&mut self, cursor: Option<u64>) -> Result<(), Error> {
        self.send()?;
        if let Some(index) = cursor.map(|it| it.to_string()) {
            self.sink
                .command(&[b"ARSEEK", self.name, index.as_bytes()])?;
        }
        Ok(())
    }
}
