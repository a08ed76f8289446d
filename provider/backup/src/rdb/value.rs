//! Goes through a value of any type, estimates its size, and shows its parts to a visitor.

use std::fmt;
use std::io::Read;

use super::input::Input;
use super::kind::{Element, Kind};
use super::memory::{self, Overheads, allocation};
use super::packed::Packing;
use super::string::Head;
use super::{Error, stream};

/// Each method that is given the input must read what it is told of. By default it skips that.
pub trait Visitor {
    /// The whole of a value that is a string.
    fn string(&mut self, input: &mut Input<impl Read>, head: Head) -> Result<(), Error> {
        input.skip(head.stored())
    }

    /// An element, half of a field, or half of a stream's node.
    fn word(&mut self, input: &mut Input<impl Read>, head: Head) -> Result<(), Error> {
        input.skip(head.stored())
    }

    fn packed(
        &mut self,
        input: &mut Input<impl Read>,
        head: Head,
        _: Packing,
    ) -> Result<(), Error> {
        input.skip(head.stored())
    }

    /// All that follows a stream's nodes.
    fn stream_state(&mut self, input: &mut Input<impl Read>, version: u8) -> Result<(), Error> {
        stream::skip_state(input, version)
    }

    /// A word that the file holds in binary.
    fn number(&mut self, _: impl fmt::Display) {}

    /// An element of an array.
    fn float(&mut self, _: f64) {}

    /// Of the field that is not ended yet.
    fn expiry(&mut self, _milliseconds: i64) {}

    fn end_element(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// An array's cursor is the index at which ARINSERT goes on.
    fn end(&mut self, _cursor: Option<u64>) -> Result<(), Error> {
        Ok(())
    }
}

pub struct Skip;

impl Visitor for Skip {}

#[derive(Default)]
pub struct Size {
    pub memory: u64,
    /// The largest part that would have to be sent whole.
    pub largest_part: u64,
    /// Old servers could save a collection with no element. RESTORE refuses one.
    pub is_empty: bool,
    pub module: Option<u64>,
}

pub fn read(
    input: &mut Input<impl Read>,
    kind: Kind,
    overheads: Overheads,
    visitor: &mut impl Visitor,
) -> Result<Size, Error> {
    let mut walk = Walk {
        input,
        visitor,
        size: Size::default(),
    };
    let mut cursor = None;
    match kind {
        Kind::String => walk.string()?,
        Kind::Counted(element) => walk.counted(element, overheads)?,
        Kind::Packed(_, packing) => walk.size.is_empty = walk.packed_is_empty(packing)?,
        Kind::PackedExpiringHash { has_earliest } => {
            walk.input.skip(if has_earliest { 8 } else { 0 })?;
            walk.add(2 * memory::FIELD_EXPIRY_BYTES);
            walk.size.is_empty = walk.packed_is_empty(Packing::Listpack)?;
        }
        Kind::Quicklist(packing) => walk.quicklist(packing)?,
        Kind::Stream(version) => walk.stream(version)?,
        Kind::Array => cursor = walk.array()?,
        Kind::Module => {
            walk.size.module = Some(walk.input.length()?);
            walk.size.memory = module_data(walk.input)?;
        }
    }
    walk.visitor.end(cursor)?;
    Ok(walk.size)
}

/// Skips what a module has saved, and returns its size with no compression.
pub fn module_data(input: &mut Input<impl Read>) -> Result<u64, Error> {
    const END: u64 = 0;
    const SIGNED: u64 = 1;
    const UNSIGNED: u64 = 2;
    const FLOAT: u64 = 3;
    const DOUBLE: u64 = 4;
    const STRING: u64 = 5;
    let mut bytes = 0u64;
    loop {
        bytes = bytes.saturating_add(match input.length()? {
            END => return Ok(bytes),
            SIGNED | UNSIGNED => input.length().map(|_| 8)?,
            FLOAT => input.skip(4).map(|()| 4)?,
            DOUBLE => input.skip(8).map(|()| 8)?,
            STRING => allocation(input.skip_string()?.length()),
            _ => return Err(input.damaged("a module's data has an unknown tag")),
        });
    }
}

struct Walk<'a, R, V> {
    input: &'a mut Input<R>,
    visitor: &'a mut V,
    size: Size,
}

