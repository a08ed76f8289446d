//! The risks that follow from the arguments. Both a plan's warnings and its `changes` name them.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::version::Version;

pub(crate) const DOWNTIME: &str =
    "there will be downtime: a shard with no replica is down while its member restarts";
pub(crate) const DOWNTIME_UNLESS_RESIZED: &str = "there may be downtime: a member that cannot be resized in place needs a restart, and its shard has no replica";

pub(crate) fn of_arguments(before: Option<&ClusterSpec>, after: &ClusterSpec) -> Vec<String> {
    let turns_off = |is_on: fn(&ClusterSpec) -> bool| before.is_some_and(is_on) && !is_on(after);
    let risks = [
        (
            after.accept_data_loss,
            "accept_data_loss is set, so this apply may discard data: unset it afterwards",
        ),
        (
            turns_off(|spec| spec.auth.enabled),
            "auth is turned off: whoever can reach the pods can read and write all data",
        ),
        (
            is_exposed_without_tls(after) && before.is_none_or(|it| !is_exposed_without_tls(it)),
            "the cluster is exposed without TLS: passwords and data cross the outside network as plain text",
        ),
        (
            turns_off(|spec| spec.storage.enabled),
            "storage is turned off: every volume is deleted, and the data is lost when all members of a shard stop",
        ),
        (
            after.storage.enabled && turns_off(ClusterSpec::is_persistent),
            "persistence is turned off: the data is lost when all members of a shard stop",
        ),
    ];
    let present = risks.into_iter().filter(|(is_present, _)| *is_present);
    present.map(|(_, risk)| risk.to_owned()).collect()
}

fn is_exposed_without_tls(spec: &ClusterSpec) -> bool {
    spec.external.is_some() && spec.plaintext_listener().is_some()
}

/// `writers` have written the data, and `version` is the one that the members are to run.
pub(crate) fn one_way(
    version: Option<Version>,
    writers: &[Version],
    changes_image: bool,
) -> Option<String> {
    let Some(version) = version else {
        return changes_image.then(|| {
            "the image's name gives no version: if its data format is newer, the change cannot be \
             turned back after its first failover"
                .into()
        });
    };
    let older = writers.iter().find(|writer| !writer.can_read(version))?;
    Some(format!(
        "this upgrade cannot be turned back after its first failover: {older} cannot read what {version} writes"
    ))
}
