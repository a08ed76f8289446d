//! The actions `rediskube_failover` and `rediskube_restart`.

use rediskube_model::cluster::{default_namespace, parse_duration};
use rediskube_model::problem::Problem;
use rediskube_reconcile::maintenance::{Note, Request};
use rediskube_service::cluster::{self as service, ClusterId, Error, Run};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resources::cluster::errors::Operation;
use crate::resources::cluster::{Identity, warnings};
use crate::typed::{Action, Context, Diagnostic, Progress, Result};

/// Makes a replica the primary of its shard, without losing a write. It needs Terraform 1.14 or
/// later; with OpenTofu, use the command `failover`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Failover {
    /// The cluster's namespace.
    #[serde(default = "default_namespace")]
    namespace: String,
    /// The cluster's name.
    name: String,
    /// The shard, counted from 0. A cluster with several shards needs this or `to`.
    shard: Option<u32>,
    /// The member that is to become the primary, such as `sessions-0-1`. If it is unset, the home
    /// primary is chosen, or else the replica that has the most writes.
    to: Option<String>,
    /// How long it may take, such as `5m`. It defaults to the cluster's `timeouts.update`.
    timeout: Option<String>,
}

/// Restarts a cluster's members one at a time, without losing a write. It needs Terraform 1.14 or
/// later; with OpenTofu, use the command `restart`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Restart {
    /// The cluster's namespace.
    #[serde(default = "default_namespace")]
    namespace: String,
    /// The cluster's name.
    name: String,
    /// The only member to restart, such as `sessions-0-1`. If it is unset, all of them restart.
    member: Option<String>,
    /// How long it may take, such as `30m`. It defaults to the cluster's `timeouts.update`.
    timeout: Option<String>,
}

impl Failover {
    fn maintenance(&self) -> Maintenance<'_> {
        let (shard, to) = (self.shard, self.to.clone());
        let request = Request::Failover { shard, to };
        Maintenance::new(&self.namespace, &self.name, request, &self.timeout)
    }
}

impl Restart {
    fn maintenance(&self) -> Maintenance<'_> {
        let member = self.member.clone();
        let request = Request::Restart { member };
        Maintenance::new(&self.namespace, &self.name, request, &self.timeout)
    }
}

impl Action for Failover {
    const NAME: &str = "rediskube_failover";
    type Args = Self;

    fn validate(args: &Self) -> Vec<Problem> {
        args.maintenance().validate()
    }

    async fn plan(cx: &Context, args: &Self) -> Result<()> {
        args.maintenance().plan(cx).await
    }

    async fn invoke(cx: &Context, args: &Self, progress: Progress<'_>) -> Result<()> {
        args.maintenance().invoke(cx, progress).await
    }
}

impl Action for Restart {
    const NAME: &str = "rediskube_restart";
    type Args = Self;

    fn validate(args: &Self) -> Vec<Problem> {
        args.maintenance().validate()
    }

    async fn plan(cx: &Context, args: &Self) -> Result<()> {
        args.maintenance().plan(cx).await
    }

    async fn invoke(cx: &Context, args: &Self, progress: Progress<'_>) -> Result<()> {
        args.maintenance().invoke(cx, progress).await
    }
}

struct Maintenance<'a> {
    cluster: Identity,
    request: Request,
    timeout: Option<&'a str>,
}

impl<'a> Maintenance<'a> {
    fn new(namespace: &str, name: &str, request: Request, timeout: &'a Option<String>) -> Self {
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        Self {
            cluster: Identity { namespace, name },
            request,
            timeout: timeout.as_deref(),
        }
    }

    fn validate(&self) -> Vec<Problem> {
        let mut problems = self.cluster.validate();
        let malformed = self.timeout.and_then(|it| parse_duration(it).err());
        problems.extend(malformed.map(|cause| Problem::new(&["timeout"], cause)));
        problems
    }

    /// It only warns, since the same apply may first create, change or repair the cluster.
    async fn plan(&self, cx: &Context) -> Result<()> {
        let (id, operation) = (self.cluster.id(), Operation::of(&self.request));
        let preview = service::preview_maintenance(cx.scope()?, &id, &self.request);
        match Box::pin(preview).await {
            Ok(notes) => warn_of(cx, &id, &notes),
            Err(Error::NoSuchCluster) => {}
            Err(Error::Declined(refusal)) => cx.warn(Diagnostic::warning(
                format!("{} as it is now", operation.cannot(&id)),
                format!("Unless this apply changes that first, the action will fail: {refusal}."),
            )),
            Err(error) => return Err(operation.failure(&id, error)),
        }
        Ok(())
    }

    async fn invoke(&self, cx: &Context, progress: Progress<'_>) -> Result<()> {
        let id = self.cluster.id();
        let run = Run::new(cx.scope()?, cx.cancel()).reporting_to(progress);
        let outcome = Box::pin(service::maintain(&run, &id, &self.request, self.timeout)).await;
        warnings::report(cx, &id, run);
        let notes = outcome.map_err(|error| Operation::of(&self.request).failure(&id, error))?;
        notes.iter().for_each(|note| progress(&note.to_string()));
        warn_of(cx, &id, &notes);
        Ok(())
    }
}

fn warn_of(cx: &Context, id: &ClusterId, notes: &[Note]) {
    let warnings = notes.iter().filter(|note| note.is_warning());
    let lines: Vec<String> = warnings.map(|note| format!("  - {note}")).collect();
    if !lines.is_empty() {
        let summary = format!("How this action affects {id}");
        cx.warn(Diagnostic::warning(summary, lines.join("\n")));
    }
}
