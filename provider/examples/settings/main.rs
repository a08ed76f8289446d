//! Writes the table of each engine's settings, by asking the pinned servers: `cargo xtask settings`.

mod names;
mod probe;

use std::collections::BTreeSet;
use std::path::PathBuf;

use rediskube_acceptance::{BareServer, paths};

use probe::Probe;

const HEADER: &str = "\
# Written by `cargo xtask settings` from the real servers. Do not edit.
# Under each server, a line has a setting's names, how it takes effect, whether CONFIG GET * shows it, its default, and its type.
";

fn path() -> PathBuf {
    paths::workspace().join("provider/model/src/config/table.tsv")
}

fn table() -> String {
    let mut probes: Vec<_> = BareServer::packages().map(Probe::start).collect();
    let everywhere: BTreeSet<_> = probes.iter_mut().flat_map(Probe::names).collect();
    let mut table = HEADER.to_owned();
    for mut probe in probes {
        let package = probe.package;
        let engine = package.name.trim_end_matches("-server");
        table += &format!("\n[{engine}:{}]\n", package.version);
        let mut rows = probe.rows();
        let ignored = names::ignored(package, &probe.names(), &everywhere);
        rows.extend(
            ignored
                .iter()
                .map(|name| format!("{name}\tignored\thidden\t\ttext\n")),
        );
        table.extend(rows);
    }
    table
}

fn main() -> std::io::Result<()> {
    std::fs::write(path(), table())
}

#[test]
fn the_table_of_settings_is_what_the_servers_say() {
    let (stored, fresh) = (std::fs::read_to_string(path()).unwrap(), table());
    let first = stored.lines().zip(fresh.lines()).find(|(a, b)| a != b);
    assert!(
        stored == fresh,
        "the table is stale: run `cargo xtask settings`. The first difference: {first:?}"
    );
}
