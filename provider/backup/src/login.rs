//! The keys, endpoint and region of a storage, from a Secret and from the environment.

use std::collections::BTreeMap;

use rediskube_model::backup::Scheme;

use crate::Error;

pub const AUTHORITY_KEY: &str = "ca.crt";

/// It has no `Debug`, since its entries are secret.
pub struct Secret {
    pub name: String,
    pub entries: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Credential,
    /// A credential that is a JSON document.
    Document,
    Endpoint,
    /// It may become part of a host's name.
    Name,
    Other,
}

/// What a Secret may set, each under its usual names, of which the first is also the storage
/// library's. None names a file or a program of whoever reads the Secret.
type Entry = (Kind, &'static [&'static str]);

#[rustfmt::skip]
const S3: &[Entry] = &[
    (Kind::Credential, &["AWS_ACCESS_KEY_ID", "ACCESS_KEY_ID", "ACCESS_KEY", "ACCESSKEY"]),
    (Kind::Credential, &["AWS_SECRET_ACCESS_KEY", "SECRET_ACCESS_KEY", "SECRET_KEY", "SECRETKEY"]),
    (Kind::Credential, &["AWS_SESSION_TOKEN", "SESSION_TOKEN"]),
    (Kind::Endpoint, &["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT", "ENDPOINT_URL", "ENDPOINT"]),
    (Kind::Name, &["AWS_REGION", "AWS_DEFAULT_REGION", "REGION"]),
    (Kind::Other, &["AWS_VIRTUAL_HOSTED_STYLE_REQUEST"]),
    (Kind::Other, &["AWS_SERVER_SIDE_ENCRYPTION"]),
    (Kind::Other, &["AWS_SSE_KMS_KEY_ID"]),
];
#[rustfmt::skip]
const GOOGLE: &[Entry] = &[
    (Kind::Document, &["GOOGLE_SERVICE_ACCOUNT_KEY", "SERVICE_ACCOUNT_KEY"]),
    (Kind::Endpoint, &["GOOGLE_BASE_URL", "ENDPOINT"]),
];
#[rustfmt::skip]
const AZURE: &[Entry] = &[
    (Kind::Name, &["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"]),
    (Kind::Credential, &["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCESS_KEY"]),
    (Kind::Credential, &["AZURE_STORAGE_SAS_TOKEN"]),
    (Kind::Credential, &["AZURE_CLIENT_SECRET"]),
    (Kind::Name, &["AZURE_CLIENT_ID"]),
    (Kind::Name, &["AZURE_TENANT_ID"]),
    (Kind::Endpoint, &["AZURE_STORAGE_ENDPOINT", "ENDPOINT"]),
];
/// The library would mix these with a Secret's credentials, or prefer them.
const OTHER_LOGINS: [&str; 3] = [
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AZURE_FEDERATED_TOKEN_FILE",
];

pub struct Login {
    /// By the library's names, in lower case.
    pub options: BTreeMap<String, String>,
    pub allows_http: bool,
    credentials: Vec<String>,
}

impl Login {
    /// The Secret wins. If it has any credential, none is taken from the environment.
    pub fn of(
        scheme: Scheme,
        secret: Option<&Secret>,
        environment: &BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let (prefix, table) = match scheme {
            Scheme::S3 => ("AWS_", S3),
            Scheme::Google => ("GOOGLE_", GOOGLE),
            Scheme::Azure => ("AZURE_", AZURE),
            Scheme::File => return Ok(Self::with(BTreeMap::new(), &[])),
        };
        let mut ambient = environment.clone();
        ambient.retain(|name, _| name.starts_with(prefix));
        let given = secret.map(|it| given_by(it, table)).transpose()?;
        let mut options = given.unwrap_or_default();
        let is_credential = |(kind, _): &Entry| matches!(kind, Kind::Credential | Kind::Document);
        let is_given = |(_, names): &Entry| options.contains_key(&names[0].to_lowercase());
        let has_login = table.iter().any(|it| is_credential(it) && is_given(it));
        let is_open = |it: &&Entry| !(is_given(it) || (has_login && is_credential(it)));
        let open = Vec::from_iter(table.iter().filter(is_open).copied());
        options.extend(read(&ambient, &open, "the environment")?);
        ambient.retain(|name, _| {
            let is_read = table.iter().any(|it| it.1.contains(&name.as_str()));
            !(is_read || (has_login && OTHER_LOGINS.contains(&name.as_str())))
        });
        options.extend(ambient.into_iter().map(|it| (it.0.to_lowercase(), it.1)));
        Ok(Self::with(options, table))
    }

    fn with(options: BTreeMap<String, String>, table: &[Entry]) -> Self {
        let values = |kind: Kind| {
            let entries = table.iter().filter(move |it| it.0 == kind);
            entries.filter_map(|it| options.get(&it.1[0].to_lowercase()))
        };
        // A signature is one of the parts of a SAS token.
        let parts = values(Kind::Credential).flat_map(|it| it.split('&'));
        Self {
            allows_http: values(Kind::Endpoint).any(|it| it.starts_with("http://")),
            credentials: parts.filter(|it| it.len() > 4).map(Into::into).collect(),
            options,
        }
    }

    /// With a plain endpoint and S3's own keys, no service is asked for a token either.
    pub fn needs_no_tls(&self) -> bool {
        self.allows_http && self.options.contains_key("aws_secret_access_key")
    }

