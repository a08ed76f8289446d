//! `rediskube-k3s COMMAND...`: runs a command with the suite's backend set to a new k3s of one node.

use std::io::Write;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testcontainers::core::{CgroupnsMode, CmdWaitFor, ExecCommand, IntoContainerPort, Mount};
use testcontainers::runners::SyncRunner;
use testcontainers::{Container, GenericImage, ImageExt};

const IMAGE: (&str, &str) = ("rancher/k3s", "v1.34.3-k3s1");
const API_PORT: u16 = 6443;
const PATIENCE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(500);
/// Each must succeed before a test takes stock of the cluster. The last is the suite's permission.
const PREPARATIONS: [&str; 5] = [
    "kubectl wait --for=condition=Ready --timeout=10s node --all",
    "kubectl -n kube-system wait --for=condition=Available --timeout=10s deployment/coredns deployment/local-path-provisioner",
    "kubectl get storageclass local-path",
    "kubectl get serviceaccount/default configmap/kube-root-ca.crt",
    "kubectl label --overwrite namespace default rediskube.io/disposable=true",
];

type K3s = Container<GenericImage>;

fn main() -> Result<ExitCode> {
    let mut words = std::env::args_os().skip(1);
    let program = words.next().context("usage: rediskube-k3s COMMAND...")?;
    let k3s = start().context("cannot start k3s, which needs a running container engine")?;
    for line in PREPARATIONS {
        run_until_it_succeeds(&k3s, line)?;
    }
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(kubeconfig(&k3s)?.as_bytes())?;
    let status = Command::new(&program)
        .args(words)
        .env("KUBECONFIG", file.path())
        .env("REDISKUBE_BACKEND", "kubeconfig")
        .status()
        .with_context(|| format!("cannot run {}", program.display()))?;
    Ok(ExitCode::from(u8::from(!status.success())))
}

fn start() -> Result<K3s> {
    let request = GenericImage::new(IMAGE.0, IMAGE.1)
        .with_exposed_port(API_PORT.tcp())
        .with_cmd(["server", "--disable=traefik,servicelb,metrics-server"])
        .with_privileged(true)
        .with_cgroupns_mode(CgroupnsMode::Host)
        .with_mount(Mount::tmpfs_mount("/run"))
        .with_mount(Mount::tmpfs_mount("/var/run"));
    Ok(request.start()?)
}

/// Returns what the command printed.
fn run_until_it_succeeds(k3s: &K3s, line: &str) -> Result<String> {
    let start = Instant::now();
    loop {
        let command = ExecCommand::new(line.split(' '));
        let mut outcome = k3s.exec(command.with_cmd_ready_condition(CmdWaitFor::exit()))?;
        if outcome.exit_code()? == Some(0) {
            return Ok(String::from_utf8(outcome.stdout_to_vec()?)?);
        }
        ensure!(
            start.elapsed() < PATIENCE,
            "`{line}` keeps failing in k3s: {}",
            String::from_utf8_lossy(&outcome.stderr_to_vec()?)
        );
        std::thread::sleep(POLL);
    }
}

/// The administrator's, with the address at which the engine publishes the API server.
fn kubeconfig(k3s: &K3s) -> Result<String> {
    let inside = run_until_it_succeeds(k3s, "cat /etc/rancher/k3s/k3s.yaml")?;
    let (host, port) = (k3s.get_host()?, k3s.get_host_port_ipv4(API_PORT)?);
    let server = format!("server: https://127.0.0.1:{API_PORT}");
    ensure!(inside.contains(&server), "k3s names an unexpected server");
    // The certificate does not name an engine on another host.
    let outside = format!("server: https://{host}:{port}\n    tls-server-name: localhost");
    Ok(inside.replace(&server, &outside))
}
