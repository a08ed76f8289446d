//! `status`: a cluster as it is, with no Terraform state.

use std::fmt::Write;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rediskube_kubernetes::connection::Connection;
use rediskube_model::layout::{Member, MemberId};
use rediskube_model::observed::{Observed, Presence};
use rediskube_model::record::Owner;
use rediskube_service::cluster::{self as service, ClusterId, Status, Watcher};
use rediskube_service::{Batch, Scope};

use super::{Kubernetes, print};

const WATCH_PAUSE: Duration = Duration::from_secs(1);
/// Listing every node and pod is too much to do at each look.
const LISTING_LASTS: Duration = Duration::from_secs(15);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Args {
    /// NAMESPACE/NAME
    cluster: ClusterId,
    /// Show it again whenever it changes, until Ctrl-C.
    #[arg(long, conflicts_with = "check")]
    watch: bool,
    /// Exit with 1 on any finding. A cluster that cannot be read always gives 2.
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    kubernetes: Kubernetes,
    /// The provider's catalog_namespace, if it sets one.
    #[arg(long)]
    catalog_namespace: Option<String>,
}

pub async fn run(args: Args) -> ExitCode {
    let connection = args.kubernetes.connect(args.catalog_namespace);
    let scope = Scope {
        connection: &connection,
        batch: &Batch::default(),
        owner: &Owner::Terraform,
    };
    let watcher = Watcher::new(scope, &args.cluster);
    let (mut shown, mut listed) = (String::new(), Instant::now());
    loop {
        if listed.elapsed() > LISTING_LASTS {
            scope.forget_inventory().await;
            listed = Instant::now();
        }
        let report = match watcher.status().await {
            Ok(Some(status)) => Ok(report(&args.cluster, &status)),
            Ok(None) => Err(not_found(&connection, &args.cluster).await),
            Err(error) => Err(error.to_string()),
        };
        if !args.watch {
            return match report {
                Ok((text, has_findings)) => {
                    print(&text);
                    ExitCode::from(u8::from(args.check && has_findings))
                }
                Err(error) => {
                    eprintln!("error: {error}");
                    ExitCode::from(2)
                }
            };
        }
        let text = report.map_or_else(|error| format!("{error}\n"), |(text, _)| text);
        if text != shown {
            let before = if std::io::stdout().is_terminal() {
                CLEAR_SCREEN
            } else {
                "\n"
            };
            if !print(&format!("{before}{text}")) {
                return ExitCode::SUCCESS;
            }
            shown = text;
        }
        tokio::time::sleep(WATCH_PAUSE).await;
    }
}

async fn not_found(connection: &Connection, id: &ClusterId) -> String {
    let known = service::list(connection).await.unwrap_or_default();
    match known.is_empty() {
        true => format!("there is no cluster {id}"),
        false => format!("there is no cluster {id}; there are: {}", known.join(", ")),
    }
}

/// The text, and whether there are findings.
fn report(id: &ClusterId, status: &Status) -> (String, bool) {
    let (snapshot, incidents) = (&status.reading.snapshot, &status.incidents);
    let found = status.reading.findings.iter().map(ToString::to_string);
    // A plan leaves this to the pool's or the spread's own resource.
    let unchecked = (status.catalog_problem.iter())
        .map(|it| format!("{it}, so its seats are not checked. Is --catalog-namespace right?"));
    let findings: Vec<String> = found.chain(unchecked).collect();
    let (image, survives) = (&snapshot.record.target.image, snapshot.survives());
    let mut text = format!("{id}  {image}  survives: {survives}\n");
    if let Some(holder) = &status.holder {
        let _ = writeln!(text, "apply by {}: {}", holder.identity, holder.activity);
    }
    let header = [
        "MEMBER", "ROLE", "ZONE", "NODE", "STATE", "SLOTS", "KEYS", "LAG",
    ]
    .map(str::to_owned);
    let rows = (snapshot.record.seats().zip(snapshot.members()))
        .map(|(seat, member)| row(seat.member, &member, &snapshot.observed));
    text += &format!(
        "\n{}",
        table(&[header].into_iter().chain(rows).collect::<Vec<_>>())
    );
    if findings.is_empty() && incidents.is_empty() {
        text += "\nNo findings.\n";
    }
    for (heading, lines) in [("Findings", &findings), ("Trouble", incidents)] {
        if !lines.is_empty() {
            let _ = writeln!(text, "\n{heading}:\n  - {}", lines.join("\n  - "));
        }
    }
    (text, !findings.is_empty())
}

fn row(id: MemberId, member: &Member, observed: &Observed) -> [String; 8] {
    let presence = observed.members.get(&id).map(|state| &state.presence);
    let server = observed.server(id);
    let upstream = server.and_then(|server| server.upstream.as_ref());
    let state = match presence {
        None | Some(Presence::Absent) => "down",
        Some(Presence::Unreachable(_)) => "unreachable",
        Some(Presence::Loading) => "loading",
        Some(Presence::Serving(_)) if upstream.is_some_and(|upstream| !upstream.link_is_up) => {
            "out of sync"
        }
        Some(Presence::Serving(_)) => "up",
    };
    let primaries = observed
        .servers()
        .filter(|(peer, server)| peer.shard() == member.shard && server.upstream.is_none());
    let ahead = primaries.map(|(_, primary)| primary.offset).max();
    let lag = server
        .zip(ahead)
        .filter(|_| upstream.is_some())
        .map(|(server, ahead)| format!("{} B", ahead.saturating_sub(server.offset)));
    let slots = server
        .map(|server| server.table.myself.slots.len())
        .filter(|count| *count > 0);
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".into());
    [
        member.name.clone(),
        member.role.to_string(),
        or_dash(member.zone.clone()),
        or_dash(member.node.clone()),
        state.to_owned(),
        or_dash(slots.map(|count| count.to_string())),
        or_dash(server.map(|server| server.keys.to_string())),
        or_dash(lag),
    ]
}

pub(super) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..N).map(width).collect();
    let line = |row: &[String; N]| {
        row.iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
    };
    rows.iter()
        .map(|row| format!("{}\n", line(row).trim_end()))
        .collect()
}
