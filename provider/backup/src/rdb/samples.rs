//! Hand-built values of every type, and a sink that notes what it is given.

use std::io::{self, Read};

use rediskube_model::backup::Contents;

use super::string::write_length;
use super::{Error, LIMITS, Limits, Sink, file};

/// Under these every value that can be split is.
pub const SPLIT_ALL: Limits = Limits { split: 0, ..LIMITS };
/// 5000 milliseconds.
pub const TIME: &[u8] = b"\x88\x13\0\0\0\0\0\0";
/// The id of the type `ReJSON-RL`, and one of each thing that a module can save.
pub const MODULE_VALUE: &[u8] =
    b"\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x01\x05\x02\x06\x03abcd\x04abcdefgh\x05\x02hi\x00";

#[derive(Default)]
pub struct Log {
    pub libraries: Vec<Vec<u8>>,
    pub keys: Vec<(u32, Vec<u8>, u16)>,
    pub commands: Vec<Vec<Vec<u8>>>,
}

impl Log {
    pub fn of(file: impl Read, limits: Limits) -> Result<(Self, Contents), Error> {
        let mut log = Self::default();
        let (_, contents) = file::read(file, &mut log, limits)?;
        Ok((log, contents))
    }

    /// With no payloads.
    pub fn text(&self) -> String {
        let lines = self.commands.iter().map(|command| {
            let mut words = Vec::from_iter(command.iter().map(|it| it.escape_ascii().to_string()));
            if words[0] == "RESTORE" {
                words[3] = "_".to_owned();
            }
            words.join(" ")
        });
        Vec::from_iter(lines).join("; ")
    }
}

impl Sink for Log {
    fn library(&mut self, code: &[u8]) -> io::Result<()> {
        self.libraries.push(code.to_vec());
        Ok(())
    }

    fn key(&mut self, database: u32, name: &[u8], slot: u16) -> io::Result<bool> {
        self.keys.push((database, name.to_vec(), slot));
        Ok(name != b"skipped")
    }

    fn command(&mut self, words: &[&[u8]]) -> io::Result<()> {
        self.commands
            .push(words.iter().map(|it| it.to_vec()).collect());
        Ok(())
    }
}

/// Its checksum is zero, which is not checked.
pub fn file_of(magic: &str, records: &[&[u8]]) -> Vec<u8> {
    let checksum = if magic < "REDIS0005" { 0 } else { 8 };
    [
        magic.as_bytes(),
        &records.concat(),
        b"\xff",
        &[0; 8][..checksum],
    ]
    .concat()
}

pub fn string(bytes: &[u8]) -> Vec<u8> {
    let mut string = Vec::new();
    write_length(&mut string, bytes.len() as u64);
    [&string, bytes].concat()
}

/// Takes each entry without its trailing length.
pub fn listpack(entries: &[&[u8]]) -> Vec<u8> {
    let body = entries
        .iter()
        .map(|it| [it, &[it.len() as u8][..]].concat());
    let body = Vec::from_iter(body).concat();
    let total = (body.len() as u32 + 7).to_le_bytes();
    string(&[&total, &[entries.len() as u8, 0][..], &body, b"\xff"].concat())
}

/// Takes each entry with the length of the one before it.
fn ziplist(body: &[u8]) -> Vec<u8> {
    let total = (body.len() as u32 + 11).to_le_bytes();
    string(&[&total, &b"\0\0\0\0\xff\xff"[..], body, b"\xff"].concat())
}

