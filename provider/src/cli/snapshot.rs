//! `snapshot`: saves what `place` needs of a Kubernetes cluster.

use std::io::BufWriter;
use std::process::ExitCode;

use rediskube_kubernetes::inventory::snapshot;

use super::Kubernetes;

#[derive(clap::Args)]
#[command(
    after_help = "It holds names, node labels, taints, sizes and affinities, and no \
    environment values, commands, images or Secrets."
)]
pub struct Args {
    #[command(flatten)]
    kubernetes: Kubernetes,
}

pub async fn run(args: Args) -> ExitCode {
    let connection = args.kubernetes.connect(None);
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
    ExitCode::from(2)
}
