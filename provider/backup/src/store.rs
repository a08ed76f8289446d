//! One bucket, or the file system, addressed by URLs.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    Certificate, ClientOptions, GetOptions, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, RetryConfig,
};
use rediskube_model::backup::{Scheme, Url};

use crate::direct::Direct;
use crate::login::{AUTHORITY_KEY, Login, Secret};
use crate::{Error, confined};

/// For one part, on a slow link that other parts share.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(180);
/// Some seconds in all, where the storage refuses connections.
const RETRIES: usize = 6;
const MAX_LISTED: usize = 1_000_000;
const MAX_CAUSE_CHARACTERS: usize = 700;

#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    login: Arc<Login>,
}

/// A file as it was when it was listed.
#[derive(Clone, Debug)]
pub struct Object {
    pub url: Url,
    pub bytes: u64,
    /// In seconds since 1970.
    pub modified: i64,
    pub tag: Option<String>,
}

#[derive(Clone, Copy)]
enum Redirects {
    Followed,
    Refused,
}

impl Store {
    /// It makes no request.
    pub fn open(url: &Url, secret: Option<&Secret>) -> Result<Self, Error> {
        let variables = std::env::vars_os();
        let variables =
            variables.filter_map(|it| it.0.into_string().ok().zip(it.1.into_string().ok()));
        let login = Login::of(url.scheme, secret, &variables.collect())?;
        Self::with(url, login, secret, Redirects::Followed)
    }

    /// For a URL and a Secret from someone who may use nothing of this process. Beside the clouds'
    /// own hosts, it reaches only `endpoints`. It makes no request.
    pub fn open_confined(
        url: &Url,
        secret: Option<&Secret>,
        endpoints: &[String],
    ) -> Result<Self, Error> {
        let login = confined::login(url, secret, endpoints)?;
        Self::with(url, login, secret, Redirects::Refused)
    }

    fn with(
        url: &Url,
        login: Login,
        secret: Option<&Secret>,
        redirects: Redirects,
    ) -> Result<Self, Error> {
        let objects =
            build(url, &login, secret, redirects).map_err(|error| Error::InvalidStorageLogin {
                place: format!("the login for {url}"),
                cause: format!("is not usable: {}", login.redact(&error.to_string())),
            })?;
        let login = Arc::new(login);
        Ok(Self { objects, login })
    }

    /// Every file under a folder, at any depth.
    pub(crate) async fn list(&self, folder: &Url) -> Result<Vec<Object>, Error> {
        let listed = self.objects.list(Some(&path(folder)?)).take(MAX_LISTED + 1);
        let listed = listed.map_ok(|it| object(folder, it)).try_collect();
        let mut objects: Vec<Object> = (listed.await).map_err(self.failed("list", folder))?;
        if objects.len() > MAX_LISTED {
            let (url, most) = (folder.clone(), MAX_LISTED);
            return Err(Error::TooManyFiles { url, most });
        }
        objects.sort_by(|a, b| a.url.path.cmp(&b.url.path));
        Ok(objects)
    }

    /// `None` also for a folder.
    pub(crate) async fn find(&self, url: &Url) -> Result<Option<Object>, Error> {
        if url.path.is_empty() {
            return Ok(None);
        }
        match self.objects.head(&path(url)?).await {
            Ok(meta) => Ok(Some(object(url, meta))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed("read", url)(error)),
        }
    }

    /// Fails if the file is no longer the one that was listed.
    pub(crate) async fn read(&self, file: &Object, start: u64, most: u64) -> Result<Bytes, Error> {
        let range = start..file.bytes.min(start.saturating_add(most));
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let (path, options) = (path(&file.url)?, GetOptions::new());
        let options = options
            .with_range(Some(range))
            .with_if_match(file.tag.clone());
        match async { self.objects.get_opts(&path, options).await?.bytes().await }.await {
            Err(object_store::Error::Precondition { .. }) => {
                Err(Error::unreadable(&file.url, "changed while it was read"))
            }
            read => read.map_err(self.failed("read", &file.url)),
        }
    }

    pub(crate) async fn write(&self, url: &Url, bytes: Vec<u8>) -> Result<(), Error> {
        let written = self.objects.put(&path(url)?, bytes.into()).await;
        written.map(drop).map_err(self.failed("write", url))
    }

