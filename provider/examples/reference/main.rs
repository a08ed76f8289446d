//! `cargo reference` rewrites `schemas/` and the reference pages in `docs/` from the provider's
//! own schema. The tests here fail while those files are stale.

mod pages;
#[cfg(test)]
mod promised;
mod schemas;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use terraform_provider_rediskube::controller::install;

/// Every file in these is generated.
const FOLDERS: [&str; 6] = [
    "schemas",
    "docs/actions",
    "docs/resources",
    "docs/data-sources",
    "docs/ephemeral-resources",
    "docs/list-resources",
];

/// Contents by path, from the repository's root.
type Files = BTreeMap<PathBuf, String>;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn generate() -> Files {
    let plugin = terraform_provider_rediskube::plugin();
    let mut files = schemas::all(&plugin);
    files.extend(pages::all(&plugin));
    for definition in install::definitions() {
        let name = definition["metadata"]["name"].as_str().unwrap_or_default();
        let path = format!("schemas/{name}.crd.yaml").into();
        files.insert(path, install::yaml(&[definition]));
    }
    files
}

/// The files that differ from what is generated, are missing, or are left over.
fn stale(files: &Files) -> Vec<PathBuf> {
    let present = FOLDERS.iter().flat_map(|folder| {
        let entries = fs::read_dir(root().join(folder))
            .into_iter()
            .flatten()
            .flatten();
        entries.map(move |entry| Path::new(folder).join(entry.file_name()))
    });
    let differs = |path: &&PathBuf| read(path).as_ref() != files.get(*path);
    let left_over = present.filter(|path| !files.contains_key(path));
    files
        .keys()
        .filter(differs)
        .cloned()
        .chain(left_over)
        .collect()
}

/// With the line ends of a checkout on any system.
fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(
        fs::read_to_string(root().join(path))
            .ok()?
            .replace("\r\n", "\n"),
    )
}

fn main() -> io::Result<()> {
    let files = generate();
    for path in stale(&files) {
        let target = root().join(&path);
        match files.get(&path) {
            Some(contents) => {
                target.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(target, contents)?;
                println!("wrote {}", path.display());
            }
            None => {
                fs::remove_file(target)?;
                println!("removed {}", path.display());
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_files_are_current() {
        let stale = stale(&generate());
        assert!(
            stale.is_empty(),
            "run `cargo reference` to rewrite {stale:#?}"
        );
    }

    #[test]
    fn every_attribute_is_described() {
        let files = generate();
        let bare: Vec<_> = files
            .values()
            .flat_map(|text| text.lines())
            .filter(|row| row.ends_with("|  |"))
            .collect();
        assert!(bare.is_empty(), "these need a doc comment: {bare:#?}");
    }
}
