//! What a URL stands for in a restore: one backup, or plain RDB files.

use std::collections::BTreeSet;
use std::io;

use futures::{StreamExt, TryStreamExt};
use rediskube_model::backup::{Contents, Offer, Url};
use rediskube_model::digest;
use rediskube_model::slots::{SLOT_COUNT, Slots};
use rediskube_model::words::some_of;

use crate::catalog::Tree;
use crate::rdb::{self, Header, Sink};
use crate::store::Object;
use crate::{Error, Manifest, Store, draft, manifest, reading};

const PARALLEL_FILES: usize = 3;
/// Plain files have no manifest, so a plan reads them through if they are no larger than this together.
const MOST_READ_AT_PLAN: u64 = 256 << 20;
/// A server's used memory includes its buffers, which in a small one outweigh the data.
const MOST_MEMORY_FOR_A_BYTE: u64 = 4;

pub struct Archive {
    store: Store,
    /// It names these very files, also once the cluster's folder has a newer backup.
    pub url: Url,
    pub manifest: Option<Manifest>,
    pub files: Vec<File>,
}

pub struct File {
    object: Object,
    sha256: Option<String>,
    /// Only the keys of these slots count.
    pub slots: Slots,
}

impl File {
    pub fn url(&self) -> &Url {
        &self.object.url
    }

    fn plain(object: Object) -> Self {
        Self {
            object,
            sha256: None,
            slots: Slots::all(),
        }
    }
}

impl Archive {
    pub async fn open(store: &Store, url: &Url) -> Result<Self, Error> {
        let plain = |url: &Url, objects: Vec<Object>| Self {
            store: store.clone(),
            url: url.clone(),
            manifest: None,
            files: objects.into_iter().map(File::plain).collect(),
        };
        let folder = match store.find(url).await? {
            Some(_) if url.name() == manifest::NAME => url.parent(),
            // Some storages show a folder as an empty file too.
            Some(object) if object.bytes > 0 || is_plain(url) => {
                return Ok(plain(url, vec![object]));
            }
            _ => url.clone(),
        };
        let tree = Tree::under(store, &folder).await?;
        let Some(file) = manifest_meant(&tree, &folder) else {
            return Ok(plain(&folder, plain_files(&tree, &folder)?));
        };
        let (backup, objects) = tree.backup(store, file).await?;
        let files = (backup.manifest.files.iter().zip(objects)).map(|(named, object)| File {
            object,
            sha256: Some(named.sha256.clone()),
            slots: named.slots.clone(),
        });
        Ok(Self {
            store: store.clone(),
            files: files.collect(),
            url: backup.url,
            manifest: Some(backup.manifest),
        })
    }

    /// Changes when any of the files does.
    pub fn fingerprint(&self) -> String {
        let line = |File { object, sha256, .. }: &File| {
            let content = sha256.as_ref().or(object.tag.as_ref());
            format!("{} {} {content:?}\n", object.url.name(), object.bytes)
        };
        digest::short(self.files.iter().map(line).collect::<String>())
    }

    /// How many files to load at once. Plain files may hold the same key, and then the last one wins.
    pub fn lanes(&self) -> usize {
        match self.manifest {
            Some(_) => PARALLEL_FILES.min(self.files.len()),
            None => 1,
        }
    }

    /// What can be learnt quickly.
    pub async fn preview(&self) -> Result<Offer, Error> {
        if let Some(manifest) = &self.manifest {
            // Only reading it shows whether this release knows more than the one that took it.
            if !manifest.is_restorable {
                return self.verify().await;
            }
            return Ok(Offer {
                formats: manifest.files.iter().map(|it| it.rdb_version).collect(),
                contents: manifest.contents.clone(),
                ..self.offer([])
            });
        }
        if self.stored_bytes() <= MOST_READ_AT_PLAN {
            return self.verify().await;
        }
        let reads = self
            .files
            .iter()
            .map(|it| reading::header(&self.store, &it.object));
        let headers = in_parallel(reads.collect()).await?;
        let sizes = headers.iter().zip(&self.files).map(|(header, file)| {
            let bytes = file.object.bytes;
            let most = bytes.saturating_mul(MOST_MEMORY_FOR_A_BYTE);
            header.used_memory.map_or(bytes, |it| it.min(most))
        });
        let share = sizes.fold(0, u64::saturating_add) / SLOT_COUNT as u64;
        let mut offer = self.offer(&headers);
        (Slots::all().iter()).for_each(|slot| offer.contents.add_memory(slot, share));
        offer.is_counted = false;
        Ok(offer)
    }

