//! The service account that the controller runs as.

use std::str::FromStr;

use rediskube_model::names::{check_dns_label, check_dns_name};

use super::{NAME, NAMESPACE};

#[derive(Clone, Debug)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl Default for Account {
    fn default() -> Self {
        Self {
            namespace: NAMESPACE.into(),
            name: NAME.into(),
        }
    }
}

impl FromStr for Account {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, name) = (text.split_once('/'))
            .ok_or_else(|| format!("must be NAMESPACE/NAME, such as crossplane-system/{NAME}"))?;
        check_dns_label(namespace, 63)?;
        check_dns_name(name)?;
        Ok(Self {
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}
