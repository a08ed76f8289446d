//! A test's handle on the testbed that it runs in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rediskube_testbed::control::{self, Fault, Order};
use rediskube_testbed::paths;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::backend::{Backend, needs_testbed};
use crate::process::{self, Outcome};
use crate::terraform::{Cli, Root};

pub struct Testbed {
    runtime: Runtime,
    client: kube::Client,
    scratch: PathBuf,
}

impl Testbed {
    pub(crate) fn connect(scratch: PathBuf) -> Self {
        fs::create_dir_all(scratch.join("home")).expect("a writable folder");
        let runtime = Runtime::new().expect("an async runtime");
        let client = match Backend::chosen() {
            Backend::Testbed | Backend::RealNodes => runtime.block_on(rediskube_testbed::connect()),
            Backend::Kubeconfig => {
                runtime.block_on(async { Ok(kube::Client::try_default().await?) })
            }
        };
        Self {
            runtime,
            client: client.expect("a Kubernetes client"),
            scratch,
        }
    }

    pub(crate) fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// A new, empty folder that goes with the testbed.
    pub fn folder(&self) -> PathBuf {
        tempfile::tempdir_in(&self.scratch)
            .expect("a new folder")
            .keep()
    }

    /// A new root module with this `main.tf`, after `init`.
    #[track_caller]
    pub fn root(&self, cli: Cli, hcl: &str) -> Root {
        let root = self.empty_root(cli);
        root.write(hcl).init().succeeds();
        root
    }

    /// A copy of a root module under `examples/`, after `init`.
    #[track_caller]
    pub fn example(&self, cli: Cli, name: &str) -> Root {
        // All are copied, since an example may use a module beside it.
        let copy = self.folder();
        copy_sources(&paths::workspace().join("examples"), &copy).expect("a copy of the examples");
        let root = Root::new(self, cli, copy.join(name));
        root.init().succeeds();
        root
    }

    /// A new root module with no files.
    pub fn empty_root(&self, cli: Cli) -> Root {
        Root::new(self, cli, self.folder())
    }

    /// The provider's binary, run as a command.
    pub fn provider(&self, args: &[&str]) -> Outcome {
        process::run(self.provider_command().args(args))
    }

    pub fn provider_command(&self) -> Command {
        let mut command = Command::new(paths::PROVIDER);
        command.env("KUBECONFIG", self.provider_kubeconfig());
        command
    }

    /// Runs another binary in place of this build. Terraform and the command line both follow this link.
    #[track_caller]
    pub fn use_provider(&self, binary: &Path) {
        let binary = fs::canonicalize(binary).expect("a binary of the provider");
        let link = self.scratch.join("bin").join(paths::PROVIDER);
        fs::remove_file(&link).expect("a link to the provider");
        std::os::unix::fs::symlink(binary, link).expect("a writable folder");
    }

    /// With the administrator's rights.
    pub fn kubectl(&self, args: &[&str]) -> Outcome {
        if let ["delete", "node" | "nodes", ..] = args {
            needs_testbed("delete a node");
        }
        process::run(Command::new("kubectl").args(args))
    }

    /// `kubectl get WORDS -o json`, such as `get("node cache-1")` or `get("secret x -n apps")`.
    #[track_caller]
    pub fn get(&self, words: &str) -> Value {
        let args: Vec<_> = ["get", "-o", "json"]
            .into_iter()
            .chain(words.split_whitespace())
            .collect();
        self.kubectl(&args).succeeds().json()
    }

    /// The items of `kubectl get WORDS -o json`, such as `list("pods,pvc -l app=x")`.
    #[track_caller]
    pub fn list(&self, words: &str) -> Vec<Value> {
        serde_json::from_value(self.get(words)["items"].take()).expect("a list")
    }

    /// `kubectl apply` of YAML or JSON.
    #[track_caller]
    pub fn apply(&self, manifest: &str) {
        self.kubectl(&["apply", "-f", &self.file(manifest)])
            .succeeds();
    }

    /// Creates objects as a scenario file does: with their status, and pods that only hold room.
    #[track_caller]
    pub fn load(&self, objects: &[Value]) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        self.order(Order::Load(self.file(&list.to_string()).into()));
    }

    /// Reads an API path, or `None` if nothing is there. It is far cheaper than kubectl in a loop.
    #[track_caller]
    pub fn read(&self, path: &str) -> Option<Value> {
        let request = http::Request::get(path)
            .body(Vec::new())
            .expect("a valid path");
        match self.block_on(self.client.request(request)) {
            Ok(value) => Some(value),
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            Err(error) => panic!("cannot read {path}: {error}"),
        }
    }

    /// The record of a cluster in the default namespace, as it is stored.
    #[track_caller]
    pub fn record(&self, cluster: &str) -> Value {
        let path = format!("/api/v1/namespaces/default/configmaps/{cluster}-record");
        let stored = self.read(&path).expect("a record");
        let text = stored["data"]["record.json"].as_str().expect("a record");
        serde_json::from_str(text).expect("a record in JSON")
    }

    /// A client with the administrator's rights, to use in [`Self::block_on`].
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    #[track_caller]
    pub(crate) fn order(&self, order: Order) {
        needs_testbed("make up objects or cause a fault");
        if let Err(error) = control::send(&order) {
            panic!("{order:?} failed: {error:#}");
        }
    }

    #[track_caller]
    pub(crate) fn cause(&self, fault: Fault) {
        self.order(Order::Cause(fault));
    }

    pub(crate) fn file(&self, contents: &str) -> String {
        let file = self.folder().join("objects.yaml");
        fs::write(&file, contents).expect("a writable folder");
        file.display().to_string()
    }

    /// What a person would look at first after a failure.
    pub(crate) fn report(&self) -> String {
        let kubectl = |line: &str| self.kubectl(&line.split(' ').collect::<Vec<_>>()).stdout;
        let head = |text: String| text.lines().take(40).collect::<Vec<_>>().join("\n");
        let mut report = format!(
            "--- pods\n{}\n--- warnings\n{}\n",
            head(kubectl("get pods -A -o wide")),
            head(kubectl("get events -A --field-selector type=Warning")),
        );
        let pods = self.read("/api/v1/pods?limit=20").unwrap_or_default();
        for pod in pods["items"].as_array().into_iter().flatten() {
            let text = |field: &str| pod["metadata"][field].as_str().unwrap_or_default();
            let (namespace, name) = (text("namespace"), text("name"));
            if pod["status"]["containerStatuses"].is_array() {
                let log = kubectl(&format!(
                    "logs -n {namespace} {name} --all-containers --tail=15"
                ));
                report += &format!("--- log of {name}\n{log}");
            }
        }
        report
    }
}

/// Copies a tree without the hidden files and state that running Terraform in it may have left.
fn copy_sources(from: &std::path::Path, to: &std::path::Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        let text = name.to_string_lossy();
        if text.starts_with('.') || text.contains(".tfstate") {
            continue;
        }
        match from.join(&name) {
            folder if folder.is_dir() => copy_sources(&folder, &to.join(&name))?,
            file => drop(fs::copy(file, to.join(&name))?),
        }
    }
    Ok(())
}
