//! `cargo xtask dist`: writes a release's files for binaries that are already built.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rediskube_dist::image::{self, Image, crossplane};
use rediskube_dist::oci::Compression;
use rediskube_dist::release::{self, Build};

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let Some(([folder, notices], named @ [_, ..])) = args.split_first_chunk() else {
        bail!("usage: rediskube-dist FOLDER NOTICES OS_ARCH=BINARY...");
    };
    let notices = fs::read(notices).with_context(|| format!("cannot read {notices}"))?;
    let (mut builds, mut for_linux) = (Vec::new(), Vec::new());
    for argument in named {
        let (platform, file) = argument
            .split_once('=')
            .with_context(|| format!("{argument} is not OS_ARCH=BINARY"))?;
        let binary = fs::read(file).with_context(|| format!("cannot read {file}"))?;
        builds.push(Build::new(platform, binary, &notices)?);
        if let Some(architecture) = platform.strip_prefix("linux_") {
            for_linux.push((architecture, Path::new(file)));
        }
    }
    let mut files = release::files(&builds)?;
    if !for_linux.is_empty() {
        let image = Image::build(&for_linux, &notices, Compression::Gzip)?;
        files.insert(image::archive_name(), image.archive()?);
        let schemas = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../schemas");
        let package = crossplane::package(&image, &schemas)?;
        files.insert(crossplane::file_name(), package);
    }
    for (name, contents) in files {
        let file = Path::new(folder).join(name);
        fs::create_dir_all(file.parent().context("no folder")?)
            .and_then(|()| fs::write(&file, contents))
            .with_context(|| format!("cannot write {}", file.display()))?;
        println!("{}", file.display());
    }
    Ok(())
}
