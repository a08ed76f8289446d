//! Goes through a file's records, and decides how each key is sent.

use std::io::Read;
use std::mem;

use rediskube_model::backup::{Contents, Format};
use rediskube_model::slots::slot_of;

use super::header::AUXILIARY_FIELD;
use super::input::Input;
use super::kind::Kind;
use super::memory::Overheads;
use super::payload::{self, Attributes, FRAME_BYTES};
use super::pieces::Pieces;
use super::stream::LargeStream;
use super::value::{self, Size, Skip};
use super::{Error, Header, Limits, NEWEST_OF_REDIS, NEWEST_OF_VALKEY, Sink};

const PRERELEASE_MODULE_VALUE: u8 = 6;
const KEY_METADATA: u8 = 243;
const SLOT_IMPORT_OF_VALKEY: u8 = 243;
const SLOT_SIZES: u8 = 244;
const LIBRARY: u8 = 245;
const PRERELEASE_LIBRARY: u8 = 246;
const MODULE_DATA: u8 = 247;
const IDLE_SECONDS: u8 = 248;
const FREQUENCY: u8 = 249;
const DATABASE_SIZES: u8 = 251;
const EXPIRY_IN_MILLISECONDS: u8 = 252;
const EXPIRY_IN_SECONDS: u8 = 253;
const DATABASE: u8 = 254;
const END: u8 = 255;

const FIRST_WITH_CHECKSUM: Format = Format(5);
const FIRST_WITH_KEY_METADATA: Format = Format(13);

pub fn read(
    source: impl Read,
    sink: &mut impl Sink,
    limits: Limits,
) -> Result<(Header, Contents), Error> {
    let mut input = Input::new(source, 0);
    let mut header = Header::of_magic(&mut input)?;
    header.read_fields(&mut input)?;
    let mut reader = Reader {
        input,
        sink,
        limits,
        format: header.format,
        overheads: Overheads::of(header.format),
        contents: Contents::default(),
        database: 0,
        attributes: Attributes::default(),
        name: Vec::new(),
        payload: Vec::new(),
        too_large: None,
    };
    while reader.next_record()? {}
    header.has_checksum = reader.check_end()?;
    reader.too_large.map_or(Ok((header, reader.contents)), Err)
}

struct Reader<'a, R, S> {
    input: Input<R>,
    sink: &'a mut S,
    limits: Limits,
    format: Format,
    overheads: Overheads,
    contents: Contents,
    database: u32,
    /// Of the next key.
    attributes: Attributes,
    name: Vec<u8>,
    /// Before a key, it is empty or holds the key's metadata.
    payload: Vec<u8>,
    /// Of a skipped key. It waits for the checksum, because damage can look the same.
    too_large: Option<Error>,
}

