//! A taint has no name, so its nodes, key and effect identify it.

use std::fmt;
use std::str::FromStr;

use rediskube_model::catalog::TaintSpec;
use rediskube_model::names::quoted;
use rediskube_model::scheduling::Effect;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The import id is `pool/POOL/KEY:EFFECT` or `nodes/NODE,NODE/KEY:EFFECT`.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// The pool whose nodes have the taint.
    #[serde(default)]
    node_pool: Option<String>,
    /// The nodes that have the taint, in place of a pool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    node_names: Vec<String>,
    /// The taint's key.
    key: String,
    /// The taint's effect.
    effect: Effect,
}

impl Identity {
    pub fn of(taint: &TaintSpec) -> Self {
        let TaintSpec {
            node_pool,
            node_names,
            key,
            effect,
            ..
        } = taint.clone();
        Self {
            node_pool,
            node_names,
            key,
            effect,
        }
    }
}

/// The import id, which is the same for any order of the nodes.
impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let taint = TaintSpec {
            node_pool: self.node_pool.clone(),
            node_names: self.node_names.clone(),
            key: self.key.clone(),
            value: String::new(),
            effect: self.effect,
        };
        f.write_str(&taint.id())
    }
}

impl FromStr for Identity {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let parse = || {
            let (kind, rest) = id.split_once('/')?;
            let (target, rest) = rest.split_once('/')?;
            let (key, effect) = rest.split_once(':')?;
            let (node_pool, node_names) = match kind {
                "pool" => (Some(target.into()), Vec::new()),
                "nodes" => (None, target.split(',').map(Into::into).collect()),
                _ => return None,
            };
            let effect = serde_json::from_value(effect.into()).ok()?;
            Some(Self {
                node_pool,
                node_names,
                key: key.into(),
                effect,
            })
        };
        parse().ok_or_else(|| {
            format!(
                "The import id is pool/POOL/KEY:EFFECT or nodes/NODE,NODE/KEY:EFFECT, not {}",
                quoted(id)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_one_spelling() {
        for (id, spelling) in [
            (
                "pool/cache/example.com/role:NoExecute",
                "pool/cache/example.com/role:NoExecute",
            ),
            (
                "nodes/b,a,b/dedicated:NoSchedule",
                "nodes/a,b/dedicated:NoSchedule",
            ),
        ] {
            assert_eq!(id.parse::<Identity>().unwrap().to_string(), spelling);
        }
        for id in [
            "",
            "cache",
            "pool/cache/dedicated",
            "pool/cache/dedicated:Never",
            "zone/a/b:NoSchedule",
        ] {
            assert!(id.parse::<Identity>().is_err(), "{id}");
        }
    }
}
