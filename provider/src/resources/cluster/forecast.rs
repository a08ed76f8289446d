//! Makes the outputs known that follow from the prior state and the arguments.

use rediskube_model::cluster::ClusterSpec;
use rediskube_reconcile::forecast::{self, Expected, Known};
use serde_json::json;

use super::{Cluster, prior};
use crate::typed::{Plan, State, Value};

pub fn add_to(plan: Plan, state: Option<&State<Cluster>>, spec: &ClusterSpec) -> Plan {
    let Some(state) = state else {
        return plan.with("changes", forecast::of_create(spec));
    };
    let (outputs, fallback) = (
        &state.outputs,
        forecast::Basis::without_refresh(&state.args),
    );
    let known = Known {
        prior: prior(state),
        basis: outputs.basis.as_ref().unwrap_or(&fallback),
        members: &outputs.status.members,
        survives: outputs.status.survives,
        findings: &outputs.status.findings,
    };
    let mut plan = plan.with("changes", known.changes(spec));
    if let Some(survives) = known.survives(spec) {
        plan = plan.with("survives", survives);
    }
    if let Some(members) = known.members(spec) {
        plan = plan.with_parts("members", Value::List(members.iter().map(member).collect()));
    }
    plan
}

fn member(expected: &Expected) -> Value {
    fn part(known: Option<impl serde::Serialize>) -> Value {
        known.map_or(Value::Unknown, |it| json!(it).into())
    }
    let parts = [
        ("name", part(expected.name.as_ref())),
        ("shard", part(Some(expected.shard))),
        ("role", part(expected.role)),
        ("node", part(expected.node.as_ref())),
        ("zone", part(expected.zone.as_ref())),
    ];
    Value::Map(parts.map(|(name, value)| (name.to_owned(), value)).into())
}
