//! A folder that stands for a pod's files, its network and its clock.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use tempfile::TempDir;

use crate::case::{Case, Files, STOPPED_SECONDS_AGO};

pub const START: u64 = 1_700_000_000;
const ADMIN_PASSWORD: &str = "the-admin-password";
const GETENT: &str = "#!/bin/sh\ncat \"$ROOT/names/$2\" 2>/dev/null\n";
/// What the scripts use of BusyBox, as Alpine has it.
const APPLETS: &str = "sh awk cat cmp cp cut date find grep mkdir mktemp mv rm sed sha256sum sort sync tail timeout touch tr uniq wc";

#[derive(Clone, Copy, Debug)]
pub enum Shell {
    Dash,
    BusyBox,
}

impl Shell {
    pub fn installed() -> Vec<Self> {
        let is_there = |shell: &Self| {
            let found = shell.program().is_some();
            if !found {
                eprintln!("SKIPPED: {shell:?} is not installed");
            }
            found
        };
        [Self::Dash, Self::BusyBox]
            .into_iter()
            .filter(is_there)
            .collect()
    }

    fn program(self) -> Option<PathBuf> {
        let name = match self {
            Self::Dash => "dash",
            Self::BusyBox => "busybox",
        };
        let paths = ["/usr/bin", "/bin"].map(|folder| Path::new(folder).join(name));
        paths.into_iter().find(|path| path.exists())
    }
}

/// A server's place. Sentinels are the group after every shard.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub group: usize,
    pub number: usize,
}

pub const SENTINELS: usize = 99;

impl Place {
    pub fn sibling(number: usize) -> Self {
        Self { group: 0, number }
    }

    fn group_name(self) -> String {
        match self.group {
            SENTINELS => "sentinel".into(),
            shard => shard.to_string(),
        }
    }

    fn name(self) -> String {
        format!("a-{}-{}", self.group_name(), self.number)
    }

    pub fn host(self) -> String {
        format!("{}-0.members.test", self.name())
    }

    pub fn address(self) -> String {
        format!("10.0.{}.{}", self.group, self.number)
    }

    /// The number in an address or a host.
    pub fn number_in(text: &str) -> &str {
        text.split('-').nth(2).or(text.split('.').nth(3)).unwrap()
    }
}

pub struct Pod {
    root: TempDir,
    shell: Shell,
}

