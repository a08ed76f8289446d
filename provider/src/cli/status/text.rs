//! A report as tables and lines.

use std::fmt::Write;

use rediskube_model::sizes::mebibytes;

use super::report::{
    ClusterReport, ClustersReport, MemberReport, PersistenceError, ServerReport, State,
};
use crate::cli::table::table;

const MEMBER_COLUMNS: [&str; 13] = [
    "MEMBER", "ROLE", "ZONE", "NODE", "STATE", "SLOTS", "KEYS", "LAG", "MEMORY", "EVICTED",
    "REFUSED", "RESTARTS", "FILES",
];
const CLUSTER_COLUMNS: [&str; 8] = [
    "CLUSTER", "MODE", "IMAGE", "UP", "SURVIVES", "MEMORY", "FINDINGS", "WARNINGS",
];

pub fn of_one(report: &ClusterReport) -> String {
    let ClusterReport {
        image, survives, ..
    } = report;
    let mut text = format!("{}  {image}  survives: {survives}\n", id(report));
    if let Some(operation) = &report.operation {
        let _ = writeln!(
            text,
            "apply by {}: {}",
            operation.holder, operation.activity
        );
    }
    if let Some(backups) = &report.backups {
        let last = backups.last_success.as_deref().unwrap_or("none");
        let (schedule, url) = (&backups.schedule, &backups.url);
        let _ = writeln!(text, "backups: {schedule:?} to {url}  last success: {last}");
    }
    let mut rows = vec![MEMBER_COLUMNS.map(str::to_owned)];
    rows.extend(report.members.iter().map(member_row));
    let findings = report.findings.iter().map(|it| it.message.clone());
    let warnings = report.warnings.iter().map(|it| it.message.clone());
    let lists = [
        ("Findings", findings.collect()),
        ("Warnings", warnings.collect()),
    ];
    format!("{text}\n{}{}", table(&rows), listed(&lists))
}

pub fn of_all(all: &ClustersReport) -> String {
    if all.clusters.is_empty() && all.unreadable.is_empty() {
        return "There are no clusters.\n".into();
    }
    let mut rows = vec![CLUSTER_COLUMNS.map(str::to_owned)];
    let (mut findings, mut warnings) = (Vec::new(), Vec::new());
    for report in &all.clusters {
        rows.push(cluster_row(report));
        let line = |message: &String| format!("{}: {message}", id(report));
        findings.extend(report.findings.iter().map(|it| line(&it.message)));
        warnings.extend(report.warnings.iter().map(|it| line(&it.message)));
    }
    let unreadable = all.unreadable.iter();
    let unreadable = unreadable.map(|it| format!("{}/{}: {}", it.namespace, it.name, it.message));
    let lists = [
        ("Cannot be read", unreadable.collect()),
        ("Findings", findings),
        ("Warnings", warnings),
    ];
    table(&rows) + &listed(&lists)
}

fn id(report: &ClusterReport) -> String {
    format!("{}/{}", report.namespace, report.name)
}

fn listed(lists: &[(&str, Vec<String>)]) -> String {
    let filled = lists.iter().filter(|(_, lines)| !lines.is_empty());
    let text =
        filled.map(|(heading, lines)| format!("\n{heading}:\n  - {}\n", lines.join("\n  - ")));
    match text.collect::<String>() {
        text if text.is_empty() => "\nNo findings.\n".into(),
        text => text,
    }
}

fn or_dash(cell: Option<impl ToString>) -> String {
    cell.map_or_else(|| "-".into(), |it| it.to_string())
}

fn member_row(report: &MemberReport) -> [String; 13] {
    let (member, server) = (&report.member, report.server.as_ref());
    let state = match report.state {
        State::Up => "up",
        State::OutOfSync => "out of sync",
        State::Loading => "loading",
        State::Unreachable => "unreachable",
        State::Down => "down",
    };
    let memory = |it: &ServerReport| match it.max_memory_bytes {
        Some(max) => format!("{}/{}", mebibytes(it.used_memory_bytes), mebibytes(max)),
        None => mebibytes(it.used_memory_bytes),
    };
    let files = |it: &ServerReport| match it.persistence_error {
        None => "ok",
        Some(PersistenceError::Append) => "append failed",
        Some(PersistenceError::Snapshot) => "snapshot failed",
        Some(PersistenceError::Rewrite) => "rewrite failed",
    };
    [
        member.name.clone(),
        member.role.to_string(),
        or_dash(member.zone.as_ref()),
        or_dash(member.node.as_ref()),
        state.to_owned(),
        or_dash(server.map(|it| it.slots).filter(|count| *count > 0)),
        or_dash(server.map(|it| it.keys)),
        or_dash(server.and_then(|it| Some(format!("{} B", it.lag_bytes?)))),
        or_dash(server.map(memory)),
        or_dash(server.map(|it| it.evicted_keys)),
        or_dash(server.map(|it| it.refused_writes)),
        report.restarts.to_string(),
        or_dash(server.map(files)),
    ]
}

fn cluster_row(report: &ClusterReport) -> [String; 8] {
    let members = &report.members;
    let up = members.iter().filter(|it| it.state == State::Up).count();
    let fullest = (members.iter().filter_map(|it| it.server.as_ref()))
        .filter_map(|it| {
            (it.used_memory_bytes.saturating_mul(100)).checked_div(it.max_memory_bytes?)
        })
        .max();
    [
        id(report),
        report.mode.to_string(),
        report.image.clone(),
        format!("{up}/{}", members.len()),
        report.survives.to_string(),
        or_dash(fullest.map(|percent| format!("{percent}%"))),
        report.findings.len().to_string(),
        report.warnings.len().to_string(),
    ]
}
