//! What `terraform query` makes of each thing that a search can find.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::{Layout, Role, Seat, Survives};
use rediskube_model::record::{Arguments, Owner, Record, Terms};
use rediskube_model::survey::{Survey, Unreachable};
use rediskube_model::takeover::{Original, OriginalMember};
use rediskube_service::cluster::{CallError, Discovered, Discovery, Gap, Unread};
use terraform_provider_rediskube::lists::{Manager, Report};

fn spec(id: &str) -> ClusterSpec {
    let (namespace, name) = id.split_once('/').unwrap();
    ClusterSpec {
        namespace: namespace.into(),
        version: Some("7.2.11".into()),
        ..ClusterSpec::named(name)
    }
}

fn settled(mut record: Record) -> Record {
    (record.settled, record.finished) = (Some(record.target.clone()), true);
    record
}

fn cluster(id: &str, edit: fn(&mut Record)) -> Record {
    let arguments = Arguments::new(spec(id));
    let mut record = settled(Record::new(arguments, Terms::default(), Layout::default()));
    edit(&mut record);
    record
}

fn survey(id: &str, pod: &str) -> Survey {
    let member = "0-1000".parse().unwrap();
    let server = OriginalMember {
        pod: pod.into(),
        container: "redis".into(),
        port: 6379,
        controller: None,
    };
    Survey {
        spec: spec(id),
        original: Original {
            maker: "Helm chart".into(),
            members: [(member, server)].into(),
            ..Original::default()
        },
        seats: vec![Seat {
            member,
            role: Role::Primary,
            node: None,
            zone: None,
        }],
        slots: [].into(),
        topology_key: String::new(),
        sizes: [].into(),
        users: Default::default(),
        password: None,
        unreachable: None,
        refusals: Vec::new(),
        holds: Vec::new(),
        losses: Default::default(),
    }
}

fn workload(id: &str, edit: fn(&mut Survey)) -> Discovered {
    let mut survey = survey(id, "old-0");
    edit(&mut survey);
    let survives = Some(Survives::Node);
    Discovered { survey, survives }
}

fn gap(unread: Unread) -> Gap {
    let cause = CallError::SecretsAreMissing;
    Gap { unread, cause }
}

fn found(records: Vec<Record>, workloads: Vec<Discovered>, gaps: Vec<Gap>) -> Discovery {
    Discovery {
        records,
        workloads,
        gaps,
    }
}

/// Each result and each warning must hold its text, in this order.
#[track_caller]
fn check(found: &Discovery, only: Option<Manager>, results: &[&str], warnings: &[&str]) {
    let report = Report::of(found, only);
    let names = report.results.into_iter().map(|it| it.display_name);
    let said = (report.warnings.iter()).map(|it| format!("{}. {}", it.summary, it.detail));
    for (actual, expected) in [(Vec::from_iter(names), results), (said.collect(), warnings)] {
        let agrees = actual
            .iter()
            .zip(expected)
            .all(|(it, part)| it.contains(part));
        assert!(
            agrees && actual.len() == expected.len(),
            "{actual:#?} against {expected:#?}"
        );
    }
}

#[test]
fn a_cluster_says_what_is_unfinished() {
    type Edit = fn(&mut Record);
    let cases: [(Edit, &str); 4] = [
        (
            |_| {},
            "a/x is managed by Terraform (Redis 7.2, cluster mode, 3 shards)",
        ),
        (|it| it.settled = None, "its create has not finished"),
        (|it| it.finished = false, "its last change has not finished"),
        (
            |it| it.is_being_destroyed = true,
            "its destroy has not finished",
        ),
    ];
    for (edit, name) in cases {
        check(
            &found(vec![cluster("a/x", edit)], vec![], vec![]),
            None,
            &[name],
            &[],
        );
    }
}

#[test]
fn what_a_manifest_owns_is_listed_only_on_request() {
    let owned = cluster("a/owned", |it| {
        it.owner = Owner::Controller {
            name: "owned".into(),
        }
    });
    let both = found(vec![owned, cluster("a/x", |_| {})], vec![], vec![]);
    check(
        &both,
        None,
        &["a/x"],
        &["cannot change or destroy a/owned."],
    );
    check(&both, Some(Manager::Terraform), &["a/x"], &[]);
    check(
        &both,
        Some(Manager::Controller),
        &["a/owned is managed by the controller's object owned"],
        &[],
    );
    check(&both, Some(Manager::Other), &[], &[]);
}

#[test]
fn a_workload_that_cannot_be_taken_over_is_a_warning() {
    let workloads = vec![
        workload("a/down", |it| {
            it.unreachable = Some(Unreachable::NoAnswer("refused".into()))
        }),
        workload("a/held", |it| {
            it.holds = vec!["an operator reconciles it".into()]
        }),
        workload("a/locked", |it| it.unreachable = Some(Unreachable::NoLogin)),
        workload("a/old", |it| it.refusals = vec!["upgrade it".into()]),
    ];
    check(
        &found(vec![], workloads, vec![]),
        None,
        &[
            "a/held can be taken over (Helm chart, Redis 7.2.11, cluster mode, 3 shards, survives node)",
        ],
        &[
            "no Redis server answers: refused",
            "auth.secret_name",
            "- upgrade it",
        ],
    );
}

#[test]
fn no_workload_is_listed_under_an_id_that_leads_elsewhere() {
    let old = || workload("a/old", |_| {});
    let id = || "a/old".parse().unwrap();
    let taking_over = |id, pod| settled(survey(id, pod).record());
    let (ours, theirs) = ("is managed by Terraform", "a/old can be taken over");
    let (under_way, taken, shared) = (
        "its takeover is under way",
        "has the same name",
        "goes by the same name",
    );
    let cases: [(Vec<Record>, &[&str], &[&str]); 6] = [
        (vec![taking_over("a/old", "old-0")], &[under_way], &[]),
        (vec![taking_over("a/old", "renamed-pod")], &[under_way], &[]),
        (vec![taking_over("a/alias", "old-0")], &[under_way], &[]),
        (
            vec![taking_over("a/other", "other-0")],
            &[under_way, theirs],
            &[],
        ),
        (
            vec![taking_over("b/old", "old-0")],
            &[under_way, theirs],
            &[],
        ),
        (vec![cluster("a/old", |_| {})], &[ours], &[taken]),
    ];
    for (records, results, warnings) in cases {
        check(
            &found(records, vec![old()], vec![]),
            None,
            results,
            warnings,
        );
    }
    check(
        &found(vec![], vec![old(), old()], vec![]),
        None,
        &[],
        &[shared, shared],
    );
    let damaged = found(vec![], vec![old()], vec![gap(Unread::Cluster(id()))]);
    check(&damaged, Some(Manager::Other), &[], &[taken]);
    let half_read = found(vec![], vec![old()], vec![gap(Unread::Workload(id()))]);
    check(&half_read, None, &[], &[shared, "a/old is left out"]);
}

#[test]
fn many_forbidden_namespaces_are_one_warning() {
    let gaps = (10..35).map(|it| gap(Unread::Namespace(format!("n{it}"))));
    let found = found(vec![cluster("a/x", |_| {})], vec![], gaps.collect());
    check(&found, None, &["a/x"], &["n29 and 5 more"]);
}
