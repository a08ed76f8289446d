//! TLS towards the servers, from the same Secret that they use.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, RootCertStore};

#[derive(Clone, Debug)]
pub struct Trust(pub(super) Arc<ClientConfig>);

impl Trust {
    /// The error completes a sentence about the Secret. The certificate must cover `host`,
    /// which the error words as `shown`.
    pub fn from_secret(
        data: &BTreeMap<String, String>,
        (host, shown): (&str, &str),
    ) -> Result<Self, String> {
        let entry = |key: &str| {
            data.get(key)
                .map(|text| text.trim_start_matches('\u{feff}').as_bytes())
                .ok_or_else(|| format!("has no {key}"))
        };
        let certificates = |key: &str| {
            let parsed = CertificateDer::pem_slice_iter(entry(key)?)
                .collect::<Result<Vec<_>, _>>()
                .ok();
            parsed
                .filter(|all| !all.is_empty())
                .ok_or_else(|| format!("has no certificate in {key}"))
        };
        let chain = certificates("tls.crt")?;
        let key = PrivateKeyDer::from_pem_slice(entry("tls.key")?)
            .map_err(|_| "has no private key in tls.key")?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates("ca.crt")?);
        let leaf = ParsedCertificate::try_from(&chain[0])
            .map_err(|error| format!("has a certificate that cannot be read: {error}"))?;
        if !ServerName::try_from(host)
            .is_ok_and(|name| rustls::client::verify_server_name(&leaf, &name).is_ok())
        {
            return Err(format!("has a certificate that does not cover {shown}"));
        }
        let config = ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ))
        .with_safe_default_protocol_versions()
        .and_then(|builder| {
            builder
                .with_root_certificates(roots)
                .with_client_auth_cert(chain, key)
        })
        .map_err(|error| format!("has a key that does not go with its certificate: {error}"))?;
        Ok(Self(Arc::new(config)))
    }
}
