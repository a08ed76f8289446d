//! Text files as people and their shells save them.

use std::borrow::Cow;

/// UTF-8, or the UTF-16 that a redirection in Windows PowerShell writes.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks();
        let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
        let text = text.ok().filter(|_| odd.is_empty());
        text.map(Cow::Owned)
            .ok_or_else(|| "it is not valid UTF-16".to_owned())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..0x80, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..0x80, ..] => utf16(bytes, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            str::from_utf8(rest).map(Cow::Borrowed).map_err(|error| {
                let line = 1 + rest[..error.valid_up_to()]
                    .iter()
                    .filter(|&&byte| byte == b'\n')
                    .count();
                format!("line {line} is not UTF-8 text; save the file as UTF-8")
            })
        }
    }
}

/// Adds to a parser's error the first thing in the text that pasting brings along. Parsers stumble
/// over these lines later, or without saying why, and some cannot be seen.
pub fn explain(error: String, text: &str) -> String {
    let is_json = text.trim_start().starts_with(['{', '[']);
    // An indented line of YAML may belong to a script that the file holds.
    let slip = |line: &str| {
        let line = if is_json {
            line.trim_start_matches([' ', '\t'])
        } else {
            line
        };
        let start = line.trim_start_matches([' ', '-']);
        if line.starts_with("```") {
            Some("is a Markdown fence; remove it")
        } else if line.starts_with("//") {
            Some("is a // comment; remove it")
        } else if line.starts_with('\t') {
            Some("is indented with a tab; use spaces")
        } else if start.starts_with('\u{a0}') || line.contains(":\u{a0}") {
            Some("has a no-break space; use a plain one")
        } else {
            None
        }
    };
    match (1..)
        .zip(text.lines())
        .find_map(|(number, line)| Some((number, slip(line)?)))
    {
        Some((number, slip)) => format!("{error} (line {number} {slip})"),
        None => error,
    }
}
