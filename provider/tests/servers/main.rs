//! What the model believes of the servers, checked on each pinned server by itself.

mod rdb;
mod settings;
mod stopping;
mod users;

use rediskube_acceptance::tools::Package;
use rediskube_model::cluster::ClusterSpec;

fn spec_for(package: Package) -> ClusterSpec {
    let engine = package.name.trim_end_matches("-server");
    ClusterSpec {
        image: Some(format!("{engine}:{}", package.version)),
        ..ClusterSpec::named("a")
    }
}