    /// Reads every file through, as a restore would.
    pub async fn verify(&self) -> Result<Offer, Error> {
        let reads = self
            .files
            .iter()
            .map(|File { object, sha256, .. }| async move {
                let replay = |input: &mut dyn io::Read| rdb::replay(input, &mut Discard);
                let read = reading::parse(&self.store, object, sha256.clone(), replay).await?;
                if sha256.is_none() && !read.0.has_checksum {
                    let decode = |input: &mut dyn io::Read| rdb::decode(input, &mut Discard);
                    reading::parse(&self.store, object, None, decode).await?;
                }
                Ok(read)
            });
        let read = in_parallel(reads.collect()).await?;
        let (headers, contents): (Vec<Header>, Vec<Contents>) = read.into_iter().unzip();
        let mut offer = self.offer(&headers);
        contents.into_iter().for_each(|it| offer.contents.merge(it));
        // The manifest's sizes were measured on the servers.
        let measured = self.manifest.as_ref().map(|it| &it.contents);
        if let Some(measured) = measured.filter(|it| it.keys == offer.contents.keys) {
            offer.contents.memory.clone_from(&measured.memory);
        }
        Ok(offer)
    }

    /// Gives `sink` the commands that make the file's keys, and then tells it that the file has ended whole.
    pub async fn replay<S: Sink + Send + 'static>(
        &self,
        file: &File,
        mut sink: S,
        end: fn(S) -> io::Result<()>,
    ) -> Result<(), Error> {
        let replay = move |input: &mut dyn io::Read| {
            let parsed = rdb::replay(input, &mut sink)?;
            end(sink).map_err(rdb::Error::Io)?;
            Ok(parsed)
        };
        (reading::parse(&self.store, &file.object, None, replay).await).map(drop)
    }

    fn stored_bytes(&self) -> u64 {
        (self.files.iter()).fold(0, |sum, it| it.object.bytes.saturating_add(sum))
    }

    fn offer<'a>(&self, headers: impl IntoIterator<Item = &'a Header> + Copy) -> Offer {
        let saved = headers.into_iter().filter_map(|it| it.created).min();
        let modified = self.files.iter().map(|it| it.object.modified).min();
        let taken = self.manifest.as_ref().map(|it| it.created.as_second());
        Offer {
            url: self.url.clone(),
            created: taken.or(saved).or(modified).unwrap_or_default(),
            stored_bytes: self.stored_bytes(),
            formats: headers.into_iter().map(|it| it.format).collect(),
            contents: Contents::default(),
            is_counted: true,
        }
    }
}

async fn in_parallel<T>(
    reads: Vec<impl Future<Output = Result<T, Error>>>,
) -> Result<Vec<T>, Error> {
    let reads = futures::stream::iter(reads).buffered(PARALLEL_FILES);
    reads.try_collect().await
}

/// The folder's own or, in a cluster's folder, the newest. A damaged one is not passed over, since
/// older data must not be restored unasked.
fn manifest_meant<'a>(tree: &'a Tree, folder: &Url) -> Option<&'a Object> {
    let own = tree.0.get(&folder.join(manifest::NAME).path);
    let of_backups = tree.manifests().filter(|it| {
        let backup = it.url.parent();
        backup.parent() == *folder && draft::is_id(backup.name())
    });
    own.or(of_backups.last())
}

fn is_plain(url: &Url) -> bool {
    url.name().to_lowercase().ends_with(".rdb")
}

fn plain_files(tree: &Tree, folder: &Url) -> Result<Vec<Object>, Error> {
    let inside = || tree.0.values().filter(|it| it.url.parent() == *folder);
    let files = Vec::from_iter(inside().filter(|it| is_plain(&it.url)).cloned());
    let folders = tree.manifests().map(|it| match it.url.parent() {
        backup if draft::is_id(backup.name()) => backup.parent().to_string(),
        renamed => renamed.to_string(),
    });
    let (url, folders) = (folder.clone(), Vec::from_iter(BTreeSet::from_iter(folders)));
    if !files.is_empty() {
        Ok(files)
    } else if !folders.is_empty() {
        let folders = some_of(&folders, 5);
        Err(Error::AmbiguousBackup { url, folders })
    } else if inside().any(|it| it.url.name().ends_with(".rdb.zst")) {
        Err(Error::UnfinishedBackup(url))
    } else {
        Err(Error::NoBackup(url))
    }
}

/// It takes every key, so that all which a restore would decode is decoded.
struct Discard;

impl Sink for Discard {
    fn library(&mut self, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn key(&mut self, _: u32, _: &[u8], _: u16) -> io::Result<bool> {
        Ok(true)
    }

    fn command(&mut self, _: &[&[u8]]) -> io::Result<()> {
        Ok(())
    }
}
