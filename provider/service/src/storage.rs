//! Opens the storage of backups, and reads what is there. No cluster is involved.

use rediskube_backup::{self as backup, Archive, Secret, Store};
use rediskube_kubernetes::api::Api;
use rediskube_kubernetes::cluster::secrets;
use rediskube_kubernetes::connection::Connection;
use rediskube_model::backup::{Offer, Scheme, Url};

use crate::cluster::CallError;
use crate::{Confinement, Scope};
pub use rediskube_backup::confined::parse_endpoint;
pub use rediskube_backup::{Backup, Listing};

/// The Secret that holds a storage's login.
#[derive(Clone, Copy)]
pub struct SecretRef<'a> {
    pub connection: &'a Connection,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// With no Secret and no confinement, the login comes from the environment.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub url: &'a str,
    pub secret: Option<SecretRef<'a>>,
    pub confinement: Option<&'a Confinement>,
}

impl<'a> Place<'a> {
    /// For a URL that the process's own user has given.
    pub fn new(
        url: &'a str,
        connection: &'a Connection,
        namespace: &'a str,
        secret: Option<&'a str>,
    ) -> Self {
        let secret = secret.map(|name| SecretRef {
            connection,
            namespace,
            name,
        });
        Self {
            url,
            secret,
            confinement: None,
        }
    }

    /// For a URL of a cluster's.
    pub(crate) fn within(
        scope: Scope<'a>,
        url: &'a str,
        namespace: &'a str,
        secret: Option<&'a str>,
    ) -> Self {
        Self {
            confinement: scope.confinement,
            ..Self::new(url, scope.connection, namespace, secret)
        }
    }

    pub(crate) async fn open(self) -> Result<(Store, Url), CallError> {
        let url: Url = self.url.parse().map_err(backup::Error::InvalidUrl)?;
        let secret = match self.secret.filter(|_| url.scheme != Scheme::File) {
            Some(secret) => Some(secret.read().await?),
            None => None,
        };
        let store = match self.confinement {
            Some(it) => Store::open_confined(&url, secret.as_ref(), &it.storage_endpoints),
            None => Store::open(&url, secret.as_ref()),
        };
        Ok((store?, url))
    }

    pub(crate) async fn archive(self) -> Result<Archive, CallError> {
        let (store, url) = self.open().await?;
        Ok(Archive::open(&store, &url).await?)
    }
}

impl SecretRef<'_> {
    async fn read(self) -> Result<Secret, CallError> {
        let api = Api::new(self.connection, self.namespace);
        let name = format!("{}/{}", self.namespace, self.name);
        match secrets::read_dated(&api, self.name).await? {
            Some((entries, _)) => Ok(Secret { name, entries }),
            None => Err(CallError::StorageSecretIsMissing(name)),
        }
    }
}

/// The backups under the URL, at any depth.
pub async fn list(place: Place<'_>) -> Result<Listing, CallError> {
    let (store, url) = place.open().await?;
    Ok(backup::list(&store, &url).await?)
}

/// Reads through what a restore from the URL would load.
pub async fn verify(place: Place<'_>) -> Result<Offer, CallError> {
    Ok(place.archive().await?.verify().await?)
}
