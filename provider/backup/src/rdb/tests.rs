use std::io::{self, ErrorKind, Read};

use crc_fast::CrcAlgorithm;
use rediskube_model::slots::slot_of;

use super::packed::{Entries, Packing};
use super::samples::*;
use super::*;

fn checksum(bytes: &[u8]) -> [u8; 8] {
    crc_fast::checksum(CrcAlgorithm::Crc64Redis, bytes).to_le_bytes()
}

fn with_checksum(mut file: Vec<u8>) -> Vec<u8> {
    file.truncate(file.len() - 8);
    file.extend(checksum(&file));
    file
}

fn refusal(file: &[u8]) -> String {
    let message = survey(file).unwrap_err().to_string();
    assert_eq!(Log::of(file, LIMITS).err().unwrap().to_string(), message);
    message
}

/// Gives a few bytes at a time, and is interrupted in between.
struct Trickle<'a> {
    bytes: &'a [u8],
    step: usize,
    is_interrupted: bool,
}

fn trickle(bytes: &[u8], step: usize) -> impl Read {
    Trickle {
        bytes,
        step,
        is_interrupted: false,
    }
}

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.is_interrupted = !self.is_interrupted;
        match self.is_interrupted {
            true => Err(ErrorKind::Interrupted.into()),
            false => (&mut self.bytes).take(self.step as u64).read(buffer),
        }
    }
}

#[test]
fn a_small_value_goes_unchanged_with_the_files_format() {
    for sample in samples() {
        let file = sample.file();
        let (header, surveyed) = survey(&file[..]).unwrap();
        let mut payload = [
            &[sample.code],
            &sample.value[..],
            &[header.format.0 as u8, 0],
        ]
        .concat();
        payload.extend(checksum(&payload));
        for step in [1, 1000] {
            let (log, contents) = Log::of(trickle(&file, step), LIMITS).unwrap();
            assert_eq!(log.text(), "RESTORE k 0 _ REPLACE ABSTTL");
            assert_eq!(log.commands[0][3], payload);
            assert_eq!(contents, surveyed);
        }
    }
}

#[test]
fn every_encoding_can_go_in_pieces() {
    for sample in samples() {
        for step in [1, 3, 1000] {
            let (log, _) = Log::of(trickle(&sample.file(), step), SPLIT_ALL).unwrap();
            assert_eq!(log.text(), format!("UNLINK k; {}", sample.pieces));
        }
    }
}

#[test]
fn a_piece_ends_with_a_whole_element_and_the_expiry_comes_last() {
    let fields = b"\x03\x02\x01a\x011\x00\x01b\x012\x01\x01c\x013";
    let file = file_of("REDIS0012", &[b"\xfc", TIME, b"\x18\x01k", TIME, fields]);
    let limits = Limits {
        piece: 100,
        ..SPLIT_ALL
    };
    assert_eq!(
        Log::of(&file[..], limits).unwrap().0.text(),
        "UNLINK k; HSET k a 1 b 2; HPEXPIREAT k 5001 FIELDS 1 a; \
         HSET k c 3; HPEXPIREAT k 5000 FIELDS 1 c; PEXPIREAT k 5000"
    );
}

#[test]
fn the_checksum_covers_each_byte_once_when_values_are_read_again() {
    let member = string(&[b'm'; 1000]);
    let set = [b"\x02\x01k\x44\x4c".to_vec(), member.repeat(1100)].concat();
    let file = with_checksum(file_of("REDIS0011", &[&set, b"\x00\x01s\x01v", &set]));
    let (_, surveyed) = survey(&file[..]).unwrap();
    for step in [777, 1 << 20] {
        let (log, contents) = Log::of(trickle(&file, step), LIMITS).unwrap();
        assert_eq!(contents, surveyed);
        let added = log.commands.iter().filter(|it| it[0] == b"SADD");
        assert_eq!(added.map(|it| it.len() - 2).sum::<usize>(), 2200);
    }
}

#[test]
fn a_string_that_is_small_only_while_compressed_is_expanded_in_pieces() {
    let start = Vec::from_iter((0..8192u32).map(|it| (it % 251) as u8 + 1));
    let literals = start.chunks(32).map(|it| [&[31], it].concat());
    // Each refers as far back as is possible.
    let stored = [Vec::from_iter(literals).concat(), [0xff; 3 * 4096].to_vec()].concat();
    let expected = start.repeat(1 + 264 / 2);
    let mut head = b"\x00\x01k".to_vec();
    let (bytes, length) = (stored.len() as u64, expected.len() as u64);
    string::Head::Compressed {
        stored: bytes,
        length,
    }
    .write(&mut head);
    let (log, _) = Log::of(&file_of("REDIS0009", &[&head, &stored])[..], LIMITS).unwrap();
    let pieces = Vec::from_iter(log.commands[2..].iter().map(|it| &it[3][..]));
    assert_eq!(pieces.len(), 5);
    assert!(pieces.concat() == expected);
}

