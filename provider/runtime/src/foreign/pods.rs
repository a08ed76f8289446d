//! What a pod's own spec says: which of its containers may be a server, and what owns it.

use rediskube_model::names::{REDIS_PORT, SENTINEL_PORT};
use rediskube_model::scheduling::Labels;
use rediskube_model::takeover::{Controller, ControllerKind};
use serde_json::Value;

use crate::api::{items, name_of, text};

/// Their names or images hold an engine's name, and they are no server.
const BYSTANDERS: [&str; 7] = [
    "exporter",
    "metrics",
    "operator",
    "kubectl",
    "proxy",
    "insight",
    "commander",
];

/// A port on which a server may listen.
#[derive(Clone, Copy)]
pub struct Listener<'a> {
    pub pod: &'a Value,
    pub container: &'a Value,
    pub port: u16,
}

impl Listener<'_> {
    /// A guess, for a server that cannot be asked.
    pub fn may_be_sentinel(&self) -> bool {
        self.port == SENTINEL_PORT || (self.port != REDIS_PORT && mentions_sentinel(self.container))
    }

    pub fn is_running(&self) -> bool {
        is_running(self.pod, text(&self.container["name"]))
    }
}

pub fn is_running(pod: &Value, container: &str) -> bool {
    let mut statuses = items(&pod["status"]["containerStatuses"]).iter();
    statuses.any(|status| status["name"] == container && !status["state"]["running"].is_null())
}

pub fn containers(pod: &Value) -> &[Value] {
    items(&pod["spec"]["containers"])
}

/// The command and its arguments, and the words of any script among them.
pub fn words(container: &Value) -> impl Iterator<Item = &str> {
    let arguments = items(&container["command"])
        .iter()
        .chain(items(&container["args"]))
        .map(text);
    let is_script = arguments
        .clone()
        .any(|word| ["-c", "-ec", "-xc"].contains(&word));
    arguments.flat_map(move |argument| {
        let splits = is_script || argument.starts_with("--");
        let words = argument.split(move |c: char| splits && c.is_whitespace());
        words
            .map(move |word| {
                if splits {
                    word.trim_matches(['"', '\''])
                } else {
                    word
                }
            })
            .filter(|word| !word.is_empty())
    })
}

/// The value after `--name`.
pub fn flag<'a>(container: &'a Value, name: &str) -> Option<&'a str> {
    words(container)
        .skip_while(|word| word.strip_prefix("--") != Some(name))
        .nth(1)
}

fn mentions_sentinel(container: &Value) -> bool {
    text(&container["name"]).contains("sentinel")
        || words(container).any(|word| word.contains("sentinel"))
}

pub fn port_number(value: &Value) -> Option<u16> {
    value.as_u64()?.try_into().ok()
}

fn image_name(container: &Value) -> &str {
    let image = text(&container["image"])
        .rsplit('/')
        .next()
        .unwrap_or_default();
    image.split([':', '@']).next().unwrap_or_default()
}

fn server_ports(container: &Value) -> Vec<u16> {
    let is_engine = |text: &str| text.contains("redis") || text.contains("valkey");
    let declared: Vec<(u16, &str)> = items(&container["ports"])
        .iter()
        .filter_map(|port| Some((port_number(&port["containerPort"])?, text(&port["name"]))))
        .collect();
    let usual: Vec<u16> = declared
        .iter()
        .map(|(port, _)| *port)
        .filter(|port| [REDIS_PORT, SENTINEL_PORT].contains(port))
        .collect();
    let runs_server = words(container)
        .any(|word| is_engine(word) && (word.ends_with("-server") || word.ends_with("-sentinel")));
    if BYSTANDERS
        .iter()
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

pub fn listeners(pod: &Value) -> Vec<Listener<'_>> {
    let of = |container| {
        server_ports(container)
            .into_iter()
            .map(move |port| Listener {
                pod,
                container,
                port,
            })
    };
    let mut listeners: Vec<Listener> = containers(pod).iter().flat_map(of).collect();
    // A sidecar may run a script from the server's image.
    listeners.sort_by_key(|listener| {
        (
            listener.port,
            items(&listener.container["ports"]).is_empty(),
        )
    });
    listeners.dedup_by_key(|listener| listener.port);
    listeners
}

