//! The container engine, and the objects of one testbed in it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use testcontainers::bollard::Docker;
use testcontainers::bollard::errors::Error;
use testcontainers::bollard::exec::{CreateExecOptions, StartExecResults};
use testcontainers::bollard::models::NetworkCreateRequest;
use testcontainers::bollard::query_parameters::{
    ListContainersOptions, RemoveContainerOptions, RemoveVolumeOptions,
};
use testcontainers::core::client::docker_client_instance;
use testcontainers::core::{AccessMode, CgroupnsMode, Mount};
use testcontainers::{ContainerAsync, ContainerRequest, GenericImage, ImageExt};

use super::images::Images;
use crate::{paths, tools};

pub(super) const SOCKET: &str = "/var/run/docker.sock";
const LABEL: &str = "testbed.rediskube";

pub(super) type Container = ContainerAsync<GenericImage>;

/// The engine's socket on this machine. The containers mount local folders, so no other will do.
pub(super) fn socket() -> Option<PathBuf> {
    let path = match std::env::var("DOCKER_HOST") {
        Ok(host) => host.strip_prefix("unix://")?.into(),
        Err(_) => PathBuf::from(SOCKET),
    };
    std::os::unix::net::UnixStream::connect(&path).ok()?;
    Some(path)
}

pub(super) async fn connect() -> Result<Docker> {
    let engine = docker_client_instance().await;
    engine.context("cannot reach the container engine")
}

pub(super) fn read_only(folder: &Path) -> Mount {
    let path = folder.display().to_string();
    Mount::bind_mount(&path, &path).with_access_mode(AccessMode::ReadOnly)
}

/// Runs a shell script in the container.
pub(super) async fn run(container: &Container, script: &str) -> Result<()> {
    let engine = connect().await?;
    let command = CreateExecOptions {
        cmd: Some(vec!["sh", "-ec", script]),
        attach_stderr: Some(true),
        ..CreateExecOptions::default()
    };
    let id = engine.create_exec(container.id(), command).await?.id;
    let mut errors = String::new();
    if let StartExecResults::Attached { mut output, .. } = engine.start_exec(&id, None).await? {
        while let Some(piece) = output.try_next().await? {
            errors += &piece.to_string();
        }
    }
    let code = engine.inspect_exec(&id).await?.exit_code;
    ensure!(code == Some(0), "`{script}` failed: {}", errors.trim());
    Ok(())
}

/// One testbed's network, its volume and its containers, which all go by its name.
#[derive(Clone)]
pub(super) struct Site {
    pub name: String,
}

impl Site {
    /// Holds a file for each testbed that may have objects. Its owner keeps that locked.
    pub fn lifelines() -> PathBuf {
        tools::folder().join("testbeds")
    }

    pub fn lifeline(&self) -> PathBuf {
        Self::lifelines().join(&self.name)
    }

    /// It has no route out.
    pub async fn create_network(&self, engine: &Docker) -> Result<()> {
        let network = NetworkCreateRequest {
            name: self.name.clone(),
            internal: Some(true),
            ..NetworkCreateRequest::default()
        };
        engine.create_network(network).await?;
        Ok(())
    }

    /// Such as `172.18.0.0/16`.
    pub async fn subnet(&self, engine: &Docker) -> Result<String> {
        let network = engine.inspect_network(&self.name, None).await?;
        let ranges = network.ipam.and_then(|it| it.config).unwrap_or_default();
        let first = ranges.into_iter().find_map(|it| it.subnet);
        first.context("the engine's network has no addresses")
    }

    /// A container of the node image that has the testbed's files, and runs `command`.
    ///
    /// It gets what runc needs to make containers of its own, and none of the machine's devices.
    pub fn container(&self, host: &str, command: &[&str]) -> ContainerRequest<GenericImage> {
        let start = ["sh", "-c", include_str!("container.sh"), "container.sh"];
        let lifeline = self.lifeline().display().to_string();
        Images::current()
            .node()
            .with_cmd(start.iter().chain(command).copied())
            .with_container_name(format!("{}-{host}", self.name))
            .with_hostname(host)
            .with_label(LABEL, &self.name)
            .with_network(&self.name)
            .with_cap_add("NET_ADMIN")
            .with_cap_add("SYS_ADMIN")
            .with_cap_add("SYS_PTRACE")
            .with_security_opt("apparmor=unconfined")
            .with_security_opt("seccomp=unconfined")
            .with_cgroupns_mode(CgroupnsMode::Private)
            .with_mount(Mount::tmpfs_mount("/run"))
            .with_mount(Mount::volume_mount(&self.name, paths::STATE))
            .with_mount(Mount::bind_mount(lifeline, "/lifeline"))
            .with_mount(read_only(&tools::folder()))
            .with_env_var("STATE", paths::STATE)
            .with_env_var(
                "KUBERNETES",
                tools::KUBERNETES.program("").display().to_string(),
            )
    }

    pub async fn remove(&self, engine: &Docker) -> Result<()> {
        let ours = ListContainersOptions {
            all: true,
            filters: Some(HashMap::from([(
                "label".into(),
                vec![format!("{LABEL}={}", self.name)],
            )])),
            ..ListContainersOptions::default()
        };
        let containers = engine.list_containers(Some(ours)).await?;
        let removals = containers.iter().flat_map(|it| &it.id).map(async |id| {
            let forced = RemoveContainerOptions {
                force: true,
                ..RemoveContainerOptions::default()
            };
            unless_gone(engine.remove_container(id, Some(forced)).await)
        });
        futures::future::try_join_all(removals).await?;
        let volume = engine.remove_volume(&self.name, None::<RemoveVolumeOptions>);
        unless_gone(volume.await)?;
        unless_gone(engine.remove_network(&self.name).await)?;
        Ok(std::fs::remove_file(self.lifeline())?)
    }
}

pub(super) fn is_missing(error: &Error) -> bool {
    matches!(
        error,
        Error::DockerResponseServerError {
            status_code: 404,
            ..
        }
    )
}

fn unless_gone(removal: Result<(), Error>) -> Result<(), Error> {
    removal.or_else(|error| {
        if is_missing(&error) {
            Ok(())
        } else {
            Err(error)
        }
    })
}

/// Waits for the container to end.
pub(super) async fn exit_code(container: &Container) -> Result<i64> {
    loop {
        match container.exit_code().await? {
            Some(code) => return Ok(code),
            None => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
        }
    }
}
