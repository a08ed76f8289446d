//! The script with which the release workflow signs the checksums, against the real gpg.

use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

const PASSPHRASE: &str = "a $phrase 'with' \\quotes";

fn gpg(home: &Path, words: &[&str]) -> Output {
    let mut gpg = Command::new("gpg");
    gpg.args([
        "--batch",
        "--pinentry-mode",
        "loopback",
        "--passphrase",
        PASSPHRASE,
    ]);
    let output = gpg.arg("--homedir").arg(home).args(words).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output
}

#[test]
fn a_release_is_signed_or_fails() {
    if Command::new("gpg").arg("--version").output().is_err() {
        return eprintln!("SKIPPED: gpg is not installed");
    }
    let folder = TempDir::new().unwrap();
    let (home, sums) = (folder.path(), folder.path().join("SHA256SUMS"));
    std::fs::write(&sums, "0123  a.zip\n").unwrap();
    gpg(
        home,
        &[
            "--quick-generate-key",
            "release@example.com",
            "rsa2048",
            "sign",
        ],
    );
    let export = |what| String::from_utf8(gpg(home, &["--armor", what]).stdout).unwrap();
    let (private, public) = (export("--export-secret-keys"), export("--export"));
    let mut end_agent = Command::new("gpgconf");
    end_agent
        .arg("--homedir")
        .arg(home)
        .args(["--kill", "gpg-agent"]);
    assert!(end_agent.status().unwrap().success());

    let signs = |key: &str, passphrase: &str| {
        let mut sign = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.ci/sign"));
        sign.envs([("GPG_PRIVATE_KEY", key), ("GPG_PASSPHRASE", passphrase)]);
        sign.arg(&sums).output().unwrap().status.success()
    };
    assert!(!signs("", ""), "with no key");
    assert!(!signs(&public, ""), "with the public half");
    assert!(!signs(&private, "another"), "with a wrong passphrase");
    assert!(signs(&private, PASSPHRASE));

    let signature = home.join("SHA256SUMS.sig");
    let [signed, data] = [&signature, &sums].map(|it| it.to_str().unwrap());
    gpg(home, &["--verify", signed, data]);
    let is_armored = std::fs::read(signature).unwrap().starts_with(b"-----");
    assert!(!is_armored, "registries want it binary");
}
