//! Data `rediskube_cluster` and ephemeral `rediskube_credentials`: a cluster that another module owns.

use rediskube_model::acl::DEFAULT_USER;
use rediskube_model::cluster::Mode;
use rediskube_model::names::check_dns_label;
use rediskube_model::problem::{Problem, Problems};
use rediskube_runtime::deployment;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Identity;
use super::live::{Live, Lookup};
use super::outputs::{Endpoints, Status};
use crate::typed::{Context, Diagnostic, Failure, OrFail, Result, Source};

pub struct ClusterSource;

/// The live state of a cluster, for `check` blocks and for other modules.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ClusterState {
    /// The cluster's mode.
    mode: Mode,
    /// The image that it runs, or is changing to.
    image: String,
    #[serde(flatten)]
    status: Status,
    #[serde(flatten)]
    endpoints: Endpoints,
}

impl Source for ClusterSource {
    const NAME: &str = "rediskube_cluster";
    type Args = Identity;
    type Outputs = ClusterState;

    fn validate(id: &Identity) -> Vec<Problem> {
        validate(id)
    }

    async fn read(cx: &Context, id: Identity) -> Result<ClusterState> {
        let (connection, cannot) = (cx.connection()?, format!("Cannot read {id}"));
        let Some(live) = Live::read(connection, &id.deployment(connection), Lookup::default())
            .await
            .or_fail(&cannot)?
        else {
            return Err(not_found(cx, &id).await);
        };
        let findings = live
            .findings(connection, &cx.session.inventory)
            .await
            .or_fail(&cannot)?;
        Ok(ClusterState {
            mode: live.record.spec().mode,
            image: live.record.target.image.clone(),
            status: Status::of(&live, findings),
            endpoints: Endpoints::of(live.record.spec()),
        })
    }
}

pub struct CredentialsSource;

/// A cluster's login, which reaches neither plan nor state.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Login {
    /// The user's name.
    username: String,
    /// Its password. Null with auth off.
    #[schemars(extend("x-sensitive" = true))]
    password: Option<String>,
}

impl Source for CredentialsSource {
    const NAME: &str = "rediskube_credentials";
    type Args = Identity;
    type Outputs = Login;

    fn validate(id: &Identity) -> Vec<Problem> {
        validate(id)
    }

    async fn read(cx: &Context, id: Identity) -> Result<Login> {
        let (deployment, cannot) = (
            id.deployment(cx.connection()?),
            format!("Cannot read the login of {id}"),
        );
        let Some(record) = deployment.record().await.or_fail(&cannot)? else {
            return Err(not_found(cx, &id).await);
        };
        let password = deployment
            .client_password(record.spec())
            .await
            .or_fail(&cannot)?;
        Ok(Login {
            username: DEFAULT_USER.into(),
            password: password.map(|password| password.expose().to_owned()),
        })
    }
}

fn validate(id: &Identity) -> Vec<Problem> {
    let mut problems = Problems::default();
    problems.check(&["name"], check_dns_label(&id.name, 63));
    problems.check(&["namespace"], check_dns_label(&id.namespace, 63));
    problems.into_vec()
}

async fn not_found(cx: &Context, id: &Identity) -> Failure {
    let known = match cx.session.connection() {
        Some(connection) => deployment::list(connection).await.unwrap_or_default(),
        None => Vec::new(),
    };
    let known = if known.is_empty() {
        String::new()
    } else {
        format!("These exist: {}. ", known.join(", "))
    };
    let detail = format!(
        "{known}If this configuration creates it, add a depends_on, so that it is read after that."
    );
    Diagnostic::error(format!("There is no cluster {id}"), detail)
        .at(["name"])
        .into()
}
