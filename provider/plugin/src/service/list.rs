//! The call that lists resources.

use futures::StreamExt;
use futures::stream::BoxStream;
use tonic::Status;

use super::{Kind, Service, find};
use crate::codec::{decode, encode};
use crate::diagnostic::Errors;
use crate::proto;
use crate::provider::{Listed, Query, Resource};

pub type Events = BoxStream<'static, Result<proto::ListEvent, Status>>;

/// The diagnostics go first, because Terraform stops reading at its limit.
pub async fn list(service: &Service, request: proto::ListRequest) -> Events {
    let name = request.type_name.clone();
    let listed = service.run("list", Kind::List, name, |plugin, call| async move {
        let list = find(&plugin.list_resources, &request.type_name)?;
        let resource = find(&plugin.resources, &request.type_name)?;
        let query = Query {
            config: decode(&list.schema().attributes, request.config.as_ref())?,
            limit: usize::try_from(request.limit).unwrap_or(usize::MAX),
            wants_state: request.include_state,
        };
        let found = list.list(&call, query).await?.into_iter();
        (found.map(|it| result(resource, it))).collect::<Result<Vec<_>, Errors>>()
    });
    let (results, diagnostics) = listed.await;
    let first = (!diagnostics.is_empty()).then(|| proto::ListEvent {
        diagnostics,
        ..Default::default()
    });
    let events = first.into_iter().chain(results.unwrap_or_default());
    futures::stream::iter(events).map(Ok).boxed()
}

fn result(resource: &dyn Resource, mut listed: Listed) -> Result<proto::ListEvent, Errors> {
    let schema = resource.schema();
    schema.clear_write_only(&mut listed.state);
    let data = encode(&resource.identity_schema().attributes, &listed.identity)?;
    let state = (!listed.state.is_null()).then(|| encode(&schema.attributes, &listed.state));
    Ok(proto::ListEvent {
        identity: Some(proto::Identity { data: Some(data) }),
        display_name: listed.display_name,
        state: state.transpose()?,
        diagnostics: Vec::new(),
    })
}
