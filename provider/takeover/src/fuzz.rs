//! Other people's command lines, config files and certificates, mutated.

use rediskube_fuzz::{Fuzz, fuzz_tests};
use serde_json::json;

use crate::command_line::{flag, words};
use crate::file_formats::{certificates_in, setting_in};
use crate::fixture::parse;

fuzz_tests!(scripts: 2000, config_files: 2000, certificates: 1000);

fn scripts(fuzz: Fuzz) {
    let corpus = [
        "exec redis-server /etc/redis.conf --port 6380 --requirepass 'pw'",
        "set -e\nvalkey-server --requirepass \"$PW\"\t--tls-port 1",
    ];
    fuzz.text(&corpus, |script| {
        let container = parse(json!({"command": ["sh", "-c", script]}));
        let found: Vec<&str> = words(&container).collect();
        let bare = |text: &str| {
            text.replace(['"', '\''], "")
                .split_whitespace()
                .collect::<String>()
        };
        assert_eq!(
            bare(&found[2..].concat()),
            bare(script),
            "a word is dropped"
        );
        let after = found.windows(2).find(|pair| pair[0] == "--requirepass");
        assert_eq!(flag(&container, "requirepass"), after.map(|pair| pair[1]));
        after.is_some()
    });
}

fn config_files(fuzz: Fuzz) {
    let corpus = [
        "port 6379\r\nrequirepass \"a \\\"b\\\" \\\\c\"\r\n",
        "  requirepass\t'a\\'b'\n# requirepass old\nrequirepass plain#1\n",
    ];
    fuzz.text(&corpus, |file| {
        let values: Vec<String> = setting_in(file, "requirepass").collect();
        for value in &values {
            let quoted = value.replace('\\', r"\\").replace('"', "\\\"");
            let line = format!("requirepass \"{quoted}\"");
            assert_eq!(
                Vec::from_iter(setting_in(&line, "requirepass")),
                [value.as_str()]
            );
        }
        !values.is_empty()
    });
}

fn certificates(fuzz: Fuzz) {
    let block =
        |kind: &str, body: &str| format!("-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n");
    let (certificate, key) = (block("CERTIFICATE", "AAAA"), block("PRIVATE KEY", "BBBB"));
    let corpus = [
        certificate.replace('\n', "\r\n"),
        format!("{certificate}{key}{certificate}"),
        format!("{key}{certificate}"),
    ];
    fuzz.text(&corpus, |pem| {
        let kept = certificates_in(pem);
        assert!(!kept.contains("PRIVATE KEY"));
        assert_eq!(certificates_in(&kept), kept);
        !kept.is_empty()
    });
}
