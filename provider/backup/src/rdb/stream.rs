//! Reads streams, and builds a large one.
//!
//! No command makes a pending entry whose message is gone, or sets a consumer's times. So a large
//! stream starts as a RESTORE of all but its entries, and XADD adds those.

use std::fmt;
use std::io::{self, Read, Seek, Write};

use rediskube_model::backup::Format;
use tempfile::SpooledTempFile;

use super::input::Input;
use super::packed::{BROKEN, Cause, Entries, Entry, Packing};
use super::payload::{self, Attributes, FRAME_BYTES};
use super::string::{Head, write_length};
use super::value::Visitor;
use super::words::Words;
use super::{Error, Limits, STREAM_MEMORY_BYTES, Sink};

const ID_BYTES: u64 = 16;
const TIME_BYTES: u64 = 8;
const IS_DELETED: i64 = 1;
const HAS_THE_NODES_FIELDS: i64 = 2;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Id(u64, u64);

impl Id {
    fn read(input: &mut Input<impl Read>) -> Result<Self, Error> {
        Ok(Self(input.length()?, input.length()?))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

/// What stands between a stream's entries and its groups.
#[derive(Default)]
struct Counters {
    length: u64,
    last: Id,
    max_deleted: Id,
    added: u64,
}

impl Counters {
    fn read(input: &mut Input<impl Read>, version: u8) -> Result<Self, Error> {
        let mut counters = Self {
            length: input.length()?,
            last: Id::read(input)?,
            ..Self::default()
        };
        if version >= 2 {
            let _first = Id::read(input)?;
            counters.max_deleted = Id::read(input)?;
            counters.added = input.length()?;
        }
        Ok(counters)
    }

    /// Writes no node, and counters that let any entry be added.
    fn write_emptied(&self, out: &mut Vec<u8>, version: u8) {
        out.extend([0; 4]);
        if version >= 2 {
            out.extend([0; 4]);
            write_length(out, self.added);
        }
    }
}

/// Skips all that follows a stream's entries.
pub fn skip_state(input: &mut Input<impl Read>, version: u8) -> Result<(), Error> {
    Counters::read(input, version)?;
    skip_groups(input, version, None)
}

/// `positions` gets each group's name and last delivered id, up to a limit.
fn skip_groups(
    input: &mut Input<impl Read>,
    version: u8,
    mut positions: Option<(&mut Words, usize)>,
) -> Result<(), Error> {
    for _ in 0..input.length()? {
        if let Some((words, limit)) = &mut positions {
            let name = input.head()?;
            words.read(input, name, *limit)?;
            words.print(Id::read(input)?);
            if words.size() > *limit {
                return Err(Error::too_large());
            }
        } else {
            input.skip_string()?;
            Id::read(input)?;
        }
        if version >= 2 {
            let _entries_read = input.length()?;
        }
        for _pending in 0..input.length()? {
            input.skip(ID_BYTES + TIME_BYTES)?;
            let _deliveries = input.length()?;
        }
        for _consumer in 0..input.length()? {
            input.skip_string()?;
            input.skip(TIME_BYTES * if version >= 3 { 2 } else { 1 })?;
            skip_ids(input)?;
        }
        if version >= 5 {
            // Those that XNACK has released.
            skip_ids(input)?;
        }
    }
    if version >= 4 {
        skip_idempotency(input)?;
    }
    Ok(())
}

fn skip_ids(input: &mut Input<impl Read>) -> Result<(), Error> {
    let count = input.length()?;
    input.skip(count.saturating_mul(ID_BYTES))
}

fn skip_idempotency(input: &mut Input<impl Read>) -> Result<(), Error> {
    let (_duration, _max_size) = (input.length()?, input.length()?);
    for _producer in 0..input.length()? {
        input.skip_string()?;
        for _message in 0..input.length()? {
            input.skip_string()?;
            Id::read(input)?;
        }
    }
    let (_added, _duplicates) = (input.length()?, input.length()?);
    Ok(())
}

pub struct LargeStream<'a, S> {
    sink: &'a mut S,
    name: &'a [u8],
    code: u8,
    format: Format,
    limits: Limits,
    /// The nodes, still compressed.
    waiting: SpooledTempFile,
}

impl<'a, S: Sink> LargeStream<'a, S> {
    pub fn new(sink: &'a mut S, name: &'a [u8], code: u8, format: Format, limits: Limits) -> Self {
        Self {
            sink,
            name,
            code,
            format,
            limits,
            waiting: SpooledTempFile::new(STREAM_MEMORY_BYTES),
        }
    }

