//! The version and settings that the new members take from an original server.

use std::collections::BTreeSet;

use rediskube_kubernetes::object::name_of;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::config::{Config, OriginalSettings, names_of};
use rediskube_model::record::Arguments;

use crate::listeners::Listener;
use crate::probe::{Facts, Probe};
use crate::sources::Sources;

/// The modules that the official images load by themselves.
const BUNDLED: [&str; 6] = ["bf", "lua", "ReJSON", "search", "timeseries", "vectorset"];

const PERSISTENCE: [&str; 2] = ["appendonly", "save"];
const REPLICATION: [&str; 2] = ["repl-diskless-sync", "repl-diskless-sync-delay"];

pub fn take_version(spec: &mut ClusterSpec, facts: &Facts) {
    spec.engine = facts.server.version.engine;
    let release = facts.server.full_version.split(' ').nth(1);
    spec.version = release.map(str::to_owned);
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

/// `None` for a server that does not answer, or whose `CONFIG` has been renamed.
pub fn read(spec: &ClusterSpec, probe: &Probe, sources: &Sources) -> Option<OriginalSettings> {
    let facts = probe.facts().filter(|facts| !facts.config.is_empty())?;
    let mut reported = facts.config.clone();
    reported.retain(|name, _| match name.as_str() {
        // A cluster has one database, whatever it was told.
        "databases" => !facts.is_sharded,
        name if name.starts_with("cluster-") => facts.is_sharded,
        name if name.starts_with("tls-") => facts.is_tls,
        _ => true,
    });
    let statements = sources.statements(&probe.listener).into_iter();
    let stated = statements.map(|(name, _)| name).collect();
    Some(OriginalSettings::read(
        spec,
        facts.server.version,
        &reported,
        &stated,
    ))
}

/// Writes into `config` what the new members would otherwise have differently.
pub fn carry(spec: &mut ClusterSpec, settings: &OriginalSettings, reported: &Config) {
    let mut config = settings.changed().clone();
    if !spec.storage.enabled {
        // A member with no volume never loads what it has saved.
        config.retain(|name, _| !PERSISTENCE.contains(&name.as_str()));
    } else if reported.get("appendonly").is_some_and(|it| it == "no") {
        let persistence = PERSISTENCE
            .iter()
            .filter_map(|it| reported.get_key_value(*it));
        config.extend(persistence.map(|(name, value)| (name.clone(), value.clone())));
    }
    // The backlog counts against maxmemory, and ours is a share of the pod's limit.
    let backlog = reported.get_key_value("repl-backlog-size");
    let backlog = backlog.filter(|_| config.contains_key("maxmemory"));
    config.extend(backlog.map(|(name, value)| (name.clone(), value.clone())));
    let ours = Arguments::new(spec.clone()).server_config();
    // With snapshots, our own `save` is another.
    let has_snapshots = config.get("appendonly").is_some_and(|it| it == "no");
    config.retain(|name, value| {
        let is_fixed = REPLICATION.contains(&name.as_str())
            || (PERSISTENCE.contains(&name.as_str()) && !has_snapshots);
        !is_fixed || ours.get(name) != Some(value)
    });
    spec.config = config;
}

/// All members get the same settings, which are those of `lead`.
pub fn disagreement(
    spec: &ClusterSpec,
    (lead, settings): (&Probe, &OriginalSettings),
    probes: &[Probe],
    sources: &Sources,
) -> Option<String> {
    let own = &lead.facts()?.config;
    let mut names = BTreeSet::new();
    for probe in probes.iter().filter(|probe| !probe.is_sentinel()) {
        let (Some(facts), Some(other)) = (probe.facts(), read(spec, probe, sources)) else {
            continue;
        };
        let changed = settings.changed().keys().chain(other.changed().keys());
        let differing = changed.filter(|name| own.get(*name) != facts.config.get(*name));
        names
            .extend(differing.filter_map(|name| names_of(name).first().map(|it| (*it).to_owned())));
    }
    (!names.is_empty()).then(|| {
        format!(
            "the original servers differ in {}, and only the settings of pod {} count",
            Vec::from_iter(names).join(", "),
            name_of(lead.listener.pod)
        )
    })
}

pub fn modules(facts: &Facts) -> impl Iterator<Item = String> {
    let modules = (facts.modules.iter())
        .filter(|module| facts.server.version.major < 8 || !BUNDLED.contains(&module.as_str()));
    modules.map(|module| {
        format!("module {module} is loaded, and the new members can copy its data only from an image that has it")
    })
}

pub fn renamed_commands(listener: &Listener, sources: &Sources) -> Option<String> {
    let statements = sources.statements(listener).into_iter();
    let renamed = statements.filter(|(name, _)| name == "rename-command");
    let commands = Vec::from_iter(renamed.map(|(_, command)| command.to_uppercase()));
    (!commands.is_empty()).then(|| {
        format!(
            "{} will go by the usual name: deny that in acl.users.default",
            commands.join(", ")
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::parse;
    use crate::listeners;

    #[test]
    fn each_renamed_command_is_named_once_and_its_new_name_never() {
        let mounts = json!([{"name": "conf", "mountPath": "/conf"}]);
        let args = [
            "--rename-command",
            "KEYS",
            "",
            "--rename-command",
            "flushall",
            "hunter2",
        ];
        let pod = parse(json!({"spec": {
            "containers": [{"image": "redis", "args": args, "volumeMounts": mounts}, {"volumeMounts": mounts}],
            "volumes": [{"name": "conf", "configMap": {"name": "conf"}}],
        }}));
        let file =
            "rename-command FLUSHALL \"\"\n# rename-command GET \"\"\nRENAME-COMMAND DEBUG hunter2";
        let sources = Sources::of_config_map("conf", "redis.conf", file);
        assert_eq!(
            renamed_commands(&listeners::of(&pod)[0], &sources).unwrap(),
            "DEBUG, FLUSHALL, KEYS will go by the usual name: deny that in acl.users.default"
        );
    }
}
