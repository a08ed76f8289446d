//! What the binary of the first release has built goes on under this one, a takeover included.

use rediskube_acceptance::{Cache, Cli, Endpoint, Testbed, Writer, first_release, paths, scenario};
use serde_json::{Value, json};

use crate::fixture::*;

const NAME: &str = "sessions";

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn of_cluster_mode() {
    of_mode("cluster");
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn of_sentinel_mode() {
    of_mode("sentinel");
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn of_standalone_mode() {
    of_mode("standalone");
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn in_the_middle_of_a_takeover() {
    let earlier = first_release();
    scenario("three-zones").run(|bed| {
        bed.grant_takeover_role();
        start_original_cluster(bed);
        let writer = cluster_writer(Endpoint::new(host(NAME)).password(PASSWORD));
        bed.use_provider(&earlier);
        let mut cache = bed.cache(Cli::Terraform, NAME);
        let id = format!("default/{NAME}");
        cache.root.run(&["import", Cache::ADDRESS, &id]).succeeds();
        cache.set("version", r#""7.2.11""#);
        cache.set("takeover", r#""replicate""#).converge();

        upgrade(&cache);
        change_and_back_up(&mut cache);
        cache.set("takeover", r#""complete""#).converge();
        let arguments = json!({"version": "7.2.11", "takeover": "complete"});
        hand_to_the_controller(&cache, arguments, writer);
    });
}

fn of_mode(mode: &str) {
    let earlier = first_release();
    scenario("three-zones").run(|bed| {
        bed.use_provider(&earlier);
        let mut cache = bed.cache(Cli::Terraform, NAME);
        cache.set("mode", format!("{mode:?}")).converge();
        let writer = cache.writer();

        upgrade(&cache);
        change_and_back_up(&mut cache);
        hand_to_the_controller(&cache, json!({"mode": mode}), writer);
    });
}

fn start_original_cluster(bed: &Testbed) {
    let labels = json!({"app": NAME});
    let config =
        "cluster-enabled yes\nappendonly yes\nrequirepass \"$PASSWORD\"\nmasterauth \"$PASSWORD\"";
    let container = with_password(
        server("redis", ("db", 6379), config),
        "PASSWORD",
        "old",
        "password",
    );
    let servers = workload("StatefulSet", NAME, 6, &labels, &[container]);
    let objects = [
        secret("old", json!({"password": PASSWORD})),
        with_claims(servers, "data"),
        service(NAME, &labels, &[("db", 6379)]),
    ];
    create(bed, None, objects);
    let pods = numbered(NAME, 6);
    pods.iter().for_each(|pod| _ = bed.wait_ready(pod));
    let pairs = Vec::from_iter(pods.chunks(2).map(|pair| (&*pair[0], &*pair[1])));
    form_cluster(bed, &pairs, |pod| {
        Endpoint::new(bed.pod_address(pod)).password(PASSWORD)
    });
}

/// Runs `work`, and checks that every pod and container of the namespace is the same afterwards.
#[track_caller]
fn with_no_restart(bed: &Testbed, work: impl FnOnce()) {
    let starts = || {
        let start = |pod: Value| {
            let restarts = &pod["status"]["containerStatuses"][0]["restartCount"];
            format!(
                "{} {} {restarts}",
                pod["metadata"]["name"], pod["metadata"]["uid"]
            )
        };
        Vec::from_iter(bed.list("pods").into_iter().map(start))
    };
    let before = starts();
    work();
    assert_eq!(starts(), before);
}

fn upgrade(cache: &Cache) {
    let bed = cache.bed;
    bed.use_provider(&paths::built(paths::PROVIDER).unwrap());
    with_no_restart(bed, || {
        cache.plan().has_changes().never_says("must be replaced");
        assert_eq!(bed.record(NAME)["version"], 1);
        cache.converge();
        assert_eq!(bed.record(NAME)["version"], 2);
    });
}

fn change_and_back_up(cache: &mut Cache) {
    let bed = cache.bed;
    cache.set("config", r#"{ hz = "20" }"#);
    with_no_restart(bed, || cache.converge());
    assert_eq!(cache.info("0-0", "configured_hz").unwrap(), "20");

    let (id, to) = (
        format!("default/{NAME}"),
        format!("file://{}", bed.folder().display()),
    );
    let backup = bed.provider(&["backup", &id, "--to", &to, "--output", "json"]);
    let backup = backup.succeeds().json();
    assert!(backup["keys"].as_u64().unwrap() > 0, "{backup}");
    bed.provider(&["verify", backup["url"].as_str().unwrap()])
        .succeeds();
}

fn hand_to_the_controller(cache: &Cache, arguments: Value, writer: Writer) {
    let bed = cache.bed;
    let _controller = bed.controller(&[]);
    let mut manifest = bed.redis_cluster(NAME, &arguments);
    manifest.argument("config.hz", 20);
    manifest.annotate("rediskube.io/owner", "controller");
    with_no_restart(bed, || assert_eq!(manifest.apply().settles()["owns"], NAME));

    // Each pod of the earlier release hands over with the new scripts, and its volume opens.
    let pods = cache.incarnations();
    manifest.argument("env.UPGRADED", "yes").apply().settles();
    let restarted = cache.restarted_since(&pods);
    assert!(
        cache.data_members().iter().all(|it| restarted.contains(it)),
        "{restarted:?}"
    );
    writer.stop().is_all_there();
}
