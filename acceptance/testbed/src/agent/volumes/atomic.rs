//! Replaces all files of a folder at once, in the kubelet's layout: each visible name is a link
//! through `..data`, which is itself a link to the present set.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

const DATA: &str = "..data";

pub(super) struct File {
    pub mode: u32,
    pub contents: Vec<u8>,
}

pub(super) type Files = BTreeMap<PathBuf, File>;

pub(super) fn write(folder: &Path, files: &Files) -> io::Result<()> {
    let set = name_of(files);
    if fs::read_link(folder.join(DATA)).is_ok_and(|present| present == set) {
        return Ok(());
    }
    fs::create_dir_all(folder.join(&set))?;
    for (path, file) in files {
        let path = folder.join(&set).join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(&path, &file.contents)?;
        fs::set_permissions(&path, Permissions::from_mode(file.mode))?;
    }
    let fresh = folder.join("..data_tmp");
    symlink(&set, &fresh)?;
    fs::rename(fresh, folder.join(DATA))?;

    let visible: BTreeSet<_> = files.keys().filter_map(|path| path.iter().next()).collect();
    for name in visible
        .iter()
        .filter(|name| !folder.join(name).is_symlink())
    {
        symlink(Path::new(DATA).join(name), folder.join(name))?;
    }
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if name != DATA && name != set && !visible.contains(name.as_os_str()) {
            // This removes a link without following it.
            fs::remove_dir_all(folder.join(name))?;
        }
    }
    Ok(())
}

/// Equal sets have equal names, so that writing the same files again changes nothing.
fn name_of(files: &Files) -> PathBuf {
    let mut hash = Sha256::new();
    for (path, File { mode, contents }) in files {
        hash.update(format!("{path:?} {mode} {} ", contents.len()));
        hash.update(contents);
    }
    hash.finalize()[..8]
        .iter()
        .fold(String::from(".."), |name, byte| format!("{name}{byte:02x}"))
        .into()
}
