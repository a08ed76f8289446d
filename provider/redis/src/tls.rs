//! TLS towards the servers, from the same Secret that they use.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustls::client::WantsClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme,
    WantsVerifier,
};

#[derive(Clone, Debug)]
pub struct Trust {
    pub(super) config: Arc<ClientConfig>,
    changed: Option<SystemTime>,
    leaf: CertificateDer<'static>,
}

/// How long the servers may take to follow a changed Secret. Kubelets see it a minute or two late,
/// and the scripts wait five more for a member that is silent.
const TAKE_UP: Duration = Duration::from_mins(7);

type Chain = Vec<CertificateDer<'static>>;

/// Each error completes a sentence about the Secret.
impl Trust {
    /// The certificate must cover `host`, which the error words as `shown`.
    pub fn from_secret(
        data: &BTreeMap<String, String>,
        (host, shown): (&str, &str),
    ) -> Result<Self, String> {
        let entry = |key: &str| {
            data.get(key)
                .map(|text| text.trim_start_matches('\u{feff}'))
                .ok_or_else(|| format!("has no {key}"))
        };
        let chain = certificates(entry("tls.crt")?, "tls.crt")?;
        let roots = roots(certificates(entry("ca.crt")?, "ca.crt")?);
        ParsedCertificate::try_from(&chain[0])
            .map_err(|error| format!("has a certificate that cannot be read: {error}"))?;
        if !covers(&chain[0], host) {
            return Err(format!("has a certificate that does not cover {shown}"));
        }
        Self::showing(chain, entry("tls.key")?, |builder| {
            builder.with_root_certificates(roots)
        })
    }

    /// Notes when the Secret was last changed, if ever.
    #[must_use]
    pub fn changed_at(self, time: Option<SystemTime>) -> Self {
        Self {
            changed: time,
            ..self
        }
    }

    /// Whether a client that dials this name accepts the certificate.
    pub fn covers(&self, host: &str) -> bool {
        covers(&self.leaf, host)
    }

    /// Whether the servers may still be taking up the Secret's certificates.
    pub fn is_new(&self, now: SystemTime) -> bool {
        let apart = |time| {
            now.duration_since(time)
                .unwrap_or_else(|ahead| ahead.duration())
        };
        self.changed.is_some_and(|time| apart(time) < TAKE_UP)
    }

    /// Whether a server that cannot be reached for this cause may just have other certificates.
    /// One that refuses ours does so only after the handshake.
    pub fn may_be_the_cause(cause: &str) -> bool {
        let signs = ["invalid peer certificate", "alert", "the connection broke"];
        signs.iter().any(|sign| cause.contains(sign))
    }

    /// For original servers, whose names we cannot know. Their chain is verified, as they verify
    /// each other's, and the port-forward has already chosen the pod.
    pub fn for_any_name(certificate: &str, key: &str, authority: &str) -> Result<Self, String> {
        let trusted = certificates(authority, "ca.crt")?;
        let verifier = AnyName {
            roots: roots(trusted.clone()),
            trusted,
            algorithms: aws_lc_rs::default_provider().signature_verification_algorithms,
        };
        Self::showing(certificates(certificate, "tls.crt")?, key, |builder| {
            builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(verifier))
        })
    }

    fn showing(
        chain: Chain,
        key: &str,
        verify: impl FnOnce(
            ConfigBuilder<ClientConfig, WantsVerifier>,
        ) -> ConfigBuilder<ClientConfig, WantsClientCert>,
    ) -> Result<Self, String> {
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|_| "has no private key in tls.key")?;
        let leaf = chain[0].clone();
        let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| verify(builder).with_client_auth_cert(chain, key))
            .map_err(|error| format!("has a key that does not go with its certificate: {error}"))?;
        Ok(Self {
            config: Arc::new(config),
            changed: None,
            leaf,
        })
    }
}

fn covers(leaf: &CertificateDer, host: &str) -> bool {
    let parsed = (ParsedCertificate::try_from(leaf).ok()).zip(ServerName::try_from(host).ok());
    parsed.is_some_and(|(leaf, name)| rustls::client::verify_server_name(&leaf, &name).is_ok())
}

/// Never empty.
fn certificates(text: &str, key: &str) -> Result<Chain, String> {
    let parsed = CertificateDer::pem_slice_iter(text.as_bytes())
        .collect::<Result<Chain, _>>()
        .ok();
    parsed
        .filter(|all| !all.is_empty())
        .ok_or_else(|| format!("has no certificate in {key}"))
}

fn roots(certificates: Chain) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    roots
}

#[derive(Debug)]
struct AnyName {
    roots: RootCertStore,
    /// A self-signed server shows one of these itself.
    trusted: Chain,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        _name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.trusted.iter().any(|trusted| trusted == leaf) {
            let leaf = ParsedCertificate::try_from(leaf)?;
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &leaf,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, leaf, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, leaf, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
