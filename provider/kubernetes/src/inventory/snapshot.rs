//! Snapshots: what `kubectl get -A -o json` or `-o yaml` prints, of the kinds that placement reads.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;

use rediskube_model::inventory::{Gap, Inventory, MAX_NODES};
use rediskube_model::names::{check_dns_name, check_label_key, check_label_value, quoted};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_json::{Map, Value};

use super::fold::{ClusterWide, Namespaced, Unreadable};
use super::list::{gap, list};
use super::wire::{self, Kind};
use super::{ReadError, document, too_many_nodes};

/// Beside `items`, the resources that the snapshot's taker had no right to list.
const UNLISTED: &str = "unlisted.rediskube.io/v1";

const UNREAD_CORE_KINDS: [&str; 11] = [
    "Binding",
    "ComponentStatus",
    "ConfigMap",
    "Endpoints",
    "Event",
    "List",
    "PodTemplate",
    "ReplicationController",
    "Secret",
    "Service",
    "ServiceAccount",
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SnapshotError(String);

/// Declares what is done for every kind, so that reading and writing cannot drift apart.
macro_rules! kinds {
    ($($kind:ident),*) => {
        enum Object {
            $($kind(Box<wire::$kind>),)*
        }

        /// `None` for a kind that placement does not read.
        fn decode(kind: &str, value: Value) -> Option<Result<Object, Unreadable>> {
            $(if kind == wire::$kind::KIND {
                return Some(document::decode(value).map(|mut object: wire::$kind| {
                    object.redact();
                    Object::$kind(Box::new(object))
                }));
            })*
            None
        }

        const KINDS: &[&str] = &[$(wire::$kind::KIND),*];

        fn gap_named(resource: &str) -> Option<Gap> {
            [$(gap::<wire::$kind>(None)),*].into_iter().find(|gap| gap.resource == resource)
        }

        async fn list_every_kind(client: &kube::Client) -> Result<Vec<Result<Vec<String>, Gap>>, ReadError> {
            Ok(vec![$(list(client, None, add_line::<wire::$kind>).await?),*])
        }
    };
}

kinds!(
    Node,
    Pod,
    Namespace,
    ResourceQuota,
    LimitRange,
    Claim,
    Volume,
    StorageClass,
    CsiNode,
    CsiDriver,
    StorageCapacity,
    VolumeAttachment
);

/// Lists the Kubernetes cluster as JSON, one object a line, and says what could not be listed.
pub async fn take(client: &kube::Client) -> Result<(Snapshot, Vec<Gap>), ReadError> {
    let (mut lines, mut gaps) = (Vec::new(), Vec::new());
    for listed in list_every_kind(client).await? {
        lines.extend(super::or_gap(listed, &mut gaps));
    }
    if let Some(gap) = gaps.iter().find(|gap| gap.resource == wire::Node::RESOURCE) {
        return Err(ReadError::Other(gap.to_string()));
    }
    let unlisted = gaps.iter().map(|gap| gap.resource.as_str()).collect();
    Ok((Snapshot { lines, unlisted }, gaps))
}

pub struct Snapshot {
    lines: Vec<String>,
    unlisted: Value,
}

impl Snapshot {
    pub fn write(&self, out: &mut impl Write) -> std::io::Result<()> {
        let unlisted = &self.unlisted;
        write!(
            out,
            r#"{{"apiVersion":"v1","kind":"List","{UNLISTED}":{unlisted},"items":["#
        )?;
        for (index, line) in self.lines.iter().enumerate() {
            write!(out, "{}\n{line}", if index == 0 { "" } else { "," })?;
        }
        writeln!(out, "\n]}}")?;
        out.flush()
    }
}

fn add_line<K: Kind>(lines: &mut Vec<String>, mut object: K) -> Result<(), Unreadable> {
    #[derive(serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Typed<K> {
        api_version: &'static str,
        kind: &'static str,
        #[serde(flatten)]
        object: K,
    }
    object.redact();
    let typed = Typed {
        api_version: K::API_VERSION,
        kind: K::KIND,
        object,
    };
    lines.push(serde_json::to_string(&typed).map_err(|error| error.to_string())?);
    Ok(())
}

