//! `status`: a cluster as it is, with no Terraform state.

pub mod report;
mod text;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rediskube_kubernetes::connection::Connection;
use rediskube_service::cluster::{self as service, ClusterId, Watcher};
use rediskube_service::{Batch, Scope};

use super::{Kubernetes, Output, operation, print};
use report::{ClusterReport, ClustersReport};

const WATCH_PAUSE: Duration = Duration::from_secs(1);
/// Listing every node and pod is too much to do at each look.
const LISTING_LASTS: Duration = Duration::from_secs(15);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Args {
    /// NAMESPACE/NAME
    #[arg(required_unless_present = "all_namespaces")]
    cluster: Option<ClusterId>,
    /// Show every cluster, in all namespaces.
    #[arg(long, short = 'A', conflicts_with_all = ["cluster", "watch"])]
    all_namespaces: bool,
    #[arg(long, short, value_enum, default_value_t = Output::Text)]
    output: Output,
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
    let (connection, batch) = (
        args.kubernetes.connect(args.catalog_namespace),
        Batch::default(),
    );
    let (scope, output) = (operation::scope(&connection, &batch), args.output);
    let verdict = |report: &ClusterReport| u8::from(args.check && !report.findings.is_empty());
    let shown = match &args.cluster {
        Some(id) if args.watch => return watch(scope, id, output).await,
        Some(id) => (read(scope, &Watcher::new(scope, id), id).await)
            .map(|report| (output.show(&report, text::of_one), verdict(&report))),
        None => read_all(scope).await.map(|all| {
            let verdicts = all.clusters.iter().map(verdict);
            let code = verdicts.chain(all.unreadable.first().map(|_| 2)).max();
            (output.show(&all, text::of_all), code.unwrap_or(0))
        }),
    };
    match shown {
        Ok((text, code)) => {
            print(&text);
            ExitCode::from(code)
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

async fn watch(scope: Scope<'_>, id: &ClusterId, output: Output) -> ExitCode {
    let watcher = Watcher::new(scope, id);
    let (mut shown, mut listed) = (String::new(), Instant::now());
    loop {
        if listed.elapsed() > LISTING_LASTS {
            scope.forget_inventory().await;
            listed = Instant::now();
        }
        let report = read(scope, &watcher, id).await;
        let text = match (&report, output) {
            (Ok(report), Output::Text) => text::of_one(report),
            (Ok(report), Output::Json) => format!("{}\n", serde_json::json!(report)),
            (Err(error), _) => format!("{error}\n"),
        };
        if text != shown {
            let before = match output {
                Output::Json => "",
                Output::Text if std::io::stdout().is_terminal() => CLEAR_SCREEN,
                Output::Text => "\n",
            };
            if output == Output::Json && report.is_err() {
                operation::tell(&format!("error: {}", text.trim_end()));
            } else if !print(&format!("{before}{text}")) {
                return ExitCode::SUCCESS;
            }
            shown = text;
        }
        tokio::time::sleep(WATCH_PAUSE).await;
    }
}

async fn read(
    scope: Scope<'_>,
    watcher: &Watcher<'_>,
    id: &ClusterId,
) -> Result<ClusterReport, String> {
    match Box::pin(watcher.status()).await {
        Ok(Some(status)) => Ok(ClusterReport::of(id, &status)),
        Ok(None) => Err(not_found(scope.connection, id).await),
        Err(error) => Err(error.to_string()),
    }
}

async fn read_all(scope: Scope<'_>) -> Result<ClustersReport, String> {
    let all = service::status_of_all(scope).await;
    all.map(ClustersReport::of).map_err(|it| it.to_string())
}

async fn not_found(connection: &Connection, id: &ClusterId) -> String {
    let known = service::list(connection).await.unwrap_or_default();
    match known.is_empty() {
        true => format!("there is no cluster {id}"),
        false => format!("there is no cluster {id}; there are: {}", known.join(", ")),
    }
}
