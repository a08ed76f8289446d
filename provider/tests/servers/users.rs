//! The provider's users can do their work, and nothing that harms a server.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use redis::{Connection, Value};
use rediskube_acceptance::{BareServer, eventually, tools};
use rediskube_model::acl::{self, EXPORTER_USER, User, Users};
use rediskube_model::cluster::Password;
use rediskube_model::credentials::{Credentials, Supplied};

use crate::spec_for;

const PASSWORD: &str = "for-this-test";
const HARMFUL: &[&str] = &[
    "CLIENT PAUSE 1",
    "CLIENT KILL ID 999999",
    "CLIENT UNBLOCK 999999",
    "CLIENT LIST",
    "ACL SETUSER other",
    "PUBLISH channel message",
    "SHUTDOWN SAVE NOSAVE",
];
const HARMFUL_TO_DATA: &[&str] = &[
    "CONFIG SET hz 10",
    "CONFIG RESETSTAT",
    "SLOWLOG RESET",
    "LATENCY RESET",
    "MEMORY PURGE",
    "CLUSTER FAILOVER",
    "FLUSHALL",
    "GET key",
    "SET key value",
];

fn users(package: tools::Package) -> Users {
    let (spec, nothing) = (spec_for(package), Supplied::default());
    Credentials::new(&spec, &nothing, None, || Password::new(PASSWORD)).users(&spec, &nothing)
}

fn run(connection: &mut Connection, line: &str) -> redis::RedisResult<Value> {
    let words: Vec<_> = line.split(' ').collect();
    redis::cmd(words[0]).arg(&words[1..]).query(connection)
}

/// Adds the user, and logs in as it.
fn log_in(server: &BareServer, name: &str, user: &User) -> Connection {
    let mut connection = server.connect().unwrap();
    run(
        &mut connection,
        &format!("ACL SETUSER {name} {}", user.words().join(" ")),
    )
    .unwrap();
    run(&mut connection, &format!("AUTH {name} {PASSWORD}")).unwrap();
    connection
}

#[track_caller]
fn is_denied(connection: &mut Connection, lines: &[&str], package: tools::Package) {
    for line in lines {
        let reply = run(connection, line);
        let code = reply.as_ref().err().and_then(|error| error.code());
        assert_eq!(code, Some("NOPERM"), "{package:?} {line}: {reply:?}");
    }
}

#[test]
fn the_exporter_and_the_replicas_cannot_harm_a_server() {
    for package in BareServer::packages() {
        let server = BareServer::start(package, "").unwrap();
        let replication = User::from_words(["on"].into_iter().chain(acl::REPLICATION_RULES))
            .with_password(&Password::new(PASSWORD));
        for user in [&users(package)[EXPORTER_USER], &replication] {
            let mut connection = log_in(&server, "internal", user);
            is_denied(
                &mut connection,
                &[HARMFUL, HARMFUL_TO_DATA].concat(),
                package,
            );
        }
    }
}

#[test]
fn a_sentinels_clients_can_only_ask() {
    for package in BareServer::packages() {
        let sentinel = BareServer::start(package, "sentinel monitor a 127.0.0.1 1 2\n").unwrap();
        let users = Credentials::sentinel_users(&spec_for(package), &users(package));
        let mut client = log_in(&sentinel, "client", &users[acl::DEFAULT_USER]);
        for line in [
            "SENTINEL GET-MASTER-ADDR-BY-NAME a",
            "SENTINEL REPLICAS a",
            "ROLE",
        ] {
            run(&mut client, line).unwrap();
        }
        let orders = [
            "SENTINEL FAILOVER a",
            "SENTINEL SET a quorum 1",
            "SENTINEL REMOVE a",
            "SENTINEL RESET a",
        ];
        is_denied(&mut client, &[HARMFUL, &orders].concat(), package);
        let mut exporter = log_in(&sentinel, EXPORTER_USER, &users[EXPORTER_USER]);
        is_denied(&mut exporter, &["SENTINEL MASTERS", "INFO"], package);
    }
}

/// The user that a mode's script lets other pods log in as.
fn peer_of(script: &str) -> User {
    let rules = script.lines().find_map(|it| it.strip_prefix("PEER_RULES="));
    let rules = rules.unwrap().trim_matches('\'').split(' ');
    User::from_words(["on"].into_iter().chain(rules)).with_password(&Password::new(PASSWORD))
}

#[test]
fn the_scripts_of_other_pods_get_only_what_their_mode_needs() {
    let modes: [(&str, &str, &[&str]); 3] = [
        (
            include_str!("../../kubernetes/scripts/cluster.sh"),
            "",
            &[
                "CLUSTER RESET",
                "CLUSTER FLUSHSLOTS",
                "CONFIG GET masterauth",
                "CONFIG SET hz 10",
                "FLUSHALL",
                "GET key",
            ],
        ),
        (
            include_str!("../../kubernetes/scripts/replicated.sh"),
            "",
            &["CLIENT PAUSE 1", "CLUSTER FAILOVER", "FLUSHALL", "GET key"],
        ),
        (
            include_str!("../../kubernetes/scripts/sentinel.sh"),
            "sentinel monitor a 127.0.0.1 1 2\n",
            &[
                "SENTINEL SET a quorum 1",
                "SENTINEL RESET a",
                "SENTINEL MONITOR b 127.0.0.1 1 1",
            ],
        ),
    ];
    for package in BareServer::packages() {
        for (script, settings, denied) in modes {
            let server = BareServer::start(package, settings).unwrap();
            let mut peer = log_in(&server, acl::PEER_USER, &peer_of(script));
            run(&mut peer, "ACL WHOAMI").unwrap();
            is_denied(&mut peer, &[&HARMFUL[1..], denied].concat(), package);
        }
    }
}

struct Exporter(Child);

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .and_then(|it| it.local_addr())
        .unwrap()
        .port()
}

#[test]
fn the_real_exporter_is_denied_nothing() {
    if !tools::is_installed(tools::EXPORTER) {
        return;
    }
    for package in BareServer::packages() {
        let settings = "cluster-enabled yes\nslowlog-log-slower-than 0\n";
        // The cluster bus listens 10,000 above the port, and either may be taken.
        let (server, address) = eventually("two free ports", || {
            let port = free_port();
            BareServer::start(package, &format!("port {port}\n{settings}"))
                .map(|it| (it, format!("redis://127.0.0.1:{port}")))
        });
        let mut proxy = log_in(&server, EXPORTER_USER, &users(package)[EXPORTER_USER]);
        run(&mut proxy, "INFO replication").unwrap();
        let port = free_port();
        let _exporter = Command::new(tools::EXPORTER)
            .env("REDIS_ADDR", address)
            .env("REDIS_USER", EXPORTER_USER)
            .env("REDIS_PASSWORD", PASSWORD)
            .env(
                "REDIS_EXPORTER_WEB_LISTEN_ADDRESS",
                format!("127.0.0.1:{port}"),
            )
            .stderr(Stdio::null())
            .spawn()
            .map(Exporter)
            .unwrap();
        let metrics = eventually("the metrics", || {
            let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
            stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
            stream.read_to_string(&mut reply).map(|_| reply)
        });
        for metric in [
            "up 1",
            "config_maxmemory ",
            "cluster_state ",
            "slowlog_length ",
            "slowlog_last_id ",
        ] {
            assert!(
                metrics.contains(&format!("\nredis_{metric}")),
                "{package:?} {metric}: {metrics}"
            );
        }
        let denials = run(&mut server.connect().unwrap(), "ACL LOG");
        assert_eq!(denials.unwrap(), Value::Array(Vec::new()), "{package:?}");
    }
}