/// Reads lists, single objects, or several documents of either. Of an object that is there twice,
/// the last counts.
pub fn parse(bytes: &[u8]) -> Result<Inventory, SnapshotError> {
    let documents: Vec<Document> = document::parse(bytes).map_err(SnapshotError)?;
    if documents.is_empty() {
        return Err(SnapshotError("it is empty".into()));
    }
    let (mut wide, mut namespaced) = (ClusterWide::default(), Namespaced::default());
    let mut objects = BTreeMap::new();
    for mut document in documents {
        objects.extend(document.objects);
        wide.gaps.append(&mut document.gaps);
    }
    for object in objects.into_values() {
        match object {
            Object::Node(it) => wide.nodes.push(*it),
            Object::Pod(it) => wide.pods.add(&it).map_err(SnapshotError)?,
            Object::Namespace(it) => wide.namespaces.push(*it),
            Object::Volume(it) => wide.volumes.push(*it),
            Object::StorageClass(it) => wide.classes.push(*it),
            Object::CsiNode(it) => wide.csi_nodes.push(*it),
            Object::CsiDriver(it) => wide.drivers.push(*it),
            Object::StorageCapacity(it) => wide.capacities.push(*it),
            Object::VolumeAttachment(it) => wide.attachments.push(*it),
            Object::Claim(it) => namespaced.claims.push(*it),
            Object::ResourceQuota(it) => namespaced.quotas.push(*it),
            Object::LimitRange(it) => namespaced.limit_ranges.push(*it),
        }
    }
    if wide.nodes.len() > MAX_NODES {
        return Err(SnapshotError(too_many_nodes()));
    }
    let mut inventory = wide.into_inventory().map_err(SnapshotError)?;
    namespaced.add_to(&mut inventory).map_err(SnapshotError)?;
    Ok(inventory)
}

/// Each item is cut down as soon as it is read, so a large file is never held as one tree.
#[derive(Default)]
struct Document {
    /// By kind, namespace and name.
    objects: BTreeMap<(String, String, String), Object>,
    /// The items of a `NodeList` or the like, whose kind only the list gives.
    kindless: Vec<(usize, Value)>,
    nodes: usize,
    gaps: Vec<Gap>,
}

impl Document {
    fn add(&mut self, kind: &str, mut value: Value) -> Result<(), Unreadable> {
        if let Some(Value::Array(items)) = value.get_mut("items").map(Value::take) {
            let mut items = items.into_iter();
            return items.try_for_each(|item| {
                self.add(
                    &text(&item, "/kind").unwrap_or_else(|| item_kind(kind)),
                    item,
                )
            });
        }
        let name = text(&value, "/metadata/name");
        let namespace = text(&value, "/metadata/namespace");
        // Other API groups reuse the names of built-in kinds: Longhorn has a `Node`.
        let version = text(&value, "/apiVersion").unwrap_or_default();
        let built_in = version
            .split_once('/')
            .is_none_or(|(group, _)| group == wire::StorageClass::group());
        if !built_in {
            return Ok(());
        }
        let Some(decoded) = decode(kind, value) else {
            return check_unread_kind(&version, kind);
        };
        let name = name.ok_or_else(|| format!("a {kind} has no metadata.name"))?;
        let object = decoded.map_err(|fault| format!("{kind} {}: {fault}", quoted(&name)))?;
        if let Object::Node(node) = &object {
            check_node(node).map_err(|fault| format!("Node {}: {fault}", quoted(&name)))?;
        }
        self.nodes += usize::from(kind == wire::Node::KIND);
        (self.nodes <= MAX_NODES)
            .then_some(())
            .ok_or_else(too_many_nodes)?;
        let namespace = namespace.unwrap_or_else(|| "default".into());
        self.objects
            .insert((kind.to_owned(), namespace, name), object);
        Ok(())
    }

