//! Turns a container's spec into bubblewrap's arguments.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Container, PodSpec};
use nix::sys::signal::Signal;

use super::env::{self, Variables};
use super::volumes::Volumes;
use super::worker::Worker;
use crate::image::Image;
use crate::network::{Host, dns};

const POD_FILES: [&str; 6] = [
    "hosts",
    "hostname",
    "resolv.conf",
    "nsswitch.conf",
    "passwd",
    "group",
];

/// All that it takes to start a container.
pub(super) struct Launch {
    pub args: Vec<OsString>,
    pub env: Variables,
    /// The working directory.
    pub folder: String,
    pub host: Arc<Host>,
    pub log: PathBuf,
    pub termination_log: PathBuf,
    pub stop_signal: Signal,
}

#[derive(Default)]
pub(super) struct Args(Vec<OsString>);

impl Args {
    pub fn add<S: AsRef<OsStr>>(&mut self, words: impl IntoIterator<Item = S>) {
        self.0
            .extend(words.into_iter().map(|word| word.as_ref().into()));
    }

    pub fn bind(&mut self, flag: &str, source: impl AsRef<Path>, target: impl AsRef<Path>) {
        self.add([
            Path::new(flag),
            source.as_ref(),
            Path::new("/").join(target).as_path(),
        ]);
    }
}

impl Launch {
    pub async fn new(
        worker: &Worker,
        spec: &Container,
        image: Image,
        volumes: &Volumes,
    ) -> Result<Self> {
        let pod = worker.spec();
        let host = worker
            .state
            .borrow()
            .host
            .clone()
            .context("the pod has no network")?;
        let (user, group) = identity(&pod, spec, image)?;
        let declared = env::resolve(worker, spec).await?;
        let expand = |words: &Option<Vec<String>>| -> Vec<String> {
            words
                .iter()
                .flatten()
                .map(|word| env::expand(word, &declared))
                .collect()
        };
        let argv = image.command_line(expand(&spec.command), expand(&spec.args));
        let folder = spec
            .working_dir
            .clone()
            .unwrap_or_else(|| image.working_dir().into());
        let termination_log = worker
            .folder
            .join(format!("logs/{}.termination", spec.name));
        fs::write(&termination_log, "")?;

        let mut args = Args::default();
        args.add([
            "--unshare-user",
            "--unshare-pid",
            "--unshare-uts",
            "--unshare-ipc",
        ]);
        args.add(["--as-pid-1", "--new-session", "--cap-drop", "ALL"]);
        args.add(["--uid", &user.to_string(), "--gid", &group.to_string()]);
        args.add([
            "--hostname",
            &hostname(worker, &pod),
            "--proc",
            "/proc",
            "--dev",
            "/dev",
        ]);
        image.mount(&mut args, &worker.folder.join("images").join(&spec.name))?;
        for file in POD_FILES {
            args.bind(
                "--ro-bind",
                worker.folder.join("etc").join(file),
                format!("/etc/{file}"),
            );
        }
        args.add(["--dir", &folder]);
        let mut mounts: Vec<_> = spec.volume_mounts.iter().flatten().collect();
        mounts.sort_by_key(|mount| Path::new(&mount.mount_path).components().count());
        for mount in mounts {
            let (source, writable) = volumes.source(mount)?;
            args.bind(
                if writable { "--bind" } else { "--ro-bind" },
                source,
                &mount.mount_path,
            );
        }
        if let Some(path) = &spec.termination_message_path {
            args.bind("--bind", &termination_log, path);
        }
        if spec
            .security_context
            .as_ref()
            .and_then(|own| own.read_only_root_filesystem)
            == Some(true)
        {
            args.add(["--remount-ro", "/"]);
        }
        args.add(["--chdir", &folder, "--"]);
        args.add(argv);

        let mut env = Variables::from([
            (
                "PATH".into(),
                "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin".into(),
            ),
            ("HOME".into(), "/".into()),
            ("HOSTNAME".into(), hostname(worker, &pod)),
        ]);
        env.extend(declared);
        let log = worker.log_file(&spec.name, worker.runs(&spec.name).count + 1);
        Ok(Self {
            args: args.0,
            env,
            folder,
            host,
            log,
            termination_log,
            stop_signal: image.stop_signal(),
        })
    }
}

/// User and group. A pod that names a user loses the image's group too.
fn identity(pod: &PodSpec, container: &Container, image: Image) -> Result<(i64, i64)> {
    let shared = pod.security_context.clone().unwrap_or_default();
    let own = container.security_context.clone().unwrap_or_default();
    let (user, group) = match own.run_as_user.or(shared.run_as_user) {
        Some(user) => (user, 0),
        None => (image.user(), image.user()),
    };
    ensure!(
        user != 0 || own.run_as_non_root.or(shared.run_as_non_root) != Some(true),
        "container has runAsNonRoot and image will run as root"
    );
    Ok((
        user,
        own.run_as_group.or(shared.run_as_group).unwrap_or(group),
    ))
}

fn hostname(worker: &Worker, pod: &PodSpec) -> String {
    pod.hostname
        .clone()
        .unwrap_or_else(|| worker.name.chars().take(63).collect())
}

/// Writes what all containers of a pod find in `/etc`.
pub(super) fn write_pod_files(worker: &Worker, address: IpAddr) -> Result<()> {
    let (pod, namespace, domain) = (worker.spec(), &worker.namespace, &worker.agent.domain);
    let name = hostname(worker, &pod);
    let full_name = pod
        .subdomain
        .map(|subdomain| format!("{name}.{subdomain}.{namespace}.svc.{domain}\t"));
    let options = pod
        .dns_config
        .and_then(|config| config.options)
        .unwrap_or_default();
    let contents = [
        format!(
            "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost\n{address}\t{}{name}\n",
            full_name.unwrap_or_default()
        ),
        format!("{name}\n"),
        dns::resolv_conf(
            worker.agent.network.subnet.gateway(),
            namespace,
            domain,
            &options,
        ),
        dns::NSSWITCH.into(),
        "root:x:0:0:root:/root:/bin/sh\n".into(),
        "root:x:0:\n".into(),
    ];
    fs::create_dir_all(worker.folder.join("etc"))?;
    fs::create_dir_all(worker.folder.join("logs"))?;
    for (file, contents) in POD_FILES.iter().zip(contents) {
        fs::write(worker.folder.join("etc").join(file), contents)?;
    }
    Ok(())
}
