//! HAProxy's config. It finds the data members by DNS, so it stays the same when they change.

use rediskube_model::acl::EXPORTER_USER;
use rediskube_model::cluster::{ClusterSpec, Listener, MAX_REPLICAS_PER_SHARD, TlsMode};
use rediskube_model::names;

use super::env::TLS_PORT_VARIABLE;
use super::volumes::TLS_FOLDER;

pub(super) const PROXY_CONFIG_KEY: &str = "haproxy.cfg";
pub(super) const HEALTH_PORT: u16 = 8404;

/// A link stays "up" for a minute after its primary falls silent. A primary pings every ten seconds.
const IN_SYNC: &str =
    "master_link_status:up[[:space:]]+master_last_io_seconds_ago:(1?[01]|[2-9])[[:space:]]";

pub(super) fn config(spec: &ClusterSpec) -> String {
    let (all, own) = (spec.listeners(), [spec.peer_listener()]);
    // A pod from before the TLS port has no certificate, and must still be able to start.
    let ports = match spec.tls_mode() {
        Some(TlsMode::Allow) => format!(
            ".if defined({TLS_PORT_VARIABLE})\n{}.else\n{}.endif\n",
            sections(spec, &all),
            sections(spec, &own)
        ),
        _ => sections(spec, &all),
    };
    format!(
        r#"global
  maxconn 1000
  nbthread 1
  # A stop or a reload would otherwise wait for clients that never leave.
  hard-stop-after 5s
.if version_atleast(2.5)
  # A Service leads to a stopping pod for a moment longer.
  grace 2s
.endif
  ssl-load-extra-del-ext
  log stdout format raw local0 notice

resolvers kubernetes
  parse-resolv-conf
  accepted_payload_size 8192
  timeout resolve 1s
  hold valid 1s

defaults
  mode tcp
  log global
  option tcpka
  timeout connect 2s
  timeout check 1s
  timeout client 24d
  timeout server 24d

{ports}"#
    )
}

fn sections(spec: &ClusterSpec, listeners: &[Listener]) -> String {
    // While one port closes member by member, the other is enough.
    let tests = (listeners.iter()).map(|it| format!("{{ nbsrv(primary-{}) eq 0 }}", it.port));
    let has_no_primary = Vec::from_iter(tests).join(" ");
    let restarts = listeners.iter().map(|Listener { port, .. }| {
        format!(
            "  http-request return status 503 if {{ path /alive }} {has_no_primary} {{ nbsrv(refusing-{port}) gt 0 }}\n"
        )
    });
    let restarts = String::from_iter(restarts);
    let sections = String::from_iter(listeners.iter().map(|it| sections_of(spec, *it)));
    format!(
        r#"frontend health
  mode http
  bind "${{POD_IP}}:{HEALTH_PORT}"
  monitor-uri /ready
  monitor fail if {has_no_primary}
  # A restart helps only where the password is outdated.
{restarts}  http-request return status 200
{sections}"#
    )
}

fn sections_of(spec: &ClusterSpec, listener: Listener) -> String {
    let (port, read_port) = (listener.port, listener.read_port());
    let members = spec.service_host(&names::data_service(&spec.name));
    // Every member may be moving at once.
    let slots = 2 * (MAX_REPLICAS_PER_SHARD + 1);
    // Clients' TLS passes through. Only the check speaks TLS itself.
    let check_tls = match listener.is_tls {
        true => format!(
            " check-ssl verify required ca-file {TLS_FOLDER}/ca.crt crt {TLS_FOLDER}/tls.crt"
        ),
        false => String::new(),
    };
    let servers = format!(
        "server-template member {slots} {members}:{port} resolvers kubernetes init-addr none check{check_tls}"
    );
    let log_in = format!(
        r#"option tcp-check
  tcp-check send "AUTH {EXPORTER_USER} ${{REDISKUBE_PASSWORD}}\r\n""#
    );
    // Without min-recv, a wrong answer would fail only when the check times out.
    let ask = format!(
        r#"{log_in}
  tcp-check expect min-recv 1 string +OK
  tcp-check send "INFO replication\r\n"
  tcp-check expect min-recv 1"#
    );
    // A wrong answer takes a member out at once, and silence only after seconds.
    let strictly = "fastinter 5ms rise 1 fall 10 on-marked-down shutdown-sessions";
    // A check with a TLS handshake costs ten times as much.
    let check_millis = if listener.is_tls { 500 } else { 250 };
    let read_check_millis = 2 * check_millis;
    let (first_hold, second_hold) = (hold(250, port), hold(check_millis, port));
    format!(
        r#"
frontend clients-{port}
  bind "${{POD_IP}}:{port}"
  # A new connection waits while there is no primary, or more than one: a member counts as one from
  # when its name resolves until its first check. HAProxy looks again only when a delay ends.
{first_hold}
  default_backend primary-{port}

backend primary-{port}
{second_hold}
  {ask} string role:master
  {servers} inter {check_millis}ms {strictly}

frontend readers-{port}
  bind "${{POD_IP}}:{read_port}"
  use_backend primary-{port} if {{ nbsrv(replicas-{port}) eq 0 }}
  default_backend replicas-{port}

backend replicas-{port}
  balance leastconn
  option redispatch 1
  {ask} rstring {IN_SYNC}
  {servers} inter {read_check_millis}ms {strictly}

backend refusing-{port}
  no log
  {log_in}
  tcp-check expect string WRONGPASS
  {servers} inter 10s rise 1 fall 1
"#
    )
}

fn hold(millis: u32, port: u16) -> String {
    format!(
        "  tcp-request inspect-delay {millis}ms
  tcp-request content accept if {{ nbsrv(primary-{port}) eq 1 }} || WAIT_END"
    )
}
