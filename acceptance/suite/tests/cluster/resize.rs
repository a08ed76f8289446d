//! Changes of cpu and memory, in place and by the roll that stands in for that.

use rediskube_acceptance::{Cache, Cli, Signal, Testbed, needs_stand_in, scenario, wait_until};
use serde_json::{Value, json};

use crate::{fill, hold_up, let_go};

const MIB: u64 = 1 << 20;

#[test]
fn members_are_resized_in_place_and_restart_only_where_they_cannot_be() {
    scenario("one-node").run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "sized");
        cache.set("shards", 1).converge();
        cache.is_resized_in_place(|_, _, _| {});
        let writer = cache.writer();
        a_resize_that_is_cut_off_is_turned_back(&mut cache);
        with_no_right_to_resize_the_members_roll(&mut cache);
        writer.stop().is_all_there();
        a_node_without_room_rolls_instead(&mut cache);
    });
}

fn memory_of(pod: &Value) -> [&str; 2] {
    let containers = [
        &pod["spec"]["containers"],
        &pod["status"]["containerStatuses"],
    ];
    containers.map(|it| {
        it[0]["resources"]["limits"]["memory"]
            .as_str()
            .unwrap_or("")
    })
}

#[track_caller]
fn all_have(cache: &Cache, memory: &str) {
    for (member, pod) in cache.pods() {
        assert_eq!(memory_of(&pod), [memory; 2], "{member}");
    }
}

fn number(cache: &Cache, member: &str, field: &str) -> u64 {
    cache.info(member, field).unwrap().parse().unwrap()
}

fn a_resize_that_is_cut_off_is_turned_back(cache: &mut Cache) {
    let (bed, before) = (cache.bed, cache.incarnations());
    hold_up(bed, &["sized-0-1"]);
    cache.set("resources", json!({"memory": "512Mi"}));
    let apply = cache.root.spawn_apply();
    bed.wait_for_pod("sized-0-1-0", "resized", |pod| {
        memory_of(pod) == ["512Mi"; 2]
    });
    apply.signal(Signal::SIGINT);
    apply.wait().fails();
    let_go(bed);
    assert_eq!(number(cache, "0-1", "maxmemory"), 86 * MIB);

    cache.unset("resources").converge();
    all_have(cache, "256Mi");
    assert_eq!(cache.restarted_since(&before), [""; 0]);
}

fn with_no_right_to_resize_the_members_roll(cache: &mut Cache) {
    let (bed, before) = (cache.bed, cache.incarnations());
    let mut role = bed.get("clusterrole rediskube-apply");
    role["metadata"] = json!({"name": "rediskube-apply"});
    let mut without = role.clone();
    let rules = without["rules"].as_array_mut().unwrap();
    rules.retain(|rule| rule["resources"] != json!(["pods/resize"]));
    set_role(bed, &without, false);
    cache
        .set("resources", json!({"memory": "300Mi"}))
        .converge_saying("pods/resize");
    all_have(cache, "300Mi");
    assert_eq!(cache.restarted_since(&before), ["0-0", "0-1"]);
    set_role(bed, &role, true);
}

fn set_role(bed: &Testbed, role: &Value, may_resize: bool) {
    bed.apply(&role.to_string());
    let line =
        "auth can-i patch pods --subresource=resize --as=system:serviceaccount:rediskube:apply";
    let words = Vec::from_iter(line.split(' '));
    wait_until("the role to hold", || {
        (bed.kubectl(&words).code == 0) == may_resize
    });
}

/// The room goes after the plan, so it is the kubelet that says no.
fn a_node_without_room_rolls_instead(cache: &mut Cache) {
    needs_stand_in("add a node");
    let (bed, before, writer) = (cache.bed, cache.incarnations(), cache.writer());
    hold_up(bed, &["sized-0-1"]);
    cache.set("resources", json!({"memory": "2Gi"}));
    let apply = cache.root.spawn_apply();
    bed.wait_for_pod("sized-0-1-0", "resized", |pod| memory_of(pod) == ["2Gi"; 2]);
    let container = json!({"name": "c", "image": "busybox", "command": ["sleep", "86400"], "resources": {"requests": {"memory": "13Gi"}}});
    let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 1});
    bed.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "neighbour"}, "spec": spec}).to_string());
    bed.wait_ready("neighbour");
    let_go(bed);

    let is_deferred = |pod: &Value| {
        let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["type"] == "PodResizePending" && it["reason"] == "Deferred")
    };
    let uid = bed.wait_for_pod("sized-0-0-0", "deferred", is_deferred)["metadata"]["uid"].take();
    // This keeps the pod from its restart, so that the test sees what comes before.
    hold_up(bed, &["sized-0-0"]);
    bed.wait_for_pod("sized-0-0-0", "reverted", |pod| {
        pod["metadata"]["uid"] == uid && memory_of(pod) == ["300Mi"; 2] && !is_deferred(pod)
    });
    for member in ["0-0", "0-1"] {
        assert_eq!(number(cache, member, "maxmemory"), 103 * MIB, "{member}");
    }
    bed.delete_pod("neighbour");
    let_go(bed);

    apply
        .wait()
        .succeeds()
        .says("the kubelet has not resized sized-0-0");
    cache.plan().is_empty_plan();
    all_have(cache, "2Gi");
    assert_eq!(cache.restarted_since(&before), ["0-0"]);
    writer.stop().is_all_there();
}

