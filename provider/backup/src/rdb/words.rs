//! The arguments of a command that is being put together, in one buffer.

use std::fmt;
use std::io::{self, Read, Write};

use super::input::Input;
use super::packed::Entry;
use super::string::Head;
use super::{Error, Sink};

/// What a server spends on an argument besides its bytes.
const WORD_BYTES: usize = 32;

#[derive(Default)]
pub struct Words {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Words {
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + self.count() * WORD_BYTES
    }

    pub fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |it| self.ends[it]);
        &self.bytes[start..self.ends[index]]
    }

    pub fn read(
        &mut self,
        input: &mut Input<impl Read>,
        head: Head,
        limit: usize,
    ) -> Result<(), Error> {
        input.body(head, &mut self.bytes, limit)?;
        self.ends.push(self.bytes.len());
        Ok(())
    }

    pub fn print(&mut self, value: impl fmt::Display) {
        // Writing to a vector cannot fail.
        let _ = write!(self.bytes, "{value}");
        self.ends.push(self.bytes.len());
    }

    pub fn push(&mut self, entry: Entry) {
        match entry {
            Entry::Integer(number) => self.print(number),
            Entry::Bytes(bytes) => {
                self.bytes.extend_from_slice(bytes);
                self.ends.push(self.bytes.len());
            }
        }
    }

    /// Swaps the last two.
    pub fn swap(&mut self) {
        let (first, second) = (
            self.get(self.count() - 2).len(),
            self.get(self.count() - 1).len(),
        );
        let (start, index) = (self.bytes.len() - first - second, self.count() - 2);
        self.bytes[start..].rotate_left(first);
        self.ends[index] = start + second;
    }

    pub fn send(&self, sink: &mut impl Sink, command: &str, key: &[u8]) -> io::Result<()> {
        let mut words = Vec::with_capacity(self.count() + 2);
        words.extend([command.as_bytes(), key]);
        words.extend((0..self.count()).map(|index| self.get(index)));
        sink.command(&words)
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }
}