/// It has the entries 5-7 and 7-1, a deleted one between them, and a group with 6-7 pending.
fn stream(version: u8) -> Vec<u8> {
    let since = |first, bytes| if version >= first { bytes } else { &[][..] };
    let id = |ms: u64| [ms.to_be_bytes(), 7u64.to_be_bytes()].concat();
    let node = b"\x02,\x01,\x01,\x81f,\x00,\
        \x02,\x00,\x00,\x81a,\x04,\
        \x03,\x01,\x00,\x81b,\x04,\
        \x00,\x02,\xdf\xfa,\x01,\x81g,\x09,\x06";
    let node = listpack(&Vec::from_iter(node.split(|it| *it == b',')));
    let parts: [&[u8]; 19] = [
        b"\x01",
        &string(&id(5)),
        &node,
        b"\x02\x08\x00",
        since(2, b"\x05\x07\x06\x07\x04"),
        b"\x01\x05group\x06\x07",
        since(2, b"\x02"),
        b"\x01",
        &id(6),
        TIME,
        b"\x03",
        b"\x01\x08consumer",
        TIME,
        since(3, TIME),
        b"\x01",
        &id(6),
        since(5, b"\x00"),
        since(4, b"\x20\x20\x01\x01p\x01\x01i\x05\x07"),
        since(4, b"\x01\x00"),
    ];
    parts.concat()
}

pub struct Sample {
    pub magic: &'static str,
    pub code: u8,
    pub value: Vec<u8>,
    /// The commands after UNLINK that make it in pieces.
    pub pieces: &'static str,
}

impl Sample {
    pub fn file(&self) -> Vec<u8> {
        file_of(self.magic, &[&[self.code], b"\x01k", &self.value])
    }
}

