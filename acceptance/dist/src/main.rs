//! `cargo xtask dist`: writes a release's files for binaries that are already built.

mod release;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use release::Build;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let Some((folder, builds @ [_, ..])) = args.split_first() else {
        bail!("usage: rediskube-dist FOLDER OS_ARCH=BINARY...");
    };
    let builds: Vec<_> = builds.iter().map(|arg| read(arg)).collect::<Result<_>>()?;
    for (name, contents) in release::files(&builds)? {
        let file = Path::new(folder).join(name);
        fs::create_dir_all(file.parent().context("no folder")?)
            .and_then(|()| fs::write(&file, contents))
            .with_context(|| format!("cannot write {}", file.display()))?;
        println!("{}", file.display());
    }
    Ok(())
}

fn read(argument: &str) -> Result<Build> {
    let (platform, file) = argument
        .split_once('=')
        .with_context(|| format!("{argument} is not OS_ARCH=BINARY"))?;
    let binary = fs::read(file).with_context(|| format!("cannot read {file}"))?;
    Build::new(platform, binary)
}
