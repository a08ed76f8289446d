//! The PrometheusRule that holds a cluster's alerts.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rediskube_model::cluster::Alert;
use rediskube_model::record::Record;
use serde::Serialize;

use super::alert_rules::{Rule, rules};
use super::backup_alerts;
use super::monitor::operator_metadata;
use super::object::Typed;
use crate::api::Kind;

/// With only the fields that we set.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PrometheusRule {
    api_version: &'static str,
    kind: &'static str,
    metadata: ObjectMeta,
    spec: RuleFile,
}

#[derive(Serialize)]
struct RuleFile {
    groups: [Group; 1],
}

#[derive(Serialize)]
struct Group {
    name: String,
    rules: Vec<AlertingRule>,
}

#[derive(Serialize)]
struct AlertingRule {
    alert: Alert,
    expr: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#for: Option<String>,
    labels: BTreeMap<String, String>,
    annotations: Annotations,
}

#[derive(Serialize)]
struct Annotations {
    summary: String,
    description: String,
}

impl Typed for PrometheusRule {
    fn kind(&self) -> Kind {
        Kind::PROMETHEUS_RULE
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

pub(super) fn prometheus_rule(record: &Record) -> Option<PrometheusRule> {
    let spec = record.spec();
    let alerts = spec.exporter.active_alerts()?;
    let id = format!("{}/{}", spec.namespace, spec.name);
    let written = |rule: Rule| {
        let own = [
            ("severity", rule.severity),
            ("namespace", &spec.namespace),
            ("redis_cluster", &spec.name),
        ];
        let own = own.map(|(name, value)| (name.to_owned(), value.to_owned()));
        AlertingRule {
            alert: rule.alert,
            expr: rule.condition,
            r#for: (rule.minutes > 0).then(|| format!("{}m", rule.minutes)),
            labels: own.into_iter().chain(alerts.labels.clone()).collect(),
            annotations: Annotations {
                summary: format!("{id}: {}", rule.summary),
                description: format!(
                    "{} Start with `terraform-provider-rediskube status {id}`.",
                    rule.description
                ),
            },
        }
    };
    let wanted = (rules(record, alerts).into_iter())
        .chain(backup_alerts::rules(record).into_iter().flatten())
        .filter(|it| !alerts.exclude.contains(&it.alert));
    Some(PrometheusRule {
        api_version: Kind::PROMETHEUS_RULE.api_version,
        kind: Kind::PROMETHEUS_RULE.name,
        metadata: operator_metadata(spec),
        spec: RuleFile {
            groups: [Group {
                name: format!("rediskube.{}.{}", spec.namespace, spec.name),
                rules: wanted.map(written).collect(),
            }],
        },
    })
}
