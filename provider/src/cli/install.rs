//! `install`: puts this program into a local provider mirror.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

const SOURCE: &str = "terraform.local/rediskube/rediskube";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// The mirror's folder [default: the one in your home folder that both CLIs search unasked]
    #[arg(long, value_name = "FOLDER")]
    mirror: Option<PathBuf>,
}

pub fn run(args: Args) -> ExitCode {
    let Some(mirror) = args.mirror.or_else(default_mirror) else {
        eprintln!("error: there is no home folder; name the mirror with --mirror");
        return ExitCode::FAILURE;
    };
    let folder = SOURCE
        .split('/')
        .chain([VERSION, &platform()])
        .fold(mirror, |path, part| path.join(part));
    let target = folder.join(format!("{}_v{VERSION}{EXE_SUFFIX}", env!("CARGO_PKG_NAME")));
    let replaces = target.exists();
    if let Err(error) = copy_self(&folder, &target) {
        eprintln!("error: cannot install {}: {error}", target.display());
        return ExitCode::FAILURE;
    }
    println!("Installed {}\n\nUse it with:\n", target.display());
    println!(
        "terraform {{\n  required_providers {{\n    rediskube = {{ source = \"{SOURCE}\" }}\n  }}\n}}"
    );
    if replaces {
        println!(
            "\nThis replaced an earlier copy of {VERSION}. If that was another build, remove the \
             provider from .terraform.lock.hcl and run init again."
        );
    }
    ExitCode::SUCCESS
}

fn default_mirror() -> Option<PathBuf> {
    let folder = if cfg!(windows) {
        PathBuf::from(env::var_os("APPDATA")?).join("terraform.d")
    } else {
        env::home_dir()?.join(".terraform.d")
    };
    Some(folder.join("plugins"))
}

/// The system and architecture under Go's names.
fn platform() -> String {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("{os}_{arch}")
}

/// By a rename, so that a running copy, which may be this one, is not written over.
fn copy_self(folder: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let partial = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    fs::copy(env::current_exe()?, &partial)?;
    Ok(partial.persist(target)?)
}
