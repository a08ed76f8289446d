//! A real MinIO server, as the object storage for backups.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;
use std::sync::Mutex;

use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::backend::needs_testbed;
use crate::process::{Running, spawn};
use crate::{Testbed, eventually, tools};

const BUCKET: &str = "backups";
const REGION: &str = "us-east-1";
const ACCESS_KEY: &str = "rediskube";

/// It has the bucket `backups`. Keys are relative to that, so those under [`Self::url`] begin with `redis/`.
pub struct Minio {
    // Before the folder, so that it ends first.
    process: Mutex<Option<Running>>,
    folder: TempDir,
    address: SocketAddr,
    secret_key: String,
}

impl Testbed {
    /// A server that both the test and the pods reach.
    #[track_caller]
    pub fn minio(&self) -> Minio {
        needs_testbed("serve object storage to pods");
        Minio::start_at(rediskube_testbed::own_address().expect("the testbed's address"))
    }
}

impl Minio {
    /// On loopback. It needs no testbed.
    #[track_caller]
    pub fn start() -> Self {
        Self::start_at(Ipv4Addr::LOCALHOST.into())
    }

    #[track_caller]
    fn start_at(host: IpAddr) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        // MinIO takes each folder of its drive for a bucket.
        fs::create_dir_all(folder.path().join("data").join(BUCKET)).expect("a writable folder");
        let free = TcpListener::bind((host, 0)).and_then(|it| it.local_addr());
        let minio = Self {
            process: Mutex::default(),
            folder,
            address: free.expect("a free port"),
            secret_key: format!("{:032x}", rand::random::<u128>()),
        };
        minio.start_again();
        minio
    }

    /// Kills the server, and keeps its data.
    pub fn stop(&self) {
        *self.process.lock().expect("a lock") = None;
    }

    /// With the same data and port. Returns once the bucket can be listed.
    #[track_caller]
    pub fn start_again(&self) {
        self.stop();
        let mut process = spawn(
            Command::new(tools::MINIO.program("minio"))
                .args(["server", "--quiet", "--address", &self.address.to_string()])
                .arg(self.folder.path().join("data"))
                .env_clear()
                .env("HOME", self.folder.path())
                .envs([
                    ("MINIO_ROOT_USER", ACCESS_KEY),
                    ("MINIO_ROOT_PASSWORD", self.secret_key.as_str()),
                    ("MINIO_SITE_REGION", REGION),
                    ("MINIO_UPDATE", "off"),
                    ("MINIO_BROWSER", "off"),
                    ("MINIO_CALLHOME_ENABLE", "off"),
                    // It may then use a folder of the root disk, and reserves less memory.
                    ("MINIO_CI_CD", "on"),
                ]),
        );
        eventually("MinIO to answer", || {
            assert!(process.is_running(), "MinIO ended:\n{}", process.output());
            self.list()
        });
        *self.process.lock().expect("a lock") = Some(process);
    }

    pub fn url(&self) -> String {
        format!("s3://{BUCKET}/redis")
    }

    /// The variables that lead a client to this server.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", self.secret_key.clone()),
            ("AWS_ENDPOINT_URL", self.endpoint()),
            ("AWS_REGION", REGION.into()),
        ]
    }

    /// Writes [`Self::env`] to a Secret in the namespace `default`.
    #[track_caller]
    pub fn write_secret(&self, bed: &Testbed, name: &str) {
        let entries = self.env().into_iter();
        let data: Map<String, Value> = entries.map(|(key, it)| (key.into(), it.into())).collect();
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": "default"},
            "stringData": data,
        });
        bed.apply(&secret.to_string());
    }

    /// Every key in the bucket, sorted.
    #[track_caller]
    pub fn objects(&self) -> Vec<String> {
        self.list().expect("a list of the bucket")
    }

    #[track_caller]
    pub fn get(&self, key: &str) -> Vec<u8> {
        let read = self.ask(async |bucket| bucket.get(&Path::parse(key)?).await?.bytes().await);
        read.expect("the object").into()
    }

    #[track_caller]
    pub fn put(&self, key: &str, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref().to_vec();
        let written = self.ask(async |bucket| bucket.put(&Path::parse(key)?, bytes.into()).await);
        written.expect("a writable bucket");
    }

    #[track_caller]
    pub fn delete(&self, key: &str) {
        let deleted = self.ask(async |bucket| bucket.delete(&Path::parse(key)?).await);
        deleted.expect("a writable bucket");
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    fn list(&self) -> object_store::Result<Vec<String>> {
        let objects: Vec<_> = self.ask(async |bucket| bucket.list(None).try_collect().await)?;
        let mut keys: Vec<_> = objects.iter().map(|it| it.location.to_string()).collect();
        keys.sort();
        Ok(keys)
    }

    /// On a thread of its own, so that async tests can call it too.
    fn ask<T: Send>(
        &self,
        request: impl AsyncFnOnce(AmazonS3) -> object_store::Result<T> + Send,
    ) -> object_store::Result<T> {
        let work = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            (runtime.expect("an async runtime")).block_on(request(self.client()?))
        };
        std::thread::scope(|scope| scope.spawn(work).join()).expect("a request that ends")
    }

    fn client(&self) -> object_store::Result<AmazonS3> {
        AmazonS3Builder::new()
            .with_client_options(ClientOptions::new().with_no_system_certificates(true))
            .with_endpoint(self.endpoint())
            .with_allow_http(true)
            .with_access_key_id(ACCESS_KEY)
            .with_secret_access_key(&self.secret_key)
            .with_region(REGION)
            .with_bucket_name(BUCKET)
            // Only naming a proxy, which is then never used, turns off those of the environment.
            .with_proxy_url(self.endpoint())
            .with_proxy_excludes(self.address.ip().to_string())
            .with_retry(RetryConfig {
                max_retries: 0,
                ..RetryConfig::default()
            })
            .build()
    }
}
