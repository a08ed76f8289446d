//! What a start does with the files on the volume.

use std::fs;
use std::path::Path;

use crate::check_all;
use crate::pod::Place;

const CACHE: &str = "appendonly \"no\"\nsave \"\"\n";
const SNAPSHOTS: &str = "appendonly \"no\"\nsave \"60\" \"1\"\n";
const ALL: &[&str] = &["may-set-aside-all", "may-set-aside-append-only-file"];
const LOG: &str = "appendonlydir/appendonly.aof.manifest";
const DUMP: &str = "dump.rdb";
const APPENDS: &str = "appendonly \"yes\"\n";
const NOT_APPENDING: &str = ".not-appending";

struct Start {
    name: &'static str,
    config: &'static str,
    flags: &'static [&'static str],
    /// The oldest first. Each holds its own name.
    files: &'static [&'static str],
    starts: bool,
    set_aside: &'static [&'static str],
    /// The files that are there twice afterwards.
    copied: &'static [&'static str],
}

const UNTOUCHED: Start = Start {
    name: "",
    config: CACHE,
    flags: &[],
    files: &[LOG, DUMP],
    starts: true,
    set_aside: &[],
    copied: &[],
};

const STARTS: &[Start] = &[
    Start {
        name: "a value with no quotes",
        config: "appendonly yes\nsave \"\"\n",
        ..UNTOUCHED
    },
    Start {
        name: "the last value counts, however it is written, and outranks the flags",
        config: "appendonly no\nsave ''\n  AppendOnly\t'YES'\r\n",
        flags: ALL,
        ..UNTOUCHED
    },
    Start {
        name: "save points with no quotes",
        config: "save \"\"\nsave 60 1\n",
        flags: ALL,
        files: &[DUMP],
        ..UNTOUCHED
    },
    Start {
        name: "an empty config takes snapshots",
        config: "",
        flags: ALL,
        files: &[DUMP],
        ..UNTOUCHED
    },
    Start {
        name: "persistence turned off by hand leaves a snapshot",
        files: &[DUMP],
        ..UNTOUCHED
    },
    Start {
        name: "persistence turned off by hand does not start beside an append-only file",
        starts: false,
        ..UNTOUCHED
    },
    Start {
        name: "a cache sets everything aside",
        flags: ALL,
        set_aside: &[LOG, DUMP],
        ..UNTOUCHED
    },
    Start {
        name: "a cache sets aside what a full sync left",
        flags: ALL,
        files: &[".ran-as-cache", DUMP],
        set_aside: &[DUMP],
        ..UNTOUCHED
    },
    Start {
        name: "a newer snapshot replaces the append-only file",
        config: SNAPSHOTS,
        flags: &["may-set-aside-append-only-file"],
        set_aside: &[LOG],
        ..UNTOUCHED
    },
    Start {
        name: "an older snapshot does not",
        config: SNAPSHOTS,
        flags: &["may-set-aside-append-only-file"],
        files: &[DUMP, LOG],
        starts: false,
        ..UNTOUCHED
    },
    Start {
        name: "a pasted pair of quotes is no save point",
        config: "appendonly \"no\"\nsave \"\\\"\\\"\"\n",
        flags: ALL,
        set_aside: &[LOG, DUMP],
        ..UNTOUCHED
    },
    Start {
        name: "an append-only file that the server had stopped writing is not loaded",
        config: APPENDS,
        flags: ALL,
        files: &[LOG, DUMP, NOT_APPENDING],
        set_aside: &[LOG],
        copied: &[DUMP],
        ..UNTOUCHED
    },
    Start {
        name: "with no flag it stays, since a full sync that failed leaves the same files",
        config: APPENDS,
        files: &[LOG, DUMP, NOT_APPENDING],
        ..UNTOUCHED
    },
    Start {
        name: "one that it has written again is loaded",
        config: APPENDS,
        flags: ALL,
        files: &[NOT_APPENDING, LOG, DUMP],
        ..UNTOUCHED
    },
];

/// The texts of the data files in and below a folder.
fn texts(path: &Path) -> Vec<String> {
    let mut texts: Vec<String> = match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|it| texts(&it.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).into_iter().collect(),
    };
    texts.retain(|text| [LOG, DUMP].contains(&text.as_str()));
    texts.sort();
    texts
}

#[test]
fn a_start_deletes_nothing_and_moves_files_only_on_a_flag() {
    let sorted = |names: &[&str]| -> Vec<String> {
        let data = [LOG, DUMP].into_iter().filter(|name| names.contains(name));
        data.map(Into::into).collect()
    };
    check_all(
        STARTS,
        |it| {
            let mut all = [sorted(it.files), sorted(it.copied)].concat();
            all.sort();
            (it.name, (it.starts, all, sorted(it.set_aside)))
        },
        |start, pod| {
            pod.write("rediskube/config/redis.conf", start.config);
            for flag in start.flags {
                pod.script_file(flag, "yes");
            }
            for (position, file) in (0..).zip(start.files) {
                pod.write_aged(&format!("data/{file}"), file, 100 - 10 * position);
            }
            let starts = pod.run(Place::sibling(0), "data.sh", "prepare_data");
            let [all, set_aside] = ["data", "data/set-aside"].map(|it| texts(&pod.path(it)));
            (starts, all, set_aside)
        },
    );
}
