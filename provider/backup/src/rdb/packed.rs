//! The encodings that pack many elements into one string.

/// Why a packed string cannot be read.
pub type Cause = &'static str;

pub const BROKEN: Cause = "a packed value is malformed";
const END: u8 = 0xff;
/// In a ziplist or a zipmap, four more bytes hold the length.
const LONG_LENGTH: u8 = 0xfe;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Zipmap,
    Ziplist,
    Intset,
    Listpack,
}

impl Packing {
    /// The length of one that has no element.
    pub fn empty_bytes(self) -> u64 {
        match self {
            Self::Zipmap => 2,
            Self::Ziplist => 11,
            Self::Intset => 8,
            Self::Listpack => 7,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

pub struct Entries<'a> {
    packing: Packing,
    /// Without the header and the end mark.
    rest: &'a [u8],
    /// Of an intset's integers.
    width: usize,
    is_at_value: bool,
}

impl<'a> Entries<'a> {
    pub fn new(packing: Packing, bytes: &'a [u8]) -> Result<Self, Cause> {
        let mut entries = Self {
            packing,
            rest: bytes,
            width: 0,
            is_at_value: false,
        };
        let is_sound = match packing {
            Packing::Intset => {
                let (width, count) = (entries.unsigned(4)?, entries.unsigned(4)?);
                entries.width = width;
                matches!(width, 2 | 4 | 8) && count.checked_mul(width) == Some(entries.rest.len())
            }
            Packing::Zipmap => entries.take(1).is_ok(),
            Packing::Ziplist => entries.unsigned(4)? == bytes.len() && entries.take(6).is_ok(),
            Packing::Listpack => entries.unsigned(4)? == bytes.len() && entries.take(2).is_ok(),
        };
        if packing != Packing::Intset {
            entries.rest = entries.rest.strip_suffix(&[END]).ok_or(BROKEN)?;
        }
        is_sound.then_some(entries).ok_or(BROKEN)
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn entry(&mut self) -> Result<Entry<'a>, Cause> {
        match self.packing {
            Packing::Zipmap => self.of_zipmap(),
            Packing::Ziplist => self.of_ziplist(),
            Packing::Intset => self.signed(self.width),
            Packing::Listpack => self.of_listpack(),
        }
    }

    pub fn integer(&mut self) -> Result<i64, Cause> {
        match self.entry()? {
            Entry::Integer(number) => Ok(number),
            Entry::Bytes(_) => Err(BROKEN),
        }
    }

    fn of_zipmap(&mut self) -> Result<Entry<'a>, Cause> {
        let length = self.short_or_long_length()?;
        let unused = if self.is_at_value { self.byte()? } else { 0 };
        self.is_at_value = !self.is_at_value;
        let bytes = self.take(length)?;
        self.take(unused.into())?;
        Ok(Entry::Bytes(bytes))
    }

    fn of_ziplist(&mut self) -> Result<Entry<'a>, Cause> {
        let _of_previous = self.short_or_long_length()?;
        let first = self.byte()?;
        let length = match first {
            ..0x40 => first.into(),
            0x40..0x80 => usize::from(first & 0x3f) << 8 | self.unsigned(1)?,
            0x80..0xc0 => (self.unsigned(4)? as u32).swap_bytes() as usize,
            0xc0 => return self.signed(2),
            0xd0 => return self.signed(4),
            0xe0 => return self.signed(8),
            0xf0 => return self.signed(3),
            0xf1..=0xfd => return Ok(Entry::Integer((first - 0xf1).into())),
            0xfe => return self.signed(1),
            _ => return Err(BROKEN),
        };
        self.take(length).map(Entry::Bytes)
    }

    fn of_listpack(&mut self) -> Result<Entry<'a>, Cause> {
        let before = self.rest.len();
        let first = self.byte()?;
        let entry = match first {
            ..0x80 => Entry::Integer(first.into()),
            0x80..0xc0 => Entry::Bytes(self.take((first & 0x3f).into())?),
            0xc0..0xe0 => {
                let thirteen_bits = i16::from_be_bytes([first, self.byte()?]) << 3 >> 3;
                Entry::Integer(thirteen_bits.into())
            }
            0xe0..0xf0 => {
                let length = usize::from(first & 0x0f) << 8 | self.unsigned(1)?;
                Entry::Bytes(self.take(length)?)
            }
            0xf0 => {
                let length = self.unsigned(4)?;
                Entry::Bytes(self.take(length)?)
            }
            0xf1 => self.signed(2)?,
            0xf2 => self.signed(3)?,
            0xf3 => self.signed(4)?,
            0xf4 => self.signed(8)?,
            _ => return Err(BROKEN),
        };
        self.skip_back_length(before - self.rest.len())?;
        Ok(entry)
    }

    /// An entry ends with its own length, seven bits to a byte. Some servers spend a leading zero on
    /// the largest length of each width.
    fn skip_back_length(&mut self, length: usize) -> Result<(), Cause> {
        let is_padded = self.rest.first() == Some(&0);
        let width = length.ilog2() as usize / 7 + 1;
        self.take(width + usize::from(is_padded)).map(drop)
    }

    fn short_or_long_length(&mut self) -> Result<usize, Cause> {
        match self.byte()? {
            END => Err(BROKEN),
            LONG_LENGTH => self.unsigned(4),
            length => Ok(length.into()),
        }
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], Cause> {
        self.rest.split_off(..count).ok_or(BROKEN)
    }

    fn byte(&mut self) -> Result<u8, Cause> {
        self.rest.split_off_first().copied().ok_or(BROKEN)
    }

    fn unsigned(&mut self, width: usize) -> Result<usize, Cause> {
        let bytes = self.take(width)?.iter().rev();
        Ok(bytes.fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    fn signed(&mut self, width: usize) -> Result<Entry<'a>, Cause> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.take(width)?);
        Ok(Entry::Integer(
            i64::from_le_bytes(bytes) >> (64 - 8 * width),
        ))
    }
}
