//! The calls of an action.

use futures::StreamExt;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use tonic::Status;

use super::{Kind, Service, find};
use crate::codec;
use crate::proto::{self, action_event::Event};

pub type Events = BoxStream<'static, Result<proto::ActionEvent, Status>>;

pub async fn plan(service: &Service, request: proto::ConfigRequest) -> proto::Verdict {
    let name = request.type_name.clone();
    let planned = service.run("plan", Kind::Action, name, |plugin, call| async move {
        let action = find(&plugin.actions, &request.type_name)?;
        let config = codec::decode(&action.schema().attributes, request.config.as_ref())?;
        action.plan(&call, config).await
    });
    let (_, diagnostics) = planned.await;
    proto::Verdict { diagnostics }
}

/// The last event is always `Completed`, also after a panic.
pub fn invoke(service: &Service, request: proto::ConfigRequest) -> Events {
    let (service, (sender, events)) = (service.clone(), mpsc::unbounded());
    // A send fails only when Terraform has gone, which cancels the call.
    let send = move |event| drop(sender.unbounded_send(event));
    tokio::spawn(async move {
        let (name, send_progress) = (request.type_name.clone(), send.clone());
        let invoked = service.run("invoke", Kind::Action, name, |plugin, call| async move {
            let action = find(&plugin.actions, &request.type_name)?;
            let config = codec::decode(&action.schema().attributes, request.config.as_ref())?;
            let progress = |message: &str| {
                let message = message.to_owned();
                send_progress(Event::Progress(proto::Progress { message }));
            };
            action.invoke(&call, config, &progress).await
        });
        let (_, diagnostics) = invoked.await;
        send(Event::Completed(proto::Verdict { diagnostics }));
    });
    let events = events.map(|event| proto::ActionEvent { event: Some(event) });
    events.map(Ok).boxed()
}
