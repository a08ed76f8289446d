//! `backups` and `verify`, which need Kubernetes only for a Secret.

use std::process::ExitCode;
use std::time::SystemTime;

use rediskube_model::sizes::mebibytes;
use rediskube_service::cluster::{CallError, ClusterId};
use rediskube_service::storage::{self, Place};

use super::operation::tell;
use super::table::table;
use super::{Kubernetes, Output, print};
use crate::data_sources::backups::{Found, Listed};

#[derive(clap::Args)]
pub struct ListArgs {
    #[command(flatten)]
    common: Args,
    #[arg(long, short, value_enum, default_value_t = Output::Text)]
    output: Output,
}

#[derive(clap::Args)]
pub struct Args {
    /// Such as s3://bucket/redis/default/sessions. The schemes are s3, gs, az and file.
    url: String,
    /// A Secret with the storage's login, in place of the environment's variables.
    #[arg(long, value_name = "NAMESPACE/NAME")]
    secret: Option<ClusterId>,
    #[command(flatten)]
    kubernetes: Kubernetes,
}

impl Args {
    async fn run(self, work: impl AsyncFnOnce(Place<'_>) -> Result<String, CallError>) -> ExitCode {
        let connection = self.kubernetes.connect(None);
        let namespace = self.secret.as_ref().map_or("", |it| &it.namespace);
        let name = self.secret.as_ref().map(|it| it.name.as_str());
        match work(Place::new(&self.url, &connection, namespace, name)).await {
            Ok(text) => {
                print(&text);
                ExitCode::SUCCESS
            }
            Err(error) => {
                tell(&format!("error: {error}"));
                ExitCode::FAILURE
            }
        }
    }
}

pub async fn list(ListArgs { common, output }: ListArgs) -> ExitCode {
    let listed = common.run(async |place| {
        let listing = storage::list(place).await?;
        for damage in &listing.damaged {
            tell(&format!("warning: a backup is not listed: {damage}"));
        }
        Ok(output.show(&Found::of(&listing), as_text))
    });
    listed.await
}

fn as_text(Found { backups }: &Found) -> String {
    if backups.is_empty() {
        return "There is no backup.\n".into();
    }
    let row = |it: &Listed| {
        let (keys, size) = (it.keys.to_string(), mebibytes(it.bytes));
        [
            it.created.clone(),
            keys,
            size,
            it.server.clone(),
            it.url.clone(),
        ]
    };
    let heading = ["CREATED", "KEYS", "SIZE", "SERVER", "URL"].map(Into::into);
    table(&Vec::from_iter(
        [heading].into_iter().chain(backups.iter().map(row)),
    ))
}

pub async fn verify(args: Args) -> ExitCode {
    let verified = args.run(async |place| {
        let offer = storage::verify(place).await?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let readers = offer.formats.last().map_or("", |it| it.readers());
        let described = offer.describe(now.as_secs() as i64);
        Ok(format!(
            "{described}.\nEvery file is whole, and can be restored into {readers}.\n"
        ))
    });
    verified.await
}