    /// Returns their number.
    fn send_entries(&mut self, offset: u64) -> Result<u64, Error> {
        self.waiting.rewind().map_err(of_temporary_file)?;
        let mut input = Input::new(&mut self.waiting, 0);
        let damaged = |cause| Error::Damaged { offset, cause };
        let (mut words, mut sent) = (Words::default(), 0);
        while input.peek()?.is_some() {
            let (mut id, mut listpack) = (Vec::new(), Vec::new());
            for string in [&mut id, &mut listpack] {
                input
                    .string(string, self.limits.whole)
                    .map_err(|error| match error {
                        Error::Damaged { cause, .. } => damaged(cause),
                        error => error,
                    })?;
            }
            let mut node = Node::new(&id, &listpack).map_err(damaged)?;
            while !node.entries.is_empty() {
                if node.next_is_live(&mut words).map_err(damaged)? {
                    words.send(self.sink, "XADD", self.name)?;
                    sent += 1;
                }
            }
        }
        Ok(sent)
    }
}

impl<S: Sink> Visitor for LargeStream<'_, S> {
    fn word(&mut self, input: &mut Input<impl Read>, head: Head) -> Result<(), Error> {
        if head.length() > self.limits.whole as u64 {
            return Err(Error::too_large());
        }
        let mut string = Vec::new();
        head.write(&mut string);
        input.append(head.stored(), &mut string)?;
        Ok(self.waiting.write_all(&string).map_err(of_temporary_file)?)
    }

    fn stream_state(&mut self, input: &mut Input<impl Read>, version: u8) -> Result<(), Error> {
        let name = self.name;
        let counters = Counters::read(input, version)?;
        let mut positions = Words::default();
        let mut emptied = vec![self.code];
        counters.write_emptied(&mut emptied, version);
        input.record(&mut emptied, self.limits.whole - FRAME_BYTES, |input| {
            let wanted = (version == 1).then_some((&mut positions, self.limits.whole));
            skip_groups(input, version, wanted)
        })?;
        payload::restore(
            self.sink,
            name,
            &mut emptied,
            self.format,
            Attributes::default(),
        )?;
        drop(emptied);

        let length = self.send_entries(input.offset())?;
        if length != counters.length {
            return Err(input.damaged("a stream's length is not the number of its entries"));
        }

        let mut words = Words::default();
        words.print(counters.last);
        if version >= 2 {
            words.print("ENTRIESADDED");
            words.print(counters.added.max(length));
            words.print("MAXDELETEDID");
            words.print(counters.max_deleted.min(counters.last));
        }
        words.send(self.sink, "XSETID", name)?;
        // The first layout does not say how many entries a group has read, and a later server has
        // just concluded from the empty stream that it is none. This makes it count again.
        for index in (0..positions.count()).step_by(2) {
            let (group, id) = (positions.get(index), positions.get(index + 1));
            self.sink.command(&[b"XGROUP", b"SETID", name, group, id])?;
        }
        Ok(())
    }
}

fn of_temporary_file(error: io::Error) -> io::Error {
    let text = format!("cannot keep a large stream in a temporary file: {error}");
    io::Error::new(error.kind(), text)
}

struct Node<'a> {
    /// The entries' ids are relative to it.
    base: Id,
    fields: Vec<Entry<'a>>,
    entries: Entries<'a>,
}

impl<'a> Node<'a> {
    fn new(id: &[u8], listpack: &'a [u8]) -> Result<Self, Cause> {
        let id = u128::from_be_bytes(id.try_into().map_err(|_| BROKEN)?);
        let mut entries = Entries::new(Packing::Listpack, listpack)?;
        let (_live, _deleted) = (entries.integer()?, entries.integer()?);
        let fields = (0..entries.integer()?).map(|_| entries.entry());
        let fields = fields.collect::<Result<_, _>>()?;
        let _end_of_fields = entries.integer()?;
        Ok(Self {
            base: Id((id >> 64) as u64, id as u64),
            fields,
            entries,
        })
    }

    /// Replaces `words` with the next entry's id, fields and values.
    fn next_is_live(&mut self, words: &mut Words) -> Result<bool, Cause> {
        let entries = &mut self.entries;
        let flags = entries.integer()?;
        words.clear();
        words.print(Id(
            self.base.0.wrapping_add_signed(entries.integer()?),
            self.base.1.wrapping_add_signed(entries.integer()?),
        ));
        if flags & HAS_THE_NODES_FIELDS == 0 {
            for _ in 0..entries.integer()? {
                words.push(entries.entry()?);
                words.push(entries.entry()?);
            }
        } else {
            for field in &self.fields {
                let value = entries.entry()?;
                if flags & IS_DELETED == 0 {
                    words.push(*field);
                    words.push(value);
                }
            }
        }
        let _entries_to_go_back = entries.integer()?;
        Ok(flags & IS_DELETED == 0)
    }
}
