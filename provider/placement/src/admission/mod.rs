//! What a namespace's LimitRanges and ResourceQuotas would do to our pods and claims.

mod limits;
mod objects;
mod quota;

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::Role;
use rediskube_model::quantity::Quantity;

use crate::site::Site;
pub use quota::{backup_bill, bill, check_quotas, shared_bill};

/// Something that admission would refuse.
#[derive(Debug)]
pub struct Objection {
    pub attribute: Vec<String>,
    pub reason: String,
    pub fix: Fix,
}

/// The change that answers an objection. Amounts are in thousandths.
#[derive(Debug)]
pub enum Fix {
    /// Give the objection's attribute this value.
    Set(i128),
    RaiseQuota {
        quota: String,
        resource: String,
        to: i128,
    },
}

/// What would be refused of a single pod or claim, however few there are.
pub fn check_pods(site: &Site) -> Vec<Objection> {
    let mut objections = limits::check_limits(site.spec, site.namespace);
    objections.extend(quota::missing_cpu_limits(site));
    objections
}

/// The same of the backup pod.
pub fn check_backup_pod(site: &Site) -> Vec<Objection> {
    let Some(schedule) = site.spec.schedule() else {
        return Vec::new();
    };
    let containers = [schedule.resources()];
    let attribute = |_, field: &str| crate::words::path(&["backup", "resources", field]);
    let mut objections = limits::check_pod(&containers, site.namespace, attribute);
    objections.extend(quota::missing_cpu_limits_of(site, &containers, attribute));
    objections
}

/// The attribute that sizes a container of `ClusterSpec::containers`.
fn resources_path(spec: &ClusterSpec, role: Role, container: usize, field: &str) -> Vec<String> {
    let parent = match role {
        Role::Primary | Role::Replica => {
            let exporter = spec.exporter.enabled.then(|| vec!["exporter"]);
            let sidecars = spec.sidecars.keys().map(|name| vec!["sidecars", name]);
            let mut parents = [vec![]].into_iter().chain(exporter).chain(sidecars);
            parents.nth(container).unwrap_or_default()
        }
        Role::Sentinel => vec!["sentinel"],
        Role::Proxy => vec!["sentinel", "proxy"],
    };
    crate::words::path(&[parent, vec!["resources", field]].concat())
}

/// Thousandths of a resource, as people write it.
pub fn amount(resource: &str, millis: i128) -> Quantity {
    let clamp = |number: i128| i64::try_from(number).unwrap_or(i64::MAX);
    if ["memory", "storage", "size"]
        .iter()
        .any(|unit| resource.ends_with(unit))
    {
        Quantity::from_bytes(clamp(millis / 1000))
    } else {
        Quantity::from_millis(clamp(millis))
    }
}
