//! The kind `RedisCluster`, and what its status holds.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::digest;
use rediskube_model::layout::{Member, Survives};
use rediskube_model::step::Disruption;
use rediskube_service::cluster::Reading;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::controller::api::{Column, Kind};
use crate::controller::words;
use crate::resources::cluster::outputs::Endpoints;
use crate::typed::{choices, json_schema};

/// An object must stay far below what Kubernetes stores, also when every member has a finding.
const MAX_LINES: usize = 50;

#[derive(Clone, Debug)]
pub struct RedisCluster;

impl Kind for RedisCluster {
    const KIND: &str = "RedisCluster";
    const PLURAL: &str = "redisclusters";
    const IS_NAMESPACED: bool = true;
    const NOT_FOR_PROVIDER: &[&str] = &["name", "namespace", "auto_repair", "auth.password_wo"];

    type Args = ClusterSpec;
    type AtProvider = AtProvider;

    const COLUMNS: &[Column] = &[
        Column::of("integer", "Shards", ".status.atProvider.shards"),
        Column::text("Survives", ".status.atProvider.survives"),
        Column::text("Endpoint", ".status.atProvider.endpoints.host").wide(),
        Column::text("Owner", ".status.atProvider.owner").wide(),
    ];
    const RULES: &[(&str, &str)] = &[(
        "!has(oldSelf.status) || !has(oldSelf.status.atProvider) || !has(oldSelf.status.atProvider.owns) \
         || (has(self.spec.forProvider.mode) ? self.spec.forProvider.mode : 'cluster') \
         == (has(oldSelf.spec.forProvider.mode) ? oldSelf.spec.forProvider.mode : 'cluster')",
        "spec.forProvider.mode cannot change once the cluster exists",
    )];

    fn more_spec() -> Vec<(&'static str, Value)> {
        let max_disruption = json!({
            "description": "A change that may disturb more than this waits for the annotation \
                rediskube.io/approve. It does not limit repairs. Default: `move`, so that none waits.",
            "type": "string",
            "enum": choices(&json_schema::<Disruption>()),
        });
        let secret = json!({
            "description": "A Secret in this namespace that gets the endpoint, port, username and password.",
            "type": "object",
            "required": ["name"],
            "properties": { "name": {
                "description": "The Secret's name.",
                "type": "string",
                "maxLength": 253,
                "pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
            } },
        });
        vec![
            ("maxDisruption", max_disruption),
            ("writeConnectionSecretToRef", secret),
        ]
    }
}

/// The cluster as it is now, and the plan for it.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AtProvider {
    /// The name of the cluster that this object owns. It is unset while the object owns none.
    pub owns: Option<String>,
    /// A digest of the arguments that the cluster has, in case its record is deleted.
    pub applied: Option<String>,
    /// Tells the approval of one accident, such as a deleted record, from that of the next.
    pub accident: Option<String>,
    /// A change with `acceptDataLoss` has stalled, and is not tried again while that is set.
    pub consent_is_spent: bool,
    /// Who may change the cluster.
    pub owner: Option<String>,
    /// Every member, with its present role, node and zone.
    pub members: Vec<Member>,
    /// The number of shards.
    pub shards: Option<u32>,
    /// The loss that the healthy members survive in their present roles.
    pub survives: Option<Survives>,
    /// The ways in which the cluster differs from its arguments.
    pub findings: Vec<String>,
    /// What needs attention and is no drift, such as a member that was killed for lack of memory.
    pub incidents: Vec<String>,
    /// Where clients connect.
    pub endpoints: Option<Endpoints>,
    /// The connection Secret that has been written.
    pub connection_secret: Option<String>,
    /// A line for each thing that the waiting or running change will do, and for each risk.
    pub changes: Vec<String>,
    /// The most that this change may disturb.
    pub disruption: Option<Disruption>,
    /// Every member as this change will leave it.
    pub layout: Vec<Member>,
    /// The loss that this layout survives.
    pub layout_survives: Option<Survives>,
    /// What the plan of this change warns of.
    pub warnings: Vec<String>,
    /// For a change that does not fit. Each was planned, and is enough by itself.
    pub remedies: Vec<String>,
    /// The value of the annotation `rediskube.io/approve` for which the change waits.
    pub awaits_approval: Option<String>,
}

impl AtProvider {
    /// Forgets the last plan too.
    pub fn observe(&mut self, reading: Option<&Reading>) {
        *self = Self {
            owns: self.owns.take(),
            applied: self.applied.take(),
            accident: self.accident.take(),
            consent_is_spent: self.consent_is_spent,
            connection_secret: self.connection_secret.take(),
            ..Self::default()
        };
        let Some(reading) = reading else {
            return;
        };
        let (snapshot, record) = (&reading.snapshot, &reading.snapshot.record);
        let maker = record
            .remaining_original()
            .filter(|_| snapshot.is_only_observed());
        self.owner = Some(maker.map_or_else(|| record.owner.to_string(), |it| it.maker.clone()));
        if !record.is_recovered && !record.is_being_destroyed {
            self.applied = Some(digest_of(record.spec()));
            self.accident = None;
        }
        self.members = snapshot.members();
        self.shards = u32::try_from(record.shards().len()).ok();
        self.survives = Some(snapshot.survives());
        self.findings = lines(&reading.findings);
        self.incidents = lines(&reading.incidents());
        let spec = snapshot.existing().true_spec();
        self.endpoints = Some(Endpoints::seen(&spec, &snapshot.observed));
    }
}

pub fn digest_of(spec: &ClusterSpec) -> String {
    digest::short(json!(spec).to_string())
}

fn lines(all: &[impl ToString]) -> Vec<String> {
    all.iter()
        .take(MAX_LINES)
        .map(|it| words::in_manifest_terms(&it.to_string()))
        .collect()
}
