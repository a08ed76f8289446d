//! The login to a storage for someone who may use nothing of this process: not its environment,
//! files or identity, and of its network only the clouds' own hosts and the listed endpoints.

use std::collections::BTreeMap;

use rediskube_model::backup::{Scheme, Url};
use serde_json::{Map, Value};

use crate::Error;
use crate::login::{Login, Secret, is_endpoint, usual_name};

const GOOGLE_KEY: &str = "google_service_account_key";
const ENDPOINTS: [&str; 3] = [
    "aws_endpoint_url",
    "google_base_url",
    "azure_storage_endpoint",
];

/// A variant's name is its reason, which stays the same in every release. None shows a Secret's values.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub enum Refusal {
    #[error(
        "{0} would be in the controller's own file system, which no cluster may use. \
         Use s3://, gs:// or az://"
    )]
    FileStorageNotAllowed(Url),
    #[error(
        "the controller lends no cluster its own keys or identity, so for {url} it needs a Secret with \
         {needed}. Name that in spec.forProvider.backup.secretName or restore.secretName"
    )]
    StorageKeysMissing { url: Url, needed: &'static str },
    #[error(
        "the key {key} of Secret {secret} names a file, a proxy or a source of tokens, which would \
         be the controller's. Remove that key"
    )]
    StorageSettingNotAllowed { secret: String, key: String },
    #[error(
        "Secret {0} names an endpoint that the controller may not reach. An administrator allows it \
         by giving the controller the flag --storage-endpoint with the same URL"
    )]
    StorageEndpointNotAllowed(String),
    #[error("{0} is not a name that the cloud gives out, and could lead to another host")]
    StorageNameNotAllowed(String),
}

/// For the list that [`Store::open_confined`](crate::Store::open_confined) takes.
pub fn parse_endpoint(text: &str) -> Result<String, String> {
    match is_endpoint(text) {
        true => Ok(text.to_owned()),
        false => Err("it is not a URL such as https://host:9000".into()),
    }
}

pub(crate) fn login(url: &Url, secret: Option<&Secret>, listed: &[String]) -> Result<Login, Error> {
    let (needed, sets) = keys_of(url)?;
    let missing = || Refusal::StorageKeysMissing {
        url: url.clone(),
        needed,
    };
    let secret = secret.ok_or_else(missing)?;
    if let Some(key) = secret.entries.keys().find(|it| leads_to_this_process(it)) {
        let (secret, key) = (secret.name.clone(), key.clone());
        return Err(Refusal::StorageSettingNotAllowed { secret, key }.into());
    }
    let login = Login::of(url.scheme, Some(secret), &BTreeMap::new())?;
    let is_whole = |set: &&[&str]| set.iter().all(|it| login.options.contains_key(*it));
    // With less, the library would ask the machine's metadata service for a token.
    if !sets.iter().any(is_whole) {
        return Err(missing().into());
    }
    check_names(url, &login, secret)?;
    let is_listed = |endpoint: &String| {
        (listed.iter()).any(|it| it.trim_end_matches('/') == endpoint.trim_end_matches('/'))
    };
    let in_key = endpoint_in_google_key(&login, secret)?;
    let named = ENDPOINTS.iter().filter_map(|it| login.options.get(*it));
    match named.chain(&in_key).all(is_listed) {
        true => Ok(login),
        false => Err(Refusal::StorageEndpointNotAllowed(secret.name.clone()).into()),
    }
}

