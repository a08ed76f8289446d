//! etcd, the API server, the scheduler and the controller manager, tuned for quick tests.

use std::fs::{self, File};
use std::net::IpAddr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{Api, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::json;
use tokio::process::Command;
use tokio::sync::mpsc::UnboundedSender;

use crate::isolation;
use crate::network::Subnet;
use crate::options::Options;
use crate::paths::{self, pki};
use crate::tools::{self, Package};

/// The same in every testbed, since each has its own loopback interface.
pub const API_SERVER: &str = "https://127.0.0.1:6443";
pub(crate) const PORT: u16 = 6443;

const ETCD: &str = "http://127.0.0.1:2379";
const POLL: Duration = Duration::from_millis(50);

const CONTROLLERS: &str = "statefulset,deployment,replicaset,job,cronjob,ttl-after-finished,\
    garbagecollector,namespace,serviceaccount,root-ca-cert-publisher,clusterrole-aggregation,\
    disruption,resourcequota,podgc,persistentvolume-binder,pv-protection,pvc-protection";
/// Without an agent there are no heartbeats to miss and no addresses to publish.
const AGENT_CONTROLLERS: &str = "endpointslice,nodelifecycle,taint-eviction-controller";

/// A client with the administrator's rights, for use inside a testbed.
pub async fn connect() -> Result<Client> {
    let kubeconfig = Kubeconfig::read_from(paths::kubeconfig())?;
    let mut config =
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    config.disable_compression = true;
    Ok(Client::try_from(config)?)
}

/// Starts the programs, and reports on `failures` when one of them ends.
pub(crate) struct ControlPlane {
    pub failures: UnboundedSender<Error>,
}

impl ControlPlane {
    pub async fn start_api_server(&self, options: &Options, address: IpAddr) -> Result<Client> {
        let subnet = Subnet { ipv6: options.ipv6 };
        // Nothing of it has to last, and a disk would slow every request.
        fs::create_dir_all(paths::state("etcd"))?;
        isolation::mount_tmpfs(&paths::state("etcd"))?;
        self.spawn(
            tools::ETCD,
            "etcd",
            &[
                format!("--data-dir={}", paths::state("etcd").display()),
                format!("--listen-client-urls={ETCD}"),
                format!("--advertise-client-urls={ETCD}"),
                "--listen-peer-urls=http://127.0.0.1:2380".into(),
                "--initial-advertise-peer-urls=http://127.0.0.1:2380".into(),
                "--initial-cluster=default=http://127.0.0.1:2380".into(),
                "--heartbeat-interval=50".into(),
                "--election-timeout=250".into(),
                "--logger=zap".into(),
            ],
        )?;
        // The API server backs off for a whole second if etcd is not listening yet.
        while tokio::net::TcpStream::connect(ETCD.trim_start_matches("http://"))
            .await
            .is_err()
        {
            tokio::time::sleep(POLL).await;
        }
        self.spawn(
            kubernetes(options),
            "kube-apiserver",
            &[
                format!("--etcd-servers={ETCD}"),
                // Pods reach it too. The testbed's network is its own.
                "--bind-address=0.0.0.0".into(),
                format!("--secure-port={PORT}"),
                format!("--advertise-address={address}"),
                "--endpoint-reconciler-type=none".into(),
                format!("--service-cluster-ip-range={}", subnet.service_range()),
                format!("--tls-cert-file={}", pki("server.crt").display()),
                format!("--tls-private-key-file={}", pki("server.key").display()),
                format!("--client-ca-file={}", pki("ca.crt").display()),
                format!("--token-auth-file={}", pki("tokens.csv").display()),
                format!(
                    "--service-account-key-file={}",
                    pki("service-accounts.pub").display()
                ),
                format!(
                    "--service-account-signing-key-file={}",
                    pki("service-accounts.key").display()
                ),
                "--service-account-issuer=https://kubernetes.default.svc".into(),
                "--authorization-mode=RBAC".into(),
                "--allow-privileged".into(),
                // A node has the taints that its file gives it, from the first moment.
                "--disable-admission-plugins=TaintNodesByCondition".into(),
                "--enable-priority-and-fairness=false".into(),
                "--kubelet-preferred-address-types=InternalIP".into(),
                format!(
                    "--kubelet-client-certificate={}",
                    pki("admin.crt").display()
                ),
                format!("--kubelet-client-key={}", pki("admin.key").display()),
                // The agent speaks WebSocket, so `kubectl exec` must not be translated to SPDY.
                format!(
                    "--feature-gates=TranslateStreamCloseWebsocketRequests={}",
                    options.real_nodes
                ),
                "--profiling=false".into(),
            ],
        )?;
        let client = connect().await?;
        await_path(&client, "/readyz").await?;
        await_path(&client, "/api/v1/namespaces/default").await?;
        if !options.no_agent {
            publish_endpoint(&client, address).await?;
        }
        Ok(client)
    }

    pub async fn start_controllers(&self, client: &Client, options: &Options) -> Result<()> {
        let config = paths::state("scheduler.json");
        let settings = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": paths::kubeconfig(), "qps": 2000, "burst": 4000},
            "leaderElection": {"leaderElect": false},
            "podMaxBackoffSeconds": 2,
        });
        fs::write(&config, settings.to_string())?;
        self.spawn(
            kubernetes(options),
            "kube-scheduler",
            &[
                format!("--config={}", config.display()),
                "--secure-port=0".into(),
            ],
        )?;
        let controllers = match options.no_agent {
            false => format!("{CONTROLLERS},{AGENT_CONTROLLERS}"),
            true => CONTROLLERS.into(),
        };
        // A real kubelet may have to wait for the processor.
        let grace = if options.real_nodes { 20 } else { 12 };
        self.spawn(
            kubernetes(options),
            "kube-controller-manager",
            &[
                format!("--kubeconfig={}", paths::kubeconfig().display()),
                format!("--controllers={controllers}"),
                format!("--root-ca-file={}", pki("ca.crt").display()),
                "--secure-port=0".into(),
                "--leader-elect=false".into(),
                "--kube-api-qps=2000".into(),
                "--kube-api-burst=4000".into(),
                "--pvclaimbinder-sync-period=2s".into(),
                "--node-monitor-period=1s".into(),
                format!("--node-monitor-grace-period={grace}s"),
                "--node-eviction-rate=100".into(),
            ],
        )?;
        // Pods cannot be admitted without the first, nor started without the second.
        await_path(client, "/api/v1/namespaces/default/serviceaccounts/default").await?;
        await_path(
            client,
            "/api/v1/namespaces/default/configmaps/kube-root-ca.crt",
        )
        .await
    }

    pub fn spawn(&self, package: Package, program: &'static str, args: &[String]) -> Result<()> {
        fs::create_dir_all(paths::state("logs"))?;
        let log = paths::state(format!("logs/{program}.log"));
        let output = File::create(&log)?;
        let mut child = Command::new(package.program(program))
            .args(args)
            .env_clear()
            // Collecting less often takes a good part off the start, for a little more memory.
            .env("GOGC", "400")
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .with_context(|| format!("cannot start {program}"))?;
        let failures = self.failures.clone();
        tokio::spawn(async move {
            let _ = child.wait().await;
            let last = last_lines(&log);
            let _ = failures.send(anyhow!("{program} ended:\n{last}"));
        });
        Ok(())
    }
}

