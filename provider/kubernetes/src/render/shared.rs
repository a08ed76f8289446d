//! The objects that all members share, the Secrets aside.

use rediskube_model::record::Record;

use super::alerts::prometheus_rule;
use super::disruption::disruption_budgets;
use super::monitor::{monitor, monitor_kind};
use super::network_policy::network_policy;
use super::object::{Object, Typed, sealed};
use super::routes::routes;
use super::schedule::{SCHEDULE_KINDS, schedule_objects};
use super::scripts::scripts;
use super::services::services;
use crate::api::Kind;

/// Any object of these kinds that we rendered once, and no longer do, is left over.
pub fn shared_kinds(record: Option<&Record>) -> Vec<Kind> {
    let specs = || {
        record
            .into_iter()
            .flat_map(Record::settled_and_target)
            .map(|arguments| &arguments.spec)
    };
    // These may not exist in this Kubernetes cluster, or not be open to us, so they are asked for only when in use.
    let monitors = specs()
        .filter_map(|spec| spec.exporter.active_monitor())
        .map(monitor_kind);
    let has_alerts = specs().any(|spec| spec.exporter.active_alerts().is_some());
    let has_schedule = record.is_some_and(Record::may_have_cron_job);
    let mut kinds: Vec<Kind> = [Kind::SERVICE, Kind::DISRUPTION_BUDGET, Kind::NETWORK_POLICY]
        .into_iter()
        .chain(monitors)
        .chain(has_alerts.then_some(Kind::PROMETHEUS_RULE))
        .chain(
            record
                .filter(|it| it.may_have_tls_routes())
                .map(|_| Kind::TLS_ROUTE),
        )
        .chain(SCHEDULE_KINDS.into_iter().filter(|_| has_schedule))
        .collect();
    kinds.dedup();
    kinds
}

pub fn shared(record: &Record) -> Vec<Object> {
    each_sealed([scripts(record)])
        .chain(each_sealed(services(record)))
        .chain(each_sealed(disruption_budgets(record)))
        .chain(each_sealed(network_policy(record)))
        .chain(each_sealed(monitor(record.spec())))
        .chain(each_sealed(prometheus_rule(record)))
        .chain(routes(record))
        .chain((record.active_schedule().into_iter()).flat_map(|it| schedule_objects(record, it)))
        .collect()
}

fn each_sealed(objects: impl IntoIterator<Item: Typed>) -> impl Iterator<Item = Object> {
    objects.into_iter().map(sealed).map(Object::new)
}
