//! Which of our members start when, and their seats where the original ones take the room.

use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::inventory::{Inventory, Size};
use rediskube_model::layout::{Layout, MemberId, Role, Seat, Survive};
use rediskube_model::observed::Observed;
use rediskube_model::record::{Arguments, Record};
use rediskube_model::survey::Survey;
use rediskube_model::takeover::{ControllerKind, OriginalMember};
use rediskube_placement::{Current, Placement, Request, attempt};

/// How many shards are tried as the first to go.
const MOST_STARTS: u32 = 8;

/// Holds back the sentinels and proxies, which are of no use before the handover, and the shards
/// of `turns` after its first.
pub fn staged(mut record: Record, observed: &Observed, turns: &[u32]) -> Record {
    let exists = |seat: &Seat| {
        observed
            .members
            .get(&seat.member)
            .is_some_and(|state| state.workload.is_some())
    };
    let turn = |seat: &Seat| {
        turns
            .iter()
            .position(|shard| Some(*shard) == seat.member.shard())
    };
    let must_wait =
        |seat: &mut Seat| !exists(seat) && (seat.member.shard().is_none() || turn(seat) > Some(0));
    let mut waiting: Vec<Seat> = record.layout.seats.extract_if(.., must_wait).collect();
    waiting.sort_by_key(turn);
    if let Some(original) = &mut record.original {
        original.waiting = waiting;
    }
    // So that a create does not take it for its own unfinished work.
    record.settled.get_or_insert_with(|| record.target.clone());
    record
}

/// The record under which all our members go again.
pub fn turned_back(record: &Record, spec: &ClusterSpec) -> Record {
    let mut record = record.clone();
    record.retiring.append(&mut record.layout.seats);
    record
        .original
        .iter_mut()
        .for_each(|original| original.waiting.clear());
    // The earlier logins and certificates must still open our members.
    let spec = ClusterSpec {
        takeover: spec.takeover,
        accept_data_loss: spec.accept_data_loss,
        ..record.target.spec
    };
    Record {
        target: Arguments {
            spec,
            ..record.target
        },
        finished: false,
        ..record
    }
}

/// A layout that can be reached one shard at a time, each starting in the room that those before
/// it have left, and the order of the shards. The search is not exhaustive.
pub fn in_turns(
    inventory: &Inventory,
    request: &Request,
    survey: &Survey,
) -> Option<(Placement, Vec<u32>)> {
    // A Deployment cannot give up its pods one by one.
    let is_deployed = |original: &OriginalMember| {
        original
            .controller
            .as_ref()
            .is_some_and(|each| each.kind == ControllerKind::Deployment)
    };
    if request.spec.mode != Mode::Cluster || survey.original.members.values().any(is_deployed) {
        return None;
    }
    let search = Search {
        inventory,
        request,
        survey,
        size: request.stated_size(Role::Primary),
    };
    let shards = request.spec.shard_count();
    let mut emptied = inventory.clone();
    (0..shards).for_each(|shard| search.vacate(&mut emptied, shard));
    let seedings = (0..shards.min(MOST_STARTS)).filter_map(|first| search.greedily(first));
    let seedings: Vec<Vec<Current>> = seedings.chain([Vec::new()]).collect();
    let demand = request.spec.spread(request.catalog).ok()?.survive;
    let demands = [
        Some(demand),
        (demand == Survive::BestEffort).then_some(Survive::Node),
    ];
    demands.into_iter().flatten().find_map(|demand| {
        let (spec, catalog) = demanding(request, demand);
        seedings.iter().find_map(|current| {
            let request = Request {
                spec: &spec,
                catalog: &catalog,
                current: current.clone(),
                ..request.clone()
            };
            let placement = attempt(&emptied, &request).ok()?;
            let turns = search.order(&placement.layout)?;
            Some((placement, turns))
        })
    })
}

fn demanding(request: &Request, survive: Survive) -> (ClusterSpec, Catalog) {
    let (mut spec, mut catalog) = (request.spec.clone(), request.catalog.clone());
    match spec
        .zone_spread
        .as_ref()
        .and_then(|name| catalog.zone_spreads.get_mut(name))
    {
        Some(spread) => spread.survive = survive,
        None => spec.survive = Some(survive),
    }
    (spec, catalog)
}

struct Search<'a> {
    inventory: &'a Inventory,
    request: &'a Request<'a>,
    survey: &'a Survey,
    size: Size,
}

impl Search<'_> {
    /// Seats each shard by itself, in the room that there is at its turn.
    fn greedily(&self, first: u32) -> Option<Vec<Current>> {
        let (spec, catalog) = demanding(self.request, Survive::BestEffort);
        let share = spec.spread(&catalog).ok()?.max_members_per_node;
        let (shards, one) = (
            spec.shard_count(),
            ClusterSpec {
                shards: Some(1),
                backup: None,
                ..spec
            },
        );
        let request = Request {
            admitted: self.request.admitted.clone(),
            ..Request::new(&one, &catalog)
        };
        let (mut room, mut seats) = (self.inventory.clone(), Vec::<Seat>::new());
        for shard in (first..shards).chain(0..first) {
            for (seat, index) in attempt(&room, &request)
                .ok()?
                .layout
                .seats
                .into_iter()
                .zip(0..)
            {
                self.occupy(&mut room, &seat)?;
                let there = seats.iter().filter(|other| other.node == seat.node).count() + 1;
                if let Some(node) = node_of(&room, &seat)
                    .filter(|_| share.is_some_and(|share| there >= share as usize))
                {
                    room.nodes[node].cordoned = true;
                }
                seats.push(Seat {
                    member: MemberId::Data { shard, index },
                    ..seat
                });
            }
            self.vacate(&mut room, shard);
        }
        Some(
            seats
                .into_iter()
                .map(|seat| Current {
                    seat,
                    replace: false,
                    restarts: true,
                })
                .collect(),
        )
    }

    fn order(&self, layout: &Layout) -> Option<Vec<u32>> {
        let mut left: Vec<u32> = (0..self.request.spec.shard_count()).collect();
        let (mut room, mut turns) = (self.inventory.clone(), Vec::new());
        while !left.is_empty() {
            let (position, after) = left.iter().enumerate().find_map(|(position, shard)| {
                let mut after = room.clone();
                layout
                    .shard(*shard)
                    .try_for_each(|seat| self.occupy(&mut after, seat))?;
                Some((position, after))
            })?;
            let shard = left.remove(position);
            room = after;
            self.vacate(&mut room, shard);
            turns.push(shard);
        }
        Some(turns)
    }

    /// `None` if the member does not fit.
    fn occupy(&self, room: &mut Inventory, seat: &Seat) -> Option<()> {
        let Some(index) = node_of(room, seat) else {
            return Some(());
        };
        let node = &mut room.nodes[index];
        let fits =
            self.size.beyond(node.free()) == Size::default() && node.used.pods < node.max_pods;
        node.used.size += self.size;
        node.used.pods += 1;
        fits.then_some(())
    }

    fn vacate(&self, room: &mut Inventory, shard: u32) {
        for seat in self
            .survey
            .seats
            .iter()
            .filter(|seat| seat.member.shard() == Some(shard))
        {
            if let (Some(index), Some(size)) =
                (node_of(room, seat), self.survey.sizes.get(&seat.member))
            {
                let used = &mut room.nodes[index].used;
                used.size = used.size.beyond(*size);
                used.pods -= 1;
            }
        }
    }
}

fn node_of(inventory: &Inventory, seat: &Seat) -> Option<usize> {
    inventory.node_index(seat.node.as_ref()?)
}
