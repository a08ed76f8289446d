//! `discover`: the Redis that something else made, and the blocks that import it.

use std::fmt::Write;
use std::process::ExitCode;

use rediskube_engine::{Cluster, Fault};
use rediskube_model::takeover::{Silence, Survey};
use rediskube_reconcile::live_survives;
use rediskube_runtime::connection::Connection;
use rediskube_runtime::deployment::Deployment;
use rediskube_runtime::foreign;

use super::status::table;
use super::{Kubernetes, print};

#[derive(clap::Args)]
pub struct Args {
    /// Look only in this namespace.
    #[arg(long, short)]
    namespace: Option<String>,
    #[command(flatten)]
    kubernetes: Kubernetes,
}

pub async fn run(args: Args) -> ExitCode {
    match report(&args.kubernetes.connect(None), args.namespace.as_deref()).await {
        Ok(text) => {
            print(&text);
            ExitCode::SUCCESS
        }
        Err(fault) => {
            eprintln!("error: {fault}");
            ExitCode::from(2)
        }
    }
}

/// All but the blocks is a comment, so that the whole of it is a Terraform file.
async fn report(connection: &Connection, namespace: Option<&str>) -> Result<String, Fault> {
    let surveys = foreign::discover(connection, namespace).await?;
    if surveys.is_empty() {
        return Ok("# No Redis was found that rediskube does not manage.\n".into());
    }
    let mut rows =
        vec![["ID", "MAKER", "MODE", "VERSION", "SERVERS", "SURVIVES"].map(str::to_owned)];
    for survey in &surveys {
        let spec = &survey.spec;
        let survives = match &survey.silence {
            Some(Silence::NoLogin) => "unknown: it needs a login".to_owned(),
            Some(Silence::NoAnswer(_)) => "unknown: it does not answer".to_owned(),
            None => {
                let record = survey.record();
                let observed = Deployment::new(connection, &spec.namespace, &spec.name)
                    .observe(&record)
                    .await?;
                live_survives(&record, &observed).to_string()
            }
        };
        let version = spec
            .version
            .as_ref()
            .map_or("-".into(), |version| format!("{:?} {version}", spec.engine));
        let mode = format!("{:?}", spec.mode).to_lowercase();
        rows.push([
            id(survey),
            survey.predecessor.maker.clone(),
            mode,
            version,
            survey.seats.len().to_string(),
            survives,
        ]);
    }
    let mut text: String = table(&rows)
        .lines()
        .map(|line| format!("# {line}\n"))
        .collect();
    for survey in surveys
        .iter()
        .filter(|survey| !matches!(survey.silence, Some(Silence::NoAnswer(_))))
    {
        let spec = &survey.spec;
        // A label cannot start with a digit, as a namespace can.
        let _ = write!(
            text,
            "\nimport {{\n  to = rediskube_cluster.{}_{}\n  id = \"{}\"\n}}\n",
            spec.name,
            spec.namespace,
            id(survey)
        );
    }
    Ok(text)
}

fn id(survey: &Survey) -> String {
    format!("{}/{}", survey.spec.namespace, survey.spec.name)
}
