//! What a record says of the members' ports, the names that they announce, and the routes from outside.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Record;
use crate::cluster::{External, ExternalType, Listener, Mode};
use crate::layout::MemberId;

/// Both ports are open, and the members have yet to agree on the target's for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortSwitch {
    /// What they last agreed on.
    pub from_tls: bool,
    /// The pods are told only once every member has answered on the new port.
    pub has_begun: bool,
}

/// Where the members of a Redis Cluster send clients. It changes a step at a time, since a member
/// that sends clients to names would send them nowhere for a peer that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announcing {
    pub naming: Naming,
    /// Whose routes exist. They stay for as long as any member may announce them.
    pub external: Option<External>,
    /// The members that announce their outside names. The others announce those of their pods.
    pub routed: BTreeSet<MemberId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Naming {
    #[default]
    Addresses,
    /// The members have names, and still send clients to addresses.
    Known,
    Preferred,
}

impl Naming {
    /// The value of `cluster-preferred-endpoint-type`.
    pub fn endpoint_type(self) -> &'static str {
        match self {
            Self::Preferred => "hostname",
            Self::Addresses | Self::Known => "ip",
        }
    }
}

impl Record {
    /// Where the pods are told to reach each other.
    pub fn members_listener(&self) -> Listener {
        let (spec, waiting) = (self.spec(), self.port_switch.filter(|it| !it.has_begun));
        waiting.map_or(spec.peer_listener(), |it| spec.listener_for(it.from_tls))
    }

    /// The members that are to announce an outside name, and have yet to.
    pub fn unrouted(&self) -> Vec<MemberId> {
        let announcing = self.announcing.as_ref().filter(|it| it.external.is_some());
        let members = self.seats().map(|seat| seat.member);
        (members.filter(|member| announcing.is_some_and(|it| !it.routed.contains(member))))
            .collect()
    }

    /// Until one is stored, a pod announces its name if it has a certificate.
    pub fn announcing_or_implied(&self) -> Announcing {
        self.announcing.clone().unwrap_or_else(|| Announcing {
            naming: match self.spec().tls {
                Some(_) => Naming::Preferred,
                None => Naming::Addresses,
            },
            ..Announcing::default()
        })
    }

    /// Empty for no name, and `None` where that is left to the pod.
    pub fn announced_host(&self, member: MemberId) -> Option<String> {
        let (announcing, spec) = (self.announcing.as_ref()?, self.spec());
        if announcing.naming == Naming::Addresses {
            return Some(String::new());
        }
        let external =
            (announcing.external.as_ref()).filter(|_| announcing.routed.contains(&member));
        let outside = external.and_then(|it| it.host(&spec.name, Some(member)));
        Some(outside.unwrap_or_else(|| spec.member_host(member)))
    }

    /// The `external` whose Services and routes should exist now.
    pub fn exposure(&self) -> Option<&External> {
        match self.spec().mode {
            Mode::Cluster => self.announcing.as_ref()?.external.as_ref(),
            // The proxies are ready whether or not the members are.
            _ => (self.spec().external.as_ref()).filter(|_| !self.awaits_its_data()),
        }
    }

    /// Whom the routes that should exist now lead to.
    pub fn route_targets(&self) -> Vec<Option<MemberId>> {
        match self.exposure() {
            Some(_) => self.spec().route_targets(self.seats().map(|it| it.member)),
            None => Vec::new(),
        }
    }

    pub fn may_have_tls_routes(&self) -> bool {
        let asked = (self.settled_and_target()).filter_map(|it| it.spec.external.as_ref());
        let mut all = asked.chain(self.exposure());
        self.had_tls_routes || all.any(|it| it.kind == ExternalType::TlsRoute)
    }
}
