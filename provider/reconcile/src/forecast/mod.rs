//! What a plan can promise about an apply.
//!
//! Terraform plans again during apply, and demands the same answer. So all of this follows from the
//! arguments and from what the last refresh has stored, and from nothing live.

mod arguments;
mod basis;

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::layout::{Member, Role, Survive, Survives};
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;

use crate::change::{counted, disruption_between, listed, risks, waiting_for, without};
use crate::plan::{Prior, as_stored};
use crate::{reach, schedule, takeover};
use arguments::Edit;
pub use basis::Basis;

/// More are in the output `findings`.
const MAX_FINDINGS: usize = 12;

/// A cluster as the last refresh found it.
pub struct Known<'a> {
    pub prior: Prior<'a>,
    pub basis: &'a Basis,
    pub members: &'a [Member],
    pub survives: Survives,
    pub findings: &'a [String],
}

/// A member after the apply. What is `None` is not known until then.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expected {
    pub shard: Option<u32>,
    pub name: Option<String>,
    pub role: Option<Role>,
    pub node: Option<Option<String>>,
    pub zone: Option<Option<String>>,
}

pub fn of_create(spec: &ClusterSpec) -> Vec<String> {
    let shards = spec.shard_count() as usize;
    let replicas = counted(spec.replica_count() as usize, "replica");
    let mut line = match spec.mode {
        Mode::Cluster => format!("create {} with {replicas} each", counted(shards, "shard")),
        Mode::Sentinel => {
            let sentinels = counted(spec.sentinel_count() as usize, "sentinel");
            format!("create a primary with {replicas} and {sentinels}")
        }
        Mode::Standalone => "create one member".into(),
    };
    if spec.proxy_count() > 0 {
        line += &format!(
            ", and {}",
            counted(spec.proxy_count() as usize, "proxy pod")
        );
    }
    let restore = (spec.restore.iter()).map(|it| format!("restore the data of {}", it.url));
    [
        vec![line],
        restore.chain(schedule::changes(None, spec)).collect(),
        reach::words::changes(None, spec),
        risks::of_arguments(None, spec),
    ]
    .concat()
}

