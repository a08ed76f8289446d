//! The controller under test, with the rights that `manifests` gives it.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use crate::{OUR_IMAGE, Outcome, Running, Signal, Testbed, paths, spawn};

pub const CONTROLLER_NAMESPACE: &str = "rediskube-system";
pub const CONTROLLER_NAME: &str = "rediskube-controller";

/// A process beside the test. Dropping it kills it, and a test that fails shows its log.
pub struct Controller(Option<Running>);

impl Testbed {
    /// Installs all but its Deployment, and runs it as a process. `flags` are its settings.
    #[track_caller]
    pub fn controller(&self, flags: &[&str]) -> Controller {
        self.controller_with_env(flags, Vec::new())
    }

    #[track_caller]
    pub fn controller_with_env(&self, flags: &[&str], env: Vec<(&str, String)>) -> Controller {
        self.prepare_controller(flags);
        Controller::start(self.controller_command().args(flags).envs(env))
    }

    /// Installs all but its Deployment, and starts nothing. Returns the kubeconfig of its account.
    #[track_caller]
    pub fn prepare_controller(&self, flags: &[&str]) -> PathBuf {
        self.install_controller(flags, |document| !document.contains("\nkind: Deployment\n"));
        self.controller_kubeconfig()
    }

    /// Installs it as a user does.
    #[track_caller]
    pub fn controller_in_pods(&self, flags: &[&str]) {
        self.install_controller(flags, |_| true);
    }

    /// For one more process, once it is installed.
    #[track_caller]
    pub fn controller_command(&self) -> Command {
        let mut command = Command::new(paths::PROVIDER);
        command.env("KUBECONFIG", self.controller_kubeconfig());
        command.args(["controller", "--listen=127.0.0.1:0"]);
        command
    }

    /// Who holds the leader's Lease: the name of a pod or host, `_`, and a random part.
    #[track_caller]
    pub fn leader(&self) -> Option<String> {
        self.lease_holder(CONTROLLER_NAMESPACE, CONTROLLER_NAME)
    }

    #[track_caller]
    pub fn lease_holder(&self, namespace: &str, name: &str) -> Option<String> {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}");
        Some(self.read(&path)?["spec"]["holderIdentity"].as_str()?.into())
    }

    #[track_caller]
    fn controller_kubeconfig(&self) -> PathBuf {
        self.kubeconfig_in(CONTROLLER_NAMESPACE, CONTROLLER_NAME)
    }

    #[track_caller]
    fn install_controller(&self, flags: &[&str], is_wanted: fn(&str) -> bool) {
        let printed = self.provider(&[&["manifests", "--image", OUR_IMAGE], flags].concat());
        let documents = printed.succeeds().stdout.split("\n---\n");
        let wanted = documents.filter(|it| is_wanted(&format!("\n{it}\n")));
        self.apply(&Vec::from_iter(wanted).join("\n---\n"));
        let established = ["wait", "--for=condition=Established", "crd", "--all"];
        self.kubectl(&established).succeeds();
    }
}

impl Controller {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        Self(Some(spawn(command)))
    }

    pub fn process(&mut self) -> &mut Running {
        self.0.as_mut().expect("it has not been stopped")
    }

    pub fn log(&self) -> String {
        self.0.as_ref().map(Running::output).unwrap_or_default()
    }

    /// Where it serves its probes and metrics.
    #[track_caller]
    pub fn address(&mut self) -> SocketAddr {
        self.process().wait_for_output("listening on ");
        let log = self.log();
        let address = log.lines().find_map(|it| it.split_once("listening on "));
        address
            .and_then(|it| it.1.parse().ok())
            .expect("an address")
    }

    /// The status and body of its answer to a GET.
    #[track_caller]
    pub fn get(&mut self, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.address()).expect("a listener");
        let request = format!("GET {path} HTTP/1.1\r\nHost: controller\r\n\r\n");
        stream.write_all(request.as_bytes()).expect("a connection");
        let answer = io::read_to_string(stream).expect("an answer");
        let (head, body) = answer.split_once("\r\n\r\n").expect("an answer");
        let status = head.split(' ').nth(1).and_then(|it| it.parse().ok());
        (status.expect("a status"), body.into())
    }

    /// As Kubernetes stops a pod.
    #[track_caller]
    pub fn stop(mut self) -> Outcome {
        self.process().signal(Signal::SIGTERM);
        self.ends()
    }

    #[track_caller]
    pub fn ends(mut self) -> Outcome {
        crate::wait_until("the controller to end", || !self.process().is_running());
        self.0.take().expect("it has not been stopped").wait()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- log of the controller\n{}", self.log());
        }
    }
}
