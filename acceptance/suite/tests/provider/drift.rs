//! What changes behind Terraform's back.

use rediskube_acceptance::Cli;
use serde_json::json;

use crate::{CATALOG, kubectl, marks, node, on_three_zones, records};

#[test]
fn plan_sees_drift_and_apply_mends_it() {
    on_three_zones(|bed| {
        for cli in Cli::BOTH {
            let root = bed.root(cli, CATALOG);
            root.apply().succeeds();
            let applied = marks(bed);

            kubectl(bed, "taint node cache-1 dedicated-");
            kubectl(bed, "label node cache-2 team=other --overwrite");
            kubectl(bed, "label node cache-3 role-");
            bed.load(&[node("joined", json!({"role": "cache"}))]);
            let drifted = marks(bed);
            root.plan()
                .has_changes()
                .says("taint dedicated=cache:NoSchedule is missing from cache-1, joined")
                .says("label team=shop is missing from cache-2, joined")
                .says("taint dedicated=cache:NoSchedule no longer belongs on cache-3");
            assert_eq!(marks(bed), drifted);
            root.apply().succeeds();
            let mended = marks(bed);
            for name in ["cache-1", "cache-2", "joined"] {
                assert_eq!(mended[name], applied["cache-1"], "{name}");
            }
            assert_eq!(
                mended["cache-3"],
                json!({"labels": {}, "annotations": {}, "taints": []})
            );

            // A replacement that the cloud marks itself, and others' marks, are no drift.
            kubectl(bed, "delete node joined");
            let mut replacement = node(
                "replacement",
                json!({"role": "cache", "team": "shop", "x": "y"}),
            );
            replacement["spec"] =
                json!({"taints": [{"key": "dedicated", "value": "cache", "effect": "NoSchedule"}]});
            bed.load(&[replacement]);
            kubectl(bed, "annotate configmap rediskube-pool-cache note=hello");
            root.plan().is_empty_plan();

            kubectl(
                bed,
                r#"patch configmap rediskube-spread-ha -p {"data":{"spec":"{\"name\":\"ha\",\"survive\":\"node\"}"}}"#,
            );
            kubectl(
                bed,
                r#"patch configmap rediskube-pool-cache -p {"data":{"spec":"oops"}}"#,
            );
            kubectl(bed, "delete configmap -l rediskube.io/catalog=taint");
            root.apply()
                .succeeds()
                .says("\"node\" -> \"best_effort\"")
                .says("is damaged")
                .says("is missing");
            root.plan().is_empty_plan();

            kubectl(bed, "delete configmap -l rediskube.io/catalog");
            root.destroy().succeeds();
            let left = marks(bed);
            assert_eq!(
                left["cache-1"],
                json!({"labels": {"role": "cache"}, "annotations": {}, "taints": []})
            );
            assert_eq!(
                left["replacement"]["taints"],
                json!(["dedicated=cache:NoSchedule"])
            );
            assert_eq!(records(bed), 0);
            kubectl(bed, "delete node replacement");
            kubectl(bed, "label node cache-3 role=cache");
        }
    });
}
