//! HAProxy's config. It finds the data members by DNS, so it stays the same when they change.

use rediskube_model::acl::EXPORTER_USER;
use rediskube_model::cluster::{ClusterSpec, MAX_REPLICAS_PER_SHARD};
use rediskube_model::names::{self, REDIS_PORT};

use super::volumes::TLS_FOLDER;

pub(super) const PROXY_CONFIG_KEY: &str = "haproxy.cfg";
pub(super) const HEALTH_PORT: u16 = 8404;

pub(super) fn config(spec: &ClusterSpec) -> String {
    let members = spec.service_host(&names::data_service(&spec.name));
    // Every member may be moving at once.
    let slots = 2 * (MAX_REPLICAS_PER_SHARD + 1);
    // Clients' TLS passes through. Only the check speaks TLS itself.
    let check_tls = match spec.tls {
        Some(_) => format!(
            " check-ssl verify required ca-file {TLS_FOLDER}/ca.crt crt {TLS_FOLDER}/tls.crt"
        ),
        None => String::new(),
    };
    // A check with a TLS handshake costs ten times as much.
    let check_millis = if spec.tls.is_some() { 500 } else { 250 };
    let (first_hold, second_hold) = (hold(250), hold(check_millis));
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

frontend health
  mode http
  bind "${{POD_IP}}:{HEALTH_PORT}"
  monitor-uri /ready
  monitor fail if {{ nbsrv(primary) eq 0 }}
  # A restart helps only where the password is outdated.
  http-request return status 503 if {{ path /alive }} {{ nbsrv(primary) eq 0 }} {{ nbsrv(refusing) gt 0 }}
  http-request return status 200

frontend clients
  bind "${{POD_IP}}:{REDIS_PORT}"
  # A new connection waits while there is no primary, or more than one: a member counts as one from
  # when its name resolves until its first check. HAProxy looks again only when a delay ends.
{first_hold}
  default_backend primary

backend primary
{second_hold}
  option tcp-check
  tcp-check send "AUTH {EXPORTER_USER} ${{REDISKUBE_PASSWORD}}\r\n"
  tcp-check expect min-recv 1 string +OK
  tcp-check send "INFO replication\r\n"
  # Without min-recv, a replica would fail only when the check times out.
  tcp-check expect min-recv 1 string role:master
  # A wrong answer takes a member out at once, and silence only after seconds.
  server-template member {slots} {members}:{REDIS_PORT} resolvers kubernetes init-addr none check inter {check_millis}ms fastinter 5ms rise 1 fall 10 on-marked-down shutdown-sessions{check_tls}

backend refusing
  no log
  option tcp-check
  tcp-check send "AUTH {EXPORTER_USER} ${{REDISKUBE_PASSWORD}}\r\n"
  tcp-check expect string WRONGPASS
  server-template member {slots} {members}:{REDIS_PORT} resolvers kubernetes init-addr none check inter 10s rise 1 fall 1{check_tls}
"#
    )
}

fn hold(millis: u32) -> String {
    format!(
        "  tcp-request inspect-delay {millis}ms
  tcp-request content accept if {{ nbsrv(primary) eq 1 }} || WAIT_END"
    )
}
