//! A foreign workload in Terraform's state, from generated configuration.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use rediskube_acceptance::{Cache, Cli, Outcome, Root, Testbed, run};
use serde_json::Value;

use crate::fixture::PASSWORD;

const GENERATED: &str = "generated.tf";

pub struct Imported<'a> {
    bed: &'a Testbed,
    pub root: Root,
    old_claims: Vec<String>,
}

pub fn block(id: &str) -> String {
    format!(
        "provider \"rediskube\" {{}}\nimport {{\n to = {}\n id = \"default/{id}\"\n}}",
        Cache::ADDRESS
    )
}

/// What a takeover could change, by kind and name. Status changes by itself.
pub fn objects(bed: &Testbed) -> BTreeMap<String, [Value; 3]> {
    let all = bed.list("pods,statefulsets,deployments,services,secrets,configmaps,pvc,leases,pdb");
    let entry = |object: Value| {
        let name = format!(
            "{}/{}",
            object["kind"].as_str().unwrap(),
            object["metadata"]["name"].as_str().unwrap()
        );
        (
            name,
            [
                object["metadata"]["uid"].clone(),
                object["spec"].clone(),
                object["data"].clone(),
            ],
        )
    };
    all.into_iter().map(entry).collect()
}

fn names(bed: &Testbed, words: &str) -> Vec<String> {
    let live = bed
        .list(words)
        .into_iter()
        .filter(|object| object["metadata"]["deletionTimestamp"].is_null());
    live.map(|object| object["metadata"]["name"].as_str().unwrap().to_owned())
        .collect()
}

impl<'a> Imported<'a> {
    /// Checks that the import changes nothing, and that its plan says `report`.
    #[track_caller]
    pub fn new(bed: &'a Testbed, cli: Cli, id: &str, report: &[&str]) -> Self {
        let before = objects(bed);
        let root = bed.root(cli, &block(id));
        let plan = root.run(&["plan", &format!("-generate-config-out={GENERATED}")]);
        for text in report {
            plan.succeeds().says(text);
        }
        root.apply()
            .succeeds()
            .says("1 imported, 0 added, 0 changed")
            .never_says(PASSWORD);
        assert_eq!(objects(bed), before);
        Self {
            bed,
            root,
            old_claims: names(bed, "pvc"),
        }
    }

    /// Replaces the value of an argument that was generated on one line.
    #[track_caller]
    pub fn set(&self, argument: &str, value: &str) -> &Root {
        let text = fs::read_to_string(self.root.folder().join(GENERATED)).unwrap();
        let old = text
            .lines()
            .find(|line| line.starts_with(&format!("  {argument} ")))
            .expect(&text);
        self.root.write_file(
            GENERATED,
            &text.replace(old, &format!("  {argument} = {value}")),
        )
    }

    #[track_caller]
    pub fn go(&self, stage: &str) -> Outcome {
        self.set("takeover", &format!("{stage:?}")).apply()
    }

    /// Applies, is refused with nothing changed, and runs the commands that the refusal gives.
    #[track_caller]
    pub fn release(&self, stage: &str, cause: &str) {
        let before = objects(self.bed);
        let refusal = self.go(stage);
        refusal.fails().says(cause);
        assert_eq!(objects(self.bed), before);
        follow(&refusal.stderr);
    }

    pub fn state(&self) -> Value {
        self.root.resource(Cache::ADDRESS)
    }

    /// Completes the takeover, and follows any advice on what is left.
    #[track_caller]
    pub fn complete(&self, survives: &str) -> Outcome {
        let outcome = self.go("complete");
        outcome
            .succeeds()
            .never_says(PASSWORD)
            .never_says("findings remain");
        if let Some((_, advice)) = outcome.stdout.rsplit_once("has been taken over") {
            follow(advice);
        }
        self.root.plan().is_empty_plan();
        let state = self.state();
        assert_eq!(
            (&state["survives"], &state["maker"]),
            (&survives.into(), &Value::Null)
        );
        let left = names(
            self.bed,
            "pods,statefulsets -l !rediskube.io/cluster,!bystander",
        );
        assert_eq!(left, [""; 0]);
        let claims = names(self.bed, "pvc");
        assert!(
            self.old_claims.iter().all(|claim| claims.contains(claim)),
            "{claims:?}"
        );
        let stored = fs::read_to_string(self.root.folder().join("terraform.tfstate")).unwrap();
        assert!(!stored.contains("Tr0ub4dor"));
        outcome
    }
}

#[track_caller]
fn follow(advice: &str) {
    let commands: Vec<&str> = advice
        .lines()
        .filter(|line| line.starts_with("  kubectl ") || line.starts_with("  echo "))
        .collect();
    assert!(!commands.is_empty(), "{advice}");
    for command in commands {
        run(Command::new("sh").args(["-c", command])).succeeds();
    }
}
