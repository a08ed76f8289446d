//! Splits a line into a command's words, with the quoting of `redis-cli`.

use rediskube_service::cluster::Words;

/// An error never quotes the line, which may hold a password.
pub fn split(line: &[u8]) -> Result<Words, &'static str> {
    let (mut words, mut rest) = (Words::new(), line.trim_ascii_start());
    while !rest.is_empty() {
        let mut word = Vec::new();
        rest = loop {
            match rest {
                [quote @ (b'"' | b'\''), inner @ ..] => break quoted(*quote, inner, &mut word)?,
                [byte, more @ ..] if !byte.is_ascii_whitespace() => {
                    word.push(*byte);
                    rest = more;
                }
                _ => break rest,
            }
        };
        if rest.first().is_some_and(|it| !it.is_ascii_whitespace()) {
            return Err("a closing quote must be followed by a space");
        }
        words.push(word);
        rest = rest.trim_ascii_start();
    }
    Ok(words)
}

/// Adds what comes before the closing quote to `word`, and returns what comes after it.
fn quoted<'a>(quote: u8, mut rest: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], &'static str> {
    loop {
        let (byte, more) = match (quote, rest) {
            (_, []) => return Err("a quote is not closed"),
            (_, [byte, more @ ..]) if *byte == quote => return Ok(more),
            (b'\'', [b'\\', b'\'', more @ ..]) => (b'\'', more),
            (b'"', [b'\\', letter, more @ ..]) => escaped(*letter, more),
            (_, [byte, more @ ..]) => (*byte, more),
        };
        word.push(byte);
        rest = more;
    }
}

fn escaped(letter: u8, rest: &[u8]) -> (u8, &[u8]) {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|it| it as u8);
    if let (b'x', [high, low, more @ ..]) = (letter, rest)
        && let Some((high, low)) = digit(high).zip(digit(low))
    {
        return (high * 16 + low, more);
    }
    let byte = match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'a' => 7,
        b'b' => 8,
        other => other,
    };
    (byte, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_split_as_in_redis_cli() {
        let cases: [(&str, &[&[u8]]); 6] = [
            (" \r", &[]),
            ("SET  a #b\r", &[b"SET", b"a", b"#b"]),
            (r#"a "" "b c""#, &[b"a", b"", b"b c"]),
            (r#""\xff\n\"\xz""#, &[b"\xff\n\"xz"]),
            (r"'a\'\n'", &[br"a'\n"]),
            (r#"key:"a b""#, &[b"key:a b"]),
        ];
        for (line, expected) in cases {
            assert_eq!(split(line.as_bytes()).unwrap(), expected, "{line}");
        }
        for line in [r#"a "b"#, r#""a"b"#, r#""a\"#, "'"] {
            assert!(split(line.as_bytes()).is_err(), "{line}");
        }
    }
}
