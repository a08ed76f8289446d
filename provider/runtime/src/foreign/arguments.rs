//! The arguments under which our members would be like the old ones.

use rediskube_model::acl::DEFAULT_USER;
use rediskube_model::budget::limit_for;
use rediskube_model::cluster::{ClusterSpec, Mode, Proxy, Resources, Tls};
use rediskube_model::layout::Role;
use rediskube_model::names::{ARCH_LABEL, OS_LABEL};
use rediskube_model::quantity::Quantity;
use rediskube_model::scheduling::{Labels, Toleration};
use rediskube_model::takeover::KeptService;
use serde_json::{Value, json};

use super::pods::{self, Listener};
use super::probe::{Facts, Probe};
use super::shape::Shape;
use super::sources::Sources;
use crate::api::{Kind, items, name_of, text};

/// The settings that clients would miss, with the server's own defaults.
const CARRIED: &[(&str, &str)] = &[
    ("activedefrag", "no"),
    ("appendfsync", "everysec"),
    ("cluster-allow-reads-when-down", "no"),
    ("cluster-node-timeout", "15000"),
    ("cluster-require-full-coverage", "yes"),
    ("databases", "16"),
    ("hz", "10"),
    ("latency-monitor-threshold", "0"),
    ("lfu-decay-time", "1"),
    ("lfu-log-factor", "10"),
    ("maxclients", "10000"),
    ("maxmemory", "0"),
    ("maxmemory-policy", "noeviction"),
    ("maxmemory-samples", "5"),
    ("min-replicas-max-lag", "10"),
    ("min-replicas-to-write", "0"),
    ("notify-keyspace-events", ""),
    ("proto-max-bulk-len", "536870912"),
    ("replica-serve-stale-data", "yes"),
    ("slowlog-log-slower-than", "10000"),
    ("slowlog-max-len", "128"),
    ("stop-writes-on-bgsave-error", "yes"),
    ("tcp-keepalive", "300"),
    ("timeout", "0"),
];

/// The modules that the official images load by themselves.
const BUNDLED: [&str; 6] = ["bf", "lua", "ReJSON", "search", "timeseries", "vectorset"];

pub struct Described<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub shape: &'a Shape<'a>,
    pub probes: &'a [Probe<'a>],
    pub sources: &'a Sources,
    pub claims: &'a [Value],
    pub services: &'a [KeptService],
}

