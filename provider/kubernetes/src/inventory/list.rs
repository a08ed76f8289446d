//! Lists one kind of object, page by page, keeping only what the caller folds it into.

use std::fmt::Write;

use bytes::Bytes;
use http_body_util::BodyExt;
use prost::Message;
use rediskube_model::inventory::Gap;
use serde::Deserialize;
use serde_json::Value;

use super::fold::Unreadable;
use super::wire::{Kind, Pod};
use super::{ReadError, document};
use crate::api::escape;

const PAGE_SIZE: usize = 1000;
/// A proxy in front of the API server may speak only JSON.
const ACCEPT: &str = "application/vnd.kubernetes.protobuf, application/json";
const PROTOBUF_MAGIC: &[u8] = b"k8s\0";
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
/// How often a list may start again because its `continue` token expired.
const RESTARTS: usize = 2;

/// The folded objects, or the gap that a lack of rights leaves.
pub async fn list<K: Kind, A: Default>(
    client: &kube::Client,
    namespace: Option<&str>,
    add: impl Fn(&mut A, K) -> Result<(), Unreadable>,
) -> Result<Result<A, Gap>, ReadError> {
    let (mut folded, mut token, mut restarts) = (A::default(), String::new(), 0);
    loop {
        let body = match get(client, &path::<K>(namespace, &token)).await {
            Ok(body) => body,
            Err(error) if error.code() == Some(410) && restarts < RESTARTS => {
                (folded, token, restarts) = (A::default(), String::new(), restarts + 1);
                continue;
            }
            Err(error) if error.code() == Some(403) => return Ok(Err(gap::<K>(namespace))),
            // A server that does not know an optional kind has no such objects.
            Err(error) if error.is_not_found() && !K::group().is_empty() => {
                return Ok(Ok(A::default()));
            }
            Err(error) => return Err(error),
        };
        token = fold_page(body, |object| add(&mut folded, object)).map_err(|fault| {
            ReadError::Other(format!(
                "cannot understand the list of {}: {fault}",
                K::RESOURCE
            ))
        })?;
        if token.is_empty() {
            return Ok(Ok(folded));
        }
    }
}

pub fn gap<K: Kind>(namespace: Option<&str>) -> Gap {
    Gap {
        group: K::group().to_owned(),
        resource: K::RESOURCE.to_owned(),
        namespace: namespace.map(str::to_owned),
    }
}

fn path<K: Kind>(namespace: Option<&str>, token: &str) -> String {
    let root = if K::group().is_empty() { "api" } else { "apis" };
    let scope = namespace.map_or(String::new(), |name| {
        format!("/namespaces/{}", escape(name))
    });
    let mut path = format!(
        "/{root}/{}{scope}/{}?limit={PAGE_SIZE}",
        K::API_VERSION,
        K::RESOURCE
    );
    let selector = if K::KIND == Pod::KIND { UNFINISHED } else { "" };
    for (name, value) in [("fieldSelector", selector), ("continue", token)] {
        if !value.is_empty() {
            let _ = write!(path, "&{name}={}", escape(value));
        }
    }
    path
}

async fn get(client: &kube::Client, path: &str) -> Result<Bytes, ReadError> {
    let request = http::Request::get(path).header(http::header::ACCEPT, ACCEPT);
    let request = request.body(kube::client::Body::empty());
    let response = client
        .send(request.map_err(|error| ReadError::Other(error.to_string()))?)
        .await?;
    let status = response.status();
    let body = response.into_body().collect().await?.to_bytes();
    if status.is_success() {
        return Ok(body);
    }
    let message = match unwrap_protobuf(&body) {
        Some(raw) => raw.and_then(Status::decode).ok(),
        None => serde_json::from_slice(&body).ok(),
    };
    let message = message.map_or_else(|| status.to_string(), |status: Status| status.message);
    Err(ReadError::from_status(status.as_u16(), &message))
}

/// Returns the token of the next page, which is empty after the last.
pub fn fold_page<K: Kind>(
    body: Bytes,
    mut add: impl FnMut(K) -> Result<(), Unreadable>,
) -> Result<String, Unreadable> {
    if let Some(raw) = unwrap_protobuf(&body) {
        let page = raw
            .and_then(ProtobufPage::decode)
            .map_err(|error| error.to_string())?;
        for item in page.items {
            add(K::decode(item).map_err(|error| error.to_string())?)?;
        }
        return Ok(page.metadata.r#continue);
    }
    let page: JsonPage = serde_json::from_slice(&body).map_err(|error| error.to_string())?;
    for item in page.items.into_iter().flatten() {
        add(document::decode(item)?)?;
    }
    Ok(page.metadata.r#continue)
}

fn unwrap_protobuf(body: &Bytes) -> Option<Result<Bytes, prost::DecodeError>> {
    let envelope = body
        .starts_with(PROTOBUF_MAGIC)
        .then(|| body.slice(PROTOBUF_MAGIC.len()..))?;
    Some(Envelope::decode(envelope).map(|envelope| envelope.raw))
}

#[derive(Message)]
struct Envelope {
    #[prost(bytes = "bytes", tag = 2)]
    raw: Bytes,
}

#[derive(Message, Deserialize)]
struct Status {
    #[prost(string, tag = 3)]
    message: String,
}

#[derive(Message, Deserialize)]
struct ListMeta {
    #[prost(string, tag = 3)]
    #[serde(default)]
    r#continue: String,
}

#[derive(Message)]
struct ProtobufPage {
    #[prost(message, required, tag = 1)]
    metadata: ListMeta,
    #[prost(bytes = "bytes", repeated, tag = 2)]
    items: Vec<Bytes>,
}

#[derive(Deserialize)]
struct JsonPage {
    #[serde(default)]
    metadata: ListMeta,
    /// Null is an empty list, but a reply with no `items` at all is not a list.
    #[serde(deserialize_with = "Option::deserialize")]
    items: Option<Vec<Value>>,
}
