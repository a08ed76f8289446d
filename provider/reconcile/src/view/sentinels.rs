//! What the sentinels know, and whether it is true.

use rediskube_model::layout::{MemberId, Role, Seat};
use rediskube_model::observed::Watch;

use super::View;
use crate::obstacle::Cause;

pub(crate) fn watches<'a>(
    view: &View<'a>,
) -> impl Iterator<Item = (MemberId, &'a Watch)> + use<'a> {
    view.observed
        .servers()
        .filter_map(|(member, server)| Some((member, server.watch.as_ref()?)))
}

/// Whether the sentinels will settle on this member: most name it, and none knows of a later failover.
/// Those that are down or know no primary count too, or a partition's small side could pass for
/// the majority. In a takeover ours have yet to start.
pub(crate) fn is_chosen(view: &View, member: MemberId) -> bool {
    let host = view.spec.member_host(member);
    let (naming, others): (Vec<_>, Vec<_>) =
        watches(view).partition(|(_, watch)| watch.primary == host);
    let latest = |group: &[(MemberId, &Watch)]| {
        let epoch = |sentinel| {
            view.server(sentinel)?
                .config
                .get("config-epoch")?
                .parse::<u64>()
                .ok()
        };
        group
            .iter()
            .filter_map(|(sentinel, _)| epoch(*sentinel))
            .max()
            .unwrap_or(0)
    };
    let is_ours = |seat: &&Seat| {
        seat.role == Role::Sentinel
            && !view.record.awaits_handover()
            && !view.is_removed(seat.member)
    };
    let all = view.record.seats().filter(is_ours).count();
    2 * naming.len() > all.max(naming.len() + others.len()) && latest(&naming) >= latest(&others)
}

/// Why this sentinel could not take its part in a failover.
pub(crate) fn blind_spot(view: &View, sentinel: MemberId) -> Option<Cause> {
    let name = || view.name(sentinel);
    let Some(watch) = view
        .server(sentinel)
        .and_then(|server| server.watch.as_ref())
    else {
        return Some(Cause::SentinelKnowsNoPrimary { sentinel: name() });
    };
    let (leader, _) = view.leader(0)?;
    if watch.primary != view.spec.member_host(leader) || watch.primary_is_down {
        return Some(Cause::SentinelMissesPrimary {
            sentinel: name(),
            primary: view.name(leader),
        });
    }
    if watch.is_failing_over {
        return Some(Cause::SentinelFailingOver { sentinel: name() });
    }
    let is_unseen = |peer: &MemberId| {
        let known = if peer.shard().is_some() {
            &watch.replicas
        } else {
            &watch.sentinels
        };
        let is_up = if peer.shard().is_some() {
            view.is_in_sync(*peer)
        } else {
            view.server(*peer)
                .is_some_and(|server| server.watch.is_some())
        };
        let host = view.spec.member_host(*peer);
        let is_unheard = (watch.silences.get(&host).zip(view.server(*peer)))
            .is_some_and(|(silence, server)| may_predate(*silence, server.uptime_seconds));
        is_up && (known.get(&host) != Some(&true) || is_unheard)
    };
    let unseen = view
        .seats()
        .map(|(seat, _)| seat.member)
        .filter(|peer| *peer != sentinel)
        .find(is_unseen)?;
    Some(Cause::SentinelMissesMember {
        sentinel: name(),
        member: view.name(unseen),
    })
}

/// Whether the last answer may be from before a restart. For some seconds after one, a sentinel
/// takes the member for up while it calls the old address. It asks every second, so a silence of
/// one second is normal, and a shorter one must not count for more.
fn may_predate(silence_seconds: u64, uptime_seconds: u64) -> bool {
    silence_seconds.max(1).saturating_add(1) >= uptime_seconds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_counts_once_it_has_answered_since_its_start() {
        let doubted = [(3, 3), (4, 5), (0, 2), (1, 2)];
        let trusted = [(0, 3), (1, 3), (4, 3600)];
        assert_eq!(
            doubted.map(|(silence, uptime)| may_predate(silence, uptime)),
            [true; 4]
        );
        assert_eq!(
            trusted.map(|(silence, uptime)| may_predate(silence, uptime)),
            [false; 3]
        );
    }
}
