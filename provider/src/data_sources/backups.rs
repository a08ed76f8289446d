//! `data "rediskube_backups"`.

use rediskube_model::backup::Url;
use rediskube_model::cluster::default_namespace;
use rediskube_model::names::{check_dns_label, check_dns_name};
use rediskube_model::problem::{Problem, Problems};
use rediskube_model::words::rfc3339;
use rediskube_service::storage::{self, Backup, Listing, Place};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::typed::{Context, Diagnostic, OrFail, Result, Source};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Backups {
    /// The folder to look under, at any depth, such as `s3://bucket/redis/default/sessions`.
    url: String,
    /// A Secret with the storage's keys, endpoint and region. What it leaves out comes from the environment.
    secret_name: Option<String>,
    /// That Secret's namespace.
    #[serde(default = "default_namespace")]
    namespace: String,
}

/// The complete backups under a URL.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Found {
    /// The backups, newest first.
    pub backups: Vec<Listed>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    /// What to give to `restore`.
    pub url: String,
    /// The cluster that it was taken of, as `NAMESPACE/NAME`.
    pub cluster: String,
    /// When it was taken, in RFC 3339.
    pub created: String,
    /// How many keys it holds.
    pub keys: u64,
    /// The size of its files.
    pub bytes: u64,
    /// How many shards the cluster had.
    pub shards: u64,
    /// The server that wrote it, such as `Redis 8.8.0`.
    pub server: String,
}

impl Found {
    pub fn of(listing: &Listing) -> Self {
        Self {
            backups: listing.backups.iter().map(Listed::of).collect(),
        }
    }
}

impl Listed {
    pub fn of(Backup { url, manifest }: &Backup) -> Self {
        let newest = manifest.files.iter().max_by_key(|it| it.rdb_version);
        Self {
            url: url.to_string(),
            cluster: format!("{}/{}", manifest.cluster.namespace, manifest.cluster.name),
            created: rfc3339(manifest.created.as_second()),
            keys: manifest.keys(),
            bytes: manifest.bytes(),
            shards: manifest.files.len() as u64,
            server: newest.map(|it| it.server.clone()).unwrap_or_default(),
        }
    }
}

impl Source for Backups {
    const NAME: &str = "rediskube_backups";
    type Args = Self;
    type Outputs = Found;

    fn validate(args: &Self) -> Vec<Problem> {
        let mut problems = Problems::default();
        problems.check(&["url"], args.url.parse::<Url>().map(drop));
        problems.check(&["namespace"], check_dns_label(&args.namespace, 63));
        if let Some(name) = &args.secret_name {
            problems.check(&["secret_name"], check_dns_name(name));
        }
        problems.into_vec()
    }

    async fn read(cx: &Context, args: Self) -> Result<Found> {
        let place = match args.secret_name.as_deref() {
            Some(name) => Place::new(&args.url, cx.connection()?, &args.namespace, Some(name)),
            None => Place {
                url: &args.url,
                secret: None,
                confinement: None,
            },
        };
        let listing = Box::pin(storage::list(place)).await;
        let listing = listing.or_fail("Cannot list the backups")?;
        for damage in &listing.damaged {
            cx.warn(Diagnostic::warning(
                "A backup is not listed",
                format!("{damage}."),
            ));
        }
        Ok(Found::of(&listing))
    }
}
