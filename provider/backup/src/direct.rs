//! An HTTP client that follows no redirect. The storage library's own follows any, to any host.

use std::time::Duration;

use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector};
use reqwest::{Certificate, Client, redirect};

use crate::login::Login;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Direct(Client);

impl Direct {
    /// `authority` is in PEM, and is trusted beside the system's.
    pub fn new(login: &Login, authority: &[u8], timeout: Duration) -> object_store::Result<Self> {
        let build = || {
            let roots = Certificate::from_pem_bundle(authority)?;
            let builder = Client::builder()
                .redirect(redirect::Policy::none())
                .https_only(!login.allows_http)
                .http1_only()
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(timeout);
            match login.needs_no_tls() {
                true => builder.tls_certs_only(roots).build(),
                false => builder.tls_certs_merge(roots).build(),
            }
        };
        (build().map(Self)).map_err(|error| object_store::Error::Generic {
            store: "HTTP client",
            source: Box::new(error),
        })
    }
}

impl HttpConnector for Direct {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}
