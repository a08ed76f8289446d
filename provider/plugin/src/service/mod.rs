//! The gRPC calls: each decodes its request, runs the provider's method and encodes the reply.

mod action;
mod list;
mod resource;
mod runner;

use std::collections::BTreeMap;
use std::sync::Arc;

use tonic::{Request, Response, Status};

use crate::diagnostic::{Diagnostic, Errors};
use crate::proto::{self, controller};
use crate::provider::{Block, Call, Plugin, Source};
use crate::{codec, wire};
pub use runner::Service;

type Reply<T> = Result<Response<T>, Status>;

/// Which block a call is about.
#[derive(Clone, Copy, Debug)]
enum Kind {
    Provider,
    Resource,
    DataSource,
    Ephemeral,
    Action,
    List,
}

impl Plugin {
    fn block(&self, kind: Kind, name: &str) -> Result<&dyn Block, Diagnostic> {
        Ok(match kind {
            Kind::Provider => &*self.provider,
            Kind::Resource => find(&self.resources, name)?,
            Kind::DataSource => find(&self.data_sources, name)?,
            Kind::Ephemeral => find(&self.ephemeral_resources, name)?,
            Kind::Action => find(&self.actions, name)?,
            Kind::List => find(&self.list_resources, name)?,
        })
    }
}

fn find<'a, T: ?Sized>(
    types: &'a BTreeMap<String, Box<T>>,
    name: &str,
) -> Result<&'a T, Diagnostic> {
    let found = types.get(name).map(Box::as_ref);
    found.ok_or_else(|| Diagnostic::error("Unknown type", format!("This provider has no {name}.")))
}

fn schemas<T: Block + ?Sized>(
    types: &BTreeMap<String, Box<T>>,
) -> impl Iterator<Item = (String, proto::Schema)> {
    types
        .iter()
        .map(|(name, block)| (name.clone(), wire::schema(block.schema())))
}

async fn read_source(
    source: &dyn Source,
    call: &Call,
    request: &proto::ConfigRequest,
) -> Result<proto::Encoded, Errors> {
    let attributes = &source.schema().attributes;
    let config = codec::decode(attributes, request.config.as_ref())?;
    Ok(codec::encode(
        attributes,
        &source.read(call, config).await?,
    )?)
}

impl Service {
    async fn validate(&self, kind: Kind, request: proto::ConfigRequest) -> Vec<proto::Diagnostic> {
        let name = request.type_name.clone();
        let work = move |plugin: Arc<Plugin>, _| async move {
            let block = plugin.block(kind, &request.type_name)?;
            let mut config = codec::decode(&block.schema().attributes, request.config.as_ref())?;
            block.validate(&config)?;
            let allowed = request
                .capabilities
                .is_some_and(|can| can.write_only_attributes_allowed);
            match block.schema().clear_write_only(&mut config).pop() {
                Some(path) if !allowed => {
                    let detail = "Write-only arguments need Terraform or OpenTofu 1.11 or later.";
                    Err(
                        Diagnostic::error("Write-only argument not supported", detail)
                            .at(path)
                            .into(),
                    )
                }
                _ => Ok(()),
            }
        };
        self.run("validate", kind, name, work).await.1
    }
}

#[tonic::async_trait]
impl proto::provider_server::Provider for Service {
    async fn get_provider_schema(&self, _: Request<proto::Empty>) -> Reply<proto::SchemasReply> {
        Ok(Response::new(proto::SchemasReply {
            provider: Some(wire::schema(self.plugin.provider.schema())),
            resources: schemas(&self.plugin.resources).collect(),
            data_sources: schemas(&self.plugin.data_sources).collect(),
            ephemeral_resources: schemas(&self.plugin.ephemeral_resources).collect(),
            actions: schemas(&self.plugin.actions)
                .map(|(name, it)| (name, proto::ActionSchema { schema: Some(it) }))
                .collect(),
            list_resources: schemas(&self.plugin.list_resources).collect(),
            capabilities: Some(proto::ServerCapabilities {
                plan_destroy: true,
                get_provider_schema_optional: true,
                generate_resource_config: true,
            }),
        }))
    }

    async fn get_resource_identity_schemas(
        &self,
        _: Request<proto::Empty>,
    ) -> Reply<proto::IdentitySchemasReply> {
        let schemas = (self.plugin.resources.iter())
            .map(|(name, resource)| {
                (
                    name.clone(),
                    wire::identity_schema(resource.identity_schema()),
                )
            })
            .collect();
        Ok(Response::new(proto::IdentitySchemasReply { schemas }))
    }

