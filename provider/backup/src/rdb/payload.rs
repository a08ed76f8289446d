//! Sends a value as RESTORE takes it: its type, its bytes from the file, and a trailer.

use std::io::{self, Write};

use crc_fast::CrcAlgorithm;
use rediskube_model::backup::Format;

use super::Sink;

/// What a payload may have besides the value's bytes.
pub const FRAME_BYTES: usize = 11;

/// What a file says of a key before its type.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    /// In milliseconds since 1970, and above 0.
    pub expiry: Option<i64>,
    /// An option of RESTORE, which takes only one of them, and its value.
    pub usage: Option<(&'static str, i64)>,
}

pub fn restore(
    sink: &mut impl Sink,
    name: &[u8],
    payload: &mut Vec<u8>,
    format: Format,
    attributes: Attributes,
) -> io::Result<()> {
    payload.extend((format.0 as u16).to_le_bytes());
    let checksum = crc_fast::checksum(CrcAlgorithm::Crc64Redis, payload);
    payload.extend(checksum.to_le_bytes());

    let (mut expiry, mut usage) = ([0; 20], [0; 20]);
    let mut words: [&[u8]; 8] = [
        b"RESTORE", name, b"0", payload, b"REPLACE", b"ABSTTL", b"", b"",
    ];
    if let Some(at) = attributes.expiry {
        words[2] = decimal(at, &mut expiry)?;
    }
    let Some((option, value)) = attributes.usage else {
        return sink.command(&words[..6]);
    };
    (words[6], words[7]) = (option.as_bytes(), decimal(value, &mut usage)?);
    sink.command(&words)
}

fn decimal(number: i64, buffer: &mut [u8; 20]) -> io::Result<&[u8]> {
    let mut rest = &mut buffer[..];
    write!(rest, "{number}")?;
    let unused = rest.len();
    Ok(&buffer[..buffer.len() - unused])
}
