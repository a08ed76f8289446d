//! When each alert fires, in PromQL.
//!
//! The rules rely only on the labels `namespace` and `pod`, which both kinds of monitor attach. Each
//! one aggregates by pod, so that an exporter which is scraped twice counts once.

use rediskube_model::cluster::{Alert, Alerts, ClusterSpec, Mode};
use rediskube_model::record::Record;
use rediskube_model::slots::SLOT_COUNT;

pub(super) const CRITICAL: &str = "critical";
pub(super) const WARNING: &str = "warning";

pub(super) struct Rule {
    pub alert: Alert,
    pub severity: &'static str,
    pub condition: String,
    /// For how long the condition must hold.
    pub minutes: u32,
    /// A Prometheus template.
    pub summary: &'static str,
    pub description: &'static str,
}

/// Those that can fire on this cluster.
pub(super) fn rules(record: &Record, alerts: &Alerts) -> Vec<Rule> {
    let spec = record.spec();
    let series = Series(spec);
    let mut rules = of_every_member(series, alerts);
    rules.extend((spec.mode == Mode::Cluster).then(|| slots_unserved(series)));
    rules.extend(spec.is_persistent().then(|| persistence_failing(series)));
    if spec.replica_count() > 0 {
        rules.extend(of_replication(series));
    }
    // The original servers of a takeover have no exporter of ours, and may be the primaries.
    if record.remaining_original().is_none() {
        rules.extend(of_the_whole(series));
    }
    rules
}

/// Selects the series of a cluster's data members. Its names are DNS labels, so they need no escaping.
#[derive(Clone, Copy)]
struct Series<'a>(&'a ClusterSpec);

