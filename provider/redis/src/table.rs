//! Reads the text of `CLUSTER NODES`.

use std::collections::BTreeMap;

use rediskube_model::observed::{Entry, OpenSlot, Table};
use rediskube_model::slots::{SLOT_COUNT, Slots};

pub fn parse(text: &str) -> Result<Table, String> {
    let mut table = Table::default();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let unreadable = || format!("cannot read this line of CLUSTER NODES: {line}");
        let words: Vec<&str> = line.split_whitespace().collect();
        let [id, address, flags, primary, _, _, epoch, _, slots @ ..] = words.as_slice() else {
            return Err(unreadable());
        };
        let has = |flag: &str| flags.split(',').any(|each| each == flag);
        let (marks, ranges): (Vec<&str>, Vec<&str>) =
            slots.iter().partition(|word| word.starts_with('['));
        let host = address
            .split('@')
            .next()
            .and_then(|address| address.rsplit_once(':'))
            .map(|(host, _)| host);
        let entry = Entry {
            id: (*id).to_owned(),
            address: host
                .filter(|host| !host.is_empty() && !has("noaddr"))
                .map(str::to_owned),
            follows: has("slave").then(|| (*primary).to_owned()),
            epoch: epoch.parse().map_err(|_| unreadable())?,
            slots: ranges
                .join(",")
                .parse::<Slots>()
                .map_err(|_| unreadable())?,
            is_failing: has("fail") || has("fail?"),
            in_handshake: has("handshake"),
        };
        if has("myself") {
            if !table.myself.id.is_empty() {
                return Err(unreadable());
            }
            table.open = marks
                .into_iter()
                .map(open_slot)
                .collect::<Option<_>>()
                .ok_or_else(unreadable)?;
            table.myself = entry;
        } else {
            table.others.push(entry);
        }
    }
    if table.myself.id.is_empty() {
        return Err("CLUSTER NODES does not list the server itself".into());
    }
    Ok(table)
}

/// By id. A name follows the address, as in `IP:PORT@BUS,NAME`.
pub fn host_names(text: &str) -> BTreeMap<String, String> {
    let named = text.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        let (id, name) = (words.next()?, words.next()?.split(',').nth(1)?);
        (!name.is_empty()).then(|| (id.to_owned(), name.to_owned()))
    });
    named.collect()
}

/// `[93-<-ID]` is importing, and `[93->-ID]` migrating.
fn open_slot(mark: &str) -> Option<OpenSlot> {
    let mark = mark.strip_prefix('[')?.strip_suffix(']')?;
    let (slot, peer) = mark.split_once("-<-").or_else(|| mark.split_once("->-"))?;
    let slot = slot
        .parse()
        .ok()
        .filter(|slot| usize::from(*slot) < SLOT_COUNT)?;
    Some(OpenSlot {
        slot,
        importing: mark.contains("-<-"),
        peer: peer.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_roles_addresses_slots_and_marks() {
        let table = parse(
            "a 10.0.0.1:6379@16379,host myself,master - 0 0 3 connected 0-9 12 [12->-b] [13-<-b]\n\
             b fd00::2:6379@16379 master,fail? - 0 0 4 disconnected 13\n\
             c :0@0 slave,noaddr a 0 0 3 disconnected\n",
        )
        .unwrap();
        assert_eq!(
            (table.myself.slots.to_string(), table.myself.epoch),
            ("0-9,12".into(), 3)
        );
        assert_eq!(
            table
                .open
                .iter()
                .map(|open| (open.slot, open.importing))
                .collect::<Vec<_>>(),
            [(12, false), (13, true)]
        );
        let [b, c] = table.others.as_slice() else {
            panic!("{table:?}")
        };
        assert_eq!(
            (b.address.as_deref(), b.is_failing),
            (Some("fd00::2"), true)
        );
        assert_eq!(
            (c.address.as_deref(), c.follows.as_deref()),
            (None, Some("a"))
        );
    }

    #[test]
    fn a_line_that_cannot_be_read_is_an_error() {
        for text in [
            "",
            "a b c",
            "a :0@0 myself,master - 0 0 1 connected 0-99999",
            "a :0@0 myself,master - 0 0 1 connected [x]",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
