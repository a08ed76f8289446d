//! Expands LZF a part at a time, which the crates for it cannot.

use std::io::Read;

use super::Error;
use super::input::Input;

/// How far back a reference can reach.
pub const WINDOW_BYTES: usize = 8 << 10;
/// Three bytes refer to at most 264.
const MAX_GROWTH: u64 = 88;
const BROKEN: &str = "a compressed string does not expand to its length";

pub fn is_possible(stored: u64, length: u64) -> bool {
    (stored.div_ceil(2).max(1)..=stored.saturating_mul(MAX_GROWTH)).contains(&length)
}

pub struct Lzf {
    unread: u64,
    written: u64,
    length: u64,
}

impl Lzf {
    pub fn new(stored: u64, length: u64) -> Self {
        Self {
            unread: stored,
            written: 0,
            length,
        }
    }

    pub fn is_done(&self) -> bool {
        self.unread == 0
    }

    /// Appends to `out` until it has `enough` bytes or the string ends. Between calls, `out` must
    /// keep its last `WINDOW_BYTES`.
    pub fn expand(
        &mut self,
        input: &mut Input<impl Read>,
        out: &mut Vec<u8>,
        enough: usize,
    ) -> Result<(), Error> {
        while !self.is_done() && out.len() < enough {
            let control = input.byte()?;
            let (size, low) = (usize::from(control >> 5), usize::from(control & 0x1f));
            if size == 0 {
                self.count(input, low + 2, low + 1)?;
                input.append(low as u64 + 1, out)?;
                continue;
            }
            let (read, mut count) = match size {
                7 => (3, size + 2 + usize::from(input.byte()?)),
                _ => (2, size + 2),
            };
            let distance = (low << 8) + usize::from(input.byte()?) + 1;
            if distance as u64 > self.written {
                return Err(input.damaged(BROKEN));
            }
            self.count(input, read, count)?;
            // A reference may reach into its own output, which then repeats.
            let from = out.len() - distance;
            while count > 0 {
                let step = count.min(out.len() - from);
                out.extend_from_within(from..from + step);
                count -= step;
            }
        }
        match self.is_done() && self.written < self.length {
            true => Err(input.damaged(BROKEN)),
            false => Ok(()),
        }
    }

    fn count(
        &mut self,
        input: &Input<impl Read>,
        read: usize,
        written: usize,
    ) -> Result<(), Error> {
        self.written += written as u64;
        if read as u64 > self.unread || self.written > self.length {
            return Err(input.damaged(BROKEN));
        }
        self.unread -= read as u64;
        Ok(())
    }
}
