//! Changes while nodes are down.

use rediskube_acceptance::{Cache, Cli, Testbed, is_ready, scenario, wait_until};

use crate::{running, with_sentinels};

fn stop(bed: &Testbed, nodes: &[String]) {
    bed.stop_nodes(nodes);
    wait_until("Kubernetes to notice", || {
        (nodes.iter()).all(|node| !is_ready(&bed.get(&format!("node {node}"))))
    });
}

fn hz(cache: &Cache, member: &str) -> String {
    cache.run(member, &["CONFIG", "GET", "hz"])
}

#[test]
fn live_changes_go_on_without_a_zone_and_its_members_catch_up() {
    scenario("three-zones").run(|bed| {
        let mut cache = running(bed);
        let written = cache.writer().stop();
        cache.settle();
        let nodes = bed.nodes_in_zone("eastus-1");
        let (away, present): (Vec<_>, Vec<_>) = (cache.data_members().into_iter())
            .partition(|member| nodes.contains(&cache.node_of(member)));
        stop(bed, &nodes);
        wait_until("a failover", || {
            present.iter().filter(|it| cache.leads(it)).count() == 3
        });

        let hint = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute";
        cache
            .plan()
            .says(&format!("kubectl taint node {} {hint}", nodes[0]));
        bed.kubectl(&["taint", "node", &nodes[0], hint, "--dry-run=server"])
            .succeeds();
        let names = format!("sessions-{}, sessions-{}", away[0], away[1]);
        (cache.set("labels", r#"{ a = "b" }"#).plan())
            .has_changes()
            .says(&format!("wait for {names}"))
            .never_says("fail over to");

        cache
            .unset("labels")
            .set("config", r#"{ hz = "20" }"#)
            .set("storage", r#"{ size = "2Gi" }"#)
            .set(
                "auth",
                r#"{ password_wo = "changed", password_wo_version = 1 }"#,
            );
        (cache.apply().succeeds()).says(&format!("go on without {names}"));
        assert_eq!(cache.password(), "changed");
        let has_it_all = |member: &String| {
            let claim = bed.get(&format!("pvc {}", cache.claim_name(member)));
            assert_eq!(hz(&cache, member), "hz\n20", "{member}");
            assert_eq!(claim["spec"]["resources"]["requests"]["storage"], "2Gi");
        };
        present.iter().for_each(has_it_all);

        bed.start_nodes(&nodes);
        cache.heals();
        away.iter().for_each(has_it_all);
        let endpoint = cache.endpoint();
        assert_eq!(
            written.missing_through(&|| Ok(Box::new(endpoint.connect_cluster()?))),
            [0; 0]
        );
    });
}

#[test]
fn a_primary_on_a_dead_node_is_replaced_and_never_leads_again() {
    scenario("three-zones").run(|bed| {
        let mut cache = with_sentinels(bed, Cli::Tofu);
        cache.converge();
        let before = cache.writer().stop();
        cache.settle();
        let nodes = [cache.node_of("0-0")];
        stop(bed, &nodes);

        cache.set("config", r#"{ hz = "20" }"#);
        cache.converge_saying("delete the volumes of data-sessions-0-0");
        assert_eq!(cache.data_members(), ["0-1", "0-2", "0-3"]);
        assert_eq!(hz(&cache, "0-3"), "hz\n20");
        assert_eq!(cache.state()["survives"], "zone");
        let (after, primaries) = (cache.writer(), cache.primaries());

        bed.start_nodes(&nodes);
        wait_until("the node", || {
            is_ready(&bed.get(&format!("node {}", nodes[0])))
        });
        cache.heals();
        assert_eq!(cache.data_members(), ["0-1", "0-2", "0-3"]);
        assert_eq!(cache.primaries(), primaries);
        before.is_all_there();
        after.stop().is_all_there();
    });
}
