//! ResourceQuotas: what each member adds to them.

use std::collections::BTreeMap;

use rediskube_model::cluster::{Resources, Schedule};
use rediskube_model::inventory::{BackupPod, Quota, Size};
use rediskube_model::layout::{MemberId, Role, Seat};
use rediskube_model::scheduling::Operator;

use super::{Fix, Objection, amount, objects, resources_path};
use crate::booking::{Bill, Booking, Charge};
use crate::pod_size::{CPU, EPHEMERAL_STORAGE, MEMORY, asked_by, total};
use crate::request::Standing;
use crate::roster::Roster;
use crate::site::Site;
use crate::words::path;

const ONE: i128 = 1000;

/// Of a member that has a pod, only the growth is charged.
pub fn bill(site: &Site, roster: &Roster, member: MemberId, role: Role) -> Bill {
    if site.namespace.quotas.is_empty() {
        return Bill::default();
    }
    let present = roster.pods.get(&member).map(|pod| pod.size);
    let usage = pod_usage(
        site,
        &site.spec.containers(role),
        site.demands[&role].size,
        present,
    );
    let mut pod = charges(site, &usage, |quota| counts_pods(site, quota));
    if !roster.present.contains(&member) {
        pod.extend(object_charges(site, &objects::of_member(member)));
    }
    Bill {
        pod,
        claim: charges(site, &claim_usage(site, member), is_unscoped),
    }
}

/// While a backup is under way, only the growth of its pod is charged.
pub fn backup_bill(
    site: &Site,
    schedule: Schedule,
    size: Size,
    present: Option<&BackupPod>,
) -> Vec<Charge> {
    let usage = pod_usage(
        site,
        &[schedule.resources()],
        size,
        present.map(|pod| pod.size),
    );
    charges(site, &usage, |quota| counts_pods(site, quota))
}

/// What the objects that belong to no one member add.
pub fn shared_bill(
    site: &Site,
    roster: &Roster,
    seats: &[Seat],
    schedule: Standing,
) -> Vec<Charge> {
    if site.namespace.quotas.is_empty() {
        return Vec::new();
    }
    let members = seats.iter().map(|seat| seat.member).collect();
    let mut objects = objects::shared(site.spec, &roster.present, &members);
    let new = site.spec.schedule().filter(|_| schedule == Standing::New);
    objects.extend(new.into_iter().flat_map(objects::of_schedule));
    object_charges(site, &objects)
}

fn object_charges(site: &Site, objects: &[(objects::Names, usize)]) -> Vec<Charge> {
    let usage = objects.iter().flat_map(|&(names, count)| {
        (names.iter()).map(move |&name| (name.to_owned(), count as i128 * ONE))
    });
    charges(site, &Vec::from_iter(usage), is_unscoped)
}

fn charges(site: &Site, usage: &[(String, i128)], applies: impl Fn(&Quota) -> bool) -> Vec<Charge> {
    let quotas = site.namespace.quotas.iter().filter(|quota| applies(quota));
    let charges = quotas.flat_map(|quota| {
        (usage
            .iter()
            .filter(|(name, amount)| *amount > 0 && quota.hard.contains_key(name)))
        .map(|(resource, amount)| Charge {
            quota: quota.name.clone(),
            resource: resource.clone(),
            amount: *amount,
        })
    });
    charges.collect()
}

fn is_unscoped(quota: &Quota) -> bool {
    quota.scopes.is_empty()
}

fn pod_usage(
    site: &Site,
    containers: &[Resources],
    size: Size,
    present: Option<Size>,
) -> Vec<(String, i128)> {
    let growth = size.beyond(present.unwrap_or_default());
    let mut usage = Vec::new();
    for (resource, requested) in [
        (CPU, i128::from(growth.cpu)),
        (MEMORY, i128::from(growth.memory) * ONE),
        (
            EPHEMERAL_STORAGE,
            i128::from(growth.ephemeral_storage) * ONE,
        ),
    ] {
        let limit = total(&asked_by(containers, site.namespace, resource)).limit;
        // A limit grows at least as much as its request, and of a present pod we know no more.
        let limited = limit
            .filter(|_| present.is_none())
            .unwrap_or(0)
            .max(requested);
        usage.push((resource.to_owned(), requested));
        usage.push((format!("requests.{resource}"), requested));
        usage.extend(limit.map(|_| (format!("limits.{resource}"), limited)));
    }
    if present.is_none() {
        usage.extend(["pods", "count/pods"].map(|name| (name.into(), ONE)));
    }
    usage
}

