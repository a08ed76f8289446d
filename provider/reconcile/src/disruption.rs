//! The most that a change of arguments may disturb.
//!
//! Terraform plans again during apply, and demands the same answer. So this looks at two specs and
//! at nothing live.

use rediskube_model::budget::MemoryRule;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::Role;
use rediskube_model::record::Arguments;
use rediskube_model::step::Disruption;

const ROLES: [Role; 4] = [Role::Primary, Role::Replica, Role::Sentinel, Role::Proxy];

pub fn disruption_between(before: &ClusterSpec, after: &ClusterSpec) -> Disruption {
    let settings = |spec: &ClusterSpec| {
        let arguments = Arguments::new(spec.clone());
        spec.roles()
            .into_iter()
            .map(|role| arguments.pod_settings(role))
            .collect::<Vec<_>>()
    };
    // Which rule the cluster has is not in the specs, so this takes the one with fewer defaults.
    let remaining = Arguments {
        memory_rule: MemoryRule::ThreeQuarters,
        ..Arguments::new(after.clone())
    }
    .server_config();
    let removes_a_setting = before.config.keys().any(|key| !remaining.contains_key(key));
    if may_move(before, after) {
        Disruption::Move
    } else if settings(before) != settings(after)
        || !before.names_same_image_as(after)
        || removes_a_setting
        || before.peer_listener() != after.peer_listener()
        || after.differs_at_start_from(before)
    {
        Disruption::Restart
    } else {
        Disruption::None
    }
}

fn may_move(before: &ClusterSpec, after: &ClusterSpec) -> bool {
    let shape = |spec: &ClusterSpec| {
        let counts = [
            spec.shard_count(),
            spec.replica_count(),
            spec.sentinel_count(),
            spec.proxy_count(),
            spec.quorum(),
        ];
        (counts, spec.storage.enabled, spec.storage.class.clone())
    };
    shape(before) != shape(after) || may_need_other_nodes(before, after)
}

pub(crate) fn may_need_other_nodes(before: &ClusterSpec, after: &ClusterSpec) -> bool {
    let place = |spec: &ClusterSpec| {
        (
            ROLES.map(|role| spec.position_of(role)),
            spec.architectures.clone(),
            spec.zone_spread.clone(),
            spec.survive,
        )
    };
    let size = |spec: &ClusterSpec, role| {
        spec.containers(role)
            .iter()
            .fold((0i64, 0i64), |(cpu, memory), size| {
                (
                    cpu.saturating_add(size.cpu.millis()),
                    memory.saturating_add(size.memory.units()),
                )
            })
    };
    // A larger pod may no longer fit in its zone.
    let grows = |role| {
        size(after, role).0 > size(before, role).0 || size(after, role).1 > size(before, role).1
    };
    let mut roles = after.roles().into_iter();
    place(before) != place(after) || roles.any(|role| before.roles().contains(&role) && grows(role))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_has_the_mildest_cap_that_covers_it() {
        type Edit = fn(&mut ClusterSpec);
        let cases: [(Edit, Disruption); 8] = [
            (
                |spec| spec.resources.memory = "262144Ki".parse().unwrap(),
                Disruption::None,
            ),
            (
                |spec| spec.storage.size = "9Gi".parse().unwrap(),
                Disruption::None,
            ),
            (
                |spec| drop(spec.config.insert("hz".into(), "20".into())),
                Disruption::None,
            ),
            (
                |spec| drop(spec.config.insert("databases".into(), "1".into())),
                Disruption::Restart,
            ),
            (
                |spec| spec.version = Some("8.10".into()),
                Disruption::Restart,
            ),
            (
                |spec| spec.resources.memory = "128Mi".parse().unwrap(),
                Disruption::Restart,
            ),
            (
                |spec| spec.resources.memory = "1Gi".parse().unwrap(),
                Disruption::Move,
            ),
            (|spec| spec.shards = Some(5), Disruption::Move),
        ];
        for (index, (edit, expected)) in cases.into_iter().enumerate() {
            let mut after = ClusterSpec::named("a");
            edit(&mut after);
            assert_eq!(
                disruption_between(&ClusterSpec::named("a"), &after),
                expected,
                "case {index}"
            );
        }
    }
}
