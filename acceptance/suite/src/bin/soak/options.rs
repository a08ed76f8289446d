//! The command line.

use std::path::PathBuf;

use clap::Parser;

use crate::shape::{Image, Mode};

/// Random changes and faults under a writing client. It stops at the first round that fails.
#[derive(Parser)]
#[command(name = "cargo xtask soak")]
pub struct Options {
    /// Decides every round's change and faults
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// How many rounds to run in each mode
    #[arg(long, default_value_t = 100)]
    pub rounds: usize,
    /// The first round to run, on a new cluster of the shape that it starts from
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub from: u32,
    /// Only this mode, and not both side by side
    #[arg(long)]
    pub mode: Option<Mode>,
    /// The image of round 1, such as redis:7.2.11 or valkey/valkey:9.1.0
    #[arg(long, default_value = "redis:8.8.0")]
    pub image: Image,
    /// Makes an upgrade the change of that round; can be repeated
    #[arg(long, value_name = "ROUND=IMAGE", value_parser = upgrade)]
    pub upgrade: Vec<(usize, Image)>,
    /// Runs the cluster with TLS, and renews its certificate in some rounds
    #[arg(long)]
    pub tls: bool,
    /// Runs the controller in place of Terraform, and checks that its memory stays flat
    #[arg(long)]
    pub controller: bool,
    /// Stalls the apply or the controller where it would be killed, so that one controller lasts the run
    #[arg(long)]
    pub no_kills: bool,
    /// Aims every round of cluster mode at a slot move
    #[arg(long)]
    pub moves: bool,
    /// Makes every round one that kills a backup and a restore
    #[arg(long, conflicts_with_all = ["moves", "upgrade"])]
    pub backups: bool,
    /// Leaves out the rounds that kill a backup and a restore
    #[arg(long, conflicts_with = "backups")]
    pub no_backups: bool,
    /// Another binary of the provider, in place of this build
    #[arg(long, value_name = "PATH", value_parser = |path: &str| std::fs::canonicalize(path))]
    pub provider: Option<PathBuf>,
    /// Print the rounds, and run none
    #[arg(long)]
    pub list: bool,
}

fn upgrade(text: &str) -> anyhow::Result<(usize, Image)> {
    let Some((round, image)) = text.split_once('=') else {
        anyhow::bail!("expected such as 2=redis:7.2.11");
    };
    Ok((round.parse()?, image.parse()?))
}

impl Options {
    /// The command that runs this round alone.
    pub fn replay(&self, mode: Mode, round: usize) -> String {
        let Self { seed, image, .. } = self;
        let mut words = vec![format!(
            "cargo xtask soak --seed {seed} --mode {mode} --from {round} --rounds 1 --image {}",
            image.0
        )];
        words.extend(
            self.upgrade
                .iter()
                .map(|(round, image)| format!("--upgrade {round}={}", image.0)),
        );
        words.extend(self.tls.then(|| "--tls".into()));
        words.extend(self.controller.then(|| "--controller".into()));
        words.extend(self.no_kills.then(|| "--no-kills".into()));
        words.extend(self.moves.then(|| "--moves".into()));
        words.extend(self.backups.then(|| "--backups".into()));
        words.extend(self.no_backups.then(|| "--no-backups".into()));
        words.extend(
            self.provider
                .iter()
                .map(|path| format!("--provider {}", path.display())),
        );
        words.join(" ")
    }
}
