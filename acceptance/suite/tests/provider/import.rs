//! Getting back what a lost state held.

use rediskube_acceptance::Cli;

use crate::{CATALOG, marks, on_three_zones, records};

const TAINT_ID: &str = "pool/cache/dedicated:NoSchedule";
const IDS: [(&str, &str); 3] = [
    ("rediskube_node_pool.cache", "cache"),
    ("rediskube_taint.cache", TAINT_ID),
    ("rediskube_zone_spread.ha", "ha"),
];

const BY_IDENTITY: &str = r#"
import {
  to       = rediskube_node_pool.cache
  identity = { name = "cache" }
}
import {
  to       = rediskube_taint.cache
  identity = { node_pool = "cache", key = "dedicated", effect = "NoSchedule" }
}
import {
  to       = rediskube_zone_spread.ha
  identity = { name = "ha" }
}
"#;

#[test]
fn every_way_to_import_gives_an_empty_plan() {
    on_three_zones(|bed| {
        let before = marks(bed);
        bed.root(Cli::Terraform, CATALOG).apply().succeeds();
        let blocks = IDS
            .map(|(to, id)| format!("import {{\nto = {to}\nid = {id:?}\n}}\n"))
            .concat();
        for cli in Cli::BOTH {
            let root = bed.root(cli, CATALOG);
            root.apply()
                .fails()
                .says("Error: The pool cache already exists")
                .says("Error: The spread ha already exists")
                .says("import it with the id \"cache\"");
            root.run(&["import", IDS[0].0, "cash"])
                .fails()
                .says("These exist: cache");
            root.run(&["import", IDS[1].0, "dedicated"])
                .fails()
                .says(TAINT_ID);
            for (address, id) in IDS {
                root.run(&["import", address, id]).succeeds();
            }
            root.plan().is_empty_plan();

            let generated = bed.root(cli, &blocks);
            generated
                .run(&["plan", "-generate-config-out=generated.tf"])
                .succeeds();
            generated
                .apply()
                .succeeds()
                .says("3 imported, 0 added, 0 changed, 0 destroyed");
            generated.plan().is_empty_plan();
        }

        // OpenTofu 1.11 has no identities.
        let root = bed.root(Cli::Terraform, &format!("{CATALOG}{BY_IDENTITY}"));
        root.apply()
            .succeeds()
            .says("3 imported, 0 added, 0 changed, 0 destroyed");
        root.write(CATALOG)
            .run(&[
                "apply",
                "-auto-approve",
                "-replace",
                IDS[0].0,
                "-replace",
                IDS[1].0,
            ])
            .succeeds();
        root.destroy().succeeds();
        assert_eq!((marks(bed), records(bed)), (before, 0));
    });
}
