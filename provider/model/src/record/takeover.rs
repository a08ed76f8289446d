//! What a record says of the workload that its cluster replaces.

use super::Record;
use crate::layout::{MemberId, Seat};
use crate::takeover::{KeptService, Original, OriginalMember, Progress};

impl Record {
    /// `None` for a cluster that replaced nothing.
    pub fn progress(&self) -> Option<Progress> {
        self.original.as_ref().map(|original| original.progress)
    }

    /// Whether original members may still be leading.
    pub fn awaits_handover(&self) -> bool {
        self.progress()
            .is_some_and(|progress| progress != Progress::HandedOver)
    }

    /// The original workload, while any of its members is left.
    pub fn remaining_original(&self) -> Option<&Original> {
        let has_members = self.retiring.iter().any(|seat| seat.member.is_original());
        self.original.as_ref().filter(|_| has_members)
    }

    pub fn original_member(&self, member: MemberId) -> Option<&OriginalMember> {
        self.original.as_ref()?.members.get(&member)
    }

    pub fn waiting(&self) -> &[Seat] {
        self.original
            .as_ref()
            .map_or(&[], |original| &original.waiting)
    }

    /// Whether a kept Service has this name of ours, and serves in its place.
    pub fn has_stand_in_for(&self, service: &str) -> bool {
        let spec = self.spec();
        let mut namesakes = self.kept_services().iter().filter(|it| it.name == service);
        namesakes.any(|kept| {
            let leads_to_proxies =
                kept.component.as_deref() == Some("proxy") && kept.has_usual_port();
            service == spec.client_service()
                || (leads_to_proxies && service == crate::names::primary_service(&spec.name))
        })
    }

    pub fn kept_services(&self) -> &[KeptService] {
        self.original
            .as_ref()
            .map_or(&[], |original| &original.services)
    }
}
