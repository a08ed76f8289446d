//! `snapshot`: saves what `place` needs of a Kubernetes cluster.

use std::io::BufWriter;
use std::process::ExitCode;

use rediskube_runtime::connection::{Connection, Settings};
use rediskube_runtime::inventory::snapshot;

#[derive(clap::Args)]
#[command(
    after_help = "It holds names, node labels, taints, sizes and affinities, and no \
    environment values, commands, images or Secrets."
)]
pub struct Args {
    /// The kubeconfig to use, in place of KUBECONFIG or ~/.kube/config.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig's context to use, in place of the current one.
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

pub async fn run(args: Args) -> ExitCode {
    let connection = Connection::like_kubectl(Settings {
        config_path: args.kubeconfig,
        config_context: args.context,
        ..Settings::default()
    });
    let written = snapshot::take(&connection.client())
        .await
        .map(|(snapshot, gaps)| {
            gaps.iter().for_each(|gap| eprintln!("warning: {gap}"));
            snapshot.write(&mut BufWriter::new(std::io::stdout().lock()))
        });
    match written {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => eprintln!("error: cannot write the snapshot: {error}"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