fn claim_usage(site: &Site, member: MemberId) -> Vec<(String, i128)> {
    let spec = site.spec;
    if !spec.has_claim(member) {
        return Vec::new();
    }
    let present = site.namespace.claims.get(&member.claim_name(&spec.name));
    let growth = (i128::from(spec.storage.size.units())
        - present.map_or(0, |claim| i128::from(claim.size)))
        * ONE;
    let count = if present.is_some() { 0 } else { ONE };
    let class = match present {
        Some(claim) => claim.class.as_ref(),
        None => site
            .supply
            .class
            .map(|class| &class.name)
            .or(spec.storage.class.as_ref()),
    };
    let mut usage = vec![("count/persistentvolumeclaims".to_owned(), count)];
    for (name, amount) in [
        ("persistentvolumeclaims", count),
        ("requests.storage", growth),
    ] {
        usage.push((name.to_owned(), amount));
        usage.extend(class.map(|class| {
            (
                format!("{class}.storageclass.storage.k8s.io/{name}"),
                amount,
            )
        }));
    }
    usage
}

fn counts_pods(site: &Site, quota: &Quota) -> bool {
    quota.scopes.iter().all(|scope| match scope.key.as_str() {
        "NotTerminating" | "NotBestEffort" => scope.operator == Operator::Exists,
        "PriorityClass" => scope.accepts(site.spec.priority_class_name.as_deref()),
        _ => false,
    })
}

pub fn check_quotas(site: &Site, booking: &Booking, with_backup: bool) -> Vec<Objection> {
    let bills = booking.members.iter().map(|booked| &booked.bill);
    let own = bills.flat_map(|bill| bill.pod.iter().chain(&bill.claim));
    let mut totals = BTreeMap::<_, i128>::new();
    let backup = booking.backup.iter().filter(|_| with_backup);
    for charge in own
        .chain(&booking.shared)
        .chain(backup.flat_map(|it| &it.bill))
    {
        *totals.entry((&charge.quota, &charge.resource)).or_default() += charge.amount;
    }
    let mut objections = Vec::new();
    for quota in &site.namespace.quotas {
        for (resource, hard) in &quota.hard {
            let Some(&added) = totals.get(&(&quota.name, resource)) else {
                continue;
            };
            let used = quota.used.get(resource).copied().unwrap_or(0);
            if used + added > hard.exact_millis() {
                objections.push(Objection {
                    attribute: attribute_behind(resource),
                    reason: format!(
                        "ResourceQuota {:?} allows {hard} of {resource}; {} is used, and {} needs {} more.",
                        quota.name,
                        amount(resource, used),
                        site.spec.name,
                        amount(resource, added),
                    ),
                    fix: Fix::RaiseQuota {
                        quota: quota.name.clone(),
                        resource: resource.clone(),
                        to: used + added,
                    },
                });
            }
        }
    }
    objections
}

pub fn missing_cpu_limits(site: &Site) -> Vec<Objection> {
    let roles = site.demands.keys().filter(|&&role| role != Role::Replica);
    let of_role = |&role: &Role| {
        let attribute = |index, field: &str| resources_path(site.spec, role, index, field);
        missing_cpu_limits_of(site, &site.spec.containers(role), attribute)
    };
    roles.flat_map(of_role).collect()
}

pub fn missing_cpu_limits_of(
    site: &Site,
    containers: &[Resources],
    attribute: impl Fn(usize, &str) -> Vec<String>,
) -> Vec<Objection> {
    let tracks = |quota: &&Quota| quota.hard.contains_key("limits.cpu") && counts_pods(site, quota);
    let Some(quota) = site.namespace.quotas.iter().find(tracks) else {
        return Vec::new();
    };
    let containers = asked_by(containers, site.namespace, CPU)
        .into_iter()
        .enumerate();
    let unlimited = containers.filter(|(_, it)| it.limit.is_none());
    unlimited
        .map(|(index, asked)| {
            let attribute = attribute(index, "cpu_limit");
            Objection {
                reason: format!(
                    "ResourceQuota {:?} tracks limits.cpu, so every container must have a cpu \
                 limit, and {} is unset.",
                    quota.name,
                    attribute.join("."),
                ),
                attribute,
                fix: Fix::Set(asked.request.unwrap_or(ONE)),
            }
        })
        .collect()
}

fn attribute_behind(resource: &str) -> Vec<String> {
    path(match resource {
        "limits.cpu" => &["resources", "cpu_limit"],
        _ if resource.ends_with(CPU) => &["resources", "cpu"],
        _ if resource.ends_with(MEMORY) => &["resources", "memory"],
        _ if resource.ends_with("requests.storage") => &["storage", "size"],
        _ => &["namespace"],
    })
}
