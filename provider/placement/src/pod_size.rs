//! What a pod asks for once the LimitRanges of its namespace have filled in their defaults.

use rediskube_model::cluster::Resources;
use rediskube_model::inventory::{Amounts, Limit, LimitSubject, Namespace, Size};
use rediskube_model::layout::Role;
use rediskube_model::quantity::Quantity;

use crate::request::Request;

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

/// One resource of a container or a pod, in thousandths.
#[derive(Clone, Copy, Default)]
pub struct Asked {
    pub request: Option<i128>,
    pub limit: Option<i128>,
}

pub fn limits_on(namespace: &Namespace, subject: LimitSubject) -> impl Iterator<Item = &Limit> {
    namespace
        .limits
        .iter()
        .filter(move |limit| limit.subject == subject)
}

/// What each container asks of the resource once the defaults are filled in.
pub fn asked_by(containers: &[Resources], namespace: &Namespace, resource: &str) -> Vec<Asked> {
    let default = |of: fn(&Limit) -> [&Amounts; 2]| {
        let mut amounts = limits_on(namespace, LimitSubject::Container).flat_map(of);
        amounts
            .find_map(|amounts| amounts.get(resource))
            .map(Quantity::exact_millis)
    };
    let default_limit = default(|limit| [&limit.default_limit, &limit.max]);
    let default_request = default(|limit| [&limit.default_request, &limit.default_limit])
        .or_else(|| default(|limit| [&limit.max, &limit.min]));
    containers
        .iter()
        .map(|container| {
            let (request, limit) = match resource {
                CPU => (Some(&container.cpu), container.cpu_limit.as_ref()),
                MEMORY => (Some(&container.memory), Some(&container.memory)),
                _ => (None, None),
            };
            Asked {
                request: request.map(Quantity::exact_millis).or(default_request),
                limit: limit.map(Quantity::exact_millis).or(default_limit),
            }
        })
        .collect()
}

pub fn total(containers: &[Asked]) -> Asked {
    Asked {
        request: containers.iter().map(|asked| asked.request).sum(),
        limit: containers.iter().map(|asked| asked.limit).sum(),
    }
}

/// What the scheduler will count for a pod of the role.
pub fn pod_size(request: &Request, namespace: &Namespace, role: Role) -> Size {
    (request.admitted_size(role))
        .unwrap_or_else(|| size_of(&request.spec.containers(role), namespace))
}

pub fn size_of(containers: &[Resources], namespace: &Namespace) -> Size {
    let sum = |resource, per_unit: i128| {
        let millis = total(&asked_by(containers, namespace, resource)).request;
        i64::try_from((millis.unwrap_or(0) + per_unit - 1) / per_unit).unwrap_or(i64::MAX)
    };
    Size {
        cpu: sum(CPU, 1),
        memory: sum(MEMORY, 1000),
        ephemeral_storage: sum(EPHEMERAL_STORAGE, 1000),
    }
}
