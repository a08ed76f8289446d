//! Lists the backups under a URL, and deletes the old ones.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use rediskube_model::backup::Url;

use crate::store::Object;
use crate::{Error, Manifest, Store, manifest};

const PARALLEL_READS: usize = 16;

/// Its manifest can be read, and each of its files is there and has its size.
#[derive(Clone, Debug)]
pub struct Backup {
    pub url: Url,
    pub manifest: Manifest,
}

#[derive(Debug, Default)]
pub struct Listing {
    /// The newest first.
    pub backups: Vec<Backup>,
    /// What is wrong with each folder that has a manifest, and is not a whole backup.
    pub damaged: Vec<Error>,
}

/// The files under a URL, by their paths.
pub(crate) struct Tree(pub BTreeMap<String, Object>);

impl Tree {
    pub async fn under(store: &Store, url: &Url) -> Result<Self, Error> {
        let objects = store.list(url).await?.into_iter();
        Ok(Self(objects.map(|it| (it.url.path.clone(), it)).collect()))
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Object> {
        self.0.values().filter(|it| it.url.name() == manifest::NAME)
    }

    /// With its files, in the manifest's order.
    pub async fn backup(
        &self,
        store: &Store,
        file: &Object,
    ) -> Result<(Backup, Vec<Object>), Error> {
        if file.bytes > manifest::MAX_BYTES {
            return Err(Error::unreadable(&file.url, "is too large for a manifest"));
        }
        let text = store.read(file, 0, manifest::MAX_BYTES).await?;
        let manifest = Manifest::from_json(&text).map_err(|it| Error::unreadable(&file.url, it))?;
        let url = file.url.parent();
        let objects = manifest.files.iter().map(|named| {
            let url = url.join(&named.name);
            match self.0.get(&url.path) {
                Some(it) if it.bytes == named.bytes => Ok(it.clone()),
                Some(it) => {
                    let (present, written) = (it.bytes, named.bytes);
                    let cause = format!(
                        "is cut off or damaged: it has {present} bytes, and {written} were written"
                    );
                    Err(Error::unreadable(&url, cause))
                }
                None => Err(Error::unreadable(&url, "is missing")),
            }
        });
        let objects = objects.collect::<Result<_, _>>()?;
        Ok((Backup { url, manifest }, objects))
    }
}

pub async fn list(store: &Store, url: &Url) -> Result<Listing, Error> {
    let tree = Tree::under(store, url).await?;
    let reads = Vec::from_iter(tree.manifests().map(|it| tree.backup(store, it)));
    let mut reads = futures::stream::iter(reads).buffered(PARALLEL_READS);
    let mut listing = Listing::default();
    while let Some(read) = reads.next().await {
        match read {
            Ok((backup, _)) => listing.backups.push(backup),
            Err(error @ Error::UnreadableBackup { .. }) => listing.damaged.push(error),
            Err(error) => return Err(error),
        }
    }
    (listing.backups).sort_by_key(|it| std::cmp::Reverse(it.manifest.created));
    Ok(listing)
}

/// Deletes the backups that the cluster took before `latest`, beyond `keep` in all. Gives their URLs.
pub async fn prune(store: &Store, latest: &Backup, keep: u32) -> Result<Vec<Url>, Error> {
    let listing = list(store, &latest.url.parent()).await?;
    let mut deleted = Vec::new();
    for backup in beyond(&listing.backups, latest, keep) {
        // From here on it is not listed, however many of its files are left.
        store.delete(&backup.url.join(manifest::NAME)).await?;
        let files = (backup.manifest.files.iter()).map(|it| backup.url.join(&it.name));
        let deletions = Vec::from_iter(files.map(|url| async move { store.delete(&url).await }));
        let deletions = futures::stream::iter(deletions).buffer_unordered(PARALLEL_READS);
        deletions.try_collect::<()>().await?;
        Store::delete_empty_folder(&backup.url).await;
        deleted.push(backup.url.clone());
    }
    Ok(deleted)
}

/// Clocks may differ, so both `latest` and any that look newer stay. So does a backup that someone
/// has moved to a folder of another name.
fn beyond<'a>(newest_first: &'a [Backup], latest: &Backup, keep: u32) -> Vec<&'a Backup> {
    let origin = &latest.manifest.cluster;
    let others = newest_first.iter().filter(|it| {
        let is_its_own = origin.uid.is_some() && it.manifest.cluster == *origin;
        let is_in_place =
            it.url.parent() == latest.url.parent() && crate::draft::is_id(it.url.name());
        is_its_own && is_in_place && it.url != latest.url
    });
    let surplus = others.skip((keep as usize).saturating_sub(1));
    surplus
        .filter(|it| it.manifest.created < latest.manifest.created)
        .collect()
}