impl Series<'_> {
    fn matching(self, metric: &str, matchers: &[&str]) -> String {
        let ClusterSpec {
            name, namespace, ..
        } = self.0;
        let further: String = matchers.iter().flat_map(|it| [", ", it]).collect();
        format!(r#"{metric}{{namespace="{namespace}", pod=~"{name}-[0-9]+-[0-9]+-0"{further}}}"#)
    }

    fn all(self, metric: &str) -> String {
        self.matching(metric, &[])
    }

    fn by_pod(self, metric: &str) -> String {
        format!("max by (pod) ({})", self.all(metric))
    }

    /// How many members of each shard have a role, by the server's word for it.
    fn in_role(self, role: &str) -> String {
        let members = self.matching("redis_instance_info", &[&format!(r#"role="{role}""#)]);
        format!(
            r#"count by (shard) (label_replace(max by (pod) ({members}), "shard", "$1", "pod", "{}-([0-9]+)-.*"))"#,
            self.0.name
        )
    }
}

fn of_the_whole(series: Series) -> Vec<Rule> {
    let spec = series.0;
    let members = u64::from(spec.shard_count()) * (u64::from(spec.replica_count()) + 1);
    let mut rules = vec![Rule {
        alert: Alert::Down,
        severity: CRITICAL,
        condition: format!("absent({} == 1)", series.by_pod("redis_up")),
        minutes: 3,
        summary: "no member answers",
        description: "Every data member is down, or Prometheus does not scrape their exporters.",
    }];
    rules.extend((members > 1).then(|| Rule {
        alert: Alert::MembersMissing,
        severity: WARNING,
        condition: format!(
            "{members} - count({}) > 0",
            series.by_pod("redis_up")
        ),
        minutes: 15,
        summary: "{{ $value }} of the data members cannot be scraped",
        description: "A pod is missing, is pending or is on a node that is down, so the cluster survives less than it should.",
    }));
    rules.extend((spec.replica_count() > 0).then(|| Rule {
        alert: Alert::NoPrimary,
        severity: CRITICAL,
        condition: format!(
            "{} unless {}",
            series.in_role("slave"),
            series.in_role("master")
        ),
        minutes: 2,
        summary: "shard {{ $labels.shard }} has no primary",
        description: "Its primary does not answer and no replica has been promoted, so the shard takes no writes.",
    }));
    rules
}

fn of_every_member(series: Series, alerts: &Alerts) -> Vec<Rule> {
    let never_evicts = [r#"role="master""#, r#"maxmemory_policy="noeviction""#];
    vec![
        writes_refused(series),
        Rule {
            alert: Alert::MemberDown,
            severity: WARNING,
            condition: format!("{} == 0", series.by_pod("redis_up")),
            minutes: 5,
            summary: "{{ $labels.pod }} does not answer",
            description: "The exporter runs, but cannot reach the server beside it or cannot log in.",
        },
        Rule {
            alert: Alert::MemberRestarting,
            severity: WARNING,
            condition: format!(
                "max by (pod) (resets({}[30m])) >= 3",
                series.all("redis_uptime_in_seconds")
            ),
            minutes: 0,
            summary: "{{ $labels.pod }} has restarted {{ $value }} times in 30 minutes",
            description: "The usual cause is that the server is killed for lack of memory.",
        },
        Rule {
            alert: Alert::MemoryNearlyFull,
            severity: WARNING,
            // As the server itself reckons when it compares its memory with maxmemory.
            condition: format!(
                "100 * ({} - {}) / ({} > 0) > {} and on (pod) {}",
                series.by_pod("redis_memory_used_bytes"),
                series.by_pod("redis_mem_not_counted_for_eviction_bytes"),
                series.by_pod("redis_memory_max_bytes"),
                alerts.memory_percent,
                series.matching("redis_instance_info", &never_evicts)
            ),
            minutes: 5,
            summary: r#"{{ $labels.pod }} uses {{ printf "%.0f" $value }}% of maxmemory"#,
            description: "It evicts no keys, so it will refuse writes when it is full. Raise resources.memory, add shards or delete keys.",
        },
        Rule {
            alert: Alert::ConnectionsNearLimit,
            severity: WARNING,
            condition: format!(
                "100 * {} / {} > 90",
                series.by_pod("redis_connected_clients"),
                series.by_pod("redis_config_maxclients")
            ),
            minutes: 5,
            summary: r#"{{ $labels.pod }} uses {{ printf "%.0f" $value }}% of maxclients"#,
            description: "At the limit it refuses new connections. Find the client that leaks them, or raise maxclients in config.",
        },
    ]
}

fn writes_refused(series: Series) -> Rule {
    let errors = series.matching("redis_errors_total", &[r#"err=~"OOM|MISCONF|NOREPLICAS""#]);
    // A server lists an error only once it has occurred, so `increase` misses the first ones.
    let first = format!(
        "({errors} unless {errors} offset 5m) and on (pod, instance, job) {} offset 5m == 1",
        series.all("redis_up")
    );
    Rule {
        alert: Alert::WritesRefused,
        severity: CRITICAL,
        condition: format!("max by (pod, err) (increase({errors}[5m]) > 0 or ({first}))"),
        minutes: 0,
        summary: "{{ $labels.pod }} has refused writes with {{ $labels.err }}",
        description: "OOM means that it is full, MISCONF that it cannot write to its volume, and NOREPLICAS that it has fewer replicas than min-replicas-to-write.",
    }
}

fn slots_unserved(series: Series) -> Rule {
    Rule {
        alert: Alert::SlotsUnserved,
        severity: CRITICAL,
        // By the best view, since a member that is joining or is cut off sees too few.
        condition: format!(
            "{SLOT_COUNT} - max({}) > 0",
            series.all("redis_cluster_slots_ok")
        ),
        minutes: 2,
        summary: "{{ $value }} hash slots have no working primary",
        description: "Their keys cannot be used and, unless cluster-require-full-coverage is off, neither can any others.",
    }
}

fn persistence_failing(series: Series) -> Rule {
    let failures = ["aof_last_write", "aof_last_bgrewrite", "rdb_last_bgsave"]
        .map(|work| format!("{} == 0", series.by_pod(&format!("redis_{work}_status"))));
    Rule {
        alert: Alert::PersistenceFailing,
        severity: CRITICAL,
        condition: failures.join(" or "),
        minutes: 5,
        summary: "{{ $labels.pod }} cannot save its data",
        description: "Its last snapshot, or its last write or rewrite of the append-only file, failed. If the volume is full, raise storage.size.",
    }
}

fn of_replication(series: Series) -> [Rule; 3] {
    let in_sync = series.matching(
        "redis_connected_slave_lag_seconds",
        &[r#"slave_state="online""#],
    );
    [
        Rule {
            alert: Alert::TwoPrimaries,
            severity: CRITICAL,
            condition: format!("{} > 1", series.in_role("master")),
            minutes: 5,
            summary: "shard {{ $labels.shard }} has {{ $value }} primaries",
            description: "The members may be cut off from each other. The writes that the outdated primary takes will be lost.",
        },
        Rule {
            alert: Alert::ReplicaDisconnected,
            severity: WARNING,
            condition: format!("{} == 0", series.by_pod("redis_master_link_up")),
            minutes: 10,
            summary: "{{ $labels.pod }} does not replicate its primary",
            description: "It cannot reach the primary, or its full sync has not finished, so a failover to it would lose writes.",
        },
        Rule {
            alert: Alert::ReplicaLagging,
            severity: WARNING,
            condition: format!("max by (pod) ({in_sync}) > 10"),
            minutes: 5,
            summary: "a replica of {{ $labels.pod }} has confirmed nothing for {{ $value }} seconds",
            description: "The replica or its network is overloaded, so a failover to it would lose writes.",
        },
    ]
}
