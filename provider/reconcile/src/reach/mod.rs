//! How clients and members reach a cluster: its ports, the names that it announces, and the routes from outside.

mod announce;
pub(crate) mod checks;
mod ports;
mod routes;
pub(crate) mod words;

use rediskube_model::step::Disruption;

use crate::finding::{Difference, Finding};
use crate::view::View;
pub(crate) use announce::{
    announce, announcing_after, announcing_of_servers, await_names, changes_names,
};
pub use ports::bus_setting;
pub(crate) use ports::{note_proxies, switch, switch_after};
pub(crate) use routes::{await_routes, broken_routes, write_routes};

pub(crate) fn findings(view: &View) -> Vec<Finding> {
    let settings = view.observed.servers().flat_map(|(member, server)| {
        let wanted = announce::to_set(view, member, server).into_iter();
        wanted.map(move |(key, expected)| Difference::AnnouncementDrifted {
            member: view.name(member),
            live: server.reach.settings.get(&key).cloned().unwrap_or_default(),
            key,
            expected,
        })
    });
    let unrouted = view.record.unrouted().into_iter();
    let routable = unrouted.filter(|it| announce::not_usable(view, Some(*it)).is_none());
    let routable = routable.map(|it| Difference::NameNotAnnounced {
        member: view.name(it),
    });
    let is_unused = view.record.has_earlier_proxy && !view.observed.has_earlier_proxy;
    let reads = view.spec.read_service().filter(|_| is_unused);
    let reads = reads.map(|name| Difference::SharedObjectDrifted {
        detail: format!("Service {name} leads to the primary, and can now lead to the replicas"),
    });
    (settings
        .chain(routable)
        .chain(reads)
        .map(|it| Finding::new(Disruption::None, it)))
    .collect()
}
