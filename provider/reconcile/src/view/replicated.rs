//! Who is primary outside cluster mode.

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Presence, Server};

use super::View;
use super::sentinels::{is_chosen, watches};

pub(crate) const SHARD: u32 = 0;

pub(crate) fn data_servers<'a>(
    view: &View<'a>,
) -> impl Iterator<Item = (MemberId, &'a Server)> + use<'a> {
    view.shard(SHARD)
        .filter_map(|(member, state)| Some((member, state.server()?)))
}

/// The primary that the sentinels name or, where none can be right, the only one there is.
pub(super) fn leader(view: &View, _shard: u32) -> Option<MemberId> {
    let primaries: Vec<MemberId> = data_servers(view)
        .filter(|(_, server)| server.upstream.is_none())
        .map(|(member, _)| member)
        .collect();
    let named_by = |member: &MemberId| {
        watches(view)
            .filter(|(_, watch)| watch.primary == view.spec.member_host(*member))
            .count()
    };
    if watches(view).any(|(_, watch)| watch.is_failing_over) && primaries.len() > 1 {
        return None;
    }
    if let Some(named) = primaries.iter().find(|member| is_chosen(view, **member)) {
        return Some(*named);
    }
    // A named member that we cannot reach may be serving its clients.
    let may_lead_unseen = view.shard(SHARD).any(|(member, state)| {
        state.server().is_none() && named_by(&member) > 0 && !is_down(view, member)
    });
    match primaries.as_slice() {
        [only] if !may_lead_unseen => Some(*only),
        _ => None,
    }
}

pub(crate) fn is_down(view: &View, member: MemberId) -> bool {
    let state = view.state(member);
    state.presence == Presence::Absent && (state.pod_error.is_some() || view.is_removed(member))
}
