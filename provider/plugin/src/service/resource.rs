//! The calls on a managed resource.

use crate::codec::{self, decode, encode};
use crate::diagnostic::{Diagnostic, Errors};
use crate::provider::{Call, ImportKey, Resource, State};
use crate::schema::Schema;
use crate::value::Value;
use crate::{proto, wire};

/// A state's value and identity, ready to send.
fn outgoing(
    resource: &dyn Resource,
    mut value: Value,
) -> Result<(Option<proto::Encoded>, Option<proto::Identity>), Errors> {
    resource.schema().clear_write_only(&mut value);
    let identity = match resource.identity(&value) {
        Some(identity) => Some(encode(&resource.identity_schema().attributes, &identity)?),
        None => None,
    };
    let value = encode(&resource.schema().attributes, &value)?;
    Ok((
        Some(value),
        identity.map(|data| proto::Identity { data: Some(data) }),
    ))
}

fn stored(
    schema: &Schema,
    request: &proto::UpgradeRequest,
) -> Result<serde_json::Value, Diagnostic> {
    if request.version > schema.version {
        let (name, stored, known) = (&request.type_name, request.version, schema.version);
        return Err(Diagnostic::error(
            "The state was written by a newer provider",
            format!(
                "It holds version {stored} of {name}, and this provider knows {known}. Upgrade the provider."
            ),
        ));
    }
    codec::parse_json(request.stored.as_ref().map_or(&[], |stored| &stored.json))
}

pub fn upgrade(
    resource: &dyn Resource,
    request: &proto::UpgradeRequest,
) -> Result<proto::Encoded, Errors> {
    let schema = resource.schema();
    let mut json = stored(schema, request)?;
    if request.version < schema.version {
        json = resource.upgrade(request.version, json)?;
    }
    let mut value = json.into();
    schema.clear_write_only(&mut value);
    Ok(encode(&schema.attributes, &value)?)
}

pub fn upgrade_identity(
    resource: &dyn Resource,
    request: &proto::UpgradeRequest,
) -> Result<proto::Identity, Errors> {
    let schema = resource.identity_schema();
    let data = encode(&schema.attributes, &stored(schema, request)?.into())?;
    Ok(proto::Identity { data: Some(data) })
}

pub async fn read(
    resource: &dyn Resource,
    call: &Call,
    request: proto::ReadRequest,
) -> Result<proto::ReadReply, Errors> {
    let value = decode(&resource.schema().attributes, request.state.as_ref())?;
    let State { value, private } = resource
        .read(
            call,
            State {
                value,
                private: request.private,
            },
        )
        .await?;
    let (state, identity) = outgoing(resource, value)?;
    Ok(proto::ReadReply {
        state,
        private,
        identity,
        diagnostics: Vec::new(),
    })
}

pub async fn plan(
    resource: &dyn Resource,
    call: &Call,
    request: proto::PlanRequest,
) -> Result<proto::PlanReply, Errors> {
    let schema = resource.schema();
    let prior = State {
        value: decode(&schema.attributes, request.prior.as_ref())?,
        private: request.private,
    };
    let config = decode(&schema.attributes, request.config.as_ref())?;
    let plan = resource.plan(call, prior, config).await?;
    let (planned, identity) = outgoing(resource, plan.state.value)?;
    Ok(proto::PlanReply {
        planned,
        identity,
        private: plan.state.private,
        requires_replace: (plan.requires_replace.iter())
            .map(|path| wire::path(schema, path))
            .collect(),
        diagnostics: Vec::new(),
    })
}

pub async fn apply(
    resource: &dyn Resource,
    call: &Call,
    request: proto::ApplyRequest,
) -> Result<proto::ApplyReply, Errors> {
    let attributes = &resource.schema().attributes;
    let prior = decode(attributes, request.prior.as_ref())?;
    let planned = State {
        value: decode(attributes, request.planned.as_ref())?,
        private: request.private,
    };
    let config = decode(attributes, request.config.as_ref())?;
    let State { value, private } = resource.apply(call, prior, planned, config).await?;
    let (state, identity) = outgoing(resource, value)?;
    Ok(proto::ApplyReply {
        state,
        private,
        identity,
        diagnostics: Vec::new(),
    })
}

pub async fn import(
    resource: &dyn Resource,
    call: &Call,
    request: proto::ImportRequest,
) -> Result<proto::Imported, Errors> {
    let data = request.identity.and_then(|identity| identity.data);
    let key = match decode(&resource.identity_schema().attributes, data.as_ref())? {
        Value::Null => ImportKey::Id(request.id),
        identity => ImportKey::Identity(identity),
    };
    let State { value, private } = resource.import(call, key).await?;
    let (state, identity) = outgoing(resource, value)?;
    Ok(proto::Imported {
        type_name: request.type_name,
        state,
        private,
        identity,
    })
}

/// The state without its outputs. Left to itself, Terraform would also turn each empty string into
/// null, and so generate a change.
pub fn generate_config(
    resource: &dyn Resource,
    request: &proto::GenerateRequest,
) -> Result<proto::Encoded, Errors> {
    let attributes = &resource.schema().attributes;
    let mut config = decode(attributes, request.state.as_ref())?;
    if let Value::Map(entries) = &mut config {
        entries
            .retain(|name, _| (attributes.get(name)).is_some_and(|it| it.required || it.optional));
    }
    Ok(encode(attributes, &config)?)
}