#[test]
fn sentinels_and_sidecars_are_resized_and_keep_the_limit_that_admission_gave_them() {
    scenario("one-node").run(|bed| {
        let limits = json!([{"type": "Container", "default": {"cpu": "1"}}]);
        bed.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l"}, "spec": {"limits": limits}}).to_string());
        let sidecar = |memory: &str| json!({"idle": {"image": "busybox", "command": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"], "resources": {"memory": memory}}});
        let mut cache = bed.cache(Cli::Terraform, "watched");
        cache.set("mode", json!("sentinel")).set("sidecars", sidecar("64Mi")).converge();
        let before = cache.incarnations();
        cache.set("sidecars", sidecar("32Mi")).set("resources", json!({"cpu_limit": "2"}));
        cache.set("sentinel", json!({"resources": {"memory": "96Mi"}})).converge();
        assert_eq!(cache.restarted_since(&before), [""; 0]);
        let pods = cache.pods();
        let limits = |member: &str, container: &str| {
            let mut statuses = pods[member]["status"]["containerStatuses"].as_array().unwrap().iter();
            statuses.find(|it| it["name"] == container).unwrap()["resources"]["limits"].clone()
        };
        assert_eq!(limits("0-0", "redis"), json!({"cpu": "2", "memory": "256Mi"}));
        assert_eq!(limits("0-1", "idle"), json!({"cpu": "1", "memory": "32Mi"}));
        assert_eq!(limits("sentinel-2", "redis"), json!({"cpu": "1", "memory": "96Mi"}));
    });
}

#[test]
fn a_full_cache_shrinks_and_can_start_again_from_its_files() {
    scenario("one-node").run(|bed| {
        let mut cache = bed.cache(Cli::Tofu, "full");
        let policy = |name: &str| json!({"maxmemory-policy": name});
        cache
            .set("shards", 1)
            .set("config", policy("allkeys-lru"))
            .converge();
        // In parts, so that the replica's buffer holds each.
        for part in 0..10 {
            let script =
                "for n = 1, 100 do redis.call('SET', KEYS[1] .. n, string.rep('x', 100000)) end";
            cache.run("0-0", &["EVAL", script, "1", &format!("{{{part}}}")]);
            cache.settle();
        }
        fill(&cache, 10, 100_000);
        assert!(number(&cache, "0-0", "evicted_keys") > 0);

        cache.set("resources", json!({"memory": "128Mi"}));
        for refusing in ["noeviction", "volatile-lru"] {
            cache
                .set("config", policy(refusing))
                .plan()
                .fails()
                .says("the data needs");
        }
        let rewrites = |cache: &Cache| ["0-0", "0-1"].map(|it| number(cache, it, "aof_rewrites"));
        let (before, earlier) = (cache.incarnations(), rewrites(&cache));
        cache
            .set("config", policy("allkeys-lru"))
            .plan()
            .has_changes()
            .says("of keys will be evicted");
        cache.converge();
        all_have(&cache, "128Mi");
        assert_eq!(cache.restarted_since(&before), [""; 0]);
        holds_part_of_its_keys(&cache, 38 * MIB, 200);
        assert!(
            rewrites(&cache)
                .iter()
                .zip(earlier)
                .all(|(now, earlier)| *now > earlier)
        );

        // With a label the members roll, and load their files under the new limit.
        cache
            .set("resources", json!({"memory": "80Mi"}))
            .set("labels", json!({"a": "b"}))
            .converge();
        assert_eq!(cache.restarted_since(&before), ["0-0", "0-1"]);
        holds_part_of_its_keys(&cache, 19 * MIB, 80);
        for member in ["0-0", "0-1"] {
            assert!(
                number(&cache, member, "used_memory_peak") < 28 * MIB,
                "{member}"
            );
        }
    });
}

#[track_caller]
fn holds_part_of_its_keys(cache: &Cache, max_memory: u64, least_keys: u64) {
    cache.settle();
    let keys = |member| cache.run(member, &["DBSIZE"]).parse::<u64>().unwrap();
    assert_eq!(keys("0-0"), keys("0-1"));
    assert!(
        (least_keys..max_memory / 100_000).contains(&keys("0-0")),
        "{}",
        keys("0-0")
    );
    for member in ["0-0", "0-1"] {
        assert_eq!(number(cache, member, "maxmemory"), max_memory, "{member}");
    }
}
