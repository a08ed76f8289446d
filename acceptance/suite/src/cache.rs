//! One `rediskube_cluster` under test: its configuration, and its servers as a client sees them.

use std::collections::BTreeMap;

use redis::{ConnectionLike, RedisResult};
use serde_json::Value;

use crate::{Certificate, Cli, Endpoint, Outcome, Root, Testbed, Writer, eventually};

pub struct Cache<'a> {
    pub bed: &'a Testbed,
    pub root: Root,
    pub name: String,
    arguments: BTreeMap<String, String>,
    others: String,
    /// What its clients trust and show.
    pub certificate: Option<Certificate>,
    /// The password, when the provider keeps no Secret of its own.
    pub given_password: Option<String>,
}

impl Testbed {
    /// A root module, after `init`, with a cluster that has only a name, in the default namespace.
    #[track_caller]
    pub fn cache(&self, cli: Cli, name: &str) -> Cache<'_> {
        let cache = self.uninitialised_cache(cli, name);
        cache.root.init().succeeds();
        cache
    }

    /// Enough to reach the servers of a cluster that something else makes.
    pub fn uninitialised_cache(&self, cli: Cli, name: &str) -> Cache<'_> {
        let cache = Cache {
            bed: self,
            root: self.empty_root(cli),
            name: name.into(),
            arguments: BTreeMap::new(),
            others: String::new(),
            certificate: None,
            given_password: None,
        };
        cache.write();
        cache
    }
}

