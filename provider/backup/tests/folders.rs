//! Writing, listing, choosing and deleting backups, in a folder of this machine.

use std::io;

use bytes::Bytes;
use jiff::Timestamp;
use rediskube_backup::{Archive, Backup, Draft, Error, Manifest, Origin, ShardFile, Store, Stored};
use rediskube_backup::{list, prune};
use rediskube_model::backup::{Contents, Url};
use rediskube_model::cluster::Mode;
use rediskube_model::slots::Slots;

/// One string of noise, which fills several parts and several ranges.
fn rdb(bytes: usize) -> Vec<u8> {
    let mut value = vec![0; bytes];
    rand::fill(&mut value[..]);
    let length = (bytes as u32).to_be_bytes();
    [
        &b"REDIS0009\x00\x01k\x80"[..],
        &length,
        &value,
        b"\xff",
        &[0; 8],
    ]
    .concat()
}

struct Folder {
    store: Store,
    url: Url,
    local: tempfile::TempDir,
}

impl Folder {
    fn new() -> Self {
        let local = tempfile::Builder::new()
            .prefix("100% é#")
            .tempdir()
            .unwrap();
        let url: Url = format!("file://{}", local.path().display())
            .parse()
            .unwrap();
        let store = Store::open(&url, None).unwrap();
        Self { store, url, local }
    }

    async fn draft(&self, chunks: Vec<io::Result<Bytes>>) -> (Draft, Result<Stored, Error>) {
        let draft = Draft::begin(&self.store, &self.url, 1).await.unwrap();
        let stored = draft.store(0, futures::stream::iter(chunks), 0).await;
        (draft, stored)
    }

    async fn back_up(&self, rdb: Vec<u8>, uid: Option<&str>, second: i64) -> Backup {
        let (draft, stored) = self.draft(vec![Ok(rdb.into())]).await;
        let stored = stored.unwrap();
        let manifest = Manifest {
            cluster: Origin {
                namespace: "default".into(),
                name: "a".into(),
                uid: uid.map(Into::into),
                mode: Mode::Standalone,
            },
            created: Timestamp::from_second(second).unwrap(),
            release: String::new(),
            pause_ms: 0,
            is_restorable: stored.contents.is_ok(),
            files: vec![ShardFile {
                name: stored.name,
                bytes: stored.bytes,
                sha256: stored.sha256,
                keys: 1,
                slots: Slots::all(),
                rdb_version: stored.format,
                server: String::new(),
                modules: Default::default(),
            }],
            contents: Contents::default(),
        };
        draft.finish(manifest).await.unwrap()
    }

    async fn times(&self) -> Vec<i64> {
        let backups = list(&self.store, &self.url).await.unwrap().backups;
        backups
            .iter()
            .map(|it| it.manifest.created.as_second())
            .collect()
    }

    async fn refusal(&self, url: &Url) -> String {
        let verified = async { Archive::open(&self.store, url).await?.verify().await };
        verified.await.unwrap_err().to_string()
    }
}

fn path(url: &Url) -> String {
    format!("/{}", url.path)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_file_reads_back_and_another_of_its_size_is_found_out() {
    let (folder, file) = (Folder::new(), rdb(11 << 20));
    let backup = folder.back_up(file.clone(), None, 1).await;
    let stored = backup.url.join("shard-0.rdb.zst");
    let bytes = std::fs::read(path(&stored)).unwrap();
    assert!(zstd::decode_all(&bytes[..]).unwrap() == file);
    for url in [
        &folder.url,
        &backup.url,
        &backup.url.join("manifest.json"),
        &stored,
    ] {
        let archive = Archive::open(&folder.store, url).await.unwrap();
        assert_eq!(archive.verify().await.unwrap().contents.key_count(), 1);
    }
    let other = folder.back_up(rdb(11 << 20), None, 2).await;
    std::fs::write(path(&other.url.join("shard-0.rdb.zst")), bytes).unwrap();
    assert!(
        folder
            .refusal(&folder.url)
            .await
            .contains("its checksum is not the one")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn half_a_backup_is_not_listed_restored_or_left_behind() {
    let (folder, file) = (Folder::new(), Bytes::from(rdb(6 << 20)));
    let broken = vec![Ok(file.slice(..5 << 20)), Err(io::Error::other("gone"))];
    for chunks in [broken, vec![Ok(file.slice(..100))]] {
        let (draft, stored) = folder.draft(chunks).await;
        assert!(matches!(stored, Err(Error::SnapshotFailed { .. })));
        draft.discard().await;
        assert_eq!(folder.local.path().read_dir().unwrap().count(), 0);
    }
    let backup = folder.back_up(rdb(10), None, 1).await;
    std::fs::remove_file(path(&backup.url.join("manifest.json"))).unwrap();
    assert!(folder.times().await.is_empty());
    assert!(
        folder
            .refusal(&backup.url)
            .await
            .contains("was never finished")
    );
    assert!(
        folder
            .refusal(&folder.url)
            .await
            .contains("there is no backup")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_is_newer_than_the_reader_is_still_backed_up() {
    let (folder, file) = (
        Folder::new(),
        b"REDIS0042\x63\x01k and what follows".to_vec(),
    );
    let backup = folder.back_up(file.clone(), None, 1).await;
    let bytes = std::fs::read(path(&backup.url.join("shard-0.rdb.zst"))).unwrap();
    assert_eq!(zstd::decode_all(&bytes[..]).unwrap(), file);
    assert_eq!(backup.manifest.files[0].rdb_version.0, 42);
    let archive = Archive::open(&folder.store, &backup.url).await.unwrap();
    let refusal = archive.preview().await.unwrap_err().to_string();
    assert!(refusal.contains("a record of type 99"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn keep_spares_the_latest_and_all_that_is_not_this_clusters() {
    let folder = Folder::new();
    let take = async |uid, second| folder.back_up(rdb(10), uid, second).await;
    take(Some("earlier"), 1).await;
    take(None, 2).await;
    let renamed = take(Some("ours"), 3).await;
    std::fs::rename(
        path(&renamed.url),
        folder.local.path().join("before-the-upgrade"),
    )
    .unwrap();
    take(Some("ours"), 4).await;
    take(Some("ours"), 5).await;
    let latest = take(Some("ours"), 6).await;
    assert_eq!(prune(&folder.store, &latest, 2).await.unwrap().len(), 1);
    assert_eq!(folder.times().await, [6, 5, 3, 2, 1]);

    let by_a_slow_clock = take(Some("ours"), 0).await;
    prune(&folder.store, &by_a_slow_clock, 1).await.unwrap();
    assert_eq!(folder.times().await, [6, 5, 3, 2, 1, 0]);
    let with_no_record = take(None, 7).await;
    assert!(
        prune(&folder.store, &with_no_record, 1)
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_file_with_no_checksum_is_decoded_to_find_damage() {
    let folder = Folder::new();
    let url = folder.url.join("old.rdb");
    // One "a", and then 9 bytes from so far back.
    let with_distance = |back: u8| {
        let value = [0xc3, 5, 10, 0, b'a', 0xe0, 0, back - 1];
        let file = [&b"REDIS0009\x00\x01k"[..], &value, b"\xff", &[0; 8]].concat();
        std::fs::write(path(&url), file).unwrap();
    };
    with_distance(1);
    let archive = Archive::open(&folder.store, &url).await.unwrap();
    assert_eq!(archive.verify().await.unwrap().contents.key_count(), 1);
    with_distance(9);
    assert!(folder.refusal(&url).await.contains("old.rdb is damaged"));
}
