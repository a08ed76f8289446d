//! The commands `backup`, `backups`, `verify` and `restore`, with storage that lasts for one round.

use rediskube_acceptance::{Minio, Outcome, Running, Signal, Testbed, spawn};
use tempfile::TempDir;

use super::Storage;

const CLUSTER: &str = "default/soak";
const KILLED: i32 = 128 + Signal::SIGKILL as i32;

enum Store {
    Minio(Minio),
    Folder(TempDir),
}

pub struct Commands<'a> {
    bed: &'a Testbed,
    store: Store,
}

impl<'a> Commands<'a> {
    pub fn new(bed: &'a Testbed, storage: Storage) -> Self {
        let store = match storage {
            Storage::Minio => Store::Minio(bed.minio()),
            Storage::Folder => Store::Folder(TempDir::new_in(bed.folder()).expect("a new folder")),
        };
        Self { bed, store }
    }

    pub fn backup(&self) -> Running {
        self.spawn(&["backup", CLUSTER, "--to", &self.url(), "--output", "json"])
    }

    pub fn restore(&self, url: &str) -> Running {
        self.spawn(&["restore", CLUSTER, "--from", url, "--replace"])
    }

    /// The URLs of the backups, newest first.
    pub fn list(&self) -> Vec<String> {
        let list = self.spawn(&["backups", &self.url(), "--output", "json"]);
        let list = list.wait().succeeds().json();
        let backups = list["backups"].as_array().expect("a list").iter();
        backups
            .map(|backup| backup["url"].as_str().expect("a URL").into())
            .collect()
    }

    pub fn verify(&self, url: &str) {
        self.spawn(&["verify", url]).wait().succeeds();
    }

    fn url(&self) -> String {
        match &self.store {
            Store::Minio(minio) => minio.url(),
            Store::Folder(folder) => format!("file://{}", folder.path().display()),
        }
    }

    fn spawn(&self, args: &[&str]) -> Running {
        let mut command = self.bed.provider_command();
        if let Store::Minio(minio) = &self.store {
            command.envs(minio.env());
        }
        spawn(command.args(args))
    }
}

/// Returns what the command did if it ended by itself first.
pub fn kill(mut command: Running) -> Option<Outcome> {
    if command.is_running() {
        command.signal(Signal::SIGKILL);
    }
    let outcome = command.wait();
    outcome.never_says("panicked");
    (outcome.code != KILLED).then_some(outcome)
}