    async fn validate_provider_config(
        &self,
        request: Request<proto::ValidateProviderRequest>,
    ) -> Reply<proto::ValidateProviderReply> {
        let request = proto::ConfigRequest {
            config: request.into_inner().config,
            ..Default::default()
        };
        let diagnostics = self.validate(Kind::Provider, request).await;
        Ok(Response::new(proto::ValidateProviderReply { diagnostics }))
    }

    async fn configure_provider(
        &self,
        request: Request<proto::ConfigureRequest>,
    ) -> Reply<proto::Verdict> {
        let config = request.into_inner().config;
        let (_, diagnostics) = self
            .run(
                "configure",
                Kind::Provider,
                String::new(),
                |plugin, _| async move {
                    let provider = &plugin.provider;
                    provider.configure(&codec::decode(
                        &provider.schema().attributes,
                        config.as_ref(),
                    )?)
                },
            )
            .await;
        Ok(Response::new(proto::Verdict { diagnostics }))
    }

    async fn stop_provider(&self, _: Request<proto::Empty>) -> Reply<proto::Empty> {
        self.cancel.cancel();
        Ok(Response::new(proto::Empty {}))
    }

    async fn validate_resource_config(
        &self,
        request: Request<proto::ConfigRequest>,
    ) -> Reply<proto::Verdict> {
        let diagnostics = self.validate(Kind::Resource, request.into_inner()).await;
        Ok(Response::new(proto::Verdict { diagnostics }))
    }

    async fn upgrade_resource_state(
        &self,
        request: Request<proto::UpgradeRequest>,
    ) -> Reply<proto::ValueReply> {
        let request = request.into_inner();
        let (value, diagnostics) = self
            .run(
                "upgrade",
                Kind::Resource,
                request.type_name.clone(),
                |plugin, _| async move {
                    resource::upgrade(find(&plugin.resources, &request.type_name)?, &request)
                },
            )
            .await;
        Ok(Response::new(proto::ValueReply { value, diagnostics }))
    }

    async fn upgrade_resource_identity(
        &self,
        request: Request<proto::UpgradeRequest>,
    ) -> Reply<proto::IdentityReply> {
        let request = request.into_inner();
        let (identity, diagnostics) = self
            .run(
                "upgrade identity",
                Kind::Resource,
                request.type_name.clone(),
                |plugin, _| async move {
                    resource::upgrade_identity(
                        find(&plugin.resources, &request.type_name)?,
                        &request,
                    )
                },
            )
            .await;
        Ok(Response::new(proto::IdentityReply {
            identity,
            diagnostics,
        }))
    }

    async fn read_resource(&self, request: Request<proto::ReadRequest>) -> Reply<proto::ReadReply> {
        let request = request.into_inner();
        let unchanged = proto::ReadReply {
            state: request.state.clone(),
            private: request.private.clone(),
            ..Default::default()
        };
        let (reply, diagnostics) = self
            .run(
                "read",
                Kind::Resource,
                request.type_name.clone(),
                |plugin, call| async move {
                    resource::read(find(&plugin.resources, &request.type_name)?, &call, request)
                        .await
                },
            )
            .await;
        Ok(Response::new(proto::ReadReply {
            diagnostics,
            ..reply.unwrap_or(unchanged)
        }))
    }

    async fn plan_resource_change(
        &self,
        request: Request<proto::PlanRequest>,
    ) -> Reply<proto::PlanReply> {
        let request = request.into_inner();
        let (reply, diagnostics) = self
            .run(
                "plan",
                Kind::Resource,
                request.type_name.clone(),
                |plugin, call| async move {
                    resource::plan(find(&plugin.resources, &request.type_name)?, &call, request)
                        .await
                },
            )
            .await;
        Ok(Response::new(proto::PlanReply {
            diagnostics,
            ..reply.unwrap_or_default()
        }))
    }

    async fn apply_resource_change(
        &self,
        request: Request<proto::ApplyRequest>,
    ) -> Reply<proto::ApplyReply> {
        let request = request.into_inner();
        let unchanged = proto::ApplyReply {
            state: request.prior.clone(),
            private: request.private.clone(),
            ..Default::default()
        };
        let (reply, diagnostics) = self
            .run(
                "apply",
                Kind::Resource,
                request.type_name.clone(),
                |plugin, call| async move {
                    resource::apply(find(&plugin.resources, &request.type_name)?, &call, request)
                        .await
                },
            )
            .await;
        Ok(Response::new(proto::ApplyReply {
            diagnostics,
            ..reply.unwrap_or(unchanged)
        }))
    }

