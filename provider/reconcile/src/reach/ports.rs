//! Has the members change the port on which they reach each other, while both are open.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Reach, Server};
use rediskube_model::record::{PortSwitch, Record};
use rediskube_model::step::Step;

use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Next, Verdict, amend, wait};
use crate::view::View;

fn protocol(spec: &ClusterSpec) -> &'static str {
    if spec.peer_listener().is_tls {
        "yes"
    } else {
        "no"
    }
}

pub fn bus_setting(spec: &ClusterSpec) -> (String, String) {
    (Reach::TLS_BUS.into(), protocol(spec).into())
}

/// What a record with the target `spec` starts from.
pub(crate) fn switch_after(record: &Record, spec: &ClusterSpec) -> Option<PortSwitch> {
    let switch = record.port_switch.unwrap_or(PortSwitch {
        from_tls: record.spec().peer_listener().is_tls,
        has_begun: false,
    });
    let is_due = switch.has_begun || switch.from_tls != spec.peer_listener().is_tls;
    (is_due && spec.has_both_ports() && record.stage().is_created()).then_some(switch)
}

/// It begins here, where every member is healthy and has let us in on the new port. A cluster bus
/// has one protocol, so all members then change it at once. In the other modes the pods' scripts
/// take turns with the sentinels, and this only waits for them.
pub(crate) fn switch(view: &View) -> Verdict {
    let mut switch = view.record.port_switch?;
    if !switch.has_begun {
        switch.has_begun = true;
        return amend(view, |record| record.port_switch = Some(switch));
    }
    let (listener, protocol) = (view.spec.peer_listener(), protocol(view.spec));
    let lacks = |server: &Server, key| {
        server
            .reach
            .settings
            .get(key)
            .is_some_and(|it| it != protocol)
    };
    let pending = if view.is_sharded() {
        let mut servers = view.observed.servers();
        (servers.any(|(_, it)| lacks(it, Reach::TLS_BUS)))
            .then(|| Next::Steps(vec![Step::SwitchBus]))
    } else {
        let is_behind = |(_, server): &(MemberId, &Server)| {
            lacks(server, Reach::TLS_REPLICATION)
                || (server.reach.primary_port).is_some_and(|it| it != listener.port)
        };
        wait(
            view.observed
                .servers()
                .filter(is_behind)
                .map(|(member, _)| {
                    let member = view.name(member);
                    Obstacle::lasting(300, Cause::OnOtherPort { member, listener })
                }),
        )
    };
    pending.or_else(|| amend(view, |record| record.port_switch = None))
}

/// The Service for reads leads to the primary until every proxy has a port for them.
pub(crate) fn note_proxies(view: &View) -> Verdict {
    let has_earlier = view.observed.has_earlier_proxy;
    (has_earlier != view.record.has_earlier_proxy)
        .then(|| amend(view, |record| record.has_earlier_proxy = has_earlier))?
}
