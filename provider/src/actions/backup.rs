//! The action `rediskube_backup`.

use rediskube_model::backup::Url;
use rediskube_model::cluster::{default_namespace, parse_duration};
use rediskube_model::names::check_dns_name;
use rediskube_model::problem::{Problem, Problems};
use rediskube_model::words::count;
use rediskube_service::cluster::{self as service, BackupRequest, Run};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resources::cluster::errors::Operation;
use crate::resources::cluster::{Identity, warnings};
use crate::typed::{Action, Context, Progress, Result};

/// Backs up a cluster, with all shards cut at one moment. It needs Terraform 1.14 or later; with
/// OpenTofu, use the command `backup`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Backup {
    /// The cluster's namespace.
    #[serde(default = "default_namespace")]
    namespace: String,
    /// The cluster's name.
    name: String,
    /// Where the backup goes. It defaults to the cluster's `backup.url`, and only there does `backup.keep` apply.
    url: Option<String>,
    /// A Secret in the cluster's namespace with the storage's login. It defaults to the cluster's `backup.secret_name`.
    secret_name: Option<String>,
    /// How long it may take, such as `30m`. It defaults to the cluster's `timeouts.update`.
    timeout: Option<String>,
}

impl Backup {
    fn cluster(&self) -> Identity {
        let (namespace, name) = (self.namespace.clone(), self.name.clone());
        Identity { namespace, name }
    }
}

impl Action for Backup {
    const NAME: &str = "rediskube_backup";
    type Args = Self;

    fn validate(args: &Self) -> Vec<Problem> {
        let mut problems = Problems::default();
        if let Some(url) = &args.url {
            problems.check(&["url"], url.parse::<Url>().map(drop));
        }
        if let Some(name) = &args.secret_name {
            problems.check(&["secret_name"], check_dns_name(name));
        }
        if let Some(timeout) = &args.timeout {
            problems.check(&["timeout"], parse_duration(timeout).map(drop));
        }
        [args.cluster().validate(), problems.into_vec()].concat()
    }

    /// The same apply may first create the cluster, its Secret or the bucket.
    async fn plan(_: &Context, _: &Self) -> Result<()> {
        Ok(())
    }

    async fn invoke(cx: &Context, args: &Self, progress: Progress<'_>) -> Result<()> {
        let id = args.cluster().id();
        let request = BackupRequest {
            to: args.url.as_deref(),
            secret: args.secret_name.as_deref(),
            wait: None,
            timeout: args.timeout.as_deref(),
        };
        let run = Run::new(cx.scope()?, cx.cancel()).reporting_to(progress);
        let outcome = Box::pin(service::back_up(&run, &id, request)).await;
        warnings::report(cx, &id, run);
        let backup = outcome
            .map_err(|it| Operation::BackUp.failure(&id, it))?
            .backup;
        let keys = count(backup.manifest.keys() as usize, "key");
        progress(&format!("backed up {keys} to {}", backup.url));
        Ok(())
    }
}