    /// A storage that refuses a signature answers with the request, and its token.
    pub fn redact(&self, text: &str) -> String {
        (self.credentials.iter()).fold(text.to_owned(), |text, it| text.replace(it, "(hidden)"))
    }
}

/// A Secret's key, as an environment variable would spell it.
pub fn usual_name(key: &str) -> String {
    key.to_uppercase().replace('-', "_")
}

pub fn is_endpoint(text: &str) -> bool {
    let has_scheme = text.starts_with("http://") || text.starts_with("https://");
    has_scheme && !text.contains(['@', '?', '#']) && text.parse::<http::Uri>().is_ok()
}

fn given_by(secret: &Secret, table: &[Entry]) -> Result<BTreeMap<String, String>, Error> {
    let place = format!("Secret {}", secret.name);
    let entries = secret.entries.iter();
    let entries = entries.map(|(name, it)| (usual_name(name), it.clone()));
    let given = read(&entries.collect(), table, &place)?;
    if given.is_empty() && !secret.entries.contains_key(AUTHORITY_KEY) {
        let names = Vec::from_iter(table.iter().map(|it| it.1[0]));
        let cause = format!("has none of the keys {}", names.join(", "));
        return Err(Error::InvalidStorageLogin { place, cause });
    }
    Ok(given)
}

fn read(
    entries: &BTreeMap<String, String>,
    table: &[Entry],
    place: &str,
) -> Result<BTreeMap<String, String>, Error> {
    let found = table.iter().filter_map(|(kind, names)| {
        let values = names.iter().filter_map(|it| Some((it, entries.get(*it)?)));
        let mut values = values.map(|it| (it.0, it.1.trim_start_matches('\u{feff}').trim()));
        let (name, value) = values.find(|it| !it.1.is_empty())?;
        Some(match fault_of(*kind, value) {
            None => Ok((names[0].to_lowercase(), value.to_owned())),
            Some(fault) => Err(Error::InvalidStorageLogin {
                place: place.to_owned(),
                cause: format!("has a value for {name} that {fault}"),
            }),
        })
    });
    found.collect()
}

/// The library panics on text that cannot go into a URL or a header.
fn fault_of(kind: Kind, value: &str) -> Option<&'static str> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    match kind {
        Kind::Document => None,
        Kind::Endpoint => (!is_endpoint(value)).then_some("is not a URL such as https://host:9000"),
        Kind::Name => (!value.chars().all(is_name)).then_some("is not a plain name"),
        Kind::Credential | Kind::Other => (!value.chars().all(|c| c.is_ascii_graphic()))
            .then_some("has a space or a character beyond ASCII"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        (pairs.iter().map(|(a, b)| (a.to_string(), b.to_string()))).collect()
    }

    fn login(secret: &[(&str, &str)], environment: &[(&str, &str)]) -> Result<Login, Error> {
        let (name, entries) = ("login".into(), map(secret));
        Login::of(
            Scheme::S3,
            Some(&Secret { name, entries }),
            &map(environment),
        )
    }

    #[test]
    fn a_secret_with_keys_takes_no_credential_from_the_environment() {
        let secret = [
            ("access-key-id", "\u{feff}our-id\r\n"),
            ("AWS_SECRET_ACCESS_KEY", "our-key\n"),
            ("endpoint", "http://minio:9000"),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "/etc/shadow"),
        ];
        let environment = [
            ("AWS_ACCESS_KEY_ID", "other"),
            ("AWS_SESSION_TOKEN", "other"),
            ("AWS_ENDPOINT_URL_S3", "https://other"),
            ("AWS_DEFAULT_REGION", "eu-west-1"),
            ("ENDPOINT", "other"),
        ];
        let login = login(&secret, &environment).unwrap();
        let expected = [
            ("aws_access_key_id", "our-id"),
            ("aws_secret_access_key", "our-key"),
            ("aws_endpoint_url", "http://minio:9000"),
            ("aws_region", "eu-west-1"),
        ];
        assert_eq!(login.options, map(&expected));
        assert!(login.allows_http && login.needs_no_tls());
        assert_eq!(login.redact("bad our-key"), "bad (hidden)");
    }

    #[test]
    fn a_secret_with_no_keys_leaves_the_login_to_a_workload_identity() {
        let identity = [("AWS_ROLE_ARN", "arn"), ("AWS_REGION", "us-east-1")];
        let login = login(&[("AWS_REGION", "eu-west-1")], &identity).unwrap();
        let expected = [("aws_role_arn", "arn"), ("aws_region", "eu-west-1")];
        assert_eq!((login.options, login.allows_http), (map(&expected), false));
    }

    #[test]
    fn a_bad_secret_is_named_and_not_shown() {
        for (entry, cause) in [
            (("password", "hunter2"), "has none of the keys AWS_ACCESS"),
            (("ENDPOINT", "hunter2:9000"), "ENDPOINT that is not a URL"),
            (("ENDPOINT", "http://a:hunter2@b"), "is not a URL"),
            (("AWS_REGION", "hunter2/"), "not a plain name"),
            (("AWS_SESSION_TOKEN", "hunter2\nb"), "has a space"),
        ] {
            let error = login(&[entry], &[]).err().unwrap().to_string();
            assert!(error.starts_with("Secret login ") && error.contains(cause));
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
