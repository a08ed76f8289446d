//! Whether a change of arguments can reach the pods with no restart.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::Role;
use rediskube_model::record::Arguments;

use crate::resize::can_resize;

/// Whether the pods of this role differ, and only in ways that a resize in place can cover.
///
/// A member may restart all the same: Kubernetes or its node may refuse, and the arguments do not
/// show a pool's tolerations, or whether the default of a removed setting is known.
pub fn only_sizes_differ(before: &ClusterSpec, after: &ClusterSpec, role: Role) -> bool {
    let (from, to) = (before.containers(role), after.containers(role));
    let rest = |spec: &ClusterSpec| {
        let settings = Arguments::new(spec.clone()).pod_settings_with(role, Default::default());
        (settings, spec.position_of(role).tolerations)
    };
    let holds_data = matches!(role, Role::Primary | Role::Replica);
    let storage = |spec: &ClusterSpec| (spec.storage.enabled, spec.storage.class.clone());
    let needs_new_pod =
        holds_data && (after.differs_at_start_from(before) || storage(before) != storage(after));
    let data_bytes = Arguments::new(after.clone()).max_memory();
    let stops_in_time = after.resources.memory <= before.resources.memory
        || after.stops_in_time(role, before.grace_seconds(role), data_bytes);
    [before, after].iter().all(|it| it.roles().contains(&role))
        && from != to
        && can_resize(role, &from, &to)
        && rest(before) == rest(after)
        && (role == Role::Proxy || before.names_same_image_as(after))
        && !needs_new_pod
        && stops_in_time
}

#[cfg(test)]
mod tests {
    use rediskube_model::cluster::Mode;
    use serde_json::{Value, json};

    use super::*;

    fn spec(mut arguments: Value) -> ClusterSpec {
        arguments["name"] = json!("a");
        ClusterSpec {
            mode: Mode::Sentinel,
            ..serde_json::from_value(arguments).unwrap()
        }
    }

    #[test]
    fn a_resize_covers_sizes_and_nothing_else() {
        let size = |resources: Value| json!({"resources": resources});
        let memory = |amount: &str| size(json!({"memory": amount}));
        let larger_and =
            |key: &str, value: Value| json!({"resources": {"memory": "1Gi"}, key: value});
        let cases = [
            (json!({}), json!({}), false),
            (json!({}), memory("262144Ki"), false),
            (json!({}), memory("1Gi"), true),
            (memory("16Gi"), json!({}), true),
            (json!({}), size(json!({"cpu": "2", "cpu_limit": "3"})), true),
            (json!({}), larger_and("config", json!({"hz": "20"})), true),
            (size(json!({"cpu_limit": "1"})), json!({}), false),
            (json!({}), size(json!({"cpu_limit": "100m"})), false),
            (json!({}), larger_and("labels", json!({"a": "b"})), false),
            (json!({}), larger_and("version", json!("8.10")), false),
            (
                json!({}),
                larger_and("config", json!({"databases": "1"})),
                false,
            ),
            (
                json!({}),
                larger_and("exporter", json!({"enabled": true})),
                false,
            ),
            (
                json!({}),
                larger_and("storage", json!({"class": "fast"})),
                false,
            ),
            // The grace period would be too short for the last save.
            (json!({}), memory("4Gi"), false),
            (memory("4Gi"), memory("8Gi"), true),
        ];
        for (before, after, expected) in cases {
            let found =
                only_sizes_differ(&spec(before.clone()), &spec(after.clone()), Role::Replica);
            assert_eq!(found, expected, "{before} to {after}");
        }
    }

    #[test]
    fn each_role_is_judged_by_its_own_pods() {
        let small = spec(json!({}));
        let large = spec(json!({"sentinel": {"resources": {"memory": "128Mi"}}}));
        assert!(only_sizes_differ(&small, &large, Role::Sentinel));
        assert!(!only_sizes_differ(&large, &small, Role::Sentinel));
        assert!(!only_sizes_differ(&small, &large, Role::Primary));
        assert!(!only_sizes_differ(&small, &large, Role::Proxy));
    }
}