    pub(crate) async fn begin_upload(&self, url: &Url) -> Result<Box<dyn MultipartUpload>, Error> {
        (self.objects.put_multipart(&path(url)?).await).map_err(self.failed("write", url))
    }

    pub(crate) async fn delete(&self, url: &Url) -> Result<(), Error> {
        match self.objects.delete(&path(url)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failed("delete", url)(error)),
        }
    }

    /// Only a file system has folders of their own. One that holds anything stays.
    pub(crate) async fn delete_empty_folder(folder: &Url) {
        let local = path(folder).ok().filter(|_| folder.scheme == Scheme::File);
        if let Some(Ok(local)) = local.map(|it| LocalFileSystem::new().path_to_filesystem(&it)) {
            let _ = tokio::fs::remove_dir(local).await;
        }
    }

    pub(crate) fn failed<'a>(
        &'a self,
        verb: &'static str,
        url: &'a Url,
    ) -> impl Fn(object_store::Error) -> Error + 'a {
        move |error| {
            let first: &dyn std::error::Error = &error;
            let root = std::iter::successors(Some(first), |it| it.source()).last();
            let (mut cause, root) = (error.to_string(), root.unwrap_or(first).to_string());
            if !cause.contains(&root) {
                cause = format!("{cause}: {root}");
            }
            let cause = self.login.redact(&cause).replace('\n', " ");
            Error::StorageFailed {
                verb,
                url: url.clone(),
                cause: cause.chars().take(MAX_CAUSE_CHARACTERS).collect(),
                may_pass: url.scheme != Scheme::File
                    && matches!(error, object_store::Error::Generic { .. }),
            }
        }
    }
}

fn build(
    url: &Url,
    login: &Login,
    secret: Option<&Secret>,
    redirects: Redirects,
) -> object_store::Result<Arc<dyn ObjectStore>> {
    let authority = secret.and_then(|it| it.entries.get(AUTHORITY_KEY));
    let authority = authority
        .map_or("", |it| it.trim_start_matches('\u{feff}'))
        .as_bytes();
    let client = ClientOptions::new()
        .with_timeout(REQUEST_TIMEOUT)
        // A slim container has none, and the client would then refuse to start.
        .with_no_system_certificates(login.needs_no_tls())
        .with_allow_http(login.allows_http);
    let roots = Certificate::from_pem_bundle(authority)?.into_iter();
    let client = roots.fold(client, ClientOptions::with_root_certificate);
    let retry = RetryConfig {
        max_retries: RETRIES,
        ..RetryConfig::default()
    };
    // The three builders have the same methods, and no trait in common.
    macro_rules! configured {
        ($builder:ty) => {{
            let builder = <$builder>::new()
                .with_client_options(client)
                .with_retry(retry);
            let builder = match redirects {
                Redirects::Followed => builder,
                Redirects::Refused => {
                    builder.with_http_connector(Direct::new(login, authority, REQUEST_TIMEOUT)?)
                }
            };
            (login.options.iter())
                .filter_map(|(name, value)| Some((name.parse().ok()?, value)))
                .fold(builder, |builder, (key, value)| {
                    builder.with_config(key, value)
                })
        }};
    }
    let bucket = &url.bucket;
    Ok(match url.scheme {
        Scheme::S3 => Arc::new(
            configured!(AmazonS3Builder)
                .with_bucket_name(bucket)
                .build()?,
        ),
        Scheme::Google => Arc::new(
            configured!(GoogleCloudStorageBuilder)
                .with_bucket_name(bucket)
                .build()?,
        ),
        Scheme::Azure => Arc::new(
            configured!(MicrosoftAzureBuilder)
                .with_container_name(bucket)
                .build()?,
        ),
        Scheme::File => Arc::new(LocalFileSystem::new().with_fsync(true)),
    })
}

fn path(url: &Url) -> Result<Path, Error> {
    Path::parse(&url.path).map_err(|error| Error::InvalidUrl(format!("has a bad path: {error}")))
}

fn object(beside: &Url, meta: ObjectMeta) -> Object {
    Object {
        url: beside.with_path(meta.location.as_ref()),
        bytes: meta.size,
        modified: meta.last_modified.timestamp(),
        tag: meta.e_tag,
    }
}
