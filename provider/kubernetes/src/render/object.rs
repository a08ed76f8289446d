//! An object of any kind, as it is applied and compared, and the digest that it carries.

use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rediskube_model::digest;
use serde::Serialize;
use serde_json::{Value, json};

use super::fields::annotate;
use crate::api::Kind;

/// A digest of the object as we rendered it, which tells a changed spec from a rewrite by admission.
pub const RENDERED_ANNOTATION: &str = "rediskube.io/rendered";

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub kind: Kind,
    name: String,
    pub body: Value,
}

impl Object {
    pub(crate) fn new(typed: impl Typed) -> Self {
        Self {
            kind: typed.kind(),
            name: typed.meta().name.clone().unwrap_or_default(),
            body: json!(typed),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

/// One of Kubernetes' own types, or a custom resource of ours.
pub(crate) trait Typed: Serialize {
    fn kind(&self) -> Kind;
    fn meta(&self) -> &ObjectMeta;
    fn meta_mut(&mut self) -> &mut ObjectMeta;
}

impl<K: Metadata<Ty = ObjectMeta> + Serialize> Typed for K {
    fn kind(&self) -> Kind {
        Kind::of::<K>()
    }

    fn meta(&self) -> &ObjectMeta {
        self.metadata()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.metadata_mut()
    }
}

/// A `Value` sorts its keys, so the digest does not depend on the order of a type's fields.
pub(super) fn digest_of(typed: &impl Typed) -> String {
    digest::short(json!(typed).to_string())
}

pub(super) fn sealed<K: Typed>(mut typed: K) -> K {
    let digest = digest_of(&typed);
    annotate(typed.meta_mut(), RENDERED_ANNOTATION, digest);
    typed
}
