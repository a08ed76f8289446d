//! Replies as text.

use rediskube_service::cluster::Reply;

/// A line for each value, with its bytes as they are.
pub fn raw(reply: &Reply) -> Vec<u8> {
    let value = match reply {
        Reply::List(items) => return items.iter().flat_map(raw).collect(),
        Reply::Nil => Vec::new(),
        Reply::Integer(number) => number.to_string().into_bytes(),
        Reply::Status(text) | Reply::Error(text) => text.clone().into_bytes(),
        Reply::Bytes(bytes) => bytes.clone(),
    };
    [value, b"\n".to_vec()].concat()
}

/// Stored data cannot send the terminal an escape sequence.
pub fn for_people(reply: &Reply) -> String {
    let lines = match reply {
        Reply::Bytes(bytes) => report(bytes),
        _ => None,
    };
    let lines = lines.unwrap_or_else(|| lines_of(reply));
    lines.into_iter().map(|line| line + "\n").collect()
}

/// The lines of a text such as that of `INFO`.
fn report(bytes: &[u8]) -> Option<Vec<String>> {
    let text = str::from_utf8(bytes).ok().filter(|it| it.ends_with('\n'))?;
    let is_plain = text.lines().all(|line| !line.contains(char::is_control));
    is_plain.then(|| text.lines().map(str::to_owned).collect())
}

fn lines_of(reply: &Reply) -> Vec<String> {
    let plain = |text: &str| text.replace(char::is_control, " ");
    vec![match reply {
        Reply::Nil => "(nil)".into(),
        Reply::Integer(number) => format!("(integer) {number}"),
        Reply::Status(text) => plain(text),
        Reply::Error(text) => format!("(error) {}", plain(text)),
        Reply::Bytes(bytes) => format!("\"{}\"", bytes.escape_ascii()),
        Reply::List(items) if items.is_empty() => "(empty array)".into(),
        Reply::List(items) => return numbered(items),
    }]
}

fn numbered(items: &[Reply]) -> Vec<String> {
    let width = items.len().to_string().len();
    let mut lines = Vec::new();
    for (number, item) in (1..).zip(items) {
        let mut label = format!("{number:width$}) ");
        for line in lines_of(item) {
            lines.push(format!("{label}{line}"));
            label = " ".repeat(label.len());
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_no_control_character_and_a_pipe_gets_the_bytes() {
        let inner = Reply::List(vec![Reply::Nil, Reply::Bytes(b"\x1b[2J\xff".into())]);
        let reply = Reply::List(vec![Reply::Integer(7), inner]);
        assert_eq!(
            for_people(&reply),
            "1) (integer) 7\n2) 1) (nil)\n   2) \"\\x1b[2J\\xff\"\n"
        );
        assert_eq!(raw(&reply), b"7\n\n\x1b[2J\xff\n");
        let text = |bytes: &[u8]| for_people(&Reply::Bytes(bytes.into()));
        assert_eq!(text(b"# Server\r\na:1\r\n"), "# Server\na:1\n");
        assert_eq!(text(b"\x1b[2J\n"), "\"\\x1b[2J\\n\"\n");
    }
}
