//! A Gateway with one listener that passes TLS through, and a real Traefik to serve it.

mod kinds;

use std::net::{IpAddr, SocketAddr, TcpStream};
use std::process::Command;
use std::sync::Mutex;

use rediskube_testbed::control::OutsideOrder;
use serde_json::{Value, json};

use crate::pods::split;
use crate::{Running, Testbed, eventually, paths, spawn, tools};
use kinds::GROUP;

const CLASS: &str = "traefik";

/// Dropping it kills Traefik. Two that run at once overwrite each other's statuses.
pub struct Gateway<'a> {
    bed: &'a Testbed,
    namespace: String,
    name: String,
    address: SocketAddr,
    traefik: Mutex<Option<Running>>,
}

impl Testbed {
    /// Creates the Gateway `NAME` or `NAMESPACE/NAME`, with its kinds, class and namespace. `domain`
    /// and every name under it resolve to its address. Nothing listens until [`Gateway::start`].
    ///
    /// Its listener is named `tls`, and takes routes from every namespace. The port cannot be the
    /// API server's, 6443.
    #[track_caller]
    pub fn gateway(&self, name: &str, port: u16, domain: &str) -> Gateway<'_> {
        self.order_outside(OutsideOrder::Publish {
            domain: domain.into(),
        });
        let address = self.outside().resolve(domain).expect("a published name");
        let (namespace, name) = split(name);
        let version = format!("{GROUP}/v1");
        let listener = json!({
            "name": "tls",
            "port": port,
            "protocol": "TLS",
            "tls": {"mode": "Passthrough"},
            "allowedRoutes": {"namespaces": {"from": "All"}},
        });
        let items = json!([
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
            {
                "apiVersion": version,
                "kind": "GatewayClass",
                "metadata": {"name": CLASS},
                "spec": {"controllerName": "traefik.io/gateway-controller"},
            },
            {
                "apiVersion": version,
                "kind": "Gateway",
                "metadata": {"name": name, "namespace": namespace},
                "spec": {"gatewayClassName": CLASS, "listeners": [listener]},
            },
        ]);
        self.define_gateway_kinds();
        self.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
        Gateway {
            bed: self,
            namespace: namespace.into(),
            name: name.into(),
            address: SocketAddr::new(address, port),
            traefik: Mutex::default(),
        }
    }
}

impl Gateway<'_> {
    pub fn address(&self) -> IpAddr {
        self.address.ip()
    }

    /// Starts Traefik, or kills it and starts it again. Returns once it listens and has reported on
    /// the Gateway. The routes may work a moment later.
    #[track_caller]
    pub fn start(&self) {
        self.stop();
        // The report of an earlier process must not count.
        let forget = r#"{"status": {"conditions": null}}"#;
        self.patch(&["--subresource=status", "--type=merge", "-p", forget]);
        let mut traefik = spawn(&mut self.command());
        eventually("Traefik to serve the Gateway", || {
            let is_running = traefik.is_running();
            assert!(is_running, "Traefik ended:\n{}", traefik.output());
            match self.is_programmed() && TcpStream::connect(self.address).is_ok() {
                true => Ok(()),
                false => Err(traefik.output()),
            }
        });
        *self.traefik.lock().expect("a lock") = Some(traefik);
    }

    /// SIGKILL. The objects keep the status that they have.
    pub fn stop(&self) {
        *self.traefik.lock().expect("a lock") = None;
    }

    /// `"Same"` for the routes of the Gateway's own namespace alone, or `"All"`.
    #[track_caller]
    pub fn allow_routes_from(&self, namespaces: &str) {
        let path = "/spec/listeners/0/allowedRoutes/namespaces/from";
        let change = json!([{"op": "replace", "path": path, "value": namespaces}]);
        self.patch(&["--type=json", "-p", &change.to_string()]);
    }

    /// What the running Traefik has printed.
    pub fn log(&self) -> String {
        let traefik = self.traefik.lock().expect("a lock");
        traefik.as_ref().map(Running::output).unwrap_or_default()
    }

    fn command(&self) -> Command {
        let mut command = Command::new(tools::TRAEFIK.program("traefik"));
        command
            .args([
                "--global.checknewversion=false",
                "--global.sendanonymoususage=false",
                "--log.level=INFO",
                "--log.nocolor=true",
                "--providers.kubernetesgateway=true",
            ])
            .arg(format!(
                "--providers.kubernetesgateway.statusaddress.ip={}",
                self.address()
            ))
            .arg(format!("--entrypoints.tls.address={}", self.address))
            .current_dir(self.bed.folder())
            .env_clear()
            .env("KUBECONFIG", paths::kubeconfig());
        command
    }

    #[track_caller]
    fn patch(&self, how: &[&str]) {
        let kind = format!("gateways.{GROUP}");
        let which = ["patch", &kind, &self.name, "-n", &self.namespace];
        self.bed.kubectl(&[&which, how].concat()).succeeds();
    }

    #[track_caller]
    fn is_programmed(&self) -> bool {
        let (namespace, name) = (&self.namespace, &self.name);
        let path = format!("/apis/{GROUP}/v1/namespaces/{namespace}/gateways/{name}");
        let gateway = self.bed.read(&path).unwrap_or_default();
        let conditions = gateway["status"]["conditions"].as_array();
        let says_so = |it: &Value| it["type"] == "Programmed" && it["status"] == "True";
        conditions.is_some_and(|all| all.iter().any(says_so))
    }
}
