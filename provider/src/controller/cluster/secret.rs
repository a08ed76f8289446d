//! The connection Secret. It has no owner reference, so that it stays for as long as the cluster does.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use rediskube_kubernetes::api::Api;
use rediskube_kubernetes::connection::Error;
use rediskube_model::acl::DEFAULT_USER;
use rediskube_model::cluster::Password;
use rediskube_model::record::{Record, Stage};
use rediskube_service::cluster as service;
use serde_json::json;

use super::kind::RedisCluster;
use super::work::Subject;
use crate::controller::api::conditions::{Note, State};
use crate::controller::pass::Pass;
use crate::resources::cluster::outputs::Endpoints;

const TYPE: &str = "connection.crossplane.io/v1alpha1";
/// The name of the object whose Secret it is.
const SOURCE_ANNOTATION: &str = "rediskube.io/connection-of";
const REASON: &str = "CannotPublishConnectionDetails";

pub async fn publish(
    pass: &mut Pass<RedisCluster>,
    subject: &Subject,
    record: &Record,
) -> Result<(), State> {
    let retrying = |error: &dyn ToString| State::Retrying(Note::new(REASON, error.to_string()));
    let wanted = (pass.object.spec.write_connection_secret_to_ref.clone()).map(|it| it.name);
    if pass.at_provider.connection_secret != wanted {
        withdraw(pass, subject).await.map_err(|it| retrying(&it))?;
    }
    let is_ours = !matches!(record.stage(), Stage::Creating | Stage::OnlyObserved);
    let (Some(name), Some(endpoints), true) = (wanted, &pass.at_provider.endpoints, is_ours) else {
        return Ok(());
    };
    let password = service::client_password(&pass.cx.connection, &subject.id).await;
    let Some(password) = password.map_err(|it| retrying(&it))? else {
        return Ok(());
    };
    let data = details(endpoints, password.as_ref());
    let (api, source) = (api(pass, subject), pass.object.name_any());
    let secrets = api.of::<Secret>();
    let present = secrets.get(&name).await.map_err(|it| retrying(&it))?;
    if present.as_ref().is_some_and(|it| !is_of(it, &source)) {
        let message = format!(
            "Secret {name} exists, and belongs to something else. Remove it, or name another in \
             spec.writeConnectionSecretToRef."
        );
        return Err(State::stalled(REASON, message));
    }
    if present.and_then(|it| it.data).as_ref() != Some(&data) {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": name, "annotations": { SOURCE_ANNOTATION: source } },
            "type": TYPE,
            "data": data,
        });
        secrets
            .apply(&name, &secret)
            .await
            .map_err(|it| retrying(&it))?;
    }
    pass.at_provider.connection_secret = Some(name);
    Ok(())
}

pub async fn withdraw(pass: &mut Pass<RedisCluster>, subject: &Subject) -> Result<(), Error> {
    let api = api(pass, subject);
    if let Some(name) = &pass.at_provider.connection_secret
        && let Some(present) = api.of::<Secret>().get(name).await?
        && is_of(&present, &pass.object.name_any())
    {
        api.of::<Secret>()
            .delete(name, present.uid().as_deref())
            .await?;
    }
    pass.at_provider.connection_secret = None;
    Ok(())
}

fn api(pass: &Pass<RedisCluster>, subject: &Subject) -> Api {
    Api::new(&pass.cx.connection, &subject.id.namespace)
}

fn is_of(secret: &Secret, source: &str) -> bool {
    (secret.annotations().get(SOURCE_ANNOTATION)).is_some_and(|it| it == source)
}

fn details(endpoints: &Endpoints, password: Option<&Password>) -> BTreeMap<String, ByteString> {
    let entries = [
        ("endpoint", Some(endpoints.host.clone())),
        ("port", Some(endpoints.port.to_string())),
        ("username", password.map(|_| DEFAULT_USER.to_owned())),
        ("password", password.map(|it| it.expose().to_owned())),
        ("masterName", endpoints.master_name.clone()),
        ("primaryEndpoint", endpoints.primary_host.clone()),
        ("replicaEndpoint", endpoints.replica_host.clone()),
        ("externalEndpoint", endpoints.external_host.clone()),
        (
            "externalPort",
            endpoints.external_port.map(|it| it.to_string()),
        ),
    ];
    let present =
        |(key, value): (&str, Option<String>)| Some((key.into(), ByteString(value?.into())));
    entries.into_iter().filter_map(present).collect()
}