    async fn import_resource_state(
        &self,
        request: Request<proto::ImportRequest>,
    ) -> Reply<proto::ImportReply> {
        let request = request.into_inner();
        let (imported, diagnostics) = self
            .run(
                "import",
                Kind::Resource,
                request.type_name.clone(),
                |plugin, call| async move {
                    resource::import(find(&plugin.resources, &request.type_name)?, &call, request)
                        .await
                },
            )
            .await;
        Ok(Response::new(proto::ImportReply {
            resources: imported.into_iter().collect(),
            diagnostics,
        }))
    }

    async fn generate_resource_config(
        &self,
        request: Request<proto::GenerateRequest>,
    ) -> Reply<proto::ValueReply> {
        let request = request.into_inner();
        let (value, diagnostics) = self
            .run(
                "generate the configuration of",
                Kind::Resource,
                request.type_name.clone(),
                |plugin, _| async move {
                    resource::generate_config(
                        find(&plugin.resources, &request.type_name)?,
                        &request,
                    )
                },
            )
            .await;
        Ok(Response::new(proto::ValueReply { value, diagnostics }))
    }

    async fn validate_data_resource_config(
        &self,
        request: Request<proto::ConfigRequest>,
    ) -> Reply<proto::Verdict> {
        let diagnostics = self.validate(Kind::DataSource, request.into_inner()).await;
        Ok(Response::new(proto::Verdict { diagnostics }))
    }

    async fn read_data_source(
        &self,
        request: Request<proto::ConfigRequest>,
    ) -> Reply<proto::ValueReply> {
        let request = request.into_inner();
        let (value, diagnostics) = self
            .run(
                "read",
                Kind::DataSource,
                request.type_name.clone(),
                |plugin, call| async move {
                    read_source(
                        find(&plugin.data_sources, &request.type_name)?,
                        &call,
                        &request,
                    )
                    .await
                },
            )
            .await;
        Ok(Response::new(proto::ValueReply { value, diagnostics }))
    }

    async fn validate_ephemeral_resource_config(
        &self,
        request: Request<proto::ConfigRequest>,
    ) -> Reply<proto::Verdict> {
        let diagnostics = self.validate(Kind::Ephemeral, request.into_inner()).await;
        Ok(Response::new(proto::Verdict { diagnostics }))
    }

    async fn open_ephemeral_resource(
        &self,
        request: Request<proto::ConfigRequest>,
    ) -> Reply<proto::OpenReply> {
        let request = request.into_inner();
        let (result, diagnostics) = self
            .run(
                "open",
                Kind::Ephemeral,
                request.type_name.clone(),
                |plugin, call| async move {
                    read_source(
                        find(&plugin.ephemeral_resources, &request.type_name)?,
                        &call,
                        &request,
                    )
                    .await
                },
            )
            .await;
        Ok(Response::new(proto::OpenReply {
            result,
            diagnostics,
        }))
    }

    async fn close_ephemeral_resource(&self, _: Request<proto::Empty>) -> Reply<proto::Verdict> {
        Ok(Response::new(proto::Verdict::default()))
    }

    async fn validate_action_config(
        &self,
        request: Request<proto::ConfigRequest>,
    ) -> Reply<proto::Verdict> {
        let diagnostics = self.validate(Kind::Action, request.into_inner()).await;
        Ok(Response::new(proto::Verdict { diagnostics }))
    }

    async fn plan_action(&self, request: Request<proto::ConfigRequest>) -> Reply<proto::Verdict> {
        Ok(Response::new(
            action::plan(self, request.into_inner()).await,
        ))
    }

    type InvokeActionStream = action::Events;

    async fn invoke_action(&self, request: Request<proto::ConfigRequest>) -> Reply<action::Events> {
        Ok(Response::new(action::invoke(self, request.into_inner())))
    }

    async fn validate_list_resource_config(
        &self,
        request: Request<proto::ValidateListRequest>,
    ) -> Reply<proto::Verdict> {
        let proto::ValidateListRequest { type_name, config } = request.into_inner();
        let request = proto::ConfigRequest {
            type_name,
            config,
            capabilities: None,
        };
        let diagnostics = self.validate(Kind::List, request).await;
        Ok(Response::new(proto::Verdict { diagnostics }))
    }

    type ListResourceStream = list::Events;

    async fn list_resource(&self, request: Request<proto::ListRequest>) -> Reply<list::Events> {
        Ok(Response::new(list::list(self, request.into_inner()).await))
    }
}

#[tonic::async_trait]
impl controller::grpc_controller_server::GrpcController for Service {
    async fn shutdown(&self, _: Request<controller::Empty>) -> Reply<controller::Empty> {
        self.shutdown.cancel();
        Ok(Response::new(controller::Empty {}))
    }
}