    /// `rest` is all of a document but its items.
    fn finish(mut self, rest: Value, is_list: bool) -> Result<Self, Unreadable> {
        let kind = text(&rest, "/kind").unwrap_or_default();
        let unlisted = rest[UNLISTED].as_array().into_iter().flatten();
        self.gaps
            .extend(unlisted.filter_map(|resource| gap_named(resource.as_str()?)));
        if text(&rest, "/metadata/continue").is_some() {
            return Err("it is only the first page of a list".into());
        }
        for (index, item) in std::mem::take(&mut self.kindless) {
            match item_kind(&kind) {
                kind if kind.is_empty() => return Err(format!("items[{index}] has no kind")),
                kind => self.add(&kind, item)?,
            }
        }
        match (is_list, kind.as_str()) {
            (true, _) => Ok(self),
            (false, kind) if kind.ends_with("List") => Err(format!("the {kind} has no items")),
            (false, "" | "Status" | "Config") => Err(format!("it is not {EXPECTED}")),
            (false, kind) => self.add(kind, rest).map(|()| self),
        }
    }
}

/// A misspelt kind must not pass for one that placement has no use for.
fn check_unread_kind(version: &str, kind: &str) -> Result<(), Unreadable> {
    let is_meant = |known: &&&str| known.eq_ignore_ascii_case(kind.trim());
    match KINDS.iter().find(is_meant) {
        Some(meant) => Err(format!("{} is not a kind; write {meant}", quoted(kind))),
        None if version == "v1" && !UNREAD_CORE_KINDS.contains(&kind) => {
            Err(format!("{} is not a kind of apiVersion v1", quoted(kind)))
        }
        None => Ok(()),
    }
}

/// The API server would refuse these, and a stray space must not make a zone of its own.
fn check_node(node: &wire::Node) -> Result<(), Unreadable> {
    check_dns_name(&node.metadata.name)?;
    let mut labels = node.metadata.labels.iter();
    labels.try_for_each(|(key, value)| check_label_key(key).and_then(|()| check_label_value(value)))
}

const EXPECTED: &str = "what `kubectl get -o json` or `-o yaml` prints";

fn item_kind(list_kind: &str) -> String {
    list_kind
        .strip_suffix("List")
        .unwrap_or_default()
        .to_owned()
}

fn text(value: &Value, pointer: &str) -> Option<String> {
    match value.pointer(pointer)? {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DocumentVisitor)
    }
}

struct DocumentVisitor;

impl<'de> de::Visitor<'de> for DocumentVisitor {
    type Value = Document;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    // The default would quote the text, and for a table or a log that is the whole file.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<Document, E> {
        Err(E::custom(format!("it is not {EXPECTED}")))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Document, A::Error> {
        let document = ItemsVisitor.visit_seq(items)?.0;
        document
            .finish(Value::Null, true)
            .map_err(de::Error::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Document, A::Error> {
        let (mut items, mut rest) = (None, Map::new());
        while let Some(key) = fields.next_key::<String>()? {
            if key == "items" {
                items = Some(fields.next_value::<Option<Items>>()?.unwrap_or_default().0);
            } else {
                rest.insert(key, fields.next_value()?);
            }
        }
        let is_list = items.is_some();
        (items.unwrap_or_default().finish(rest.into(), is_list)).map_err(de::Error::custom)
    }
}

#[derive(Default)]
struct Items(Document);

impl<'de> Deserialize<'de> for Items {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(ItemsVisitor)
    }
}

struct ItemsVisitor;

impl<'de> de::Visitor<'de> for ItemsVisitor {
    type Value = Items;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of Kubernetes objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Items, A::Error> {
        let (mut document, mut index) = (Document::default(), 0);
        while let Some(item) = items.next_element::<Value>()? {
            match text(&item, "/kind") {
                Some(kind) => (document.add(&kind, item))
                    .map_err(|fault| de::Error::custom(format!("items[{index}]: {fault}")))?,
                None => document.kindless.push((index, item)),
            }
            index += 1;
        }
        Ok(Items(document))
    }
}
