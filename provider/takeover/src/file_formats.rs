//! Reads the PEM files and config files that original pods mount.

/// The certificates alone: a CA's file may hold a key as well.
pub fn certificates_in(pem: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = pem
        .split(BEGIN)
        .skip(1)
        .filter_map(|rest| rest.split_once(END));
    // A certificate that was cut short would take in what follows it.
    let is_base64 =
        |c: char| c.is_ascii_alphanumeric() || c.is_ascii_whitespace() || "+/=".contains(c);
    bodies
        .filter(|(body, _)| body.chars().all(is_base64))
        .map(|(body, _)| format!("{BEGIN}{body}{END}\n"))
        .collect()
}

/// Each value that a config file gives the setting.
pub fn setting_in<'a>(file: &'a str, name: &'a str) -> impl Iterator<Item = String> {
    file.lines()
        .filter_map(move |line| line.trim().strip_prefix(name)?.strip_prefix([' ', '\t']))
        .map(|value| unquoted(value.trim()))
}

fn unquoted(value: &str) -> String {
    let inner = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    match (inner('"'), inner('\'')) {
        (Some(text), _) => text
            .split(r"\\")
            .map(|part| part.replace(r#"\""#, "\""))
            .collect::<Vec<_>>()
            .join(r"\"),
        (_, Some(text)) => text.replace(r"\'", "'"),
        _ => value.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_is_taken_from_a_combined_file() {
        let block = |kind: &str| format!("-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n");
        let combined = [
            block("CERTIFICATE"),
            block("PRIVATE KEY"),
            block("CERTIFICATE"),
        ]
        .concat();
        assert_eq!(certificates_in(&combined), block("CERTIFICATE").repeat(2));
    }

    #[test]
    fn a_quoted_setting_reads_as_the_server_reads_it() {
        assert_eq!(
            [r#""a \"b\" \\c""#, r"'a\'b'", "a#b"].map(unquoted),
            [r#"a "b" \c"#, "a'b", "a#b"]
        );
    }
}
