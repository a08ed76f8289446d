//! `discover`: the Redis that something else made, and the blocks that import it.

use std::fmt::Write;
use std::process::ExitCode;

use rediskube_model::survey::Unreachable;
use rediskube_service::cluster::{ClusterId, Discovered, Gap, Sought, Unread, discover};

use super::table::table;
use super::{Kubernetes, print};

#[derive(clap::Args)]
pub struct Args {
    /// Look only in this namespace.
    #[arg(long, short)]
    namespace: Option<String>,
    #[command(flatten)]
    kubernetes: Kubernetes,
}

/// It prints what it found also when something else could not be read, and then exits with 2.
pub async fn run(args: Args) -> ExitCode {
    let (connection, namespace) = (args.kubernetes.connect(None), args.namespace.as_deref());
    let errors = match Box::pin(discover(&connection, namespace, Sought::Workloads)).await {
        Ok(found) => {
            let errors = Vec::from_iter(found.gaps.iter().filter_map(error));
            if errors.is_empty() || !found.workloads.is_empty() {
                print(&report(&found.workloads));
            }
            errors
        }
        Err(error) => vec![error.to_string()],
    };
    for error in &errors {
        eprintln!("error: {error}");
    }
    ExitCode::from(if errors.is_empty() { 0 } else { 2 })
}

fn error(Gap { unread, cause }: &Gap) -> Option<String> {
    match unread {
        Unread::Namespace(name) => Some(format!("cannot search the namespace {name}: {cause}")),
        Unread::Workload(id) => Some(format!("cannot read {id}: {cause}")),
        Unread::Cluster(_) => None,
    }
}

/// All but the blocks is a comment, so that the whole of it is a Terraform file.
fn report(found: &[Discovered]) -> String {
    if found.is_empty() {
        return "# No Redis was found that rediskube does not manage.\n".into();
    }
    let mut rows =
        vec![["ID", "MAKER", "MODE", "VERSION", "SERVERS", "SURVIVES"].map(str::to_owned)];
    for Discovered { survey, survives } in found {
        let spec = &survey.spec;
        let survives = match (survives, &survey.unreachable) {
            (Some(survives), _) => survives.to_string(),
            (None, Some(Unreachable::NoLogin)) => "unknown: it needs a login".to_owned(),
            (None, _) => "unknown: it does not answer".to_owned(),
        };
        let version = spec
            .version
            .as_ref()
            .map_or("-".into(), |version| format!("{:?} {version}", spec.engine));
        rows.push([
            ClusterId::of(spec).to_string(),
            survey.original.maker.clone(),
            spec.mode.to_string(),
            version,
            survey.seats.len().to_string(),
            survives,
        ]);
    }
    let mut text: String = table(&rows)
        .lines()
        .map(|line| format!("# {line}\n"))
        .collect();
    for survey in found
        .iter()
        .map(|it| &it.survey)
        .filter(|survey| !matches!(survey.unreachable, Some(Unreachable::NoAnswer(_))))
    {
        let spec = &survey.spec;
        // A label cannot start with a digit, as a namespace can.
        let _ = write!(
            text,
            "\nimport {{\n  to = rediskube_cluster.{}_{}\n  id = \"{}\"\n}}\n",
            spec.name,
            spec.namespace,
            ClusterId::of(spec)
        );
    }
    text
}
