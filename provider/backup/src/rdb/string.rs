//! Lengths and strings, of which nearly all of a file is made.

use std::io::{Read, Write};

use super::Error;
use super::input::Input;
use super::lzf::{self, Lzf};

const LENGTH_OF_32_BITS: u8 = 0x80;
const LENGTH_OF_64_BITS: u8 = 0x81;
const INTEGER_OF_8_BITS: u8 = 0xc0;
const INTEGER_OF_16_BITS: u8 = 0xc1;
const INTEGER_OF_32_BITS: u8 = 0xc2;
const COMPRESSED: u8 = 0xc3;

/// What precedes a string's bytes.
#[derive(Clone, Copy)]
pub enum Head {
    /// No bytes follow.
    Integer(i32),
    Plain(u64),
    Compressed {
        stored: u64,
        length: u64,
    },
}

impl Head {
    pub fn length(self) -> u64 {
        match self {
            Self::Integer(number) => {
                let digits = number.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
                u64::from(digits) + u64::from(number < 0)
            }
            Self::Plain(length) | Self::Compressed { length, .. } => length,
        }
    }

    pub fn stored(self) -> u64 {
        match self {
            Self::Integer(_) => 0,
            Self::Plain(stored) | Self::Compressed { stored, .. } => stored,
        }
    }

    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Integer(number) => {
                out.push(INTEGER_OF_32_BITS);
                out.extend(number.to_le_bytes());
            }
            Self::Plain(length) => write_length(out, length),
            Self::Compressed { stored, length } => {
                out.push(COMPRESSED);
                write_length(out, stored);
                write_length(out, length);
            }
        }
    }
}

impl<R: Read> Input<R> {
    #[inline]
    pub fn length(&mut self) -> Result<u64, Error> {
        let first = self.byte()?;
        self.length_from(first)
    }

    #[inline]
    fn length_from(&mut self, first: u8) -> Result<u64, Error> {
        Ok(match first {
            ..0x40 => first.into(),
            0x40..0x80 => u16::from_be_bytes([first & 0x3f, self.byte()?]).into(),
            LENGTH_OF_32_BITS => u32::from_be_bytes(self.array()?).into(),
            LENGTH_OF_64_BITS => u64::from_be_bytes(self.array()?),
            _ => return Err(self.damaged("a length has an unknown encoding")),
        })
    }

    /// Since 1970.
    pub fn milliseconds(&mut self) -> Result<i64, Error> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline]
    pub fn head(&mut self) -> Result<Head, Error> {
        Ok(match self.byte()? {
            INTEGER_OF_8_BITS => Head::Integer(i8::from_le_bytes(self.array()?).into()),
            INTEGER_OF_16_BITS => Head::Integer(i16::from_le_bytes(self.array()?).into()),
            INTEGER_OF_32_BITS => Head::Integer(i32::from_le_bytes(self.array()?)),
            COMPRESSED => {
                let (stored, length) = (self.length()?, self.length()?);
                if !lzf::is_possible(stored, length) {
                    return Err(self.damaged("a compressed string has impossible lengths"));
                }
                Head::Compressed { stored, length }
            }
            first => Head::Plain(self.length_from(first)?),
        })
    }

    #[inline]
    pub fn skip_string(&mut self) -> Result<Head, Error> {
        let head = self.head()?;
        self.skip(head.stored())?;
        Ok(head)
    }

    /// Appends a string of at most `limit` bytes to `out`.
    #[inline]
    pub fn string(&mut self, out: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
        let head = self.head()?;
        self.body(head, out, limit)
    }

    /// The same, after its head.
    #[inline]
    pub fn body(&mut self, head: Head, out: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
        if head.length() > limit as u64 {
            // A length that the file does not back is damage.
            self.skip(head.stored())?;
            return Err(Error::too_large());
        }
        match head {
            Head::Integer(number) => Ok(write!(out, "{number}")?),
            Head::Plain(length) => self.append(length, out),
            Head::Compressed { stored, length } => {
                Lzf::new(stored, length).expand(self, out, usize::MAX)
            }
        }
    }

    /// Gives a string of any length to `each`, in pieces of about `size` bytes.
    pub fn body_in_pieces(
        &mut self,
        head: Head,
        size: usize,
        mut each: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut piece = Vec::new();
        match head {
            Head::Integer(number) => each(number.to_string().as_bytes())?,
            Head::Plain(mut left) => {
                while left > 0 {
                    piece.clear();
                    self.append(left.min(size as u64), &mut piece)?;
                    left -= piece.len() as u64;
                    each(&piece)?;
                }
            }
            Head::Compressed { stored, length } => {
                let mut lzf = Lzf::new(stored, length);
                while !lzf.is_done() {
                    piece.drain(..piece.len().saturating_sub(lzf::WINDOW_BYTES));
                    let kept = piece.len();
                    lzf.expand(self, &mut piece, kept + size)?;
                    each(&piece[kept..])?;
                }
            }
        }
        Ok(())
    }
}

pub fn write_length(out: &mut Vec<u8>, length: u64) {
    if length < 0x40 {
        out.push(length as u8);
    } else {
        out.push(LENGTH_OF_64_BITS);
        out.extend(length.to_be_bytes());
    }
}
