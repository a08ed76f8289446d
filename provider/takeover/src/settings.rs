//! The version and settings that the new members take from an original server.

use rediskube_model::cluster::ClusterSpec;

use crate::probe::Facts;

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

pub fn configure(spec: &mut ClusterSpec, facts: &Facts, losses: &mut Vec<String>) {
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
            "module {module} is loaded, and the new members can copy its data only from an image that has it"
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