/// That of the Service `kubernetes`. The API server's own way to publish it writes every few seconds.
async fn publish_endpoint(client: &Client, address: IpAddr) -> Result<()> {
    let slice: EndpointSlice = serde_json::from_value(json!({
        "metadata": {"name": "kubernetes", "labels": {"kubernetes.io/service-name": "kubernetes"}},
        "addressType": if address.is_ipv6() { "IPv6" } else { "IPv4" },
        "endpoints": [{"addresses": [address], "conditions": {"ready": true}}],
        "ports": [{"name": "https", "port": PORT, "protocol": "TCP"}],
    }))?;
    let slices = Api::namespaced(client.clone(), "default");
    slices.create(&PostParams::default(), &slice).await?;
    Ok(())
}

fn kubernetes(options: &Options) -> Package {
    match options.oldest_kubernetes {
        true => tools::OLDEST_KUBERNETES,
        false => tools::KUBERNETES,
    }
}

pub(crate) fn last_lines(log: &Path) -> String {
    let log = fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}

async fn await_path(client: &Client, path: &str) -> Result<()> {
    let answered = async {
        while client
            .request_text(hyper::Request::get(path).body(Vec::new())?)
            .await
            .is_err()
        {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    };
    tokio::time::timeout(Duration::from_secs(180), answered)
        .await
        .with_context(|| format!("the API server did not serve {path} in time"))?
}
