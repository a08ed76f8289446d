//! Reads an RDB file as it streams by, and turns its keys into the commands that make them again.
//!
//! Memory does not grow with the file or with a value, but only with the largest part that cannot
//! be split: see [`MAX_WHOLE_BYTES`].

mod error;
mod file;
mod float;
#[cfg(test)]
mod fuzz;
mod header;
mod input;
mod kind;
mod lzf;
mod memory;
mod packed;
mod payload;
mod pieces;
#[cfg(test)]
mod samples;
mod stream;
mod string;
#[cfg(test)]
mod tests;
mod value;
mod words;

use std::io::{self, Read};

use rediskube_model::backup::{Contents, Format};

pub use error::Error;
pub use header::Header;
use input::Input;

/// A value that takes more memory than this is sent in pieces.
pub const SPLIT_BYTES: usize = 1 << 20;
/// A command that carries a piece ends with the element that takes it past this.
pub const PIECE_BYTES: usize = 256 << 10;
/// The limit of what cannot be split: a key's name, one element or packed node of a collection, the
/// groups of one stream, a module's value, and a key with a module's metadata. It is also what a
/// server takes as one argument by default.
pub const MAX_WHOLE_BYTES: usize = 512 << 20;
/// A stream's groups follow its entries in the file, but must be sent first. Past this many bytes
/// the entries wait in a temporary file that has no name.
pub const STREAM_MEMORY_BYTES: usize = 8 << 20;
/// The newest formats of which every type is known.
pub const NEWEST_OF_REDIS: Format = Format(14);
pub const NEWEST_OF_VALKEY: Format = Format(80);

#[derive(Clone, Copy)]
struct Limits {
    split: usize,
    piece: usize,
    whole: usize,
}

const LIMITS: Limits = Limits {
    split: SPLIT_BYTES,
    piece: PIECE_BYTES,
    whole: MAX_WHOLE_BYTES,
};

pub trait Sink {
    fn library(&mut self, code: &[u8]) -> io::Result<()>;
    /// False skips the key cheaply.
    fn key(&mut self, database: u32, name: &[u8], slot: u16) -> io::Result<bool>;
    /// Belongs to the last key. Each gets exactly one reply, and sending all of a key's commands
    /// again gives the same value.
    fn command(&mut self, words: &[&[u8]]) -> io::Result<()>;
}

/// Reads only the start of a file, of any format. The input may end anywhere after the version.
pub fn header(input: impl Read) -> Result<Header, Error> {
    let mut input = Input::new(input, 0);
    let mut header = Header::of_magic(&mut input)?;
    match header.read_fields(&mut input) {
        Ok(()) | Err(Error::CutOff { .. }) => Ok(header),
        Err(error) => Err(error),
    }
}

/// Checks a whole file's structure and checksum, without looking into any value.
pub fn survey(input: impl Read) -> Result<(Header, Contents), Error> {
    replay(input, &mut SkipAll)
}

/// Checks what [`survey`] does. The checksum comes last, so the sink may have been given damaged
/// values by the time this fails.
pub fn replay(input: impl Read, sink: &mut impl Sink) -> Result<(Header, Contents), Error> {
    file::read(input, sink, LIMITS)
}

/// As [`replay`], with every value sent in pieces. That decodes it, and so finds much of the damage
/// in a file that has no checksum.
pub fn decode(input: impl Read, sink: &mut impl Sink) -> Result<(Header, Contents), Error> {
    file::read(input, sink, Limits { split: 1, ..LIMITS })
}

struct SkipAll;

impl Sink for SkipAll {
    fn library(&mut self, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn key(&mut self, _: u32, _: &[u8], _: u16) -> io::Result<bool> {
        Ok(false)
    }

    fn command(&mut self, _: &[&[u8]]) -> io::Result<()> {
        Ok(())
    }
}
