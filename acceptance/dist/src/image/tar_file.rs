//! A tar file that depends on nothing but what is put in: root owns all, and nothing has a date.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use tar::{Builder, EntryType, Header};

pub(super) struct TarFile {
    builder: Builder<Vec<u8>>,
    folders: BTreeSet<String>,
}

impl TarFile {
    pub fn new() -> Self {
        Self {
            builder: Builder::new(Vec::new()),
            folders: BTreeSet::new(),
        }
    }

    /// With its folders, whose modes would otherwise be up to whoever unpacks it.
    pub fn add(&mut self, path: &str, mode: u32, contents: &[u8]) -> Result<()> {
        let path = path.trim_start_matches('/');
        for (slash, _) in path.match_indices('/') {
            let folder = &path[..=slash];
            if self.folders.insert(folder.into()) {
                self.append(EntryType::Directory, folder, 0o755, &[])?;
            }
        }
        self.append(EntryType::Regular, path, mode, contents)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        Ok(self.builder.into_inner()?)
    }

    fn append(&mut self, kind: EntryType, path: &str, mode: u32, contents: &[u8]) -> Result<()> {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_size(contents.len() as u64);
        Ok((self.builder).append_data(&mut header, Path::new(path), contents)?)
    }
}
