//! `place`: plans a cluster on a snapshot, with no Kubernetes and no Terraform.

#[cfg(test)]
mod fuzz;
pub(super) mod request;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rediskube_kubernetes::inventory::snapshot;
use rediskube_placement::{Outcome, Placement, Refusal, RefusalKind};
use rediskube_service::preview::placement_on;

use super::Output;

const REFUSED: u8 = 1;
const BAD_INPUT: u8 = 2;
const MAX_SNAPSHOT_MIB: u64 = 4096;
const MAX_REQUEST_MIB: u64 = 16;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 placed, 1 refused, 2 bad input.")]
pub struct Args {
    /// JSON or YAML from `snapshot` or `kubectl get nodes,pods,storageclasses,pv,pvc -A -o json`; `-` is standard input.
    #[arg(long, value_name = "FILE")]
    snapshot: PathBuf,
    /// JSON or YAML with `cluster`, `node_pools`, `taints` and `zone_spreads`, under the HCL argument names.
    #[arg(long, value_name = "FILE")]
    request: PathBuf,
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

pub fn run(args: Args) -> ExitCode {
    let (name, result) = match place(&args) {
        Ok(placed) => placed,
        Err(faults) => {
            faults.iter().for_each(|fault| eprintln!("error: {fault}"));
            return ExitCode::from(BAD_INPUT);
        }
    };
    let text = match (args.output, &result) {
        (Output::Json, _) => format!("{:#}", serde_json::json!(Outcome::new(&name, &result))),
        (Output::Text, Err(refusal)) => refusal.to_string(),
        (Output::Text, Ok(placement)) => {
            let warnings = placement
                .warnings
                .iter()
                .map(|warning| format!("\n\nWarning: {warning}"));
            placement.picture(&name) + &warnings.collect::<String>()
        }
    };
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            eprintln!("error: cannot write the result: {error}");
            ExitCode::from(BAD_INPUT)
        }
        _ => result.map_or(ExitCode::from(REFUSED), |_| ExitCode::SUCCESS),
    }
}

/// The cluster's name and the answer, or what is wrong with the files.
fn place(args: &Args) -> Result<(String, Result<Placement, Refusal>), Vec<String>> {
    let in_file = |path: &Path, faults: Vec<String>| -> Vec<_> {
        faults
            .iter()
            .map(|fault| format!("{}: {fault}", path.display()))
            .collect()
    };
    // The request first: it is small, so its faults show at once.
    let (spec, ledger) = (read(&args.request, MAX_REQUEST_MIB).map_err(|fault| vec![fault]))
        .and_then(|bytes| request::parse(&bytes))
        .map_err(|faults| in_file(&args.request, faults))?;
    let inventory = read(&args.snapshot, MAX_SNAPSHOT_MIB)
        .and_then(|bytes| snapshot::parse(&bytes).map_err(|error| error.to_string()))
        .map_err(|fault| in_file(&args.snapshot, vec![fault]))?;
    match placement_on(&ledger, &inventory, &Default::default(), &spec) {
        Err(refusal) if refusal.kind == RefusalKind::Invalid => {
            Err(in_file(&args.request, refusal.reasons))
        }
        result => Ok((spec.name, result)),
    }
}

fn read(path: &Path, most_mib: u64) -> Result<Vec<u8>, String> {
    let (most, mut bytes) = (most_mib << 20, Vec::new());
    let too_large = || format!("it is larger than the limit of {most_mib} MiB");
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        let file = std::fs::File::open(path).map_err(|error| error.to_string())?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > most) {
            return Err(too_large());
        }
        Box::new(file)
    };
    let size = source
        .take(most + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| error.to_string())?;
    if size as u64 > most {
        Err(too_large())
    } else {
        Ok(bytes)
    }
}
