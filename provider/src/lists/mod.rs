//! The list resource `rediskube_cluster`, for `terraform query`.

mod report;

use rediskube_model::names::check_dns_label;
use rediskube_model::problem::{Problem, Problems};
use rediskube_service::cluster::{self as service, ClusterId, Sought};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resources::cluster::Cluster;
use crate::typed::{Context, Diagnostic, Found, List, OrFail, Result};
pub use report::Report;

/// Finds the provider's clusters, and the Redis that it can take over. It needs Terraform 1.14 or
/// later; with OpenTofu, use the commands `status -A` and `discover`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Clusters {
    /// The namespace to search. Unset searches all.
    namespace: Option<String>,
    /// Lists only the clusters that Terraform owns, those that a manifest of the controller owns, or the Redis that another tool made. Unset lists the first and the last kind.
    managed_by: Option<Manager>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Manager {
    Terraform,
    Controller,
    Other,
}

impl List for Clusters {
    type Resource = Cluster;
    type Args = Self;

    fn validate(args: &Self) -> Vec<Problem> {
        let mut problems = Problems::default();
        if let Some(namespace) = &args.namespace {
            problems.check(&["namespace"], check_dns_label(namespace, 63));
        }
        problems.into_vec()
    }

    async fn list(cx: &Context, args: Self) -> Result<Vec<Found<Cluster>>> {
        let (connection, namespace) = (cx.connection()?, args.namespace.as_deref());
        let sought = match args.managed_by {
            None => Sought::Both,
            Some(Manager::Terraform | Manager::Controller) => Sought::Clusters,
            Some(Manager::Other) => Sought::Workloads,
        };
        let found = Box::pin(service::discover(connection, namespace, sought)).await;
        let found = found.or_fail(match namespace {
            Some(namespace) => format!("Cannot search the namespace {namespace}"),
            None => "Cannot search all namespaces".into(),
        })?;
        let Report { results, warnings } = Report::of(&found, args.managed_by);
        warnings.into_iter().for_each(|it| cx.warn(it));
        if let Some(namespace) = namespace.filter(|_| results.is_empty()) {
            warn_if_missing(cx, namespace).await?;
        }
        Ok(results)
    }
}

/// Kubernetes answers for a namespace that does not exist as for an empty one.
async fn warn_if_missing(cx: &Context, namespace: &str) -> Result<()> {
    let anything = ClusterId {
        namespace: namespace.into(),
        name: String::new(),
    };
    if Box::pin(service::lacks_namespace(cx.connection()?, &anything)).await {
        let summary = format!("The namespace {namespace} does not exist");
        cx.warn(Diagnostic::warning(
            summary,
            "Correct its name, or unset it to search all.",
        ));
    }
    Ok(())
}
