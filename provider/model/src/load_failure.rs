//! Judges whether a server has exited because it cannot load its files.

/// What a server logs when it gives up on its files, in lower case.
const UNREADABLE: [&str; 10] = [
    "reading the append only file",
    "can't handle rdb format version",
    "short read or oom loading",
    "wrong signature trying to load",
    "wrong rdb checksum",
    "error in rdb reading",
    "error reading the rdb",
    "invalid aof manifest",
    "fatal aof manifest file error",
    "corrupted cluster config file",
];

/// A volume is deleted on this evidence, so `log` must be the server's own last words. A server
/// that a signal ended, as for lack of memory, has not given up, whatever it logged before.
pub fn gave_up_on_its_files(exit_code: i32, was_out_of_memory: bool, log: &str) -> bool {
    let log = log.to_lowercase();
    (1..128).contains(&exit_code)
        && !was_out_of_memory
        && UNREADABLE.iter().any(|words| log.contains(words))
}