impl<R: Read, V: Visitor> Walk<'_, R, V> {
    fn string(&mut self) -> Result<(), Error> {
        let head = self.input.head()?;
        if !matches!(head, Head::Integer(_)) {
            self.add(allocation(head.length()));
        }
        self.visitor.string(self.input, head)
    }

    fn counted(&mut self, element: Element, overheads: Overheads) -> Result<(), Error> {
        let earliest = match element {
            Element::DelayAndField => self.input.milliseconds()?,
            _ => 1,
        };
        let count = self.input.length()?;
        for _ in 0..count {
            let mut expiry = None;
            if matches!(element, Element::ExpiryAndField | Element::DelayAndField) {
                let delay = self.input.length()?.checked_sub(1);
                expiry = delay.map(|it| earliest.saturating_add_unsigned(it));
            }
            self.word()?;
            match element {
                Element::Item | Element::Member => {}
                Element::MemberAndTextScore | Element::MemberAndScore => self.score(element)?,
                Element::Field | Element::ExpiryAndField | Element::DelayAndField => self.word()?,
                Element::FieldAndExpiry => {
                    self.word()?;
                    expiry = Some(self.input.milliseconds()?).filter(|it| *it != -1);
                }
            }
            if let Some(at) = expiry {
                self.visitor.expiry(at);
                self.add(memory::FIELD_EXPIRY_BYTES);
            }
            self.visitor.end_element()?;
        }
        self.add(memory::TABLE_BYTES);
        self.add(count.saturating_mul(overheads.of_element(element.collection())));
        self.size.is_empty = count == 0;
        Ok(())
    }

    fn score(&mut self, element: Element) -> Result<(), Error> {
        let score = match element {
            Element::MemberAndScore => f64::from_le_bytes(self.input.array()?),
            _ => self.text_score()?,
        };
        if score.is_nan() {
            return Err(self.input.damaged("a score is not a number"));
        }
        // This form is the shortest that reads back as the same number.
        self.visitor.number(format_args!("{score:?}"));
        Ok(())
    }

    fn text_score(&mut self) -> Result<f64, Error> {
        let mut text = [0; 252];
        let text = match self.input.byte()? {
            253 => return Ok(f64::NAN),
            254 => return Ok(f64::INFINITY),
            255 => return Ok(f64::NEG_INFINITY),
            length => &mut text[..length.into()],
        };
        for byte in &mut *text {
            *byte = self.input.byte()?;
        }
        Ok(String::from_utf8_lossy(text).parse().unwrap_or(f64::NAN))
    }

    fn quicklist(&mut self, packing: Packing) -> Result<(), Error> {
        const ONE_ELEMENT: u64 = 1;
        const PACKED: u64 = 2;
        self.size.is_empty = true;
        for _ in 0..self.input.length()? {
            let node = match packing {
                Packing::Listpack => self.input.length()?,
                _ => PACKED,
            };
            match node {
                ONE_ELEMENT => {
                    self.word()?;
                    self.visitor.end_element()?;
                    self.size.is_empty = false;
                }
                PACKED => self.size.is_empty &= self.packed_is_empty(packing)?,
                _ => return Err(self.input.damaged("a list has an unknown kind of node")),
            }
            self.add(memory::LIST_NODE_BYTES);
        }
        Ok(())
    }

    fn stream(&mut self, version: u8) -> Result<(), Error> {
        for _ in 0..self.input.length()? {
            self.word()?;
            self.word()?;
        }
        let start = self.input.offset();
        self.visitor.stream_state(self.input, version)?;
        let state = self.input.offset() - start;
        self.size.largest_part = self.size.largest_part.max(state);
        // A pending entry is in two trees.
        self.add(state.saturating_mul(3));
        self.add(memory::STREAM_BYTES);
        Ok(())
    }

    fn array(&mut self) -> Result<Option<u64>, Error> {
        const STRING: u64 = 0;
        const INTEGER: u64 = 1;
        const FLOAT: u64 = 2;
        const SHORT_STRING: u64 = 3;
        let count = self.input.length()?;
        let cursor = match self.input.length()? {
            0 => None,
            1 => Some(self.input.length()?.wrapping_add(1)),
            _ => return Err(self.input.damaged("an array has a malformed cursor")),
        };
        for _ in 0..count {
            let index = self.input.length()?;
            self.visitor.number(index);
            match self.input.length()? {
                STRING | SHORT_STRING => self.word()?,
                INTEGER => self.visitor.number(i64::from_le_bytes(self.input.array()?)),
                FLOAT => self.visitor.float(f64::from_le_bytes(self.input.array()?)),
                _ => {
                    return Err(self
                        .input
                        .damaged("an array has an unknown kind of element"));
                }
            }
            self.add(memory::ARRAY_CELL_BYTES);
            self.visitor.end_element()?;
        }
        self.add(memory::TABLE_BYTES);
        self.size.is_empty = count == 0;
        Ok(cursor)
    }

    fn packed_is_empty(&mut self, packing: Packing) -> Result<bool, Error> {
        let head = self.part()?;
        self.visitor.packed(self.input, head, packing)?;
        Ok(head.length() == packing.empty_bytes())
    }

    fn word(&mut self) -> Result<(), Error> {
        let head = self.part()?;
        self.visitor.word(self.input, head)
    }

    fn part(&mut self) -> Result<Head, Error> {
        let head = self.input.head()?;
        let length = head.length();
        self.add(allocation(length));
        self.size.largest_part = self.size.largest_part.max(length);
        Ok(head)
    }

    fn add(&mut self, bytes: u64) {
        self.size.memory = self.size.memory.saturating_add(bytes);
    }
}
