use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use redis::{Cmd, ConnectionLike, ToRedisArgs};

use super::{ask, knows};

/// The start of 2100, in milliseconds.
const FAR_OFF: u64 = 4_102_444_800_000;
/// A restore sends a value of this size in pieces.
const LARGE_BYTES: usize = 1100 << 10;
const WIDE_ELEMENT_BYTES: usize = 32 << 10;
/// At the edges of each width in which a server packs integers, and lookalikes.
const NUMBERS: &str = "0 12 13 127 128 -1 -128 -129 4095 4096 -4096 -4097 32767 32768 -32769 8388607 \
    8388608 -8388609 2147483647 2147483648 -2147483649 9223372036854775807 -9223372036854775808 \
    9223372036854775808 007 +1 -0 1.0";
const SCORES: &str = "inf -inf 0 1 -1.5 0.1 0.30000000000000004 1e-300 5e-324 \
    1.7976931348623157e308 9007199254740993 1e17";
/// An array keeps some of these as floats, and must give back the same text.
const FLOATS: &str = "3.5 3.0 -0.0 0.0 0.10 -0.25 1e20 1.5e-7 123456.789 0.0009765625 \
    0.00000095367431640625 9.5367431640625e-7 1099511627776.5 1125899906842624.0 \
    1152921504606846976.0 18446744073709552000.0 -2703796084290.4062 \
    100000000000000000000.0 nan inf";

/// Writes about 150 small keys to each database, about 15 MB of large ones to the first, and two
/// function libraries. It leaves out what the server does not know. With `&[0]` it sends no SELECT.
/// The names of the large keys start with `large:`.
pub fn fill(connection: &mut impl ConnectionLike, databases: &[u32]) {
    let mut filler = Filler {
        connection,
        rng: StdRng::seed_from_u64(1),
    };
    for (index, database) in databases.iter().enumerate() {
        if databases != [0] {
            filler.run(&format!("SELECT {database}"));
        }
        filler.names(*database);
        filler.strings();
        filler.collections("small", 3, 5);
        filler.collections("medium", 600, 20);
        filler.streams();
        filler.array("small:array", 3, 10);
        filler.vectors("small:vectors", 5, 4);
        if index == 0 {
            filler.large_keys();
        }
    }
    if databases != [0] {
        filler.run("SELECT 0");
    }
    for name in ["first", "second_library"] {
        let code = format!(
            "#!lua name={name}\nredis.register_function('{name}', function() return '{name}' end)"
        );
        filler.try_with("FUNCTION LOAD REPLACE", code);
    }
}

struct Filler<'a, C> {
    connection: &'a mut C,
    rng: StdRng,
}

