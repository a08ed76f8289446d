//! Checks the decisions against the tables that the real scripts are checked against.

use rediskube_model::slots::Slots;
use serde::Deserialize;

use super::{Decision, Facts, Is, cluster, sentinel};

const TABLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kubernetes/scripts/tests");

#[derive(Deserialize)]
struct Case {
    name: String,
    does: Vec<String>,
    #[serde(flatten)]
    facts: serde_json::Map<String, serde_json::Value>,
}

fn decide(table: &str, mut facts: Facts) -> Vec<Decision> {
    match table {
        "cluster-start" => cluster::before_start(&facts),
        "cluster-join" => cluster::join(&facts),
        "cluster-replica" => cluster::mind_primary(&facts),
        "sentinel-parked" => Vec::from_iter(sentinel::find_role(&facts)),
        "sentinel-watch" => sentinel::find_primary(&facts),
        "sentinel-stop" => {
            (facts.me.is, facts.me.offset) = (Is::Primary, 100);
            // Whom it then follows is the sentinels' choice.
            let successor = facts.best_replica(|_| true).map(Decision::Follow);
            let failover = sentinel::hand_over(&facts);
            failover
                .into_iter()
                .chain(failover.and(successor))
                .collect()
        }
        other => panic!("the simulation has no copy of the rules in {other}.yaml"),
    }
}

fn in_words(decision: Decision, facts: &Facts) -> String {
    match decision {
        Decision::Claim => {
            let shards = facts.other_shards.len() as u32 + 1;
            format!("claim {}", Slots::even_share(0, shards))
        }
        other => format!("{other:?}")
            .to_lowercase()
            .replace('(', " ")
            .replace(')', ""),
    }
}

#[test]
fn the_copy_of_the_scripts_decides_as_their_tables_say() {
    let (mut checked, mut wrong) = (0, Vec::new());
    for entry in std::fs::read_dir(TABLES).unwrap() {
        let path = entry.unwrap().path();
        let file = path.file_name().unwrap().to_str().unwrap();
        let Some(table) = file.strip_suffix(".yaml") else {
            continue;
        };
        let text = std::fs::read_to_string(&path).unwrap();
        for Case { name, does, facts } in serde_saphyr::from_str::<Vec<Case>>(&text).unwrap() {
            let facts: Facts = serde_json::from_value(facts.into())
                .unwrap_or_else(|error| panic!("{table}: {name}: {error}"));
            let decided = decide(table, facts.clone()).into_iter();
            let decided: Vec<String> = decided.map(|it| in_words(it, &facts)).collect();
            if decided != does {
                wrong.push(format!("{table}: {name}: {decided:?}, not {does:?}"));
            }
            checked += 1;
        }
    }
    assert!(checked > 0, "{TABLES} has no cases");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
