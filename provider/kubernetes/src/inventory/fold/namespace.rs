//! Claims, quotas and limit ranges.

use rediskube_model::inventory::{
    Amounts, Claim, Inventory, Limit, LimitSubject, Namespace, Quota,
};
use rediskube_model::scheduling::{Operator, Requirement};

use super::{Unreadable, millis, namespace_or_default, quantity, requirements, units, within};
use crate::inventory::wire;

#[derive(Clone, Default)]
pub struct Namespaced {
    pub claims: Vec<wire::Claim>,
    pub quotas: Vec<wire::ResourceQuota>,
    pub limit_ranges: Vec<wire::LimitRange>,
}

impl Namespaced {
    pub fn add_to(self, inventory: &mut Inventory) -> Result<(), Unreadable> {
        for object in self.claims {
            let name = &object.metadata.name;
            let claim = claim(&object).map_err(within("PersistentVolumeClaim", name))?;
            home(inventory, &object.metadata.namespace)
                .claims
                .insert(name.clone(), claim);
        }
        for object in self.quotas {
            let quota = quota(&object).map_err(within("ResourceQuota", &object.metadata.name))?;
            home(inventory, &object.metadata.namespace)
                .quotas
                .push(quota);
        }
        for wire::LimitRange { metadata, spec } in self.limit_ranges {
            for item in &spec.limits {
                let limit =
                    limit(&metadata.name, item).map_err(within("LimitRange", &metadata.name))?;
                home(inventory, &metadata.namespace).limits.extend(limit);
            }
        }
        Ok(())
    }
}

fn home<'a>(inventory: &'a mut Inventory, namespace: &str) -> &'a mut Namespace {
    inventory
        .namespaces
        .entry(namespace_or_default(namespace).to_owned())
        .or_default()
}

fn claim(wire::Claim { metadata, spec }: &wire::Claim) -> Result<Claim, Unreadable> {
    Ok(Claim {
        class: spec.storage_class_name.clone(),
        size: units(millis(&spec.resources.requests, "storage")?.unwrap_or(0)),
        volume: Some(spec.volume_name.clone()).filter(|name| !name.is_empty()),
        selected_node: metadata.annotations.get(wire::SELECTED_NODE).cloned(),
        deleting: metadata.deletion_timestamp.is_some(),
    })
}

fn quota(
    wire::ResourceQuota {
        metadata,
        spec,
        status,
    }: &wire::ResourceQuota,
) -> Result<Quota, Unreadable> {
    let plain = spec.scopes.iter().map(|scope| Requirement {
        key: scope.clone(),
        operator: Operator::Exists,
        values: Vec::new(),
    });
    let selected = spec.scope_selector.match_expressions.iter().cloned();
    let selected: Vec<_> = selected.map(wire::Expression::from).collect();
    let used = amounts(&status.used)?.into_iter();
    Ok(Quota {
        name: metadata.name.clone(),
        hard: amounts(&spec.hard)?,
        used: used
            .map(|(resource, amount)| (resource, amount.exact_millis()))
            .collect(),
        scopes: plain.chain(requirements(&selected)?).collect(),
    })
}

/// `None` for a subject that we do not create, such as OpenShift's images.
fn limit(name: &str, item: &wire::LimitRangeItem) -> Result<Option<Limit>, Unreadable> {
    let subject = match item.r#type.as_str() {
        "Container" => LimitSubject::Container,
        "Pod" => LimitSubject::Pod,
        "PersistentVolumeClaim" => LimitSubject::Claim,
        _ => return Ok(None),
    };
    Ok(Some(Limit {
        name: name.to_owned(),
        subject,
        min: amounts(&item.min)?,
        max: amounts(&item.max)?,
        default_limit: amounts(&item.default)?,
        default_request: amounts(&item.default_request)?,
        max_ratio: amounts(&item.max_limit_request_ratio)?,
    }))
}

fn amounts(amounts: &wire::Amounts) -> Result<Amounts, Unreadable> {
    (amounts
        .iter()
        .map(|(resource, amount)| Ok((resource.clone(), quantity(amount)?))))
    .collect()
}
