//! Warns of arguments that are valid, and will not do what they seem to.

use rediskube_model::cluster::Occasion;
use rediskube_service::cluster::{self as service, ClusterId};

use super::Cluster;
use crate::typed::{Change, Context, Diagnostic};

pub async fn warn(cx: &Context, change: &Change<'_, Cluster>) {
    let named = change.config.known_for(&["name", "namespace"]);
    let id = named.map(ClusterId::of);
    if change.changed {
        let subject = id.as_ref().map_or("a cluster".into(), ClusterId::to_string);
        of_no_effect(cx, change, &subject);
    }
    if let Some(id) = id.filter(|_| change.prior.is_none()) {
        of_missing_namespace(cx, &id).await;
    }
}

fn of_no_effect(cx: &Context, change: &Change<'_, Cluster>, subject: &str) {
    let occasion = match change.prior {
        None => Occasion::Create,
        Some(state) if state.outputs.maker.is_some() => Occasion::Takeover,
        Some(_) => Occasion::Change,
    };
    let partly_known = change.config.known_for(&[]);
    for argument in partly_known.iter().flat_map(|it| it.ineffective(occasion)) {
        if change.config.known_for(&argument.depends_on()).is_some() {
            let summary = format!("{} of {subject} has no effect", argument.path.join("."));
            cx.warn(Diagnostic::warning(summary, format!("{}.", argument.cause)).at(argument.path));
        }
    }
}

/// It is no error, since another resource of the same plan may create the namespace.
async fn of_missing_namespace(cx: &Context, id: &ClusterId) {
    let Some(connection) = cx.session.connection() else {
        return;
    };
    if Box::pin(service::lacks_namespace(connection, id)).await {
        let summary = format!("The namespace {} does not exist", id.namespace);
        let detail = format!(
            "Apply cannot create {id} without it. Create the namespace, or correct its name. If this \
             configuration creates it, refer to that resource here, so that it is created first."
        );
        cx.warn(Diagnostic::warning(summary, detail).at(["namespace"]));
    }
}
