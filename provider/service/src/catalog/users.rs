//! The clusters that depend on a pool or a spread.

use rediskube_kubernetes::cluster::records;
use rediskube_model::cluster::ClusterSpec;

use super::Error;
use crate::Scope;
use crate::cluster::ClusterId;

/// Those whose arguments `name_it`, or did before a change that has not finished. A namespace of
/// `None` stands for all.
pub async fn users(
    scope: Scope<'_>,
    namespaces: &[Option<&str>],
    name_it: impl Fn(&ClusterSpec) -> bool,
) -> Result<Vec<ClusterId>, Error> {
    let mut users = Vec::new();
    for namespace in namespaces {
        let found = records::readable(scope.connection, *namespace).await;
        for record in found.map_err(Error::CannotListClusters)? {
            let settled = record.settled.as_ref().map(|it| &it.spec);
            if name_it(record.spec()) || settled.is_some_and(&name_it) {
                users.push(ClusterId::of(record.spec()));
            }
        }
    }
    Ok(users)
}
