//! The bounds that LimitRanges set.

use rediskube_model::cluster::{ClusterSpec, Resources};
use rediskube_model::inventory::{Amounts, Limit, LimitSubject, Namespace};
use rediskube_model::layout::Role;
use rediskube_model::quantity::Quantity;

use super::{Fix, Objection, amount, resources_path};
use crate::pod_size::{Asked, CPU, MEMORY, asked_by, limits_on, total};
use crate::words::path;

pub fn check_limits(spec: &ClusterSpec, namespace: &Namespace) -> Vec<Objection> {
    let mut objections = Vec::new();
    for role in spec
        .roles()
        .into_iter()
        .filter(|&role| role != Role::Replica)
    {
        let attribute = |index, field: &str| resources_path(spec, role, index, field);
        objections.extend(check_pod(&spec.containers(role), namespace, attribute));
    }
    if spec.storage.enabled {
        let size = Some(spec.storage.size.exact_millis());
        let asked = Asked {
            request: size,
            limit: size,
        };
        for limit in limits_on(namespace, LimitSubject::Claim) {
            let breach = breach(limit, "storage", asked);
            objections.extend(breach.map(|it| it.objection(limit, path(&["storage", "size"]))));
        }
    }
    objections
}

/// `attribute` gives the argument behind a field of the container with an index.
pub fn check_pod(
    containers: &[Resources],
    namespace: &Namespace,
    attribute: impl Fn(usize, &str) -> Vec<String>,
) -> Vec<Objection> {
    let mut objections = Vec::new();
    for resource in [CPU, MEMORY] {
        let containers = asked_by(containers, namespace, resource);
        let each = (containers.iter().enumerate())
            .map(|(index, asked)| (LimitSubject::Container, index, *asked));
        for (subject, index, asked) in each.chain([(LimitSubject::Pod, 0, total(&containers))]) {
            for limit in limits_on(namespace, subject) {
                let Some(breach) = breach(limit, resource, asked) else {
                    continue;
                };
                let field = if breach.of_limit && resource == CPU {
                    "cpu_limit"
                } else {
                    resource
                };
                objections.push(breach.objection(limit, attribute(index, field)));
            }
        }
    }
    objections
}

struct Breach {
    rule: String,
    /// The limit is what has to change, as opposed to the request.
    of_limit: bool,
    allowed: i128,
}

impl Breach {
    fn objection(self, limit: &Limit, attribute: Vec<String>) -> Objection {
        let subject = match limit.subject {
            LimitSubject::Container => "container",
            LimitSubject::Pod => "pod",
            LimitSubject::Claim => "claim",
        };
        Objection {
            attribute,
            reason: format!(
                "LimitRange {:?} holds each {subject} to {}.",
                limit.name, self.rule
            ),
            fix: Fix::Set(self.allowed),
        }
    }
}

fn breach(limit: &Limit, resource: &str, asked: Asked) -> Option<Breach> {
    let bound = |amounts: &Amounts| amounts.get(resource).map(Quantity::exact_millis);
    let show = |millis| amount(resource, millis);
    let request = asked.request.unwrap_or(0);
    let its_limit = asked
        .limit
        .map_or("none".into(), |millis| show(millis).to_string());
    let breach = |of_limit, allowed, rule| {
        Some(Breach {
            rule,
            of_limit,
            allowed,
        })
    };
    if let Some(min) = bound(&limit.min).filter(|&min| request < min) {
        return breach(
            false,
            min,
            format!("at least {} {resource}, not {}", show(min), show(request)),
        );
    }
    if let Some(max) = bound(&limit.max) {
        if request > max {
            return breach(
                false,
                max,
                format!("at most {} {resource}, not {}", show(max), show(request)),
            );
        }
        if asked.limit.is_none_or(|limit| limit > max) {
            return breach(
                true,
                max,
                format!(
                    "a {resource} limit of at most {}, not {its_limit}",
                    show(max)
                ),
            );
        }
    }
    if bound(&limit.default_limit).is_some() && asked.limit.is_some_and(|limit| limit < request) {
        let rule = format!(
            "a default {resource} limit of {its_limit}, below the request of {}",
            show(request)
        );
        return breach(true, request, rule);
    }
    let ratio = limit.max_ratio.get(resource)?;
    let most = request.saturating_mul(ratio.exact_millis()) / 1000;
    let rule = format!("a {resource} limit of at most {ratio} times its request, not {its_limit}");
    breach(true, most, rule).filter(|_| asked.limit.is_none_or(|limit| limit > most))
}