impl Cache<'_> {
    pub const ADDRESS: &'static str = "rediskube_cluster.this";

    /// Sets an argument to an HCL expression.
    pub fn set(&mut self, argument: &str, expression: impl ToString) -> &mut Self {
        self.arguments
            .insert(argument.into(), expression.to_string());
        self.write();
        self
    }

    pub fn unset(&mut self, argument: &str) -> &mut Self {
        self.arguments.remove(argument);
        self.write();
        self
    }

    /// Replaces the other blocks of the root module.
    pub fn beside(&mut self, hcl: &str) -> &mut Self {
        self.others = hcl.into();
        self.write();
        self
    }

    fn write(&self) {
        let arguments: String = self
            .arguments
            .iter()
            .map(|(name, value)| format!("  {name} = {value}\n"))
            .collect();
        self.root.write(&format!(
            "resource \"rediskube_cluster\" \"this\" {{\n  name = \"{}\"\n{arguments}}}\n{}",
            self.name, self.others
        ));
    }

    pub fn plan(&self) -> Outcome {
        self.root.plan()
    }

    pub fn apply(&self) -> Outcome {
        self.root.apply()
    }

    /// Applies, and checks that nothing is left to do.
    #[track_caller]
    pub fn converge(&self) {
        self.converge_saying("");
    }

    #[track_caller]
    pub fn converge_saying(&self, text: &str) {
        self.apply().succeeds().says(text);
        self.plan().is_empty_plan();
    }

    /// Waits until the cluster is whole again with no apply.
    #[track_caller]
    pub fn heals(&self) {
        let id = format!("default/{}", self.name);
        eventually("no findings and an empty plan", || {
            // The first costs a fraction of the second.
            let status = self.bed.provider(&["status", &id, "--check"]);
            let last = if status.code == 0 {
                self.plan()
            } else {
                status
            };
            if last.code == 0 { Ok(()) } else { Err(last) }
        });
    }

    #[track_caller]
    pub fn state(&self) -> Value {
        self.root.resource(Self::ADDRESS)
    }

    #[track_caller]
    pub fn password(&self) -> String {
        self.given_password
            .clone()
            .unwrap_or_else(|| self.bed.secret(&format!("{}-auth", self.name), "password"))
    }

    fn mode(&self) -> &str {
        self.arguments
            .get("mode")
            .map_or("cluster", |mode| mode.trim_matches('"'))
    }

    pub fn has_sentinels(&self) -> bool {
        self.mode() == "sentinel"
    }

    /// A Service or a pod, by the start of its DNS name.
    #[track_caller]
    pub fn at(&self, name: &str) -> Endpoint {
        let domain = self
            .arguments
            .get("cluster_domain")
            .map_or("cluster.local", |domain| domain.trim_matches('"'));
        Endpoint::new(format!("{name}.default.svc.{domain}"))
            .password(&self.password())
            .tls(self.certificate.as_ref())
    }

    /// The Service that clients use.
    #[track_caller]
    pub fn endpoint(&self) -> Endpoint {
        self.at(&self.name)
            .port(if self.has_sentinels() { 26379 } else { 6379 })
    }

    /// `member` is such as `0-1`.
    pub fn pod_name(&self, member: &str) -> String {
        format!("{}-{member}-0", self.name)
    }

    pub fn claim_name(&self, member: &str) -> String {
        format!("data-{}-{member}", self.name)
    }

    #[track_caller]
    pub fn member(&self, member: &str) -> Endpoint {
        let pod = self.pod_name(member);
        self.bed.pod_address(&pod);
        self.at(&format!("{pod}.{}-members", self.name))
            .port(if member.starts_with("sentinel") {
                26379
            } else {
                6379
            })
    }

    /// Runs a command on one member, and returns the reply as text.
    #[track_caller]
    pub fn run(&self, member: &str, words: &[&str]) -> String {
        self.member(member)
            .cli(words)
            .succeeds()
            .stdout
            .trim()
            .to_owned()
    }

    /// One field of a member's `INFO`, if it answers.
    pub fn info(&self, member: &str, field: &str) -> Option<String> {
        let info: String = redis::cmd("INFO")
            .query(&mut self.member(member).connect().ok()?)
            .ok()?;
        info.lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
            .map(Into::into)
    }

    pub fn leads(&self, member: &str) -> bool {
        self.info(member, "role")
            .is_some_and(|role| role == "master")
    }

    /// The pods by member.
    #[track_caller]
    pub fn pods(&self) -> BTreeMap<String, Value> {
        let path = format!(
            "/api/v1/namespaces/default/pods?labelSelector=rediskube.io/cluster%3D{}",
            self.name
        );
        let pods: Vec<Value> =
            serde_json::from_value(self.bed.read(&path).expect("a list")["items"].take())
                .expect("a list");
        let member = |pod: &Value| {
            pod["metadata"]["labels"]["rediskube.io/member"]
                .as_str()
                .expect("a label")[self.name.len() + 1..]
                .to_owned()
        };
        pods.into_iter().map(|pod| (member(&pod), pod)).collect()
    }

    /// Changes for a member when its pod is replaced or a container restarts.
    #[track_caller]
    pub fn incarnations(&self) -> BTreeMap<String, String> {
        let incarnation = |pod: Value| {
            format!(
                "{} {}",
                pod["metadata"]["uid"], pod["status"]["containerStatuses"][0]["restartCount"]
            )
        };
        self.pods()
            .into_iter()
            .map(|(member, pod)| (member, incarnation(pod)))
            .collect()
    }

    /// The members that have restarted or gone since `incarnations` gave `before`.
    #[track_caller]
    pub fn restarted_since(&self, before: &BTreeMap<String, String>) -> Vec<String> {
        let now = self.incarnations();
        before
            .iter()
            .filter(|(member, was)| now.get(*member) != Some(was))
            .map(|(member, _)| member.clone())
            .collect()
    }

    #[track_caller]
    pub fn node_of(&self, member: &str) -> String {
        self.bed.pod(&self.pod_name(member))["spec"]["nodeName"]
            .as_str()
            .expect("a bound pod")
            .to_owned()
    }

    /// Starts a client of the cluster's mode that keeps writing.
    #[track_caller]
    pub fn writer(&self) -> Writer {
        self.writer_through(self.endpoint())
    }

    #[track_caller]
    pub fn writer_through(&self, endpoint: Endpoint) -> Writer {
        let (mode, master_name) = (self.mode().to_owned(), format!("{}.default", self.name));
        Writer::start(move || -> RedisResult<Box<dyn ConnectionLike>> {
            Ok(match mode.as_str() {
                "cluster" => Box::new(endpoint.connect_cluster()?),
                "sentinel" => Box::new(endpoint.connect_primary(&master_name)?),
                _ => Box::new(endpoint.connect()?),
            })
        })
    }

    /// The data members that are primary now.
    #[track_caller]
    pub fn primaries(&self) -> Vec<String> {
        self.data_members()
            .into_iter()
            .filter(|member| self.leads(member))
            .collect()
    }

    #[track_caller]
    pub fn data_members(&self) -> Vec<String> {
        self.pods()
            .into_keys()
            .filter(|member| member.starts_with(|c: char| c.is_ascii_digit()))
            .collect()
    }

    /// Waits until each replica has all that its primary has now.
    #[track_caller]
    pub fn settle(&self) {
        let offset = |member: &str| {
            self.info(member, "master_repl_offset")
                .and_then(|offset| offset.parse::<u64>().ok())
        };
        let members = self.data_members();
        for primary in members.iter().filter(|member| self.leads(member)) {
            let reached = offset(primary);
            for member in members
                .iter()
                .filter(|member| member.split('-').next() == primary.split('-').next())
            {
                crate::wait_until(&format!("{member} to catch up"), || {
                    offset(member) >= reached
                });
            }
        }
    }
}
