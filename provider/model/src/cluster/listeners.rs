//! The ports that a cluster opens, and the stages in which it turns TLS on or off.

use std::fmt;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ClusterSpec;
use crate::layout::MemberId;
use crate::names::{REDIS_PORT, SENTINEL_PORT};
use crate::problem::Problems;

/// The sentinels' ports and the proxies' ports for reads lie above these.
const PORTS: RangeInclusive<u16> = 1024..=9999;
/// Those of the proxies' health and of the exporter.
const TAKEN_PORTS: [u16; 2] = [8404, 9121];
const READ_PORT_OFFSET: u16 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// A Secret with `tls.crt`, `tls.key` and `ca.crt`. The certificate must cover `*.NAME-members.NAMESPACE.svc.DOMAIN`, and serve for both server and client authentication.
    pub secret_name: String,
    /// Whether clients must show a certificate from the same CA.
    #[serde(default)]
    pub client_auth: bool,
    /// `require`, the default, opens only the TLS port. `allow` and `prefer` open the plaintext port too, and with `prefer` the members use TLS among themselves. A running cluster goes one stage at a time.
    #[serde(default, skip_serializing_if = "TlsMode::is_default")]
    pub mode: TlsMode,
    /// The port for TLS. Unset is 6379. The sentinels listen on this port plus 20000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TlsMode {
    Allow,
    Prefer,
    #[default]
    Require,
}

impl Tls {
    pub fn from_secret(secret_name: String) -> Self {
        Self {
            secret_name,
            client_auth: false,
            mode: TlsMode::default(),
            port: None,
        }
    }
}

impl TlsMode {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// A port of the data members, and what is spoken on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener {
    pub port: u16,
    pub is_tls: bool,
}

impl Listener {
    pub fn sentinel_port(self) -> u16 {
        self.port.saturating_add(SENTINEL_PORT - REDIS_PORT)
    }

    /// Where a proxy leads to the replicas.
    pub fn read_port(self) -> u16 {
        self.port.saturating_add(READ_PORT_OFFSET)
    }

    pub fn port_of(self, member: MemberId) -> u16 {
        match member {
            MemberId::Sentinel(_) => self.sentinel_port(),
            _ => self.port,
        }
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = if self.is_tls { "TLS" } else { "plaintext" };
        write!(f, "{protocol} port {}", self.port)
    }
}

impl ClusterSpec {
    pub fn tls_mode(&self) -> Option<TlsMode> {
        self.tls.as_ref().map(|tls| tls.mode)
    }

    pub fn tls_listener(&self) -> Option<Listener> {
        let port = self.tls.as_ref()?.port.unwrap_or(REDIS_PORT);
        Some(Listener { port, is_tls: true })
    }

    pub fn plaintext_listener(&self) -> Option<Listener> {
        (self.tls_mode() != Some(TlsMode::Require)).then(|| self.plaintext())
    }

    fn plaintext(&self) -> Listener {
        Listener {
            port: self.plaintext_port.unwrap_or(REDIS_PORT),
            is_tls: false,
        }
    }

    /// That of this protocol, if it is open.
    pub fn listener_for(&self, is_tls: bool) -> Listener {
        let mut open = self.listeners().into_iter();
        (open.find(|it| it.is_tls == is_tls)).unwrap_or_else(|| self.peer_listener())
    }

    /// One or two. 6379 comes first, since it is the one that clients had before.
    pub fn listeners(&self) -> Vec<Listener> {
        let both = [self.plaintext_listener(), self.tls_listener()];
        let mut open = Vec::from_iter(both.into_iter().flatten());
        open.sort_by_key(|it| (it.port != REDIS_PORT, it.port));
        open
    }

    /// Where the members reach each other, and where the provider reaches them.
    pub fn peer_listener(&self) -> Listener {
        let tls = (self.tls_listener()).filter(|_| self.tls_mode() != Some(TlsMode::Allow));
        tls.unwrap_or_else(|| self.plaintext())
    }

    pub fn has_both_ports(&self) -> bool {
        self.tls_mode().is_some_and(|it| it != TlsMode::Require)
    }

    /// Whether it listens on 6379 alone.
    pub fn has_usual_ports(&self) -> bool {
        !self.has_both_ports() && self.peer_listener().port == REDIS_PORT
    }

    pub(super) fn check_listeners(&self, problems: &mut Problems) {
        let tls_port = self.tls.as_ref().and_then(|tls| tls.port);
        for (path, port) in [
            (&["plaintext_port"][..], self.plaintext_port),
            (&["tls", "port"], tls_port),
        ] {
            if port.is_some_and(|it| !PORTS.contains(&it) || TAKEN_PORTS.contains(&it)) {
                problems.add(path, "must be from 1024 to 9999, and neither 8404 nor 9121");
            }
        }
        if let [one, other] = self.listeners()[..]
            && one.port == other.port
        {
            problems.add(
                &["tls", "mode"],
                "opens two ports, which must differ. Keep the one that clients use, and name another: \
                 tls.port = 6380 to turn TLS on, or plaintext_port = 6380 to turn it off",
            );
        }
    }

    /// Members that have restarted and members that have not must still reach each other.
    pub fn check_stage_after(&self, before: &Self, problems: &mut Problems) {
        let (old, new) = (before.peer_listener(), self.peer_listener());
        if self.listeners().contains(&old)
            && before.listeners().contains(&new)
            && (old == new || self.listeners() == before.listeners())
        {
            return;
        }
        let stage = |spec: &Self| match spec.tls_mode() {
            None => 0,
            Some(TlsMode::Allow) => 1,
            Some(TlsMode::Prefer) => 2,
            Some(TlsMode::Require) => 3,
        };
        let next = match (stage(before), stage(self)) {
            (0, 2..) => r#"tls.mode = "allow" and a tls.port of its own, such as 6380"#,
            (1, 3) => r#"tls.mode = "prefer""#,
            (2, 0) => r#"tls.mode = "allow""#,
            (3, ..=1) => r#"tls.mode = "prefer" and a plaintext_port that differs from tls.port"#,
            _ => {
                let path: &[&str] = match old.is_tls {
                    true => &["tls", "port"],
                    false => &["plaintext_port"],
                };
                let ports = Vec::from_iter(before.listeners().iter().map(ToString::to_string));
                let ports = ports.join(" and ");
                return problems.add(
                    path,
                    format!("the members have the {ports}, and would lose each other if a port changed. Keep the numbers"),
                );
            }
        };
        problems.add(
            &["tls"],
            format!(
                "a running cluster turns TLS on or off one stage at a time, so that no member or client is cut off. \
                 The stages are no tls, allow, prefer and require. First apply {next}"
            ),
        );
    }
}