impl Pod {
    pub fn new(shell: Shell) -> Self {
        let pod = Self {
            root: TempDir::new().unwrap(),
            shell,
        };
        let root = pod.root.path().display().to_string();
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts");
        for entry in fs::read_dir(sources).unwrap().map(Result::unwrap) {
            if entry.path().is_file() {
                let text = fs::read_to_string(entry.path()).unwrap();
                let moved = text
                    .replace("/rediskube/", &format!("{root}/rediskube/"))
                    .replace("/data/", &format!("{root}/data/"));
                pod.script_file(entry.file_name().to_str().unwrap(), &moved);
            }
        }
        for (name, text) in [("redis-cli", include_str!("cli.sh")), ("getent", GETENT)] {
            let path = format!("bin/{name}");
            pod.write(&path, text);
            fs::set_permissions(pod.path(&path), fs::Permissions::from_mode(0o755)).unwrap();
        }
        let applets = match shell {
            Shell::Dash => "sh",
            Shell::BusyBox => APPLETS,
        };
        for applet in applets.split(' ') {
            symlink(shell.program().unwrap(), pod.path("bin").join(applet)).unwrap();
        }
        for (path, text) in [
            ("admin-password", ADMIN_PASSWORD),
            ("replication-password", "other"),
            ("replication-rules", "+psync"),
            ("users.acl", ""),
            ("sentinel.acl", ""),
        ] {
            pod.write(&format!("rediskube/secrets/{path}"), text);
        }
        pod.write("clock", &format!("{START}\n"));
        pod.write("data/.format", "1\n");
        pod.script_file("members", "");
        fs::create_dir(pod.path("rediskube/run")).unwrap();
        pod
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub fn write_aged(&self, path: &str, text: &str, seconds: u64) {
        self.write(path, text);
        let time = UNIX_EPOCH + Duration::from_secs(START - seconds);
        File::open(self.path(path))
            .and_then(|file| file.set_modified(time))
            .unwrap();
    }

    fn append(&self, path: &str, line: &str) {
        self.write(path, &format!("{}{line}\n", self.read(path)));
    }

    /// A key of the shared ConfigMap.
    pub fn script_file(&self, name: &str, text: &str) {
        self.write(&format!("rediskube/scripts/{name}"), text);
    }

    /// Member 0's config and volume.
    pub fn give_files(&self, case: &Case) {
        self.write_aged("data/.heartbeat", "", STOPPED_SECONDS_AGO);
        let config = if case.files == Files::Old {
            self.write_aged("data/dump.rdb", "keys", 3000);
            "appendonly \"no\"\nsave \"3600\" \"1\"\n"
        } else {
            "appendonly \"yes\"\nsave \"\"\n"
        };
        self.write("rediskube/config/redis.conf", config);
        if case.files == Files::Current {
            self.write("data/appendonly.aof", "keys");
        }
        if case.accept_data_loss {
            self.script_file("may-lose-data", "yes");
        }
    }

    /// Puts it in the list of members and, if `is_named`, in DNS.
    pub fn list(&self, place: Place, role: &str, is_named: bool) {
        let (name, group, host) = (place.name(), place.group_name(), place.host());
        self.append(
            "rediskube/scripts/members",
            &format!("{name} {group} {role} {host}"),
        );
        for name in [host.as_str(), "members.test"].iter().filter(|_| is_named) {
            let answer = format!("{} STREAM", place.address());
            self.append(&format!("names/{name}"), &answer);
        }
    }

    /// `command` is a command's first word or two. A server with no reply at all is silent.
    pub fn reply(&self, place: Place, command: &str, text: &str) {
        let lines = format!("{}\n", text.trim_end_matches('\n'));
        self.write(&format!("servers/{}/{command}", place.address()), &lines);
    }

    /// Has `cause`, sent to `asked`, change one reply of `changed`.
    pub fn reply_after(
        &self,
        asked: Place,
        cause: &str,
        changed: Place,
        command: &str,
        text: &str,
    ) {
        self.append(
            &format!("servers/{}/on {cause}", asked.address()),
            &format!("echo '{text}' >'../{}/{command}'", changed.address()),
        );
    }

    /// Has a `CLUSTER MEET` of `met` add its line to the table of `asked`.
    pub fn learn_by_meeting(&self, asked: Place, met: Place, line: &str) {
        let (asked, met) = (asked.address(), met.address());
        self.append(
            &format!("servers/{asked}/on CLUSTER MEET {met} 6379 16379"),
            &format!("printf '{line}' >>'CLUSTER NODES'"),
        );
    }

    /// Runs `commands` with the functions of `script`, in the pod of the server at `place`.
    pub fn run(&self, place: Place, script: &str, commands: &str) -> bool {
        let scripts = self.path("rediskube/scripts").display().to_string();
        let program = format!(
            "{}\nset -u\n. {scripts}/common.sh\n. {scripts}/{script}\n{commands}",
            include_str!("clock.sh")
        );
        let bin = self.path("bin").display().to_string();
        let path = match self.shell {
            Shell::Dash => format!("{bin}:/usr/bin:/bin"),
            Shell::BusyBox => bin,
        };
        let output = Command::new(self.path("bin/sh"))
            .args(["-c", &program])
            .env_clear()
            .env("PATH", path)
            .env("ROOT", self.root.path())
            .env("POD_IP", place.address())
            .env("REDISKUBE_HOST", place.host())
            .env("REDISKUBE_MEMBER", place.name())
            .env("REDISKUBE_SHARD", place.group_name())
            .env("REDISKUBE_MASTER_NAME", "a.default")
            .env("REDISKUBE_SENTINEL_ID", "id")
            .stdin(Stdio::null())
            .output()
            .unwrap();
        self.write("output", &String::from_utf8_lossy(&output.stdout));
        self.write("errors", &String::from_utf8_lossy(&output.stderr));
        output.status.success()
    }

    pub fn seconds_passed(&self) -> u64 {
        self.read("clock").trim().parse::<u64>().unwrap() - START
    }

    /// What `decision` makes of each command that a server got, from its number and the words.
    pub fn decisions(&self, decision: impl Fn(&str, &[&str]) -> Option<String>) -> Vec<String> {
        let commands = self.read("commands");
        let mut decisions: Vec<String> = commands
            .lines()
            .filter_map(|line| {
                let words: Vec<&str> = line.split(' ').collect();
                decision(Place::number_in(words[0]), &words[1..])
            })
            .collect();
        decisions.dedup();
        decisions
    }

    /// What is wrong in any case: an error of the shell, or a password that opens another server.
    pub fn faults(&self) -> Vec<String> {
        let mut faults: Vec<String> = self.read("errors").lines().map(Into::into).collect();
        let (logins, mut sent_to) = (self.read("logins"), BTreeMap::new());
        for (address, password) in logins.lines().filter_map(|line| line.split_once(' ')) {
            if password.contains(ADMIN_PASSWORD) {
                faults.push(format!("{address} was sent the admin's password"));
            } else if *sent_to.entry(password).or_insert(address) != address {
                faults.push(format!("{address} was sent another address's password"));
            }
        }
        faults.dedup();
        faults
    }
}
