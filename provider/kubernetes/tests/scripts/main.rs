//! The pods' real scripts, against a scripted CLI. `scripts/tests/README.md` describes the tables.
#![cfg(target_os = "linux")]

mod case;
mod cluster;
mod files;
mod pod;
mod sentinel;

use std::fmt::Debug;
use std::path::Path;

use case::Case;
use pod::{Pod, Shell};

/// Runs every case under each shell, and reports all that fail.
fn check_all<C, D: PartialEq + Debug>(
    cases: &[C],
    expected: impl Fn(&C) -> (&str, D),
    decide: impl Fn(&C, &Pod) -> D,
) {
    assert!(!cases.is_empty());
    let mut failures = Vec::new();
    for shell in Shell::installed() {
        for case in cases {
            let pod = Pod::new(shell);
            let ((name, wanted), decided) = (expected(case), decide(case, &pod));
            let faults = pod.faults();
            if decided != wanted || !faults.is_empty() {
                failures.push(format!(
                    "{shell:?}: {name}: did {decided:?}, not {wanted:?} {faults:?}\n{}",
                    pod.read("output")
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn check_table(file: &str, decide: impl Fn(&Case, &Pod) -> Vec<String>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/tests");
    let text = std::fs::read_to_string(folder.join(file)).unwrap();
    let cases: Vec<Case> = serde_saphyr::from_str(&text).unwrap();
    check_all(&cases, |case| (&case.name, case.does.clone()), decide);
}