impl<R: Read, S: Sink> Reader<'_, R, S> {
    /// False at the end.
    fn next_record(&mut self) -> Result<bool, Error> {
        let input = &mut self.input;
        let unsupported = |what: &str| Err(Error::Unsupported(what.to_owned()));
        match input.byte()? {
            END => return Ok(false),
            DATABASE => {
                let number = i32::try_from(input.length()?);
                let number =
                    number.map_err(|_| input.damaged("a database's number is too high"))?;
                self.database = number.unsigned_abs();
            }
            EXPIRY_IN_SECONDS => {
                let seconds = i32::from_le_bytes(input.array()?);
                self.attributes.expiry = Some((i64::from(seconds) * 1000).max(1));
            }
            EXPIRY_IN_MILLISECONDS => {
                let at = input.milliseconds()?;
                self.attributes.expiry = (at != -1).then_some(at.max(1));
            }
            IDLE_SECONDS => {
                let seconds = input.length()?.min(i32::MAX as u64);
                self.attributes.usage = Some(("IDLETIME", seconds as i64));
            }
            FREQUENCY => self.attributes.usage = Some(("FREQ", input.byte()?.into())),
            DATABASE_SIZES => {
                let (_keys, _expiring) = (input.length()?, input.length()?);
            }
            SLOT_SIZES => {
                let (_slot, _keys, _expiring) = (input.length()?, input.length()?, input.length()?);
            }
            AUXILIARY_FIELD => {
                let (_name, _value) = (input.skip_string()?, input.skip_string()?);
            }
            MODULE_DATA => {
                let _module = input.length()?;
                value::module_data(input)?;
            }
            LIBRARY => self.library()?,
            SLOT_IMPORT_OF_VALKEY if self.format.is_valkeys() => {
                return unsupported("the keys of an unfinished slot migration");
            }
            KEY_METADATA if self.format >= FIRST_WITH_KEY_METADATA => self.key_metadata()?,
            PRERELEASE_LIBRARY if self.format == Format(10) => {
                return unsupported("a function from a release candidate of Redis 7.0");
            }
            PRERELEASE_MODULE_VALUE if self.format == Format(8) => {
                return unsupported("a module's value from a release candidate of Redis 4.0");
            }
            code => self.key(code)?,
        }
        Ok(true)
    }

    /// Whether the file has a checksum.
    fn check_end(&mut self) -> Result<bool, Error> {
        let (input, mut has_checksum) = (&mut self.input, false);
        if self.format >= FIRST_WITH_CHECKSUM {
            let (computed, stored) = (input.checksum(), u64::from_le_bytes(input.array()?));
            has_checksum = stored != 0;
            if has_checksum && stored != computed {
                return Err(input.damaged("its checksum does not match"));
            }
        }
        let offset = input.offset();
        match input.peek()? {
            None => Ok(has_checksum),
            Some(b'*' | b'#') => Err(Error::AppendOnly { offset }),
            Some(_) => Err(input.damaged("something follows its end")),
        }
    }

    fn library(&mut self) -> Result<(), Error> {
        let mut code = Vec::new();
        self.input.string(&mut code, self.limits.whole)?;
        let name =
            library_name(&code).ok_or_else(|| self.input.damaged("a library has no name"))?;
        self.contents.function_libraries.insert(name);
        Ok(self.sink.library(&code)?)
    }

    /// Modules attach this to a key. Only a payload can carry it, ahead of the type.
    fn key_metadata(&mut self) -> Result<(), Error> {
        self.payload.clear();
        self.payload.push(KEY_METADATA);
        self.input
            .record(&mut self.payload, self.limits.whole, |input| {
                for _ in 0..input.length()? {
                    let _class = input.array::<4>()?;
                    value::module_data(input)?;
                }
                Ok(())
            })
    }

    fn key(&mut self, code: u8) -> Result<(), Error> {
        let kind = Kind::of(code, self.format).ok_or_else(|| self.unknown(code))?;
        let attributes = mem::take(&mut self.attributes);
        self.name.clear();
        self.input.string(&mut self.name, self.limits.whole)?;
        let slot = slot_of(&self.name);
        let is_splittable = kind != Kind::Module && self.payload.is_empty();
        let size = match self.sink.key(self.database, &self.name, slot)? {
            true => self.send(code, kind, attributes, is_splittable),
            false => self.skip(kind, is_splittable),
        };
        let size = size.map_err(|error| error.of_key(&self.name))?;
        self.payload.clear();
        self.payload.shrink_to(2 * self.limits.split);

        let expires = attributes.expiry.is_some();
        let memory = self.overheads.of_key(&self.name, expires);
        let contents = &mut self.contents;
        *contents.keys.entry(self.database).or_default() += 1;
        contents.expiring_keys += u64::from(expires);
        contents.add_memory(slot, memory.saturating_add(size.memory));
        if let Some(name) = size.module.map(module_name) {
            let name = String::from_utf8_lossy(&name);
            if !contents.module_types.contains(&*name) {
                contents.module_types.insert(name.into_owned());
            }
        }
        Ok(())
    }

    fn unknown(&self, code: u8) -> Error {
        let format = self.format;
        let newest = match format.is_valkeys() {
            true => NEWEST_OF_VALKEY,
            false => NEWEST_OF_REDIS,
        };
        match format > newest {
            true => Error::Unsupported(format!("a record of type {code} of {format}")),
            false => self.input.damaged("a record has an unknown type"),
        }
    }

    fn skip(&mut self, kind: Kind, is_splittable: bool) -> Result<Size, Error> {
        let start = self.input.offset();
        let size = value::read(&mut self.input, kind, self.overheads, &mut Skip)?;
        let whole = match is_splittable {
            true => size.largest_part,
            false => self.input.offset() - start + (self.payload.len() + FRAME_BYTES) as u64,
        };
        if whole > self.limits.whole as u64 && self.too_large.is_none() {
            self.too_large = Some(Error::too_large().of_key(&self.name));
        }
        Ok(size)
    }

    fn send(
        &mut self,
        code: u8,
        kind: Kind,
        attributes: Attributes,
        is_splittable: bool,
    ) -> Result<Size, Error> {
        let limit = match is_splittable {
            true => self.limits.split,
            false => self.limits.whole - FRAME_BYTES + 1,
        };
        self.payload.push(code);
        let size = self.input.record(&mut self.payload, limit, |input| {
            value::read(input, kind, self.overheads, &mut Skip)
        });
        match size {
            Ok(size) if !is_splittable || !size.is_empty && size.memory <= limit as u64 => {
                let Self { name, payload, .. } = self;
                payload::restore(self.sink, name, payload, self.format, attributes)?;
                Ok(size)
            }
            Ok(_) | Err(Error::TooLarge { .. }) if is_splittable => {
                self.input.unread(&self.payload[1..]);
                self.send_in_pieces(code, kind, attributes)
            }
            failed => failed,
        }
    }

    fn send_in_pieces(
        &mut self,
        code: u8,
        kind: Kind,
        attributes: Attributes,
    ) -> Result<Size, Error> {
        let (name, limits, overheads) = (&self.name[..], self.limits, self.overheads);
        let (input, sink) = (&mut self.input, &mut *self.sink);
        sink.command(&[b"UNLINK", name])?;
        let size = if let Kind::Stream(_) = kind {
            let mut stream = LargeStream::new(sink, name, code, self.format, limits);
            value::read(input, kind, overheads, &mut stream)?
        } else {
            let mut pieces = Pieces::new(sink, name, kind, limits);
            value::read(input, kind, overheads, &mut pieces)?
        };
        if let Some(at) = attributes.expiry {
            sink.command(&[b"PEXPIREAT", name, at.to_string().as_bytes()])?;
        }
        Ok(size)
    }
}

/// From a first line such as `#!lua name=orders`.
fn library_name(code: &[u8]) -> Option<String> {
    let line = code.strip_prefix(b"#!")?.split(|it| *it == b'\n').next()?;
    let line = String::from_utf8_lossy(line).replace(['"', '\''], "");
    let mut options = line.split_whitespace().filter_map(|it| it.split_once('='));
    let (_, name) = options.find(|(option, _)| option.eq_ignore_ascii_case("name"))?;
    Some(name.escape_default().to_string())
}

/// An id is nine characters of six bits, and ten bits of version.
fn module_name(id: u64) -> [u8; 9] {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    std::array::from_fn(|index| ALPHABET[(id >> (58 - 6 * index)) as usize % 64])
}
