//! A root module in a folder of its own, and the program that runs it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rediskube_testbed::paths;
use serde_json::Value;

use crate::Testbed;
use crate::process::{self, Outcome, Running};

const REQUIREMENTS: &str = r#"terraform {
  required_providers {
    rediskube = { source = "terraform.local/rediskube/rediskube" }
  }
}
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cli {
    Terraform,
    Tofu,
    /// The oldest releases that the provider is said to work with.
    OldestTerraform,
    OldestTofu,
}

impl Cli {
    pub const BOTH: [Self; 2] = [Self::Terraform, Self::Tofu];
    pub const OLDEST: [Self; 2] = [Self::OldestTerraform, Self::OldestTofu];

    pub fn program(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::Tofu => "tofu",
            Self::OldestTerraform => "terraform-oldest",
            Self::OldestTofu => "tofu-oldest",
        }
    }
}

/// Clones share the folder and its state, but not the environment.
#[derive(Clone)]
pub struct Root {
    cli: Cli,
    folder: PathBuf,
    env: BTreeMap<String, Option<OsString>>,
}

impl Root {
    pub(crate) fn new(bed: &Testbed, cli: Cli, folder: PathBuf) -> Self {
        let provider = paths::built(paths::PROVIDER).expect("the target folder");
        assert!(
            provider.exists(),
            "{} is missing: run `cargo build --workspace`",
            provider.display()
        );
        Self {
            cli,
            folder,
            env: BTreeMap::new(),
        }
        .with_env("HOME", bed.scratch().join("home"))
        .with_env("KUBECONFIG", bed.provider_kubeconfig())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Replaces `main.tf`. It gains a `required_providers` block unless it has one.
    pub fn write(&self, hcl: &str) -> &Self {
        let requirements = if hcl.contains("required_providers") {
            ""
        } else {
            REQUIREMENTS
        };
        self.write_file("main.tf", &format!("{hcl}\n{requirements}"))
    }

    pub fn write_file(&self, relative: &str, contents: &str) -> &Self {
        let file = self.folder.join(relative);
        fs::create_dir_all(file.parent().expect("a folder")).expect("a writable root");
        fs::write(file, contents).expect("a writable root");
        self
    }

    /// The same root, run with this variable set.
    #[must_use]
    pub fn with_env(&self, name: &str, value: impl Into<OsString>) -> Self {
        let mut root = self.clone();
        root.env.insert(name.into(), Some(value.into()));
        root
    }

    /// The same root, run with this variable unset.
    #[must_use]
    pub fn without_env(&self, name: &str) -> Self {
        let mut root = self.clone();
        root.env.insert(name.into(), None);
        root
    }

    pub fn init(&self) -> Outcome {
        self.run(&["init"])
    }

    /// With `-detailed-exitcode`: 0 for no changes, 1 for an error, 2 for changes.
    pub fn plan(&self) -> Outcome {
        self.run(&["plan", "-detailed-exitcode"])
    }

    pub fn apply(&self) -> Outcome {
        self.spawn_apply().wait()
    }

    pub fn spawn_apply(&self) -> Running {
        self.spawn(&["apply", "-auto-approve"])
    }

    pub fn destroy(&self) -> Outcome {
        self.run(&["destroy", "-auto-approve"])
    }

    #[track_caller]
    pub fn output(&self, name: &str) -> Value {
        self.run(&["output", "-json", name]).succeeds().json()
    }

    /// The state, as `show -json` prints it.
    #[track_caller]
    pub fn show(&self) -> Value {
        self.run(&["show", "-json"]).succeeds().json()
    }

    /// The attributes in the state of a resource of the root module, such as `rediskube_taint.cache`.
    #[track_caller]
    pub fn resource(&self, address: &str) -> Value {
        let state = self.show();
        let mut resources = state["values"]["root_module"]["resources"]
            .as_array()
            .into_iter()
            .flatten();
        match resources.find(|resource| resource["address"] == address) {
            Some(resource) => resource["values"].clone(),
            None => panic!("{address} is not in the state: {state:#}"),
        }
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        self.spawn(args).wait()
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        process::spawn(&mut self.command(args))
    }

    /// Without colours or prompts, and blind to the user's home folder and Terraform settings.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.cli.program());
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("TF_")
                && !text.starts_with("TF_LOG")
                && text != "TF_CLI_CONFIG_FILE"
            {
                command.env_remove(&name);
            }
        }
        command
            .args(args)
            .current_dir(&self.folder)
            .env("TF_CLI_ARGS", "-no-color")
            .env("TF_IN_AUTOMATION", "1")
            .env("TF_INPUT", "0");
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}