#[test]
fn a_stream_that_outgrows_memory_comes_back_from_its_temporary_file() {
    let mut value = b"\xf0\0\0\x01\0".to_vec();
    value.extend([b'v'; 1 << 16].iter().chain(b"\x04\x80\x85"));
    let start = b"\0\0\x01\x01\0\x01\x01\x01\x81f\x02\0\x01\x02\x01\0\x01\0\x01";
    let body = [start, &value[..], b"\x04\x01\xff"].concat();
    let node = string(&[&(body.len() as u32 + 4).to_le_bytes(), &body[..]].concat());
    let count = (STREAM_MEMORY_BYTES >> 16) as u8 + 1;
    let nodes =
        (1..=count).map(|it| [string(&u128::from(it).to_be_bytes()), node.clone()].concat());
    let nodes = Vec::from_iter(nodes).concat();
    let end = [0x40, count, 0, 0x40, count, 0];
    let file = file_of("REDIS0009", &[b"\x0f\x01k\x40", &[count], &nodes, &end]);
    let (log, _) = Log::of(&file[..], LIMITS).unwrap();
    let added = Vec::from_iter(log.commands.iter().filter(|it| it[0] == b"XADD"));
    assert_eq!(added.len(), usize::from(count));
    assert!(added.iter().all(|it| it[4] == [b'v'; 1 << 16]));
}

#[test]
fn a_listpack_entry_may_end_with_either_width_of_length() {
    for back_length in [&b"\x7f\xff"[..], b"\x00\xff\xff"] {
        let body = [
            &b"\x02\0\xf0\xfa\x3f\0\0"[..],
            &[b'a'; 16378],
            back_length,
            b"\x07\x01\xff",
        ]
        .concat();
        let bytes = [&(body.len() as u32 + 4).to_le_bytes(), &body[..]].concat();
        let mut entries = Entries::new(Packing::Listpack, &bytes).unwrap();
        entries.entry().unwrap();
        assert_eq!(entries.integer(), Ok(7));
        assert!(entries.is_empty());
    }
}

#[test]
fn what_precedes_a_key_belongs_to_that_key_alone() {
    let file = with_checksum(file_with_every_record());
    let (log, contents) = Log::of(&file[..], LIMITS).unwrap();
    assert_eq!(
        log.text(),
        "RESTORE {a}1 5000 _ REPLACE ABSTTL IDLETIME 9; RESTORE json 0 _ REPLACE ABSTTL FREQ 200; \
         RESTORE 5 0 _ REPLACE ABSTTL; RESTORE tagged 0 _ REPLACE ABSTTL"
    );
    assert!(log.commands[3][3].starts_with(b"\xf3\x01meta\x02\x05\x00\x00\x01v\x0e\x00"));
    assert_eq!(log.keys[0], (0, b"{a}1".to_vec(), slot_of(b"a")));
    assert_eq!(log.keys[3], (3, b"5".to_vec(), slot_of(b"5")));
    assert_eq!(log.libraries.len(), 1);
    assert_eq!(contents.keys, [(0, 2), (3, 3)].into());
    assert_eq!(contents.expiring_keys, 2);
    assert_eq!(contents.function_libraries, ["orders".to_owned()].into());
    assert_eq!(contents.module_types, ["ReJSON-RL".to_owned()].into());

    let text = Log::of(&file[..], SPLIT_ALL).unwrap().0.text();
    assert!(
        text.contains("RESTORE json") && text.contains("RESTORE tagged"),
        "{text}"
    );
}

#[test]
fn an_expiry_at_the_epoch_is_not_sent_as_none() {
    let file = file_of("REDIS0009", &[b"\xfc", &[0; 8], b"\x00\x01k\x00"]);
    let (log, _) = Log::of(&file[..], LIMITS).unwrap();
    assert_eq!(log.text(), "RESTORE k 1 _ REPLACE ABSTTL");
}

#[test]
fn an_empty_collection_is_only_removed() {
    let records: [&[u8]; 3] = [b"\x02\x01a\x00", b"\x12\x01b\x01\x02", &listpack(&[])];
    let (log, _) = Log::of(&file_of("REDIS0010", &records)[..], LIMITS).unwrap();
    assert_eq!(log.text(), "UNLINK a; UNLINK b");
}

#[test]
fn a_header_is_read_from_any_start_of_any_format() {
    let expected = Header {
        format: Format(14),
        server: Some("Redis 8.8.0".to_owned()),
        created: Some(1 << 30),
        used_memory: Some(900),
        has_checksum: false,
    };
    let file = file_with_every_record();
    assert_eq!(header(&file[..]).unwrap(), expected);
    assert_eq!(header(&file[..30]).unwrap().server, expected.server);
    let later = b"VALKEY123\xfa\x0avalkey-ver\x0212\xfa\x09redis-ver\x017\x99";
    let later = header(&later[..]).unwrap();
    assert_eq!(
        (later.format.0, later.server.unwrap()),
        (123, "Valkey 12".to_owned())
    );
    let unprintable = b"REDIS0011\xfa\x09redis-ver\x02\x1bc";
    assert_eq!(header(&unprintable[..]).unwrap().server, None);
}