impl Described<'_> {
    /// With what the arguments cannot say.
    pub fn arguments(&self) -> (ClusterSpec, Vec<String>) {
        let mut spec = ClusterSpec {
            namespace: self.namespace.to_owned(),
            mode: self.shape.mode,
            ..ClusterSpec::named(self.name)
        };
        let mut losses = Vec::new();
        self.count(&mut spec);
        if let Some(lead) = self.shape.lead {
            schedule(&mut spec, lead.listener.pod, &mut losses);
            self.store(&mut spec, &lead.listener);
            if let Some(facts) = lead.facts() {
                configure(&mut spec, facts, &mut losses);
                self.admit(&mut spec, &lead.listener, facts, &mut losses);
            }
            spec.resources = self.size(&spec, lead.listener.container);
            let renamed = self.sources.settings(&lead.listener, "rename-command");
            let renamed: Vec<&str> = renamed
                .iter()
                .filter_map(|rule| rule.split_whitespace().next())
                .collect();
            losses.extend((!renamed.is_empty()).then(|| {
                format!(
                    "{} will go by the usual name: deny that in acl.users.default",
                    renamed.join(", ")
                )
            }));
        }
        if spec.mode == Mode::Sentinel {
            self.watch(&mut spec);
        }
        (spec, losses)
    }

    fn count(&self, spec: &mut ClusterSpec) {
        let data = self
            .shape
            .seats
            .iter()
            .filter(|seat| seat.role != Role::Sentinel)
            .count() as u32;
        let shards = self.shape.slots.len() as u32;
        if shards > 0 && spec.mode != Mode::Standalone {
            spec.shards = Some(shards).filter(|_| spec.mode == Mode::Cluster);
            spec.replicas_per_shard = Some(
                data.div_ceil(shards)
                    .saturating_sub(1)
                    .min(rediskube_model::cluster::MAX_REPLICAS_PER_SHARD),
            );
        }
    }

    fn store(&self, spec: &mut ClusterSpec, listener: &Listener) {
        let claims = self
            .claims
            .iter()
            .filter(|claim| pods::claim_names(listener.pod).any(|name| name == name_of(claim)));
        let sized = claims.filter_map(|claim| {
            Some((
                quantity(&claim["spec"]["resources"]["requests"]["storage"])?,
                claim,
            ))
        });
        match sized.max_by_key(|(size, _)| size.clone()) {
            Some((size, claim)) => {
                spec.storage.size = size;
                spec.storage.class = claim["spec"]["storageClassName"]
                    .as_str()
                    .filter(|class| !class.is_empty())
                    .map(str::to_owned);
            }
            None => spec.storage.enabled = false,
        }
    }

    /// Ours always have a memory limit, so one is made up for a server that had none.
    fn size(&self, spec: &ClusterSpec, container: &Value) -> Resources {
        let (requests, limits) = (
            &container["resources"]["requests"],
            &container["resources"]["limits"],
        );
        let default = Resources::default();
        let held = self
            .probes
            .iter()
            .filter_map(Probe::facts)
            .map(|facts| facts.server.data_bytes)
            .max()
            .unwrap_or(0);
        let allowed = spec
            .config
            .get("maxmemory")
            .and_then(|bytes| bytes.parse::<u64>().ok());
        // The data may grow between the import and the takeover.
        let data_bytes = allowed.unwrap_or(held.saturating_add(held / 8).saturating_add(12 << 20));
        let with_room = i64::try_from(limit_for(data_bytes)).unwrap_or(i64::MAX);
        let memory = match (quantity(&limits["memory"]), allowed) {
            (Some(limit), Some(allowed))
                if limit.units().unsigned_abs() >= allowed.max(32 << 20) =>
            {
                limit
            }
            (limit, _) => {
                let stated = limit
                    .or_else(|| quantity(&requests["memory"]))
                    .unwrap_or(default.memory);
                stated.max(Quantity::from_bytes(with_room))
            }
        };
        let cpu = quantity(&requests["cpu"])
            .filter(|cpu| cpu.millis() > 0)
            .unwrap_or(default.cpu);
        Resources {
            cpu_limit: quantity(&limits["cpu"]).filter(|limit| *limit >= cpu),
            cpu,
            memory,
        }
    }

    fn admit(
        &self,
        spec: &mut ClusterSpec,
        listener: &Listener,
        facts: &Facts,
        losses: &mut Vec<String>,
    ) {
        spec.auth.enabled = facts
            .users
            .get(DEFAULT_USER)
            .is_none_or(|user| !user.enabled || !user.needs_no_password);
        let origin = facts
            .default_login
            .as_ref()
            .and_then(|login| login.origin.as_ref());
        if let Some(origin) = origin.filter(|origin| origin.kind == Kind::SECRET) {
            (spec.auth.secret_name, spec.auth.secret_key) =
                (Some(origin.name.clone()), origin.key.clone());
        }
        if let Some((origin, _)) = self.sources.acl_file(listener.pod).filter(|_| {
            facts
                .config
                .get("aclfile")
                .is_none_or(|file| !file.is_empty())
        }) {
            let holder = if origin.kind == Kind::SECRET {
                &mut spec.acl.secret_name
            } else {
                &mut spec.acl.config_map_name
            };
            (*holder, spec.acl.key) = (Some(origin.name), origin.key);
        }
        if !facts.is_tls {
            return;
        }
        let client_auth = facts
            .config
            .get("tls-auth-clients")
            .is_some_and(|set| set == "yes");
        spec.tls = Some(Tls {
            secret_name: format!("{}-members-tls", self.name),
            client_auth,
        });
        losses.push("clients must trust the CA of tls.secret_name before the handover, and its certificate must cover the Services that they dial".into());
        losses.extend(client_auth.then(|| "once the old members have gone, only client certificates from the CAs in that Secret's ca.crt are accepted".to_owned()));
        if facts.config.get("port").is_some_and(|port| port != "0") {
            losses.push("its port without TLS is not kept".into());
        }
    }

    fn watch(&self, spec: &mut ClusterSpec) {
        let sentinels: Vec<&Probe> = self
            .probes
            .iter()
            .filter(|probe| probe.is_sentinel())
            .collect();
        let answered = sentinels
            .iter()
            .filter_map(|probe| probe.facts())
            .find(|facts| !facts.watched.is_empty());
        if let Some((facts, watched)) =
            answered.and_then(|facts| Some((facts, facts.watched.values().next()?)))
        {
            spec.sentinel.count = (sentinels.len() as u32).min(15);
            spec.sentinel.quorum = Some(watched.quorum.clamp(1, spec.sentinel.count));
            spec.sentinel.down_after_ms = watched.down_after_ms.clamp(2000, 600_000);
            spec.sentinel.auth = facts
                .users
                .get(DEFAULT_USER)
                .is_some_and(|user| !user.needs_no_password);
        }
        spec.sentinel.master_name = self.shape.master_name.clone();
        let needs_proxy = self
            .services
            .iter()
            .any(|service| service.component.as_deref() == Some("proxy"));
        spec.sentinel.proxy = needs_proxy.then(Proxy::default);
        let is_taken = self
            .services
            .iter()
            .any(|service| service.name == self.name && !service.leads_to_sentinels());
        spec.service_name = is_taken.then(|| format!("{}-sentinels", self.name));
    }
}

