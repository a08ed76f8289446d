//! Selectors, taints and tolerations, matched as kube-scheduler matches them.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{check_label_key, check_label_value};
use crate::problem::Problems;

pub type Labels = BTreeMap<String, String>;

/// A condition on one label.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// How the label is compared with `values`.
    pub operator: Operator,
    /// One or more for `In` and `NotIn`, one integer for `Gt` and `Lt`, otherwise none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Operator {
    /// By its name in Kubernetes.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "In" => Self::In,
            "NotIn" => Self::NotIn,
            "Exists" => Self::Exists,
            "DoesNotExist" => Self::DoesNotExist,
            "Gt" => Self::Gt,
            "Lt" => Self::Lt,
            _ => return None,
        })
    }
}

impl Requirement {
    pub fn one_of<S: Into<String>>(key: &str, values: impl IntoIterator<Item = S>) -> Self {
        Self {
            key: key.to_owned(),
            operator: Operator::In,
            values: values.into_iter().map(Into::into).collect(),
        }
    }

    pub fn all_of(labels: &Labels) -> impl Iterator<Item = Self> {
        labels.iter().map(|(key, value)| Self::one_of(key, [value]))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key).map(String::as_str))
    }

    /// Whether the label's value, or its absence, meets the condition.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || {
            self.values
                .iter()
                .any(|listed| Some(listed.as_str()) == value)
        };
        let numbers = || Some((value?.parse::<i64>().ok()?, self.bound()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }

    fn bound(&self) -> Option<i64> {
        match self.values.as_slice() {
            [only] => only.parse().ok(),
            _ => None,
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        check_label_key(&self.key)?;
        let needs = match self.operator {
            Operator::In | Operator::NotIn if self.values.is_empty() => "at least one value",
            Operator::Exists | Operator::DoesNotExist if !self.values.is_empty() => "no values",
            Operator::Gt | Operator::Lt if self.bound().is_none() => "exactly one integer value",
            _ => {
                return self
                    .values
                    .iter()
                    .try_for_each(|value| check_label_value(value));
            }
        };
        Err(format!("operator {:?} takes {needs}", self.operator))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match self.operator {
            Operator::In if self.values.len() == 1 => write!(f, "{key}={values}"),
            Operator::In => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt => write!(f, "{key}>{values}"),
            Operator::Lt => write!(f, "{key}<{values}"),
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: Effect,
}

impl Taint {
    /// Kubernetes put it there to report the node's state, and takes it off when that changes.
    pub fn reports_condition(&self) -> bool {
        self.key.starts_with("node.kubernetes.io/")
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

/// Lets pods onto nodes with a matching taint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Toleration {
    /// The taint's key. Unset, with `Exists`, matches every key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// `Equal` compares `value`; `Exists` matches any value.
    pub operator: TolerationOperator,
    /// The taint's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The taint's effect. Unset matches every effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// How long a pod stays on a node after a `NoExecute` taint arrives. Unset is for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
}

impl Toleration {
    /// Tolerates the taint's key and value under any effect.
    pub fn of(taint: &Taint) -> Self {
        Self {
            key: Some(taint.key.clone()),
            value: Some(taint.value.clone()),
            ..Self::default()
        }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let key = self.key.as_deref().unwrap_or_default();
        (key.is_empty() || key == taint.key)
            && self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.operator == TolerationOperator::Exists
                || self.value.as_deref().unwrap_or_default() == taint.value)
    }

    fn check(&self) -> Result<(), String> {
        let value = self.value.as_deref().unwrap_or_default();
        match (self.key.as_deref().unwrap_or_default(), self.operator) {
            ("", TolerationOperator::Equal) => {
                return Err("a toleration with no key needs operator \"Exists\"".into());
            }
            ("", TolerationOperator::Exists) => {}
            (key, _) => check_label_key(key)?,
        }
        if self.operator == TolerationOperator::Exists && !value.is_empty() {
            return Err("operator \"Exists\" takes no value".into());
        }
        if self.toleration_seconds.is_some() && self.effect != Some(Effect::NoExecute) {
            return Err("toleration_seconds needs effect \"NoExecute\"".into());
        }
        check_label_value(value)
    }
}

pub(crate) fn check_tolerations(path: &[&str], list: &[Toleration], problems: &mut Problems) {
    for (index, toleration) in list.iter().enumerate() {
        problems.check(&[path, &[&index.to_string()]].concat(), toleration.check());
    }
}

pub(crate) fn check_labels(path: &[&str], labels: &Labels, problems: &mut Problems) {
    for (key, value) in labels {
        let verdict = check_label_key(key).and_then(|()| check_label_value(value));
        problems.check(&[path, &[key]].concat(), verdict);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_negative_operators_match_a_missing_label() {
        use Operator::*;
        for (operator, missing, three) in [
            (In, false, false),
            (NotIn, true, true),
            (Exists, false, true),
            (DoesNotExist, true, false),
            (Gt, false, true),
            (Lt, false, false),
        ] {
            let requirement = Requirement {
                operator,
                ..Requirement::one_of("size", ["2"])
            };
            assert_eq!(requirement.accepts(None), missing, "{requirement}");
            assert_eq!(requirement.accepts(Some("3")), three, "{requirement}");
        }
    }

    #[test]
    fn every_form_of_toleration() {
        let taint = Taint {
            key: "a".into(),
            value: "b".into(),
            effect: Effect::NoSchedule,
        };
        for (json, tolerates) in [
            (r#"{"key":"a","value":"b"}"#, true),
            (r#"{"key":"a"}"#, false),
            (r#"{"key":"a","operator":"Exists"}"#, true),
            (r#"{"key":"x","operator":"Exists"}"#, false),
            (r#"{"operator":"Exists"}"#, true),
            (r#"{"operator":"Exists","effect":"NoExecute"}"#, false),
        ] {
            let toleration: Toleration = serde_json::from_str(json).unwrap();
            assert_eq!(toleration.tolerates(&taint), tolerates, "{json}");
        }
    }
}
