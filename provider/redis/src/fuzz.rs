//! What servers reply, mutated.

use rediskube_fuzz::{Fuzz, fuzz_tests};
use rediskube_model::observed::{Entry, Table};

use super::inspect::Info;
use super::table;

fuzz_tests!(cluster_nodes: 3000, info: 2000);

fn cluster_nodes(fuzz: Fuzz) {
    let corpus = [
        "a 10.0.0.1:6379@16379,host myself,master - 0 0 3 connected 0-9 12 [12->-b] [13-<-b]\n\
         b fd00::2:6379@16379 master,fail? - 0 0 4 disconnected 13-16383\n\
         c :0@0 slave,noaddr a 0 0 3 disconnected\n",
        "d 10.0.0.4:6379@16379 handshake - 0 0 0 disconnected\r\n\
         e :6379@16379,,tls-port=0,shard-id=f myself,slave d 0 1 7 connected\r\n",
    ];
    fuzz.text(&corpus, |text| {
        let Ok(table) = table::parse(text) else {
            return false;
        };
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        assert_eq!(1 + table.others.len(), lines.count(), "a line is dropped");
        assert_eq!(table::parse(&printed(&table)), Ok(table));
        true
    });
}

fn printed(table: &Table) -> String {
    let line = |entry: &Entry, myself: bool| {
        let flags = [
            (myself, "myself,"),
            (entry.follows.is_some(), "slave,"),
            (entry.is_failing, "fail,"),
            (entry.in_handshake, "handshake,"),
        ];
        format!(
            "{} {}:1@2 {}nofailover {} 0 0 {} connected {}",
            entry.id,
            entry.address.as_deref().unwrap_or_default(),
            String::from_iter(flags.iter().filter(|it| it.0).map(|it| it.1)),
            entry.follows.as_deref().unwrap_or("-"),
            entry.epoch,
            entry.slots.to_string().replace(',', " "),
        )
    };
    let marks = table.open.iter().map(|open| {
        let arrow = if open.importing { "-<-" } else { "->-" };
        format!(" [{}{arrow}{}]", open.slot, open.peer)
    });
    let others = (table.others.iter()).map(|entry| format!("\n{}", line(entry, false)));
    line(&table.myself, true) + &String::from_iter(marks.chain(others))
}

fn info(fuzz: Fuzz) {
    let corpus = [
        "# Server\r\nredis_version:8.8.0\r\nused_memory:9000\r\nused_memory_startup:800\r\n\
         role:master\r\nmaster_repl_offset:42\r\n\r\n# Keyspace\r\n\
         db0:keys=3,expires=0,avg_ttl=0\r\ndb1:keys=4,expires=1,avg_ttl=9\r\n",
        "redis_version:7.2.4\r\nvalkey_version:9.1.0\r\nrole:slave\r\nmaster_host:fd00::1\r\n\
         master_link_status:down\r\nmaster_link_down_since_seconds:-1\r\nslave_repl_offset:7\r\n",
    ];
    fuzz.bytes(&corpus, |bytes| {
        let Ok(server) = Info::parse(&redis::Value::BulkString(bytes.to_vec())).server() else {
            return false;
        };
        let text = String::from_utf8_lossy(bytes);
        let field = |name| text.lines().rev().find_map(|line| line.strip_prefix(name));
        let number = |name| field(name).and_then(|it| it.parse().ok()).unwrap_or(0);
        let (host, offset) = match field("role:") {
            Some("slave") => (field("master_host:").or(Some("")), "slave_repl_offset:"),
            _ => (None, "master_repl_offset:"),
        };
        assert_eq!(server.upstream.as_ref().map(|it| &it.host[..]), host);
        assert_eq!(server.offset, number(offset));
        assert!(server.data_bytes <= number("used_memory:"));
        true
    });
}