fn quantity(value: &Value) -> Option<Quantity> {
    value.as_str()?.parse().ok()
}

fn configure(spec: &mut ClusterSpec, facts: &Facts, losses: &mut Vec<String>) {
    spec.engine = facts.server.version.engine;
    spec.version = facts
        .server
        .full_version
        .split(' ')
        .nth(1)
        .map(str::to_owned);
    let set = |key: &str| {
        facts
            .config
            .get_key_value(key)
            .map(|(key, value)| (key.clone(), value.clone()))
    };
    let changed = CARRIED
        .iter()
        .filter_map(|(key, default)| set(key).filter(|(_, value)| value != default));
    // A cluster has one database, whatever it was told.
    let applies = |key: &str| {
        if facts.is_sharded {
            key != "databases"
        } else {
            !key.starts_with("cluster-")
        }
    };
    spec.config.extend(changed.filter(|(key, _)| applies(key)));
    if spec.storage.enabled
        && facts
            .config
            .get("appendonly")
            .is_some_and(|set| set == "no")
    {
        spec.config
            .extend(["appendonly", "save"].into_iter().filter_map(set));
    }
    losses.extend(
        facts
            .config
            .is_empty()
            .then(|| "CONFIG is not available, so none of its settings could be read".to_owned()),
    );
    let modules = facts
        .modules
        .iter()
        .filter(|module| facts.server.version.major < 8 || !BUNDLED.contains(&module.as_str()));
    losses.extend(modules.map(|module| {
        format!(
            "module {module} is loaded, and ours can copy its data only from an image that has it"
        )
    }));
    let domain = facts
        .server
        .upstream
        .iter()
        .map(|upstream| &upstream.host)
        .chain(facts.config.get("replica-announce-ip"))
        .find_map(|host| host.split_once(".svc."));
    if let Some((_, domain)) = domain {
        spec.cluster_domain = domain.trim_end_matches('.').to_owned();
    }
}

fn schedule(spec: &mut ClusterSpec, pod: &Value, losses: &mut Vec<String>) {
    let mut selector: Labels = pods::labels(&pod["spec"]["nodeSelector"]);
    let terms = items(
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
            ["nodeSelectorTerms"],
    );
    for rule in terms
        .iter()
        .flat_map(|term| items(&term["matchExpressions"]))
    {
        match (text(&rule["operator"]), text(&rule["key"]), items(&rule["values"])) {
            ("In", ARCH_LABEL, values) if terms.len() == 1 => spec.architectures = values.iter().map(|value| text(value).to_owned()).collect(),
            ("In", key, [value]) if terms.len() == 1 => drop(selector.insert(key.to_owned(), text(value).to_owned())),
            (_, key, _) => losses.push(format!("its node affinity on {key} is not in the arguments: a node pool's match_expressions can say it")),
        }
    }
    selector.remove(OS_LABEL);
    spec.node_selector = selector;
    // Admission gives these to every pod.
    let is_own = |each: &&Value| {
        !(text(&each["key"]).starts_with("node.kubernetes.io/")
            && each["tolerationSeconds"].is_number())
    };
    let tolerations = items(&pod["spec"]["tolerations"]).iter().filter(is_own).map(|each| {
        json!({"key": each["key"], "operator": each["operator"].as_str().unwrap_or("Equal"), "value": each["value"], "effect": each["effect"], "toleration_seconds": each["tolerationSeconds"]})
    });
    spec.tolerations = tolerations
        .filter_map(|each| serde_json::from_value::<Toleration>(each).ok())
        .collect();
    spec.priority_class_name = pod["spec"]["priorityClassName"].as_str().map(str::to_owned);
    spec.exporter.enabled = pods::has_exporter(pod);
}
