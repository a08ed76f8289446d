//! What still holds a foreign workload, and the commands that let go of it without loss.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::operators::Operator;
use crate::api::{Api, is_deleting, items, text, unless_forbidden};
use crate::connection::Error;

#[derive(Default)]
pub struct Release {
    /// To be done before anything changes.
    pub holds: Vec<String>,
    /// To be done afterwards.
    pub farewell: Vec<String>,
}

/// The reference to the custom resource that owns the object.
pub fn custom_owner(object: &Value) -> Option<&Value> {
    let mut owners = items(&object["metadata"]["ownerReferences"]).iter();
    owners.find(|owner| text(&owner["apiVersion"]).contains('.'))
}

pub fn helm_release(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"]["meta.helm.sh/release-name"].as_str()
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
    objects: &[&Value],
    operators: &[&Operator],
) -> Result<Release, Error> {
    let owners = objects.iter().filter_map(|object| custom_owner(object));
    let owners: BTreeMap<&str, &Value> = owners.map(|owner| (text(&owner["uid"]), owner)).collect();
    let mut helm: BTreeSet<String> = objects
        .iter()
        .filter_map(|object| helm_release(object))
        .map(str::to_owned)
        .collect();
    let mut release = Release::default();
    for owner in owners.into_values() {
        // One that we may not read is taken to be at work.
        let resource = match unless_forbidden(api.owner(owner).await)? {
            Some(Some(resource)) if !is_deleting(&resource) => resource,
            Some(_) => continue,
            None => Value::Null,
        };
        helm.extend(helm_release(&resource).map(str::to_owned));
        let (kind, name) = (text(&owner["kind"]), text(&owner["name"]));
        let steps = steps(namespace, owner, operators);
        match is_paused(&resource) {
            true => release.farewell.push(commands(&format!("To drop {kind} {name} and keep the volumes, Services and Secrets:"), steps)),
            false => release.holds.push(commands(
                &format!("An operator still reconciles {kind} {name}, and would undo a takeover. These commands release it and keep its pods and volumes, which a plain delete would not. Keep it from being applied again:"),
                steps,
            )),
        }
    }
    for name in helm {
        let heading = format!(
            "`helm uninstall {name}` would delete the Services and Secrets that clients need, and an upgrade would bring the old pods back. To drop the release alone:"
        );
        let command = format!(
            "kubectl -n {namespace} delete secret -l {}",
            word(&format!("owner=helm,name={name}"))
        );
        release.farewell.push(commands(&heading, [command]));
    }
    Ok(release)
}

fn is_paused(resource: &Value) -> bool {
    let mut annotations = resource["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    let own = format!(
        "{}.opstreelabs.in/skip-reconcile",
        text(&resource["kind"]).to_lowercase()
    );
    annotations.any(|(key, value)| *key == own && value == "true")
}

fn steps(namespace: &str, owner: &Value, operators: &[&Operator]) -> Vec<String> {
    let kind = text(&owner["kind"]).to_lowercase();
    let group = text(&owner["apiVersion"])
        .split('/')
        .next()
        .unwrap_or_default();
    let on = |verb: &str, rest: &str| {
        format!(
            "kubectl -n {namespace} {verb} {} {} {rest}",
            word(&format!("{kind}.{group}")),
            word(text(&owner["name"]))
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

    #[test]
    fn an_owners_name_stays_one_word() {
        let owner = json!({"apiVersion": "databases.spotahome.com/v1", "kind": "RedisFailover", "name": "a'; rm $x\n"});
        assert_eq!(
            steps("shop", &owner, &[]),
            [
                r"kubectl -n shop delete redisfailover.databases.spotahome.com 'a'\''; rm $x ' --cascade=orphan"
            ]
        );
    }
}
