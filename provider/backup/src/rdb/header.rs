//! The start of a file, which every format has kept the same.

use std::io::Read;

use rediskube_model::backup::Format;

use super::Error;
use super::input::Input;

pub const AUXILIARY_FIELD: u8 = 250;
/// Nothing that is read here is longer.
const MAX_FIELD_BYTES: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub format: Format,
    /// Such as "Redis 7.2.11" or "Valkey 9.1.0".
    pub server: Option<String>,
    /// In seconds since 1970.
    pub created: Option<i64>,
    pub used_memory: Option<u64>,
    /// Known only once the file has been read to its end.
    pub has_checksum: bool,
}

impl Header {
    pub(super) fn of_magic(input: &mut Input<impl Read>) -> Result<Self, Error> {
        let mut magic = Vec::new();
        let read = input.append(9, &mut magic);
        let starts_as = |name: &[u8]| magic.iter().zip(name).all(|(a, b)| a == b);
        let (is_redis, is_valkey) = (starts_as(b"REDIS"), starts_as(b"VALKEY"));
        if !is_redis && !is_valkey {
            return Err(Error::NotRdb);
        }
        read?;
        let digits = &magic[if is_valkey { 6 } else { 5 }..];
        let number = digits.iter().try_fold(0, |number, digit| {
            Some(number * 10 + char::from(*digit).to_digit(10)?)
        });
        let format = number.filter(|it| *it > 0).map(Format);
        let format = format.filter(|it| it.is_valkeys() == is_valkey);
        Ok(Self {
            format: format.ok_or(Error::NotRdb)?,
            ..Self::default()
        })
    }

    pub(super) fn read_fields(&mut self, input: &mut Input<impl Read>) -> Result<(), Error> {
        while input.peek()? == Some(AUXILIARY_FIELD) {
            input.byte()?;
            let (Some(name), Some(value)) = (word(input)?, word(input)?) else {
                continue;
            };
            match name.as_str() {
                "valkey-ver" => self.server = Some(format!("Valkey {value}")),
                "redis-ver" if self.server.is_none() => {
                    self.server = Some(format!("Redis {value}"))
                }
                "ctime" => self.created = value.parse().ok(),
                "used-mem" => self.used_memory = value.parse().ok(),
                _ => {}
            }
        }
        Ok(())
    }
}

/// A string, if it is short and safe to print.
fn word(input: &mut Input<impl Read>) -> Result<Option<String>, Error> {
    let head = input.head()?;
    if head.length() > MAX_FIELD_BYTES as u64 {
        input.skip(head.stored())?;
        return Ok(None);
    }
    let mut bytes = Vec::new();
    input.body(head, &mut bytes, MAX_FIELD_BYTES)?;
    let text = String::from_utf8(bytes).ok();
    Ok(text.filter(|it| it.bytes().all(|it| it.is_ascii_graphic())))
}
