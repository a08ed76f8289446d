//! The binary of release 0.1.0, built from the repository's history.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use crate::{paths, run};

const COMMIT: &str = "55b60de";

/// Call it before the testbed starts, since the first call may download crates. It takes minutes.
#[track_caller]
pub fn first_release() -> PathBuf {
    let folder = paths::built("../release-0.1.0").expect("the target folder");
    let (binary, source) = (folder.join(paths::PROVIDER), folder.join("source"));
    fs::create_dir_all(&folder).expect("a writable target folder");
    let turn = File::create(folder.join("lock")).expect("a writable target folder");
    turn.lock().expect("a lock");
    if binary.exists() {
        return binary;
    }
    fs::create_dir_all(&source).expect("a writable target folder");
    let archive = folder.join("source.tar");
    let mut git = Command::new("git");
    git.args(["archive", COMMIT, "--output"]).arg(&archive);
    run(git.current_dir(paths::workspace())).succeeds();
    let in_source = |program: &str| {
        let mut command = Command::new(program);
        command.current_dir(&source);
        command
    };
    run(in_source("tar").arg("-xf").arg(&archive)).succeeds();
    let build = ["build", "--locked", "--target-dir=target", "--package"];
    run(in_source("cargo").args(build).arg(paths::PROVIDER)).succeeds();
    let built = source.join("target/debug").join(paths::PROVIDER);
    fs::rename(built, &binary).expect("the binary that was built");
    fs::remove_dir_all(source).expect("a writable target folder");
    binary
}
