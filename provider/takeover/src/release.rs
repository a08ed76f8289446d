//! What still holds an original workload, and the commands that let go of it without loss.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::api::DynamicObject;
use rediskube_kubernetes::api::{Api, unless_forbidden};
use rediskube_kubernetes::connection::Error;
use rediskube_kubernetes::object::{annotation, is_deleting};

use crate::metadata::{custom_owner, helm_release};
use crate::operators::Operator;

#[derive(Default)]
pub struct Release {
    /// To be done before anything changes.
    pub holds: Vec<String>,
    /// To be done afterwards.
    pub cleanup_advice: Vec<String>,
}

/// Terraform wraps every line of a message but those that start with a space.
pub fn commands(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    lines
        .into_iter()
        .fold(heading.to_owned(), |text, line| format!("{text}\n  {line}"))
}

/// One word of a shell command, whatever the text holds.
fn word(text: &str) -> String {
    match text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./=,".contains(c))
        && !text.starts_with('-')
    {
        true => text.to_owned(),
        false => format!(
            "'{}'",
            text.replace('\'', r"'\''").replace(char::is_control, " ")
        ),
    }
}

/// `objects` are the pods and their controllers.
pub async fn read(
    api: &Api,
    namespace: &str,
    objects: &[&ObjectMeta],
    operators: &[&Operator],
) -> Result<Release, Error> {
    let owners = objects.iter().filter_map(|object| custom_owner(object));
    let owners: BTreeMap<&str, &OwnerReference> =
        owners.map(|owner| (owner.uid.as_str(), owner)).collect();
    let mut helm: BTreeSet<String> = objects
        .iter()
        .filter_map(|object| helm_release(object))
        .map(str::to_owned)
        .collect();
    let mut release = Release::default();
    for owner in owners.into_values() {
        // One that we may not read is taken to be at work.
        let resource = match unless_forbidden(api.owner(owner).await)? {
            Some(Some(resource)) if !is_deleting(&resource) => Some(resource),
            Some(_) => continue,
            None => None,
        };
        let installed_by = resource.as_ref().and_then(|it| helm_release(&it.metadata));
        helm.extend(installed_by.map(str::to_owned));
        let (kind, name) = (&owner.kind, &owner.name);
        let steps = steps(namespace, owner, operators);
        match resource.as_ref().is_some_and(is_paused) {
            true => release.cleanup_advice.push(commands(&format!("To drop {kind} {name} and keep the volumes, Services and Secrets:"), steps)),
            false => release.holds.push(commands(
                &format!("An operator still reconciles {kind} {name}, and would undo a takeover. These commands release it and keep its pods and volumes, which a plain delete would not. Keep it from being applied again:"),
                steps,
            )),
        }
    }
    for name in helm {
        let heading = format!(
            "`helm uninstall {name}` would delete the Services and Secrets that clients need, and an upgrade would bring the original pods back. To drop the release alone:"
        );
        let command = format!(
            "kubectl -n {namespace} delete secret -l {}",
            word(&format!("owner=helm,name={name}"))
        );
        release.cleanup_advice.push(commands(&heading, [command]));
    }
    Ok(release)
}

fn is_paused(resource: &DynamicObject) -> bool {
    let kind = resource.types.as_ref().map_or("", |types| &types.kind);
    let key = format!("{}.opstreelabs.in/skip-reconcile", kind.to_lowercase());
    annotation(resource, &key) == "true"
}

fn steps(namespace: &str, owner: &OwnerReference, operators: &[&Operator]) -> Vec<String> {
    let kind = owner.kind.to_lowercase();
    let group = owner.api_version.split('/').next().unwrap_or_default();
    let on = |verb: &str, rest: &str| {
        format!(
            "kubectl -n {namespace} {verb} {} {} {rest}",
            word(&format!("{kind}.{group}")),
            word(&owner.name)
        )
    };
    let mut steps = match group {
        "redis.redis.opstreelabs.in" => {
            let pause = on(
                "annotate",
                &format!(
                    "--overwrite {}",
                    word(&format!("{kind}.opstreelabs.in/skip-reconcile=true"))
                ),
            );
            // Its finalizer deletes the claims even on an orphaning delete.
            let keep = on(
                "patch",
                r#"--type merge -p '{"spec":{"storage":{"keepAfterDelete":true}}}'"#,
            );
            [Some(pause), (kind != "redissentinel").then_some(keep)]
                .into_iter()
                .flatten()
                .collect()
        }
        "databases.spotahome.com" => Vec::new(),
        "db.payu.com" if !operators.is_empty() => operators
            .iter()
            .map(|operator| {
                format!(
                    "kubectl -n {} scale deployment {} --replicas=0",
                    operator.namespace, operator.name
                )
            })
            .collect(),
        _ => vec![
            "# First scale the operator's Deployment to 0, so that it cleans nothing up."
                .to_owned(),
            on(
                "patch",
                r#"--type merge -p '{"metadata":{"finalizers":null}}'"#,
            ),
        ],
    };
    steps.push(on("delete", "--cascade=orphan"));
    steps
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::parse;

    #[test]
    fn an_owners_name_stays_one_word() {
        let owner = parse(
            json!({"apiVersion": "databases.spotahome.com/v1", "kind": "RedisFailover", "name": "a'; rm $x\n"}),
        );
        assert_eq!(
            steps("shop", &owner, &[]),
            [
                r"kubectl -n shop delete redisfailover.databases.spotahome.com 'a'\''; rm $x ' --cascade=orphan"
            ]
        );
    }
}
