//! A layout as a few lines of text: zones, their nodes, and who sits there.

use std::collections::BTreeMap;

use rediskube_model::layout::{Layout, Role, Seat, Survives};

use crate::words::{NO_ZONE, count, some_of};

/// A larger layout gets one line per zone.
const MOST_LINES: usize = 30;
const MOST_PER_LINE: usize = 8;

pub fn picture(cluster: &str, layout: &Layout) -> String {
    let mut zones = BTreeMap::<_, BTreeMap<_, Vec<&Seat>>>::new();
    for seat in &layout.seats {
        let zone = zones
            .entry(seat.zone.as_deref().unwrap_or(NO_ZONE))
            .or_default();
        let node = (
            seat.node.is_none(),
            seat.node.as_deref().unwrap_or("(node to come)"),
        );
        zone.entry(node).or_default().push(seat);
    }
    let in_full = zones.values().map(BTreeMap::len).sum::<usize>() <= MOST_LINES;
    let mut rows = Vec::new();
    for (zone, nodes) in zones.iter().take(MOST_LINES) {
        if in_full {
            for (index, ((_, node), seats)) in nodes.iter().enumerate() {
                let members: Vec<_> = seats.iter().map(|seat| describe(seat)).collect();
                let zone = if index == 0 { zone } else { "" };
                rows.push((zone, (*node).to_owned(), some_of(&members, MOST_PER_LINE)));
            }
        } else {
            rows.push((
                zone,
                count(nodes.len(), "node"),
                tally(nodes.values().flatten().copied()),
            ));
        }
    }
    let zone_width = rows.iter().map(|row| row.0.len()).max().unwrap_or(0);
    let node_width = rows.iter().map(|row| row.1.len()).max().unwrap_or(0);
    let mut lines = vec![match layout.survives {
        Survives::Nothing => format!("{cluster} survives nothing:"),
        level => format!("{cluster} survives the loss of a {level}:"),
    }];
    lines.extend(
        (rows.iter())
            .map(|(zone, node, who)| format!("  {zone:zone_width$}  {node:node_width$}  {who}")),
    );
    if zones.len() > MOST_LINES {
        lines.push(format!(
            "  and {} more",
            count(zones.len() - MOST_LINES, "zone")
        ));
    }
    lines.join("\n")
}

fn describe(seat: &Seat) -> String {
    match seat.role {
        Role::Primary | Role::Replica => format!("{} {}", seat.member, seat.role),
        Role::Sentinel | Role::Proxy => seat.member.to_string(),
    }
}

fn tally<'a>(seats: impl Iterator<Item = &'a Seat>) -> String {
    let mut roles = BTreeMap::<_, usize>::new();
    seats.for_each(|seat| *roles.entry(seat.role).or_default() += 1);
    let tallies: Vec<_> = roles
        .iter()
        .map(|(role, count)| format!("{role}: {count}"))
        .collect();
    tallies.join(", ")
}
