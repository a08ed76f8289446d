//! Commands that are sent together, already in the protocol's form.

use std::io::Write;

use rediskube_model::names::quoted;

use crate::link::{list, text};

#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    /// Where each command starts.
    starts: Vec<usize>,
    /// Unknown at first, since batches of several files share a connection.
    database: Option<u32>,
    /// A file, and how many of its keys need nothing more once this batch has been carried out.
    pub place: Option<(usize, u64)>,
    /// The keys whose first piece is in this batch, each with its database.
    pub split_keys: Vec<(u32, Vec<u8>)>,
}

impl Batch {
    pub fn select(&mut self, database: u32) {
        if self.database.replace(database) != Some(database) {
            self.push(&[b"SELECT", database.to_string().as_bytes()]);
        }
    }

    pub fn push(&mut self, words: &[&[u8]]) {
        self.starts.push(self.bytes.len());
        // Writing to memory cannot fail.
        let _ = write!(self.bytes, "*{}\r\n", words.len());
        for word in words {
            let _ = write!(self.bytes, "${}\r\n", word.len());
            self.bytes.extend_from_slice(word);
            self.bytes.extend_from_slice(b"\r\n");
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn commands(&self) -> usize {
        self.starts.len()
    }

    /// A command's name and first argument, which is never a value.
    pub(super) fn describe(&self, index: usize) -> String {
        let start = self.starts.get(index).map(|at| &self.bytes[*at..]);
        let words = start.and_then(|it| redis::parse_redis_value(it).ok());
        match list(&words.unwrap_or_default()) {
            [name, first, ..] => format!("{} {}", text(name), quoted(&text(first))),
            _ => "a command".into(),
        }
    }
}
