//! Certificates, keys and a token, made afresh for each testbed.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};
use serde_json::json;

use crate::control_plane::{API_SERVER, PORT};
use crate::network::API_SERVICE;
use crate::paths::{self, pki};

/// Real nodes and pods reach the API server at `address`.
pub(crate) fn generate(address: IpAddr) -> Result<()> {
    fs::create_dir_all(pki(""))?;
    let mut authority = subject("testbed-ca", &[])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;
    fs::write(pki("ca.crt"), authority.pem())?;

    let server = subject(
        "server",
        &[
            "127.0.0.1",
            "localhost",
            "kubernetes.default.svc",
            API_SERVICE,
            &address.to_string(),
        ],
    )?;
    let mut admin = subject("admin", &[])?;
    admin
        .distinguished_name
        .push(DnType::OrganizationName, "system:masters");
    for (name, params) in [("server", server), ("admin", admin)] {
        let key = new_key()?;
        fs::write(
            pki(&format!("{name}.crt")),
            params.signed_by(&key, &authority)?.pem(),
        )?;
        fs::write(pki(&format!("{name}.key")), key.serialize_pem())?;
    }

    let signer = new_key()?;
    fs::write(pki("service-accounts.key"), signer.serialize_pem())?;
    fs::write(pki("service-accounts.pub"), signer.public_key_pem())?;

    let token = format!("{:032x}", rand::random::<u128>());
    fs::write(
        pki("tokens.csv"),
        format!("{token},admin,admin,system:masters\n"),
    )?;
    fs::write(pki("admin.token"), token)?;
    write_kubeconfig(&paths::kubeconfig(), API_SERVER)?;
    let from_nodes = format!("https://{}", SocketAddr::new(address, PORT));
    write_kubeconfig(&paths::state("node.kubeconfig"), &from_nodes)
}

/// The API server verifies a signature for each request, and Go is many times slower with P-384.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

fn subject(common_name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    Ok(params)
}

fn write_kubeconfig(file: &Path, server: &str) -> Result<()> {
    let encoded = |file| fs::read(pki(file)).map(|pem| BASE64_STANDARD.encode(pem));
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "testbed",
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "admin"}}],
        "clusters": [{"name": "testbed", "cluster": {
            "server": server,
            "certificate-authority-data": encoded("ca.crt")?,
        }}],
        "users": [{"name": "admin", "user": {
            "client-certificate-data": encoded("admin.crt")?,
            "client-key-data": encoded("admin.key")?,
        }}],
    });
    Ok(fs::write(file, serde_json::to_vec_pretty(&config)?)?)
}