impl Known<'_> {
    /// A line for each thing that an apply of `spec` will do, and for each risk.
    pub fn changes(&self, spec: &ClusterSpec) -> Vec<String> {
        let mut lines = if self.prior.has_original {
            self.of_takeover(spec)
        } else {
            self.of_update(spec)
        };
        if lines.is_empty() {
            lines.push(
                "store the new arguments, and update the objects that follow from them".into(),
            );
        }
        lines.extend(risks::of_arguments(Some(self.prior.spec), spec));
        let mut seen = std::collections::BTreeSet::new();
        lines.retain(|line| seen.insert(line.clone()));
        lines
    }

    fn of_update(&self, spec: &ClusterSpec) -> Vec<String> {
        let edit = Edit {
            before: self.prior.spec,
            after: spec,
            basis: self.basis,
            members: self.members,
        };
        let repair = self.basis.repair.as_ref();
        let away = repair.and_then(|it| match it.must_wait || edit.needs_every_member() {
            true => waiting_for(&it.away),
            false => without(&it.away),
        });
        // The repair of an unfinished apply is to turn it back, which other arguments may not ask for.
        let repair = repair.filter(|_| !self.basis.is_unfinished || self.keeps_arguments(spec));
        let may_make_room = disruption_between(self.prior.spec, spec) == Disruption::Move;
        let is_open = repair.is_none_or(|it| may_make_room && !it.away.is_empty());
        let dead = self.basis.replaceable.iter().filter(|_| is_open);
        let dead = Vec::from_iter(dead.map(|member| member.name(&spec.name)));
        let replacement = listed("replace", &dead).map(|line| {
            line + " if another node has room, and delete any volume on the node that is down"
        });
        // The refresh has planned the repair for the earlier arguments.
        let is_reseated = may_make_room && self.prior.repair == Disruption::Move;
        let reseating = repair.filter(|_| is_reseated).map(|_| {
            "the new arguments may give those members other nodes and roles, which a warning then shows"
                .to_owned()
        });
        let returns_home = self.prior.cap(spec) >= Disruption::Failover && away.is_none();
        let home = listed("fail over to", &self.basis.displaced).filter(|_| returns_home);
        let catalog = self.basis.awaits_catalog;
        (catalog
            .then(|| "follow the pools, taints and spreads of this plan".to_owned())
            .into_iter())
        .chain(self.found())
        .chain(replacement)
        .chain(away)
        .chain(repair.into_iter().flat_map(|it| it.lines.clone()))
        .chain(reseating)
        .chain(edit.lines())
        .chain(reach::words::changes(Some(self.prior.spec), spec))
        .chain(schedule::changes(Some(self.prior.spec), spec))
        .chain(home)
        .collect()
    }

    fn found(&self) -> impl Iterator<Item = String> {
        let findings = self.findings.iter().take(MAX_FINDINGS);
        findings.filter_map(|it| Some(format!("found: {}", it.lines().next()?)))
    }

    fn of_takeover(&self, spec: &ClusterSpec) -> Vec<String> {
        let before = self.prior.spec;
        let has_new_members = ![before.takeover, spec.takeover].contains(&Takeover::Observe);
        let restarts = has_new_members && disruption_between(before, spec) >= Disruption::Restart;
        let found = self.found().filter(|_| has_new_members);
        let restart = "restart, add or remove new members as the other arguments ask";
        let lines = restarts.then_some(restart).into_iter();
        let lines = lines.chain(of_stage(before.takeover, spec.takeover).iter().copied());
        let schedule =
            schedule::changes(None, spec).filter(|_| spec.takeover == Takeover::Complete);
        let losses = (self.basis.losses.iter())
            .flat_map(|it| takeover::foreseen_losses(it, spec, self.basis.memory_rule));
        found
            .chain(lines.map(str::to_owned))
            .chain(schedule)
            .chain(losses)
            .collect()
    }

    fn keeps_arguments(&self, spec: &ClusterSpec) -> bool {
        *self.prior.spec == as_stored(spec)
    }

    fn is_at_rest(&self) -> bool {
        self.findings.is_empty() && !self.basis.awaits_catalog
    }

    /// What the cluster survives after an apply that succeeds, if that is certain.
    pub fn survives(&self, spec: &ClusterSpec) -> Option<Survives> {
        if self.prior.has_original || !self.prior.has_members {
            return None;
        }
        let repaired = match self.is_at_rest() {
            true => self.survives,
            false => self.basis.repair.as_ref()?.survives?,
        };
        if self.keeps_arguments(spec) || self.prior.cap(spec) < Disruption::Move {
            return Some(repaired);
        }
        let demand = match &spec.zone_spread {
            None => spec.survive,
            same if *same == self.prior.spec.zone_spread && self.is_at_rest() => {
                Some(self.basis.demand)
            }
            Some(_) => None,
        };
        (demand == Some(Survive::Zone)).then_some(Survives::Zone)
    }

    /// `None` during a takeover, when not even their number is known.
    pub fn members(&self, spec: &ClusterSpec) -> Option<Vec<Expected>> {
        if self.prior.has_original || !self.prior.has_members {
            return None;
        }
        let cap = self.prior.cap(spec);
        if cap == Disruption::Move {
            let team = spec.replica_count() as usize + 1;
            let data = (0..spec.shard_count()).flat_map(|shard| vec![Some(shard); team]);
            let others = vec![None; (spec.sentinel_count() + spec.proxy_count()) as usize];
            let shards = data.chain(others);
            return Some(
                shards
                    .map(|shard| Expected {
                        shard,
                        ..Expected::default()
                    })
                    .collect(),
            );
        }
        let stays = self.is_at_rest() && cap < Disruption::Restart;
        let expected = self.members.iter().map(|member| Expected {
            shard: member.shard,
            name: Some(member.name.clone()),
            role: (stays || member.shard.is_none()).then_some(member.role),
            node: stays.then(|| member.node.clone()),
            zone: Some(member.zone.clone()),
        });
        Some(expected.collect())
    }
}

fn of_stage(before: Takeover, after: Takeover) -> &'static [&'static str] {
    const COPY: &str =
        "add the new members that are missing, which copy the data of the original servers";
    match (before, after) {
        (Takeover::Observe, Takeover::Observe) => &[],
        (_, Takeover::Observe) => &[
            "remove the new members and delete their volumes. The original servers stay as they are",
        ],
        (_, Takeover::Replicate) => &[COPY],
        (_, Takeover::Complete) => &[
            COPY,
            "fail over each shard that an original server leads. The takeover cannot be turned back after that",
            "remove the original pods, and keep their volumes",
        ],
    }
}