#[test]
fn each_refusal_says_why() {
    let sound = with_checksum(file_of("REDIS0011", &[b"\x00\x01k\x01v"]));
    let mut flipped = sound.clone();
    flipped[13] ^= 1;
    let of = |magic, record: &[u8]| file_of(magic, &[record]);
    let endless = [&b"\x00\x01k\x81"[..], &[0xff; 8]].concat();
    let cases = [
        (b"*1\r\n".to_vec(), "is not an RDB file"),
        (of("REDIS0000", b""), "is not an RDB file"),
        (of("VALKEY011", b""), "is not an RDB file"),
        (Vec::new(), "is cut off after 0 bytes"),
        (sound[..20].to_vec(), "is cut off after 20 bytes"),
        (
            flipped,
            "is damaged near byte 23: its checksum does not match",
        ),
        ([&sound[..], b"\0"].concat(), "something follows its end"),
        (
            [&sound[..], b"*2\r\n"].concat(),
            "is an append-only file, whose commands after byte 23",
        ),
        (of("REDIS0011", &endless), "is cut off after 30 bytes"),
        (
            of("REDIS0011", b"\x00\x01k\xc3\x01\x80\x10\0\0\0a"),
            "has impossible lengths",
        ),
        (
            of("REDIS0011", b"\x00\xc3\x02\x03\x20\x00\x00"),
            "does not expand to its length",
        ),
        (
            of("REDIS0011", b"\x18"),
            "is damaged near byte 10: a record has an unknown type",
        ),
        (of("VALKEY080", b"\x18"), "a record has an unknown type"),
        (of("REDIS0014", b"\x63"), "a record has an unknown type"),
        (
            of("REDIS0015", b"\x63"),
            "holds a record of type 99 of RDB version 15, which",
        ),
        (
            of("VALKEY081", b"\x17"),
            "holds a record of type 23 of RDB version 81, which",
        ),
        (
            of("VALKEY080", b"\xf3"),
            "holds the keys of an unfinished slot migration",
        ),
        (
            of("REDIS0010", b"\xf6"),
            "holds a function from a release candidate",
        ),
        (
            of("REDIS0008", b"\x06"),
            "holds a module's value from a release candidate",
        ),
    ];
    for (file, expected) in cases {
        let message = refusal(&file);
        assert!(message.contains(expected), "{message}");
        let is_unsupported = survey(&file[..]).unwrap_err().is_unsupported();
        assert_eq!(is_unsupported, message.starts_with("holds"), "{message}");
    }
    let later = of("REDIS0031", b"\x00\x01k\x01v");
    assert_eq!(survey(&later[..]).unwrap().1.key_count(), 1);
}

#[test]
fn what_cannot_be_split_has_a_limit() {
    let limits = Limits {
        split: 20,
        piece: 20,
        whole: 100,
    };
    let long = string(&[b'v'; 101]);
    let values: [(&[u8], &[u8], &[u8]); 4] = [
        (b"\x07", b"\x00\x05", b"\x00"),
        (b"\x01", b"\x01", b""),
        (b"\xf3\x00\x00", b"", b""),
        (b"\x0f", b"\0\0\0\0\x01", b"\0\0\0\0"),
    ];
    for (kind, before, after) in values {
        for name in ["sent", "skipped"] {
            let file = file_of(
                "REDIS0014",
                &[kind, &string(name.as_bytes()), before, &long, after],
            );
            let error = Log::of(&file[..], limits).err().unwrap();
            let expected = format!("holds the key \"{name}\" with a part of more than");
            assert!(
                error.is_unsupported() && error.to_string().starts_with(&expected),
                "{error}"
            );
        }
    }
    let plain = file_of("REDIS0014", &[b"\x00\x01k", &long]);
    assert!(Log::of(&plain[..], limits).is_ok());

    // Only the length is there, so nothing was spent on reading the value.
    let declared = b"REDIS0014\x07\x01k\x00\x05\x80\x20\0\0\0";
    assert!(matches!(
        Log::of(&declared[..], LIMITS),
        Err(Error::TooLarge { .. })
    ));
    assert!(matches!(survey(&declared[..]), Err(Error::CutOff { .. })));
}

#[test]
fn errors_of_the_input_and_the_sink_come_back_unchanged() {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(ErrorKind::UnexpectedEof.into())
        }
    }
    impl Sink for Failing {
        fn library(&mut self, _: &[u8]) -> io::Result<()> {
            Ok(())
        }
        fn key(&mut self, _: u32, _: &[u8], _: u16) -> io::Result<bool> {
            Ok(true)
        }
        fn command(&mut self, _: &[&[u8]]) -> io::Result<()> {
            Err(ErrorKind::BrokenPipe.into())
        }
    }
    let file = file_with_every_record();
    let read = survey(file[..50].chain(Failing));
    assert!(matches!(read, Err(Error::Io(it)) if it.kind() == ErrorKind::UnexpectedEof));
    let sent = replay(&file[..], &mut Failing);
    assert!(matches!(sent, Err(Error::Io(it)) if it.kind() == ErrorKind::BrokenPipe));
}