impl<C: ConnectionLike> Filler<'_, C> {
    fn names(&mut self, database: u32) {
        let long = "long".repeat(5000);
        let odd: [&[u8]; 8] = [
            b"",
            b"\0\xff\r\n \"binary",
            b"12345",
            b"{tag}a",
            b"b{tag}",
            b"{}{no tag}",
            "schlüssel".as_bytes(),
            long.as_bytes(),
        ];
        for name in odd {
            self.with("SET", (name, database));
        }
        // These reach every shard.
        for index in 0..80 {
            self.run(&format!("SET spread:{index} {database}:{index}"));
        }
    }

    fn strings(&mut self) {
        for number in NUMBERS.split(' ') {
            self.run(&format!("SET number:{number} {number}"));
        }
        let noise = self.noise(20_000);
        self.with("SET small:string", "short");
        self.with("SET empty:string", "");
        self.with("SET medium:string", noise);
        self.with("SET compressible:string", "again and ".repeat(500));
        self.run("SET expiring:string value");
        self.expire("expiring:string");
        self.run("PFADD counted a b c");
        self.run("GEOADD places 13.36 38.11 here 15.08 37.5 there");
    }

    /// A list, sets, a sorted set and hashes, each with `count` elements of `bytes`, and some more.
    fn collections(&mut self, size: &str, count: usize, bytes: usize) {
        let mut elements = Vec::from_iter((0..count).map(|_| self.noise(bytes)));
        elements.extend(NUMBERS.split(' ').map(Vec::from));
        elements.extend([Vec::new(), b"a".repeat(bytes)]);
        self.with(&format!("RPUSH {size}:list"), &elements);
        self.with(&format!("SADD {size}:set"), &elements);
        let integers = Vec::from_iter((0..count as i64).map(|it| (it - 1) << 33));
        self.with(&format!("SADD {size}:integers"), integers);
        let scored = Vec::from_iter(SCORES.split(' ').cycle().zip(&elements));
        self.with(&format!("ZADD {size}:zset"), scored);
        self.expire(&format!("{size}:zset"));

        let pairs = Vec::from_iter(elements.iter().zip(elements.iter().rev()));
        self.with(&format!("HSET {size}:hash"), &pairs);
        let key = format!("{size}:expiring-fields");
        self.with(&format!("HSET {key}"), &pairs);
        self.expire(&key);
        for offset in 0..3 {
            let fields = Vec::from_iter(elements.iter().skip(offset).step_by(5));
            let (at, count) = (FAR_OFF + 7001 * offset as u64, fields.len());
            self.try_with(&format!("HPEXPIREAT {key} {at} FIELDS {count}"), fields);
        }
    }

    fn streams(&mut self) {
        self.stream("small:stream", 12, 10);
        self.run("XGROUP CREATE unwritten:stream waiting $ MKSTREAM");
        self.run("XADD emptied:stream MAXLEN 0 5-5 field value");
    }

    fn stream(&mut self, key: &str, count: usize, bytes: usize) {
        for index in 1..=count {
            // A node's later entries have a lower sequence number than its first, and other fields.
            let id = format!("{index}-{}", 9 - index % 10);
            let other = if index.is_multiple_of(3) {
                " extra -5000"
            } else {
                ""
            };
            let value = self.noise(if index <= 12 { 10 } else { bytes });
            self.with(&format!("XADD {key} {id} index {index}{other} text"), value);
        }
        for (group, from) in [("busy", "0"), ("behind", "0"), ("idle", "$")] {
            self.run(&format!("XGROUP CREATE {key} {group} {from}"));
        }
        for (group, consumer, count) in [("busy", "a", 4), ("busy", "b", 5), ("behind", "a", 1)] {
            self.run(&format!(
                "XREADGROUP GROUP {group} {consumer} COUNT {count} STREAMS {key} >"
            ));
        }
        self.run(&format!("XGROUP CREATECONSUMER {key} idle unemployed"));
        self.run(&format!("XACK {key} busy 3-6"));
        self.run(&format!("XCLAIM {key} busy b 0 4-5 RETRYCOUNT 7"));
        self.try_with(&format!("XNACK {key} busy FAIL IDS 2"), &["8-1", "7-2"]);
        // These leave pending entries whose messages are gone.
        self.run(&format!("XTRIM {key} MINID 2"));
        self.run(&format!("XDEL {key} 5-4 {count}-{}", 9 - count % 10));
        if self.try_with(&format!("XCFGSET {key} IDMP-DURATION"), 86_400) {
            self.run(&format!("XADD {key} IDMP producer message * once only"));
        }
        self.expire(key);
    }

    fn array(&mut self, key: &str, count: usize, bytes: usize) {
        let mut cells = Vec::from_iter((0..count).map(|_| self.noise(bytes)));
        cells.extend(NUMBERS.split(' ').chain(FLOATS.split(' ')).map(Vec::from));
        if self.try_with(&format!("ARINSERT {key}"), cells) {
            self.run(&format!("ARSET {key} 5000000000 far away"));
            self.run(&format!("ARDEL {key} 1"));
        }
    }

    /// A vector set is a module's value.
    fn vectors(&mut self, key: &str, count: usize, dimensions: usize) {
        if !knows(self.connection, "VADD") {
            return;
        }
        for index in 0..count {
            let floats = (0..dimensions).map(|it| ((index * 31 + it * it) % 97) as f32 + 1.0);
            let vector = Vec::from_iter(floats.flat_map(f32::to_le_bytes));
            let attributes = format!("{{\"index\":{index}}}");
            let rest = (vector, index, "NOQUANT", "SETATTR", attributes);
            self.with(&format!("VADD {key} FP32"), rest);
        }
    }

    fn large_keys(&mut self) {
        let noise = self.noise(LARGE_BYTES);
        let repeating = noise[..5000].repeat(LARGE_BYTES / 5000);
        self.with("SET large:string", noise);
        self.expire("large:string");
        self.with("SET large:compressible", repeating);
        self.run(&format!("SETBIT large:bitmap {} 0", LARGE_BYTES * 8));
        self.run("SETBIT large:bitmap 3000000 1");
        self.collections("large", LARGE_BYTES / 1000, 1000);
        // Few and long elements, which stay packed on a server that is set to allow it.
        let count = LARGE_BYTES / WIDE_ELEMENT_BYTES;
        let mut wide = Vec::from_iter((0..count).map(|it| (it, self.noise(WIDE_ELEMENT_BYTES))));
        wide.extend(
            NUMBERS
                .split(' ')
                .map(Vec::from)
                .enumerate()
                .map(|(at, it)| (at + count, it)),
        );
        self.with("HSET large:wide-hash", &wide);
        self.try_with(
            &format!("HPEXPIREAT large:wide-hash {FAR_OFF} FIELDS 2"),
            &[1, 20],
        );
        self.with("ZADD large:wide-zset", &wide);
        self.with("RPUSH large:wide-list", &wide);
        self.stream("large:stream", 12 + LARGE_BYTES / 10_000, 10_000);
        self.array("large:array", LARGE_BYTES / 1000, 1000);
        self.vectors("large:vectors", LARGE_BYTES / (4 * 8192), 8192);
    }

    /// Bytes that do not compress.
    fn noise(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.rng.fill(&mut bytes[..]);
        bytes
    }

    fn expire(&mut self, key: &str) {
        self.with(
            &format!("PEXPIREAT {key}"),
            FAR_OFF + 10_007 * key.len() as u64,
        );
    }

    fn run(&mut self, line: &str) {
        self.with(line, None::<&str>);
    }

    fn with(&mut self, line: &str, rest: impl ToRedisArgs) {
        let words = Vec::from_iter(line.split(' '));
        ask::<()>(self.connection, Cmd::new().arg(words).arg(rest));
    }

    /// False if the server does not know the command.
    fn try_with(&mut self, line: &str, rest: impl ToRedisArgs) -> bool {
        let is_known = knows(self.connection, line.split(' ').next().unwrap_or(line));
        if is_known {
            self.with(line, rest);
        }
        is_known
    }
}
