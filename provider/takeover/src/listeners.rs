//! Which of a pod's containers may be a server, and on which port.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{Container, Pod};
use rediskube_kubernetes::object::is_running;
use rediskube_model::names::{MANAGER, REDIS_PORT, SENTINEL_PORT};
use rediskube_model::takeover::OriginalMember;

use crate::command_line::{flag, words};
use crate::pods::{containers, declared_ports, image_name, port_number};

/// Their names or images hold an engine's name, and they are no server.
const BYSTANDERS: [&str; 8] = [
    MANAGER,
    "exporter",
    "metrics",
    "operator",
    "kubectl",
    "proxy",
    "insight",
    "commander",
];

/// Parts of the names of images that may stand in front of a server.
pub const PROXIES: [&str; 9] = [
    "cluster-proxy",
    "envoy",
    "haproxy",
    "nginx",
    "nutcracker",
    "predixy",
    "redis-proxy",
    "socat",
    "twemproxy",
];

/// A port on which a server may listen.
#[derive(Clone, Copy)]
pub struct Listener<'a> {
    pub pod: &'a Pod,
    pub container: &'a Container,
    pub port: u16,
}

impl Listener<'_> {
    /// A guess, for a server that cannot be asked.
    pub fn may_be_sentinel(&self) -> bool {
        self.port == SENTINEL_PORT || (self.port != REDIS_PORT && mentions_sentinel(self.container))
    }

    pub fn is_running(&self) -> bool {
        is_running(self.pod, &self.container.name)
    }
}

fn mentions_sentinel(container: &Container) -> bool {
    container.name.contains("sentinel") || words(container).any(|word| word.contains("sentinel"))
}

fn is_engine(text: &str) -> bool {
    text.contains("redis") || text.contains("valkey")
}

fn runs_server(container: &Container) -> bool {
    words(container)
        .any(|word| is_engine(word) && (word.ends_with("-server") || word.ends_with("-sentinel")))
}

/// Whether more than a port says that the pod runs a server.
pub fn shows_a_server(pod: &Pod) -> bool {
    (of(pod).iter()).any(|it| runs_server(it.container) || is_engine(image_name(it.container)))
}

fn server_ports(container: &Container) -> Vec<u16> {
    let declared: Vec<(u16, &str)> = declared_ports(container)
        .iter()
        .filter_map(|port| {
            let name = port.name.as_deref().unwrap_or_default();
            Some((port_number(port.container_port)?, name))
        })
        .collect();
    let usual: Vec<u16> = declared
        .iter()
        .map(|(port, _)| *port)
        .filter(|port| [REDIS_PORT, SENTINEL_PORT].contains(port))
        .collect();
    let runs_server = runs_server(container);
    if BYSTANDERS
        .iter()
        .chain(&PROXIES)
        .any(|word| image_name(container).contains(word))
        && !runs_server
    {
        return Vec::new();
    }
    if !usual.is_empty() || !(runs_server || is_engine(image_name(container))) {
        return usual;
    }
    let set = ["tls-port", "port"]
        .into_iter()
        .filter_map(|name| flag(container, name)?.parse().ok())
        .find(|port| *port > 0);
    let named = declared
        .iter()
        .find(|(_, name)| !name.contains("bus") && !name.contains("metrics"))
        .map(|(port, _)| *port);
    let default = if mentions_sentinel(container) {
        SENTINEL_PORT
    } else {
        REDIS_PORT
    };
    vec![set.or(named).unwrap_or(default)]
}

pub fn of(pod: &Pod) -> Vec<Listener<'_>> {
    let of_container = |container| {
        server_ports(container)
            .into_iter()
            .map(move |port| Listener {
                pod,
                container,
                port,
            })
    };
    let mut listeners: Vec<Listener> = containers(pod).iter().flat_map(of_container).collect();
    // A sidecar may run a script from the server's image.
    listeners
        .sort_by_key(|listener| (listener.port, declared_ports(listener.container).is_empty()));
    listeners.dedup_by_key(|listener| listener.port);
    listeners
}

/// For a workload that the user has named, and that shows no sign of being Redis.
pub fn first_declared(pod: &Pod) -> Option<Listener<'_>> {
    let container = containers(pod).first()?;
    let declared = declared_ports(container).first();
    let port = declared.and_then(|port| port_number(port.container_port));
    Some(Listener {
        pod,
        container,
        port: port.unwrap_or(REDIS_PORT),
    })
}

/// The pod's files may still show the way in when it has no container of the recorded name.
pub fn of_member<'a>(pod: &'a Pod, member: &OriginalMember) -> Listener<'a> {
    static EMPTY: LazyLock<Container> = LazyLock::new(Container::default);
    let container = containers(pod)
        .iter()
        .find(|container| container.name == member.container);
    Listener {
        pod,
        container: container.unwrap_or_else(|| &EMPTY),
        port: member.port,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixture::parse;

    fn ports(containers: Value) -> Vec<u16> {
        of(&parse(json!({"spec": {"containers": containers}})))
            .iter()
            .map(|listener| listener.port)
            .collect()
    }

    #[test]
    fn servers_are_told_from_what_runs_beside_them() {
        assert_eq!(
            ports(
                json!([{"image": "redis:7"}, {"image": "oliver006/redis_exporter"}, {"image": "redis:7", "command": ["sh", "fix.sh"]}])
            ),
            [6379]
        );
        assert_eq!(
            ports(
                json!([{"image": "corp/cache", "ports": [{"containerPort": 6379}]}, {"name": "sentinel", "image": "valkey/valkey"}])
            ),
            [6379, 26379]
        );
        assert_eq!(
            ports(
                json!([{"image": "corp/db", "command": ["sh", "-c", "exec redis-server --port 0 --tls-port '7000'"]}])
            ),
            [7000]
        );
        assert_eq!(
            ports(
                json!([{"image": "envoyproxy/envoy", "ports": [{"containerPort": 6379}]}, {"image": "web", "ports": [{"containerPort": 80}]}, {"image": "quay.io/opstree/redis-operator:v1"}])
            ),
            [0; 0]
        );
    }

    #[test]
    fn our_own_image_is_no_server() {
        for name in ["rediskube", "terraform-provider-rediskube-crossplane"] {
            let image = format!("registry.example.com/{name}:0.2.0");
            assert_eq!(ports(json!([{"image": image}])), [0; 0]);
        }
    }
}
