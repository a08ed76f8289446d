//! `status`: a cluster as it is, with no Terraform state.

use std::fmt::Write;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rediskube_engine::{Cluster as _, Fault};
use rediskube_model::layout::{Member, MemberId};
use rediskube_model::observed::{Observed, Presence};
use rediskube_model::record::Terms;
use rediskube_reconcile::{ATTEMPTS_OF_A_LOOP, incidents};
use rediskube_runtime::connection::Connection;
use rediskube_runtime::deployment::{self, Deployment};
use rediskube_runtime::inventory::Reader;

use super::{Kubernetes, print};
use crate::resources::cluster::Identity;
use crate::resources::cluster::live::{Live, Lookup, load_catalog};
use crate::resources::cluster::outputs::Status;

const WATCH_PAUSE: Duration = Duration::from_secs(1);
/// Listing every node and pod is too much to do at each look.
const LISTING_LASTS: Duration = Duration::from_secs(15);
const SYNC_WATCH: Duration = Duration::from_secs(5);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Args {
    /// NAMESPACE/NAME
    cluster: Identity,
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
    let (deployment, reader) = (args.cluster.deployment(&connection), Reader::default());
    let (mut shown, mut listed) = (String::new(), Instant::now());
    loop {
        if listed.elapsed() > LISTING_LASTS {
            reader.refresh().await;
            listed = Instant::now();
        }
        let report = report(&connection, &deployment, &reader, &args.cluster).await;
        if !args.watch {
            return match report {
                Ok((text, has_findings)) => {
                    print(&text);
                    ExitCode::from(u8::from(args.check && has_findings))
                }
                Err(fault) => {
                    eprintln!("error: {fault}");
                    ExitCode::from(2)
                }
            };
        }
        let text = report.map_or_else(|fault| format!("{fault}\n"), |(text, _)| text);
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

async fn report(
    connection: &Connection,
    deployment: &Deployment,
    reader: &Reader,
    id: &Identity,
) -> Result<(String, bool), Fault> {
    let Some(mut live) = Live::read(
        connection,
        deployment,
        Lookup {
            may_be_foreign: true,
            ..Lookup::default()
        },
    )
    .await?
    else {
        let known = deployment::list(connection).await.unwrap_or_default();
        let known = if known.is_empty() {
            String::new()
        } else {
            format!("; there are: {}", known.join(", "))
        };
        return Err(Fault::Final(format!("there is no cluster {id}{known}")));
    };
    // Only a count over time tells a sync that loops from one that is slow.
    let begun = Instant::now();
    while may_be_looping(&live.observed) && begun.elapsed() < SYNC_WATCH {
        tokio::time::sleep(WATCH_PAUSE).await;
        live.observed = deployment.observe(&live.record).await?;
    }
    let incidents = incidents(&live.record, &live.observed);
    let mut status = Status::of(&live, live.findings(connection, reader).await?);
    // A plan leaves this to the pool's or the spread's own resource.
    let spec = live.record.spec();
    if let Err(problem) = Terms::of(spec, &load_catalog(connection, spec).await?) {
        let hint = "so its seats are not checked. Is --catalog-namespace right?";
        status.findings.push(format!("{problem}, {hint}"));
    }
    let mut text = format!(
        "{id}  {}  survives: {}\n",
        live.record.target.image, status.survives
    );
    if let Some(holder) = deployment.holder().await? {
        let _ = writeln!(text, "apply by {}: {}", holder.identity, holder.activity);
    }
    let header = [
        "MEMBER", "ROLE", "ZONE", "NODE", "STATE", "SLOTS", "KEYS", "LAG",
    ]
    .map(str::to_owned);
    let rows = live
        .record
        .seats()
        .zip(&status.members)
        .map(|(seat, member)| row(seat.member, member, &live.observed));
    text += &format!(
        "\n{}",
        table(&[header].into_iter().chain(rows).collect::<Vec<_>>())
    );
    if status.findings.is_empty() && incidents.is_empty() {
        text += "\nNo findings.\n";
    }
    for (heading, lines) in [("Findings", &status.findings), ("Trouble", &incidents)] {
        if !lines.is_empty() {
            let _ = writeln!(text, "\n{heading}:\n  - {}", lines.join("\n  - "));
        }
    }
    Ok((text, !status.findings.is_empty()))
}

/// Whether a replica is copying its primary, and has yet to be seen to start again.
fn may_be_looping(observed: &Observed) -> bool {
    observed.sync_attempts.iter().any(|(replica, attempts)| {
        let upstream = observed
            .server(*replica)
            .and_then(|it| it.upstream.as_ref());
        *attempts < ATTEMPTS_OF_A_LOOP && upstream.is_some_and(|it| it.is_syncing || *attempts > 0)
    })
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
