//! How many objects a layout adds beside its pods and claims.
//!
//! The provider does not list a namespace's Secrets, Services or ConfigMaps, so the members that a
//! cluster has tell which of its objects exist. Where they cannot tell, nothing is counted.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::cluster::{ClusterSpec, ExternalType, Monitor, Schedule};
use rediskube_model::layout::MemberId;

/// The names under which a quota counts one kind of object.
pub type Names = &'static [&'static str];

const CONFIG_MAPS: Names = &["configmaps", "count/configmaps"];
const SECRETS: Names = &["secrets", "count/secrets"];
const SERVICES: Names = &["services", "count/services"];
const LOAD_BALANCERS: Names = &["services.loadbalancers"];
const NODE_PORTS: Names = &["services.nodeports"];
const TLS_ROUTES: Names = &["count/tlsroutes.gateway.networking.k8s.io"];
const STATEFUL_SETS: Names = &["count/statefulsets.apps"];
const DISRUPTION_BUDGETS: Names = &["count/poddisruptionbudgets.policy"];
const NETWORK_POLICIES: Names = &["count/networkpolicies.networking.k8s.io"];
const SERVICE_MONITORS: Names = &["count/servicemonitors.monitoring.coreos.com"];
const POD_MONITORS: Names = &["count/podmonitors.monitoring.coreos.com"];
const PROMETHEUS_RULES: Names = &["count/prometheusrules.monitoring.coreos.com"];
const CRON_JOBS: Names = &["count/cronjobs.batch"];
const JOBS: Names = &["count/jobs.batch"];
const SERVICE_ACCOUNTS: Names = &["count/serviceaccounts"];
const ROLES: Names = &[
    "count/roles.rbac.authorization.k8s.io",
    "count/rolebindings.rbac.authorization.k8s.io",
];
/// Unlike `pods`, it counts those that have ended.
const STORED_PODS: Names = &["count/pods"];

/// What a new schedule comes to, with the Jobs that Kubernetes keeps. The running pod is not among it.
pub fn of_schedule(schedule: Schedule) -> Vec<(Names, usize)> {
    let jobs = 2 * Schedule::KEPT_JOBS as usize + 1;
    vec![
        (CRON_JOBS, 1),
        (ROLES, 1),
        (
            SERVICE_ACCOUNTS,
            schedule.backup.service_account_name.is_none().into(),
        ),
        (JOBS, jobs),
        (STORED_PODS, jobs * Schedule::ATTEMPTS as usize - 1),
    ]
}

/// What is created for one new member.
pub fn of_member(member: MemberId) -> Vec<(Names, usize)> {
    vec![
        (STATEFUL_SETS, 1),
        (CONFIG_MAPS, member.shard().is_some().into()),
    ]
}

/// What is created for the cluster as a whole, when it goes from one set of members to another.
/// What it no longer needs goes last, and so makes no room.
pub fn shared(
    spec: &ClusterSpec,
    before: &BTreeSet<MemberId>,
    after: &BTreeSet<MemberId>,
) -> Vec<(Names, usize)> {
    let has_proxy =
        |members: &BTreeSet<_>| members.iter().any(|it| matches!(it, MemberId::Proxy(_)));
    let gets_proxy = has_proxy(after) && !has_proxy(before);
    let mut objects = vec![
        // NAME-primary, NAME-proxy-reads and NAME-data.
        (SERVICES, 3 * usize::from(gets_proxy)),
        (
            DISRUPTION_BUDGETS,
            budgeted(after).difference(&budgeted(before)).count(),
        ),
    ];
    if before.is_empty() {
        let keeps_password = spec.auth.enabled && spec.auth.secret_name.is_none();
        let monitor = spec.exporter.active_monitor();
        objects.extend([
            // NAME and NAME-members.
            (SERVICES, 2),
            // The scripts and the record.
            (CONFIG_MAPS, 2),
            (SECRETS, 1 + usize::from(keeps_password)),
            (NETWORK_POLICIES, spec.network_policy.enabled.into()),
            (
                SERVICE_MONITORS,
                (monitor == Some(Monitor::ServiceMonitor)).into(),
            ),
            (POD_MONITORS, (monitor == Some(Monitor::PodMonitor)).into()),
            (
                PROMETHEUS_RULES,
                spec.exporter.active_alerts().is_some().into(),
            ),
        ]);
        objects.extend(of_routes(spec, after));
    }
    objects
}

/// Only those of a new cluster count, so that a quota on load balancers refuses no repair.
fn of_routes(spec: &ClusterSpec, members: &BTreeSet<MemberId>) -> Vec<(Names, usize)> {
    let Some(kind) = spec.external_type() else {
        return Vec::new();
    };
    let routes = spec.route_targets(members.iter().copied()).len();
    let node_ports = (NODE_PORTS, routes * spec.listeners().len());
    let further = match kind {
        ExternalType::LoadBalancer => vec![(LOAD_BALANCERS, routes), node_ports],
        ExternalType::NodePort => vec![node_ports],
        ExternalType::TlsRoute => vec![(TLS_ROUTES, routes)],
    };
    [vec![(SERVICES, routes)], further].concat()
}

/// The groups with a disruption budget: those of two members or more.
fn budgeted(members: &BTreeSet<MemberId>) -> BTreeSet<(&'static str, Option<u32>)> {
    let mut sizes = BTreeMap::<_, usize>::new();
    for member in members {
        *sizes.entry(member.group()).or_default() += 1;
    }
    sizes.retain(|_, size| *size > 1);
    sizes.into_keys().collect()
}