#[rustfmt::skip]
pub fn samples() -> Vec<Sample> {
    let sample = |magic, code, parts: &[&[u8]], pieces| Sample { magic, code, value: parts.concat(), pieces };
    let (half, infinity) = (0.5f64.to_le_bytes(), f64::NEG_INFINITY.to_le_bytes());
    let pair = ziplist(b"\x00\x01a\x03\xf3");
    let expiring = listpack(&[b"\x81a", b"\x01", b"\xf1\x88\x13", b"\x81b", b"\x02", b"\x00"]);
    let with_expiry = "HSET k a 1 b 2; HPEXPIREAT k 5000 FIELDS 1 a";
    let of_stream = "RESTORE k 0 _ REPLACE ABSTTL; XADD k 5-7 f a; XADD k 7-1 g 9; \
        XSETID k 8-0 ENTRIESADDED 4 MAXDELETEDID 6-7";
    vec![
        sample("REDIS0001", 0, &[b"\x02hi"], "SETRANGE k 1 \\x00; SETRANGE k 0 hi"),
        sample("REDIS0001", 0, &[b"\x00"], "SET k "),
        sample("REDIS0001", 0, &[b"\xc1\x00\x80"], "SETRANGE k 5 \\x00; SETRANGE k 0 -32768"),
        sample("REDIS0001", 0, &[b"\xc3\x08\x0f\x01ab\x20\x01\xe0\x01\x00"], "SETRANGE k 14 \\x00; SETRANGE k 0 ababaaaaaaaaaaa"),
        sample("REDIS0001", 1, &[b"\x03\x01a\xc0\xff\xc2\x00\x00\x01\x00"], "RPUSH k a -1 65536"),
        sample("REDIS0001", 2, &[b"\x80\0\0\0\x02\x01a\x40\x01b"], "SADD k a b"),
        sample("REDIS0001", 3, &[b"\x03\x01a\x041e-7\x01b\xfe\x02cc\xff"], "ZADD k 1e-7 a inf b -inf cc"),
        sample("REDIS0001", 4, &[b"\x01\x01a\x01b"], "HSET k a b"),
        sample("REDIS0008", 5, &[b"\x02\x01a", &half, b"\x00", &infinity], "ZADD k 0.5 a -inf "),
        sample("REDIS0002", 9, &[&string(b"\x02\x01a\x01\x02b??\x01c\xfe\x01\0\0\0\x00d\xff")], "HSET k a b c d"),
        sample("REDIS0002", 10, &[&ziplist(b"\x00\x40\x01a\xfe\x04\0\0\0\x80\0\0\0\x01b\x0b\xf1\x02\xfd\x02\xfe\x80")], "RPUSH k a b 0 12 -128"),
        sample("REDIS0006", 10, &[&ziplist(b"\x00\xc0\x00\x80\x04\xf0\0\0\x80\x05\xd0\0\0\0\x40\x06\xe0\0\0\0\0\0\0\0\x80")], "RPUSH k -32768 -8388608 1073741824 -9223372036854775808"),
        sample("REDIS0002", 11, &[&string(b"\x02\0\0\0\x02\0\0\0\xff\xff\x00\x01")], "SADD k -1 256"),
        sample("REDIS0002", 11, &[&string(b"\x08\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0")], "SADD k 4294967296"),
        sample("REDIS0002", 12, &[&pair], "ZADD k 2 a"),
        sample("REDIS0004", 13, &[&pair], "HSET k a 2"),
        sample("REDIS0007", 14, &[b"\x02", &pair, &pair], "RPUSH k a 2 a 2"),
        sample("REDIS0009", 15, &[&stream(1)], "RESTORE k 0 _ REPLACE ABSTTL; XADD k 5-7 f a; XADD k 7-1 g 9; XSETID k 8-0; XGROUP SETID k group 6-7"),
        sample("REDIS0010", 16, &[&listpack(&[b"\xe0\x01a", b"\xf0\x01\0\0\0b"])], "HSET k a b"),
        sample("REDIS0010", 17, &[&listpack(&[b"\x81a", b"\x831.5"])], "ZADD k 1.5 a"),
        sample("REDIS0010", 18, &[b"\x02\x01\x07plainly\x02", &listpack(&[b"\x7f", b"\xd0\x00"])], "RPUSH k plainly 127 -4096"),
        sample("REDIS0010", 19, &[&stream(2)], of_stream),
        sample("REDIS0011", 20, &[&listpack(&[b"\xf2\0\0\x80", b"\xf3\0\0\0\x40", b"\xf4\xff\xff\xff\xff\xff\xff\xff\xff"])], "SADD k -8388608 1073741824 -1"),
        sample("REDIS0011", 21, &[&stream(3)], of_stream),
        sample("REDIS0012", 22, &[b"\x02\x53\x88\x01a\x011\x00\x01b\x012"], with_expiry),
        sample("REDIS0012", 23, &[&expiring], with_expiry),
        sample("REDIS0012", 24, &[TIME, b"\x02\x01\x01a\x011\x00\x01b\x012"], with_expiry),
        sample("REDIS0012", 25, &[TIME, &expiring], with_expiry),
        sample("VALKEY080", 22, &[b"\x02\x01a\x011", TIME, b"\x01b\x012", &[0xff; 8]], with_expiry),
        sample("REDIS0013", 26, &[&stream(4)], of_stream),
        sample("REDIS0014", 27, &[&stream(5)], of_stream),
        sample("REDIS0014", 28, &[b"\x04\x01\x02\x00\x00\x01a\x01\x01", TIME, b"\x02\x02", &half, b"\x09\x03\x01b"], "ARMSET k 0 a 1 5000 2 0.5 9 b; ARSEEK k 3"),
    ]
}

/// It has every record that is not a key.
pub fn file_with_every_record() -> Vec<u8> {
    let records: [&[u8]; 12] = [
        b"\xfa\x09redis-ver\x058.8.0\xfa\x05ctime\xc2\0\0\0\x40\xfa\x08used-mem\x03900",
        b"\xf7",
        MODULE_VALUE,
        b"\xf5",
        &string(b"#!lua NAME=\"orders\"\nname=other"),
        b"\xfe\x00\xfb\x02\x01\xf4\x05\x02\x01\xfc",
        TIME,
        b"\xf8\x09\x00\x04{a}1\x01v\xf9\xc8\x07\x04json",
        MODULE_VALUE,
        b"\xfe\x03\xfd\x07\0\0\0\x00\x07skipped\x01v\x00\xc0\x05\x01v",
        b"\xf3\x01meta\x02\x05\x00\x00\x06tagged\x01v",
        b"\xfa\x03lua\x08return 1",
    ];
    file_of("REDIS0014", &records)
}
