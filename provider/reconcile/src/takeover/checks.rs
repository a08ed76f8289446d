//! What a takeover refuses, given the arguments and the original workload.

use rediskube_model::acl::{DEFAULT_USER, Users};
use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::observed::Observed;
use rediskube_model::problem::{Problem, Problems};
use rediskube_model::record::{Arguments, Record};
use rediskube_model::survey::Survey;

use crate::view::View;

pub fn has_every_primary(record: &Record, observed: &Observed) -> bool {
    let view = View::new(record, observed);
    record.slots.keys().all(|shard| view.is_led(*shard))
}

/// `users` are the ones that our members would have.
pub fn refusals(
    survey: &Survey,
    observed: &Observed,
    target: &Arguments,
    users: &Users,
) -> Vec<Problem> {
    let spec = &target.spec;
    let (original, mut problems) = (&survey.spec, Problems::default());
    check_primaries(survey, observed, &mut problems);
    for refusal in &survey.refusals {
        problems.add(&["takeover"], refusal);
    }
    if spec.mode != original.mode {
        let mode = original.mode;
        problems.add(
            &["mode"],
            format!("the original workload can only become a cluster in {mode} mode"),
        );
    } else if spec.shard_count() != original.shard_count() {
        let shards = original.shard_count();
        problems.add(&["shards"], format!("the original workload has {shards} shards. Take it over with that many, and change the number afterwards"));
    }
    let kept = &survey.original.services;
    let has_alias = spec.mode != Mode::Sentinel && kept.iter().any(|it| it.is_external_name);
    let target_of_aliases = kept
        .iter()
        .find(|it| has_alias && it.name == spec.client_service());
    if let Some(service) = target_of_aliases.filter(|it| !it.has_usual_port()) {
        let name = &service.name;
        problems.add(&["service_name"], format!("the aliases of the original pods would lead to Service {name}, which does not offer port 6379. Name a new Service"));
    }
    match (&original.tls, &spec.tls) {
        (Some(_), None) => problems.add(
            &["tls"],
            "the original servers use TLS, so the new members must too",
        ),
        (None, Some(_)) => problems.add(
            &["tls"],
            "the original servers do not use TLS, so the new members cannot",
        ),
        _ => {}
    }
    let needed = observed
        .servers()
        .filter(|(member, _)| member.shard().is_some())
        .map(|(_, server)| server.data_bytes);
    if let Some(needed) = needed.max().filter(|needed| *needed > target.max_memory()) {
        let (needed, room) = (needed.div_ceil(1 << 20), target.max_memory() >> 20);
        problems.add(
            &["resources", "memory"],
            format!(
                "the data needs {needed}Mi in a shard, and each member has a maxmemory of {room}Mi"
            ),
        );
    }
    if let (Some(theirs), Some(ours)) = (
        survey.users.get(DEFAULT_USER).filter(|user| user.enabled),
        users.get(DEFAULT_USER),
    ) {
        if theirs.needs_no_password && !ours.needs_no_password {
            problems.add(&["auth", "enabled"], "its clients give no password, so set this to false. Turn auth on after the takeover");
        } else if !theirs.needs_no_password
            && theirs.password_hashes.is_disjoint(&ours.password_hashes)
        {
            problems.add(&["auth"], "this would not keep its clients' password. Name the Secret that holds it in auth.secret_name, and rotate it after the takeover");
        }
    }
    if spec.mode == Mode::Sentinel {
        check_sentinels(survey, spec, &mut problems);
    }
    problems.into_vec()
}

/// The new members would have nothing to copy from, and nobody to take over from.
fn check_primaries(survey: &Survey, observed: &Observed, problems: &mut Problems) {
    for shard in survey.slots.keys() {
        let servers = || (observed.servers()).filter(|(member, _)| member.shard() == Some(*shard));
        if servers().any(|(_, server)| server.upstream.is_none()) {
            continue;
        }
        let (what, command) = match survey.spec.mode {
            Mode::Cluster => (
                format!("shard {shard} of the original workload"),
                "CLUSTER FAILOVER TAKEOVER",
            ),
            Mode::Sentinel | Mode::Standalone => {
                ("the original workload".into(), "REPLICAOF NO ONE")
            }
        };
        let replicas = servers().filter_map(|(member, server)| {
            Some((server.offset, &survey.original.members.get(&member)?.pod))
        });
        let promote = replicas
            .max()
            .map(|(_, pod)| format!(", or run {command} on pod {pod}, whose copy is the latest"));
        let rescue = servers().any(|(member, _)| !member.is_original()).then_some(
            ". To go on with the copy that a new member has, set takeover = \"complete\" and accept_data_loss = true",
        );
        problems.add(
            &["takeover"],
            format!(
                "{what} has no primary that answers in this namespace. Start its primary again{}{}",
                promote.unwrap_or_default(),
                rescue.unwrap_or_default()
            ),
        );
    }
}

fn check_sentinels(survey: &Survey, spec: &ClusterSpec, problems: &mut Problems) {
    let original = &survey.original;
    if let Some(name) = original
        .master_name
        .as_ref()
        .filter(|name| **name != spec.master_name())
    {
        problems.add(
            &["sentinel", "master_name"],
            format!("its clients ask for {name:?}, so set this to that"),
        );
    }
    if !survey.spec.sentinel.auth && spec.sentinel.auth && spec.auth.enabled {
        problems.add(
            &["sentinel", "auth"],
            "its clients give the sentinels no password, so set this to false",
        );
    }
    for service in &original.services {
        let name = &service.name;
        if service.component.as_deref() == Some("proxy") && spec.proxy_count() == 0 {
            problems.add(
                &["sentinel", "proxy"],
                format!(
                    "Service {name} leads to the primary, which takes a proxy: set this to {{}}"
                ),
            );
        }
        if name == spec.client_service() && !service.leads_to_sentinels() {
            problems.add(&["service_name"], format!("Service {name} is kept for its clients, so the sentinels' Service needs another name"));
        }
    }
}
