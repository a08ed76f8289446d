//! Destroy, and what outlives it.

use rediskube_acceptance::{Cache, Cli, scenario, wait_until};

use crate::zone_safe;

#[test]
fn kept_volumes_bring_the_data_back() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        cache.set("deletion_protection", true).converge();
        let written = cache.writer().stop();
        cache
            .root
            .destroy()
            .fails()
            .says("default/sessions is protected");
        cache
            .root
            .run(&["apply", "-auto-approve", "-replace", Cache::ADDRESS])
            .fails()
            .says("is protected");
        cache
            .set("deletion_protection", false)
            .root
            .destroy()
            .fails()
            .says("is protected");
        cache.converge();
        cache.root.destroy().succeeds();
        assert_eq!((bed.list("pods").len(), bed.list("pvc").len()), (0, 6));

        cache
            .set("shards", 1)
            .unset("survive")
            .plan()
            .fails()
            .says("the volumes of an earlier sessions hold 3 shards");
        cache
            .unset("shards")
            .set("storage", "{ retain = false }")
            .converge_saying("data-sessions-0-0");
        let endpoint = cache.endpoint();
        assert_eq!(
            written.missing_through(&|| Ok(Box::new(endpoint.connect_cluster()?))),
            [0; 0]
        );
        cache.root.destroy().succeeds();
        wait_until("the claims to go", || bed.list("pvc").is_empty());
    });
}
