//! Data `rediskube_cluster` and ephemeral `rediskube_credentials`: a cluster that another module owns.

use rediskube_model::acl::DEFAULT_USER;
use rediskube_model::cluster::Mode;
use rediskube_model::problem::Problem;
use rediskube_service::cluster::{self as service, Lookup};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Identity;
use super::outputs::{Endpoints, Status};
use crate::typed::{Context, Diagnostic, Errors, OrFail, Result, Source};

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
        id.validate()
    }

    async fn read(cx: &Context, id: Identity) -> Result<ClusterState> {
        let read = service::read(cx.scope()?, &id.id(), Lookup::default()).await;
        let Some(reading) = read.or_fail(format!("Cannot read {id}"))? else {
            return Err(not_found(cx, &id).await);
        };
        let target = &reading.snapshot.record.target;
        Ok(ClusterState {
            mode: target.spec.mode,
            image: target.image.clone(),
            status: Status::of(&reading),
            endpoints: Endpoints::seen(&target.spec, &reading.snapshot.observed),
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
        id.validate()
    }

    async fn read(cx: &Context, id: Identity) -> Result<Login> {
        let read = service::client_password(cx.connection()?, &id.id()).await;
        let Some(password) = read.or_fail(format!("Cannot read the login of {id}"))? else {
            return Err(not_found(cx, &id).await);
        };
        Ok(Login {
            username: DEFAULT_USER.into(),
            password: password.map(|password| password.expose().to_owned()),
        })
    }
}

async fn not_found(cx: &Context, id: &Identity) -> Errors {
    let known = match cx.session.connection() {
        Some(connection) => service::list(connection).await.unwrap_or_default(),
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
