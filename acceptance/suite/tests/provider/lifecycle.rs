//! Create, update and delete.

use rediskube_acceptance::Cli;
use serde_json::json;

use crate::{CATALOG, kubectl, marks, on_three_zones, records};

#[test]
fn only_our_own_marks_come_and_go() {
    on_three_zones(|bed| {
        kubectl(bed, "taint node cache-1 dedicated=cache:NoSchedule");
        kubectl(bed, "taint node cache-2 gpu=true:NoSchedule");
        kubectl(bed, "label node cache-3 team=shop");
        let before = marks(bed);
        for cli in Cli::BOTH {
            let output = "output \"key\" { value = rediskube_taint.cache.toleration.key }";
            let root = bed.root(cli, &format!("{CATALOG}{output}"));
            root.run(&["plan", "-out=saved"])
                .succeeds()
                .says("Outputs: + key = \"dedicated\"")
                .never_says("Warning");
            assert_eq!((marks(bed), records(bed)), (before.clone(), 0));
            root.run(&["apply", "saved"]).succeeds();
            let now = marks(bed);
            assert_eq!(
                now["cache-2"]["taints"],
                json!(["gpu=true:NoSchedule", "dedicated=cache:NoSchedule"])
            );
            assert_eq!(now["cache-6"]["labels"]["team"], "shop");
            let pool = root.resource("rediskube_node_pool.cache");
            assert_eq!(pool["zones"], json!(["eastus-1", "eastus-2", "eastus-3"]));
            assert_eq!(pool["nodes"].as_array().unwrap().len(), 6);
            root.write(&format!("{}{output}", CATALOG.replace("1Gi", "1024Mi")))
                .plan()
                .is_empty_plan();

            // The taint follows its pool in the same apply, though its own arguments stay.
            let smaller = CATALOG.replace(
                r#"selector = { role = "cache" }"#,
                r#"node_names = ["cache-4", "gone"]"#,
            );
            root.write(&smaller)
                .apply()
                .succeeds()
                .says("Not found: gone");
            let now = marks(bed);
            assert_eq!(now["cache-4"]["labels"]["pool.rediskube.io/cache"], "true");
            assert_eq!(
                (&now["cache-1"], &now["cache-6"]),
                (&before["cache-1"], &before["cache-6"])
            );

            let changed = smaller
                .replace("NoSchedule", "PreferNoSchedule")
                .replace("\"ha\"\n", "\"wide\"\n");
            root.write(&changed)
                .apply()
                .succeeds()
                .says("1 added, 1 changed, 1 destroyed");
            assert_eq!(
                marks(bed)["cache-4"]["taints"],
                json!(["dedicated=cache:PreferNoSchedule"])
            );
            root.write(&changed.replace("1Gi\" }", "2Gi\" }\nlifecycle { ignore_changes = all }"))
                .plan()
                .is_empty_plan();

            root.destroy().succeeds();
            assert_eq!((marks(bed), records(bed)), (before.clone(), 0));
        }

        let crowd = r#"
            resource "rediskube_taint" "many" {
              count      = 10
              node_names = ["cache-5", "cache-6"]
              key        = "example.com/k${count.index}"
              effect     = "NoSchedule"
            }"#;
        let root = bed.root(Cli::Terraform, crowd);
        root.apply().succeeds();
        assert_eq!(
            marks(bed)["cache-5"]["taints"].as_array().unwrap().len(),
            10
        );
        kubectl(bed, "delete node cache-6");
        root.plan().is_empty_plan();
        root.destroy().succeeds();
        assert_eq!(marks(bed)["cache-5"], before["cache-5"]);
    });
}