/// Each set is a whole login, in the library's names.
type Sets = &'static [&'static [&'static str]];

fn keys_of(url: &Url) -> Result<(&'static str, Sets), Refusal> {
    Ok(match url.scheme {
        Scheme::File => return Err(Refusal::FileStorageNotAllowed(url.clone())),
        Scheme::S3 => (
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            &[&["aws_access_key_id", "aws_secret_access_key"]],
        ),
        Scheme::Google => ("GOOGLE_SERVICE_ACCOUNT_KEY", &[&[GOOGLE_KEY]]),
        Scheme::Azure => (
            "AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_TOKEN, or all of AZURE_CLIENT_ID, \
             AZURE_CLIENT_SECRET and AZURE_TENANT_ID",
            &[
                &["azure_storage_account_key"],
                &["azure_storage_sas_token"],
                &["azure_client_id", "azure_client_secret", "azure_tenant_id"],
            ],
        ),
    })
}

/// No login reads such a key from a Secret, and whoever wrote it must not think that it holds.
fn leads_to_this_process(key: &str) -> bool {
    const WORDS: [&str; 6] = ["PROXY", "METADATA", "IMDS", "MSI", "STS", "AUTHORITY"];
    const ENDINGS: [&str; 6] = [
        "_FILE",
        "_PATH",
        "_URI",
        "IDENTITY_ENDPOINT",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_SERVICE_ACCOUNT",
    ];
    let name = usual_name(key);
    name.split('_').any(|it| WORDS.contains(&it)) || ENDINGS.iter().any(|it| name.ends_with(it))
}

/// A region or an account becomes a label of the host's name, and a bucket a part of the path.
fn check_names(url: &Url, login: &Login, secret: &Secret) -> Result<(), Refusal> {
    let is_dotted = |name: &&str| login.options.get(*name).is_some_and(|it| it.contains('.'));
    let labels = ["aws_region", "azure_storage_account_name"];
    let name = match labels.into_iter().find(is_dotted) {
        Some(name) => format!("{} in Secret {}", name.to_uppercase(), secret.name),
        None if url.bucket.starts_with('.') => format!("the bucket of {url}"),
        None => return Ok(()),
    };
    Err(Refusal::StorageNameNotAllowed(name))
}

/// The library would also take the fields from a list, where they have no names to look for.
fn endpoint_in_google_key(login: &Login, secret: &Secret) -> Result<Option<String>, Error> {
    let Some(text) = login.options.get(GOOGLE_KEY) else {
        return Ok(None);
    };
    let fields: Map<String, Value> =
        serde_json::from_str(text).map_err(|_| Error::InvalidStorageLogin {
            place: format!("Secret {}", secret.name),
            cause: "has a value for GOOGLE_SERVICE_ACCOUNT_KEY that is not a JSON object".into(),
        })?;
    let endpoint = fields.get("gcs_base_url").and_then(Value::as_str);
    Ok(endpoint.map(Into::into))
}

#[cfg(test)]
mod tests {
    use super::*;

    const S3: &str = "s3://bucket";
    const ID: (&str, &str) = ("AWS_ACCESS_KEY_ID", "id");
    const KEY: (&str, &str) = ("AWS_SECRET_ACCESS_KEY", "hunter2");
    const ACCOUNT: (&str, &str) = ("AZURE_STORAGE_ACCOUNT", "ours");
    const SAS: (&str, &str) = ("AZURE_STORAGE_SAS_TOKEN", "sig=hunter2");

    /// The reason, which is empty for a login that is allowed. It makes no request.
    fn verdict(url: &str, entries: &[(&str, &str)]) -> &'static str {
        let secret = Secret {
            name: "login".into(),
            entries: (entries.iter().map(|it| (it.0.into(), it.1.into()))).collect(),
        };
        let secret = Some(&secret).filter(|_| !entries.is_empty());
        let listed = ["https://store.test:9000/".to_owned()];
        let Err(error) = login(&url.parse().unwrap(), secret, &listed) else {
            return "";
        };
        assert!(!error.to_string().contains("hunter2"), "{error}");
        match error {
            Error::NotAllowed(refusal) => refusal.into(),
            _ => "Invalid",
        }
    }

    #[test]
    fn a_login_is_whole_in_its_secret() {
        let client = [("AZURE_CLIENT_ID", "a"), ("AZURE_TENANT_ID", "b")];
        let client_secret = ("AZURE_CLIENT_SECRET", "hunter2");
        for (url, entries, is_whole) in [
            (S3, &[ID, KEY][..], true),
            (S3, &[], false),
            (S3, &[ID], false),
            (S3, &[ID, ("AWS_SECRET_ACCESS_KEY", " ")], false),
            (S3, &[("ca.crt", "")], false),
            (S3, &[("endpoint", "https://store.test:9000")], false),
            ("gs://b", &[("service-account-key", "{}")], true),
            ("gs://b", &[("endpoint", "https://store.test:9000")], false),
            ("az://c", &[ACCOUNT, SAS], true),
            ("az://c", &[ACCOUNT, ("AZURE_STORAGE_KEY", "a")], true),
            ("az://c", &[client[0], client[1], client_secret], true),
            ("az://c", &[client[0], client_secret], false),
            ("az://c", &[ACCOUNT, client[0], client[1]], false),
        ] {
            let expected = if is_whole { "" } else { "StorageKeysMissing" };
            assert_eq!(verdict(url, entries), expected, "{url} {entries:?}");
        }
        assert_eq!(verdict("file:///a", &[ID, KEY]), "FileStorageNotAllowed");
    }

    #[test]
    fn only_a_listed_endpoint_is_reached() {
        for (endpoint, is_listed) in [
            ("https://store.test:9000", true),
            ("https://store.test:9000/", true),
            ("http://store.test:9000", false),
            ("https://store.test", false),
            ("https://store.test:90001", false),
            ("https://store.test:9000/hunter2", false),
            ("https://hunter2.store.test:9000", false),
        ] {
            let in_key = format!(r#"{{"gcs_base_url": "{endpoint}"}}"#);
            for (url, entries) in [
                (S3, &[ID, KEY, ("endpoint", endpoint)][..]),
                (S3, &[ID, KEY, ("AWS_ENDPOINT_URL_S3", endpoint)]),
                ("az://c", &[SAS, ("endpoint", endpoint)]),
                ("gs://b", &[("service_account_key", &in_key)]),
                (
                    "gs://b",
                    &[("service_account_key", "{}"), ("endpoint", endpoint)],
                ),
            ] {
                let found = verdict(url, entries);
                match is_listed {
                    true => assert_eq!(found, "", "{entries:?}"),
                    false => assert_eq!(found, "StorageEndpointNotAllowed", "{entries:?}"),
                }
            }
        }
        let as_list = r#"["hunter2", "id", "mail", "https://other.test", true]"#;
        let found = verdict("gs://b", &[("service_account_key", as_list)]);
        assert_eq!(found, "Invalid");
    }

    #[test]
    fn no_name_steers_the_host() {
        assert_eq!(verdict("s3://a.b", &[ID, KEY, ("region", "eu-west-1")]), "");
        for (url, entries) in [
            (S3, &[ID, KEY, ("region", "hunter2.elb")][..]),
            ("az://c", &[SAS, ("AZURE_STORAGE_ACCOUNT", "hunter2.b")]),
            ("s3://../a", &[ID, KEY]),
        ] {
            assert_eq!(verdict(url, entries), "StorageNameNotAllowed", "{url}");
        }
    }

    #[test]
    fn a_key_that_names_a_file_a_proxy_or_a_token_service_is_refused() {
        for key in [
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
            "AWS_METADATA_ENDPOINT",
            "AWS_ENDPOINT_URL_STS",
            "aws-proxy-url",
            "https_proxy",
            "GOOGLE_SERVICE_ACCOUNT",
            "GOOGLE_SERVICE_ACCOUNT_PATH",
            "GOOGLE_APPLICATION_CREDENTIALS",
            "AZURE_AUTHORITY_HOST",
            "AZURE_MSI_ENDPOINT",
            "IDENTITY_ENDPOINT",
        ] {
            let found = verdict(S3, &[ID, KEY, (key, "hunter2")]);
            assert_eq!(found, "StorageSettingNotAllowed", "{key}");
        }
        for key in ["ca.crt", "AWS_S3_FORCE_PATH_STYLE", "BUCKET_HOSTS"] {
            assert_eq!(verdict(S3, &[ID, KEY, (key, "a")]), "", "{key}");
        }
    }
}
