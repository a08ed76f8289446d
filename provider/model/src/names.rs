//! The names and labels of what we store in Kubernetes, and Kubernetes' rules for names.
//!
//! Running clusters depend on every name here, so none may change.

pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "rediskube";
pub const CLUSTER_LABEL: &str = "rediskube.io/cluster";
/// `data`, `sentinel` or `proxy`.
pub const COMPONENT_LABEL: &str = "rediskube.io/component";
/// On the record of a cluster of Terraform's that the controller may repair.
pub const AUTO_REPAIR_LABEL: &str = "rediskube.io/auto-repair";
pub const SHARD_LABEL: &str = "rediskube.io/shard";
/// The member's full name.
pub const MEMBER_LABEL: &str = "rediskube.io/member";
/// On the Services and TLSRoutes of `external`.
pub const ROUTE_LABEL: &str = "rediskube.io/route";
/// On the Jobs and pods that take scheduled backups, in place of `CLUSTER_LABEL`.
pub const BACKUP_LABEL: &str = "rediskube.io/backup-of";

/// On a pod: a digest of the settings that only a restart can change.
pub const REVISION_ANNOTATION: &str = "rediskube.io/revision";

pub const SERVER_CONTAINER: &str = "redis";
pub const EXPORTER_CONTAINER: &str = "exporter";
pub const PROXY_CONTAINER: &str = "proxy";
pub const BACKUP_CONTAINER: &str = "backup";

pub const REDIS_PORT: u16 = 6379;
pub const BUS_PORT: u16 = 16379;
pub const SENTINEL_PORT: u16 = 26379;

pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const LEGACY_ZONE_LABEL: &str = "failure-domain.beta.kubernetes.io/zone";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const OS_LABEL: &str = "kubernetes.io/os";
pub const ARCH_LABEL: &str = "kubernetes.io/arch";
/// On every namespace, set by the API server.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Leaves room for `-sentinel-NN` in the 52 characters of a StatefulSet's name.
pub const MAX_CLUSTER_NAME: usize = 40;

/// The label, with the value `true`, that a pool of `node_names` puts on its nodes.
pub fn pool_label(pool: &str) -> String {
    format!("pool.rediskube.io/{pool}")
}

/// The headless Service under which every member has a name, ready or not.
pub fn members_service(cluster: &str) -> String {
    format!("{cluster}-members")
}

/// The headless Service from which the proxies learn the data members.
pub fn data_service(cluster: &str) -> String {
    format!("{cluster}-data")
}

/// The Service over the proxies.
pub fn primary_service(cluster: &str) -> String {
    format!("{cluster}-primary")
}

/// The Service over the proxies' ports for reads.
pub fn read_service(cluster: &str) -> String {
    format!("{cluster}-proxy-reads")
}

/// The Service and the TLSRoute by which outside clients reach a cluster, or one of its members.
pub fn external_service(cluster_or_member: &str) -> String {
    format!("{cluster_or_member}-external")
}

/// The Secret that clients read, when the provider keeps the password.
pub fn client_secret(cluster: &str) -> String {
    format!("{cluster}-auth")
}

/// The Secret with the logins of the provider and of replication.
pub fn internal_secret(cluster: &str) -> String {
    format!("{cluster}-internal")
}

/// The ConfigMap with the scripts and the list of members.
pub fn shared_config_map(cluster: &str) -> String {
    format!("{cluster}-shared")
}

/// The ConfigMap with the record, and the Lease.
pub fn record(cluster: &str) -> String {
    format!("{cluster}-record")
}

/// The CronJob, and its ServiceAccount, Role and RoleBinding.
pub fn backup(cluster: &str) -> String {
    format!("{cluster}-backup")
}

pub fn disruption_budget(cluster: &str, group: &str) -> String {
    format!("{cluster}-{group}")
}

pub fn check_dns_label(text: &str, max_length: usize) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if text.len() <= max_length && is_word(text, allowed) {
        return Ok(());
    }
    Err(format!(
        "{} must be 1 to {max_length} lower-case letters, digits or '-', \
         and start and end with a letter or digit",
        quoted(text)
    ))
}

/// The rule for the names of nodes, Secrets and most other objects.
pub fn check_dns_name(text: &str) -> Result<(), String> {
    if text.len() <= 253
        && text
            .split('.')
            .all(|part| check_dns_label(part, 253).is_ok())
    {
        return Ok(());
    }
    Err(format!(
        "{} must be 1 to 253 lower-case letters, digits, '-' or '.', \
         and start and end with a letter or digit",
        quoted(text)
    ))
}

/// The rule for the keys of labels, annotations and taints.
pub fn check_label_key(text: &str) -> Result<(), String> {
    let (prefix_is_valid, name) = match text.split_once('/') {
        Some((prefix, name)) => (check_dns_name(prefix).is_ok(), name),
        None => (true, text),
    };
    if prefix_is_valid && !name.is_empty() && check_label_value(name).is_ok() {
        return Ok(());
    }
    Err(format!(
        "{} is not a valid key: write an optional DNS name and '/', then 1 to 63 letters, digits, \
         '-', '_' or '.' that start and end with a letter or digit",
        quoted(text)
    ))
}

pub fn check_label_value(text: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if text.is_empty() || (text.len() <= 63 && is_word(text, allowed)) {
        return Ok(());
    }
    Err(format!(
        "{} must be at most 63 letters, digits, '-', '_' or '.', \
         and start and end with a letter or digit",
        quoted(text)
    ))
}

/// The name goes into a sentinel's config file and into the pods' scripts as it is.
pub fn check_master_name(text: &str) -> Result<(), String> {
    if text.len() <= 128 && is_word(text, |c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        return Ok(());
    }
    Err(format!(
        "{} must be 1 to 128 letters, digits, '-', '_' or '.', and start and end with a letter or digit",
        quoted(text)
    ))
}

pub(crate) fn check_image_name(image: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    if (1..=512).contains(&image.len()) && image.chars().all(allowed) && !image.ends_with(':') {
        return Ok(());
    }
    Err(format!("{} is not the name of an image", quoted(image)))
}

fn is_word(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.chars().all(allowed) && text.starts_with(alphanumeric) && text.ends_with(alphanumeric)
}

/// Users' text for a message: escaped, and cut short.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_rules_of_kubernetes() {
        assert!(check_dns_label("cache-1", 63).is_ok());
        for bad in ["", "Cache", "-a", "a-", "a.b", "a b", "toolong"] {
            assert!(check_dns_label(bad, 5).is_err(), "{bad}");
        }
        assert!(check_label_key("example.com/Role_1").is_ok());
        for bad in ["", "/a", "a/", "a/b/c", "Example.com/a", "a=b"] {
            assert!(check_label_key(bad).is_err(), "{bad}");
        }
        assert!(check_label_value("").is_ok());
        assert!(check_label_value("a\nb").is_err());
    }
}