/// For a workload that the user has named, and that shows no sign of being Redis.
pub fn declared_listeners(pod: &Value) -> Option<Listener<'_>> {
    let container = containers(pod).first()?;
    let port = port_number(&container["ports"][0]["containerPort"]).unwrap_or(REDIS_PORT);
    Some(Listener {
        pod,
        container,
        port,
    })
}

pub fn has_exporter(pod: &Value) -> bool {
    containers(pod)
        .iter()
        .any(|container| image_name(container).contains("exporter"))
}

/// The number of a port that is given by number or by name.
pub fn resolve_port(pod: &Value, port: &Value) -> Option<u16> {
    let mut declared = containers(pod)
        .iter()
        .flat_map(|container| items(&container["ports"]));
    port_number(port)
        .or_else(|| port_number(&declared.find(|each| each["name"] == *port)?["containerPort"]))
}

pub fn labels(map: &Value) -> Labels {
    let entries = map.as_object().into_iter().flatten();
    entries
        .map(|(key, value)| (key.clone(), text(value).to_owned()))
        .collect()
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub fn controller(pod: &Value) -> Option<Controller> {
    items(&pod["metadata"]["ownerReferences"])
        .iter()
        .filter(|owner| owner["apiVersion"] == "apps/v1")
        .find_map(|owner| {
            let name = text(&owner["name"]);
            let deployment = label(pod, "pod-template-hash")
                .and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
            let (kind, name) = match (text(&owner["kind"]), deployment) {
                ("StatefulSet", _) => (ControllerKind::StatefulSet, name),
                ("DaemonSet", _) => (ControllerKind::DaemonSet, name),
                ("ReplicaSet", Some(deployment)) => (ControllerKind::Deployment, deployment),
                ("ReplicaSet", None) => (ControllerKind::ReplicaSet, name),
                _ => return None,
            };
            Some(Controller {
                kind,
                name: name.to_owned(),
            })
        })
}

pub fn claim_names(pod: &Value) -> impl Iterator<Item = &str> {
    items(&pod["spec"]["volumes"])
        .iter()
        .filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

/// Whether servers mean this pod by `host`, which is an address or a DNS name.
pub fn is_at(pod: &Value, host: &str) -> bool {
    let mut labels = host.split('.');
    let (first, mut rest) = (labels.next(), labels.skip(1));
    let is_named = first == Some(name_of(pod))
        && rest
            .next()
            .is_none_or(|namespace| pod["metadata"]["namespace"] == namespace);
    is_named
        || items(&pod["status"]["podIPs"])
            .iter()
            .any(|address| address["ip"] == host)
        || pod["status"]["podIP"] == host
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ports(containers: Value) -> Vec<u16> {
        listeners(&json!({"spec": {"containers": containers}}))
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
                json!([{"image": "nginx", "ports": [{"containerPort": 80}]}, {"image": "quay.io/opstree/redis-operator:v1"}])
            ),
            [0; 0]
        );
    }

    #[test]
    fn a_namesake_in_another_namespace_is_another_pod() {
        let pod = json!({"metadata": {"name": "db-0", "namespace": "shop"}, "status": {"podIP": "10.0.0.1"}});
        let hosts = [
            "10.0.0.1",
            "db-0.db",
            "db-0.db.shop.svc.cluster.local",
            "db-0.db.other.svc",
            "10.0.0.11",
        ];
        assert_eq!(
            hosts.map(|host| is_at(&pod, host)),
            [true, true, true, false, false]
        );
    }
}
