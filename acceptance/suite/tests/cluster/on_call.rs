//! The commands and actions for whoever is on call.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use rediskube_acceptance::{
    Authority, Cache, Cli, Outcome, Signal, Testbed, eventually, paths, run, scenario, spawn,
    tools, wait_until,
};
use serde_json::{Value, json};

use crate::{with_sentinels, zone_safe};

const ID: &str = "default/sessions";

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn command(bed: &Testbed, line: &str) -> Outcome {
    bed.provider(&words(line))
}

#[track_caller]
fn status(bed: &Testbed, id: &str) -> Value {
    command(bed, &format!("status {id} --output json"))
        .succeeds()
        .json()
}

fn reasons(list: &Value) -> Vec<&str> {
    let items = list.as_array().unwrap().iter();
    items.map(|it| it["reason"].as_str().unwrap()).collect()
}

fn record_version(bed: &Testbed) -> Value {
    bed.get("configmap sessions-record")["metadata"]["resourceVersion"].clone()
}

/// Runs `cli` with these lines as its stdin.
fn script(bed: &Testbed, arguments: &str, lines: &str) -> Outcome {
    let line = format!("printf %s \"$0\" | {} cli {arguments}", paths::PROVIDER);
    run(Command::new("sh")
        .args(["-c", &line, lines])
        .env("KUBECONFIG", bed.provider_kubeconfig()))
}

/// Runs a command on a terminal, with an empty home folder that it must leave empty. Each line is
/// typed once its cue has appeared.
#[track_caller]
fn on_a_terminal(bed: &Testbed, arguments: &str, dialogue: &[(&[&str], &str)]) -> bool {
    let (home, screen) = (bed.folder(), bed.folder().join("screen"));
    let line = format!("{} {arguments}", paths::PROVIDER);
    let mut terminal = Command::new("script")
        .args(["--quiet", "--return", "--command", &line, "/dev/null"])
        .envs([("TERM", "xterm"), ("SHELL", "/bin/sh")])
        .envs([("HOME", &home), ("KUBECONFIG", &bed.provider_kubeconfig())])
        .current_dir(&home)
        .stdin(Stdio::piped())
        .stdout(File::create(&screen).unwrap())
        .spawn()
        .expect("script, from util-linux");
    let (mut keyboard, mut seen) = (terminal.stdin.take().unwrap(), 0);
    for (cues, line) in dialogue {
        for cue in *cues {
            seen = eventually(cue, || {
                let shown = fs::read_to_string(&screen).unwrap();
                let found = shown[seen..].find(cue);
                found.map(|at| seen + at + cue.len()).ok_or(shown)
            });
        }
        write!(keyboard, "{line}\r").unwrap();
    }
    wait_until("it to end", || terminal.try_wait().unwrap().is_some());
    assert_eq!(fs::read_dir(home).unwrap().count(), 0);
    terminal.wait().unwrap().success()
}

#[test]
fn a_cluster_with_tls_is_inspected_failed_over_and_restarted() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        let names =
            ["*.sessions-members", "sessions"].map(|it| format!("{it}.default.svc.cluster.local"));
        cache.certificate = Some(Authority::named("ca").issue(bed, "certificate", &names));
        cache.set(
            "tls",
            json!({"secret_name": "certificate", "client_auth": true}),
        );
        cache.converge();
        cli_follows_redirects(bed);
        the_prompt_keeps_no_file(bed);
        a_finding_says_how_and_shows_no_secret(&cache);

        let (writer, record) = (cache.writer(), record_version(bed));
        a_restart_replaces_every_pod_and_keeps_the_roles(&cache);
        a_failover_lasts_until_the_home_primary_returns(&cache);
        writer.stop().is_all_there();
        assert_eq!(record_version(bed), record);
    });
}

/// The keys `b`, `c` and `a` are in the shards 0, 1 and 2.
fn cli_follows_redirects(bed: &Testbed) {
    let cli = |rest: &str| command(bed, &format!("cli {ID} {rest}"));
    assert_eq!(cli("-- SET a -1").succeeds().stdout, "OK\n");
    assert_eq!(
        cli("--member sessions-2-0 -- KEYS *").succeeds().stdout,
        "a\n"
    );
    assert_eq!(cli("--member 1-1 -- GET a").succeeds().stdout, "-1\n");
    cli("-- LPOP a").fails().says("WRONGTYPE");
    cli("-- MONITOR").fails().says("not supported");
    cli("--member 9-9 -- PING")
        .exits(2)
        .says("Its members are sessions-0-0, ");
    command(bed, "cli default/nothing -- PING")
        .exits(2)
        .says("There is no such cluster");

    let lines = "SET c \"x y\\x21\"\n\nGET c\nDBSIZE\nNONSENSE\nSET b never\n";
    assert_eq!(script(bed, ID, lines).fails().stdout, "OK\nx y!\n0\n");
    script(bed, ID, "MULTI\nDEL a\nEXEC\n")
        .fails()
        .says("this key is on sessions-2-0");
    assert_eq!(script(bed, ID, "GET a\nGET b").succeeds().stdout, "-1\n\n");

    // A user that is chosen on one connection holds on the next.
    let on = |member: &str, line: &str| {
        script(bed, &format!("{ID} --member {member}"), line).succeeds();
    };
    on("0-0", "ACL SETUSER reader on >r3ader ~* +get +del");
    on("2-0", "ACL SETUSER reader on >r3ader ~* +get");
    let as_reader = script(bed, ID, "GET a\nAUTH reader r3ader\nGET a\nDEL a\n");
    assert_eq!(as_reader.fails().says("NOPERM").stdout, "-1\nOK\n-1\n");
    on("0-0", "ACL DELUSER reader");
    on("2-0", "ACL DELUSER reader");

    let id = |member: &str| {
        cli(&format!("--member {member} -- CLUSTER MYID"))
            .succeeds()
            .stdout
            .trim()
            .to_owned()
    };
    let mark = |member: &str, how: &str| {
        cli(&format!("--member {member} -- CLUSTER SETSLOT 3300 {how}")).succeeds();
    };
    mark("1-0", &format!("IMPORTING {}", id("0-0")));
    mark("0-0", &format!("MIGRATING {}", id("1-0")));
    assert_eq!(
        script(bed, ID, "SET b asked\nGETDEL b\n").succeeds().stdout,
        "OK\nasked\n"
    );
    command(bed, &format!("failover {ID} --shard 0"))
        .fails()
        .says("slots are moving");
    mark("0-0", "STABLE");
    mark("1-0", "STABLE");
}

fn the_prompt_keeps_no_file(bed: &Testbed) {
    let prompt = "sessions-0-0> ";
    let dialogue: [(&[&str], &str); 4] = [
        (&[prompt], "GET a"),
        // The arrow key recalls the line.
        (&["-> sessions-2-0", "\"-1\"", prompt], "\x1b[A"),
        // Lines that are pasted together stay separate commands.
        (&["\"-1\"", prompt], "\x1b[200~DEL c\nEXISTS a c\x1b[201~"),
        (&["(integer) 1", "CROSSSLOT", prompt], "quit"),
    ];
    assert!(on_a_terminal(bed, &format!("cli {ID}"), &dialogue));
}

fn a_finding_says_how_and_shows_no_secret(cache: &Cache) {
    let bed = cache.bed;
    let data = bed.get("configmap sessions-1-1")["data"].clone();
    let (key, file) = data.as_object().unwrap().iter().next().unwrap();
    let edited = file
        .as_str()
        .unwrap()
        .replace("appendonly \"yes\"", "appendonly no")
        + "requirepass hunter2\n";
    let patch = json!({"data": {key: edited}}).to_string();
    bed.kubectl(&["patch", "configmap", "sessions-1-1", "-p", &patch])
        .succeeds();
    command(bed, &format!("status {ID} --check"))
        .exits(1)
        .says(r#"ConfigMap sessions-1-1 differs from the spec: appendonly is "no", and should be "yes"; requirepass was added"#)
        .never_says("hunter2");
    let findings = &status(bed, ID)["findings"];
    assert_eq!(reasons(findings), ["ConfigMapDrifted"]);
    assert_eq!(findings[0]["repair"], "none");
}

/// It starts each member from the spec, which also undoes the edit of the ConfigMap.
fn a_restart_replaces_every_pod_and_keeps_the_roles(cache: &Cache) {
    let (bed, before) = (cache.bed, cache.incarnations());
    let mut restart = spawn(bed.provider_command().args(["restart", ID]));
    restart.wait_for_output("restart sessions-0-1");
    command(bed, &format!("failover {ID} --shard 0"))
        .fails()
        .says("another apply is changing it");
    restart
        .wait()
        .succeeds()
        .says("fail over to sessions-2-1")
        .says("restarted sessions-0-0, ");
    assert_eq!(cache.restarted_since(&before).len(), 6);
    assert_eq!(cache.primaries(), ["0-0", "1-0", "2-0"]);
    cache.plan().is_empty_plan();
}

fn a_failover_lasts_until_the_home_primary_returns(cache: &Cache) {
    let bed = cache.bed;
    command(bed, &format!("failover {ID}"))
        .fails()
        .says("it has 3 shards");
    cache.run("1-0", &["CONFIG", "SET", "hz", "33"]);
    command(bed, &format!("failover {ID} --shard 1"))
        .succeeds()
        .says("sessions-1-1 is the primary of shard 1")
        .says("the home primary sessions-1-0 takes its role back")
        .says(r#"survives is "node" for now, and should be "zone""#);
    assert!(cache.leads("1-1"));
    assert_eq!(cache.run("1-0", &["CONFIG", "GET", "hz"]), "hz\n33");
    cache.run("1-0", &["CONFIG", "SET", "hz", "10"]);
    wait_until("the home primary", || cache.leads("1-0"));
    cache.heals();
}

#[test]
fn a_full_primary_is_a_warning_and_actions_work_with_sentinels() {
    if !tools::is_installed(tools::HAPROXY) {
        return;
    }
    scenario("three-zones").run(|bed| {
        let mut cache = with_sentinels(bed, Cli::Terraform);
        cache.set("sentinel", "{ proxy = { count = 1 } }");
        cache.set("config", json!({"maxmemory": "16mb"})).converge();
        a_full_primary_is_no_drift(&cache);
        let writer = cache.writer();
        actions_report_progress_and_leave_an_empty_plan(&mut cache);
        an_interrupted_restart_can_be_run_again(&cache);
        writer.stop().is_all_there();
    });
}

fn a_full_primary_is_no_drift(cache: &Cache) {
    let bed = cache.bed;
    let healthy = status(bed, ID);
    let members = healthy["members"].as_array().unwrap();
    assert!(members.iter().all(|it| it["state"] == "up"), "{healthy:#}");
    assert_eq!(members.last().unwrap()["role"], "proxy");
    assert_eq!(
        json!([healthy["findings"], healthy["warnings"]]),
        json!([[], []])
    );
    assert!(members[1]["server"]["lag_bytes"].is_u64());

    cache.run("0-0", &["SETRANGE", "big", "20000000", "x"]);
    cache.member("0-0").cli(&["SET", "a", "b"]).says("OOM");
    let warning = "sessions-0-0 is full and refuses writes";
    command(bed, &format!("status {ID} --check"))
        .succeeds()
        .says(warning)
        .says("Mi/16Mi 0 1 0 ok")
        .never_says("No findings");
    cache
        .plan()
        .is_empty_plan()
        .says("default/sessions needs attention")
        .says(warning);
    let full = status(bed, ID);
    assert_eq!(reasons(&full["warnings"]), ["PrimaryFull"]);
    assert_eq!(full["warnings"][0]["member"], "sessions-0-0");
    let server = &full["members"][0]["server"];
    assert_eq!(
        json!([server["refused_writes"], server["max_memory_bytes"]]),
        json!([1, 16 << 20])
    );

    let lines = "CONFIG SET maxmemory-policy allkeys-lru\nSET a b\nCONFIG SET maxmemory-policy noeviction\n";
    script(bed, ID, lines).succeeds();
    let evicted = status(bed, ID);
    assert_eq!(evicted["members"][0]["server"]["evicted_keys"], 1);
    assert_eq!(evicted["warnings"], json!([]));
}

fn actions_report_progress_and_leave_an_empty_plan(cache: &mut Cache) {
    let actions = |to: &str| {
        format!(
            r#"
            action "rediskube_failover" "it" {{
              config {{
                name = rediskube_cluster.this.name
                to   = "{to}"
              }}
            }}
            action "rediskube_restart" "it" {{
              config {{
                name   = "sessions"
                member = terraform_data.member.output
              }}
            }}
            resource "terraform_data" "member" {{ input = "sessions-0-2" }}
            resource "terraform_data" "trigger" {{
              lifecycle {{
                action_trigger {{
                  events  = [after_create]
                  actions = [action.rediskube_restart.it]
                }}
              }}
            }}"#
        )
    };
    let invoke = words("apply -auto-approve -invoke=action.rediskube_failover.it");
    (cache.beside(&actions("sessions-0-7")).root.run(&invoke))
        .fails()
        .says("Cannot fail over default/sessions as it is now")
        .says(r#"Nothing was changed: it has no member "sessions-0-7""#);
    (cache.beside(&actions("sessions-0-2")).root.run(&invoke))
        .succeeds()
        .says("fail over to sessions-0-2")
        .says("it keeps that role until an apply");
    assert_eq!(cache.primaries(), ["0-2"]);
    let role = command(
        cache.bed,
        &format!("cli {ID} -- CONFIG GET replica-announce-ip"),
    );
    role.succeeds().says("sessions-0-2-0.");
    let sentinel = command(
        cache.bed,
        &format!("cli {ID} --member sentinel-1 -- SENTINEL MASTERS"),
    );
    sentinel.succeeds().says("sessions-0-2-0.");

    let before = cache.incarnations();
    cache.converge_saying("restart sessions-0-2");
    assert_eq!(cache.restarted_since(&before), ["0-2"]);
    assert_eq!(cache.primaries(), ["0-2"]);
}

fn an_interrupted_restart_can_be_run_again(cache: &Cache) {
    let bed = cache.bed;
    let mut restart = spawn(bed.provider_command().args(["restart", ID]));
    restart.wait_for_output("waiting: ");
    restart.signal(Signal::SIGINT);
    restart.wait().fails().says("interrupted");
    assert!(bed.list("leases").is_empty());
    command(bed, &format!("status {ID}"))
        .succeeds()
        .never_says("has not finished");
    // It is refused until the member that was restarting is back.
    let before = eventually("a second restart", || {
        let (before, restart) = (cache.incarnations(), command(bed, &format!("restart {ID}")));
        assert!(
            restart.code == 0 || restart.mentions("Wait for"),
            "{restart:?}"
        );
        (restart.code == 0).then_some(before).ok_or(restart)
    });
    assert_eq!(
        cache.restarted_since(&before),
        Vec::from_iter(before.into_keys())
    );
    assert_eq!(cache.primaries(), ["0-2"]);
    cache.plan().is_empty_plan();
}

#[test]
fn destroy_removes_a_failed_create_and_no_command_loses_data() {
    scenario("one-node").run(|bed| {
        let mut cache = bed.cache(Cli::OldestTerraform, "cache");
        cache
            .set("mode", json!("standalone"))
            .set("storage", json!({"enabled": false}));
        cache.set("deletion_protection", true).converge();
        command(bed, "cli default/cache -- SET a b").succeeds();
        command(bed, "restart default/cache")
            .fails()
            .says("cache-0-0 holds the only copy of its data");
        command(bed, "failover default/cache")
            .fails()
            .says("has no replica");
        command(bed, "destroy default/cache --confirm default/cache")
            .fails()
            .says("is protected");

        let mut store = bed.cache(Cli::OldestTofu, "store");
        store.set("mode", json!("standalone")).converge();
        command(bed, "cli default/store -- SET a kept").succeeds();
        command(bed, "restart default/store")
            .succeeds()
            .says("unavailable while it restarts");
        let all = command(bed, "status -A --check");
        all.succeeds()
            .says("default/cache standalone")
            .says("default/store standalone")
            .says("1/1");
        a_slip_destroys_nothing(bed);
        a_failed_create_goes_and_leaves_the_volumes_that_it_found(&mut store);
        one_unreadable_cluster_hides_no_other(bed);
        an_unfinished_change_is_refused(&mut store);

        command(bed, "destroy default/store --confirm default/store")
            .succeeds()
            .says("will be deleted, with all their data");
        wait_until("the claim to go", || bed.list("pvc").is_empty());
        assert_eq!(
            command(bed, "cli default/cache -- GET a").succeeds().stdout,
            "b\n"
        );
        a_cache_with_a_replica_keeps_its_keys_through_a_restart(bed);
    });
}

/// Its members come back empty and under new ids. With no TLS, a redirect names an address.
fn a_cache_with_a_replica_keeps_its_keys_through_a_restart(bed: &Testbed) {
    let mut pair = bed.cache(Cli::Tofu, "pair");
    pair.set("shards", 1)
        .set("storage", json!({"enabled": false}))
        .converge();
    command(bed, "cli default/pair --member 0-1 -- SET a kept").succeeds();
    command(bed, "restart default/pair")
        .succeeds()
        .says("restarted pair-0-0, pair-0-1");
    assert_eq!(pair.run("0-0", &["GET", "a"]), "kept");
    pair.plan().is_empty_plan();
}

fn a_slip_destroys_nothing(bed: &Testbed) {
    command(bed, "destroy default/store")
        .fails()
        .says("The Kubernetes cluster is https://")
        .says("hold 1 keys")
        .says("pass --confirm default/store");
    command(bed, "destroy default/store --confirm default/cache")
        .fails()
        .says("is not default/store");
    let answer = |text| on_a_terminal(bed, "destroy default/store", &[(&["to destroy it:"], text)]);
    assert!(!answer("yes"));
    assert_eq!(bed.list("statefulsets").len(), 2);
    assert!(answer("default/store"));
    assert_eq!(
        (bed.list("statefulsets").len(), bed.list("pvc").len()),
        (1, 1)
    );
}

fn a_failed_create_goes_and_leaves_the_volumes_that_it_found(store: &mut Cache) {
    let bed = store.bed;
    store
        .set("image", json!("example.com/none:8.8.0"))
        .set("storage", json!({"retain": false}));
    store
        .set("deletion_protection", true)
        .apply()
        .fails()
        .says("terraform-provider-rediskube destroy default/store");
    command(bed, "restart default/store")
        .fails()
        .says("its create has not finished");
    let destroy = || command(bed, "destroy default/store --confirm default/store");
    destroy().fails().says("is protected");
    store.unset("deletion_protection").apply().fails();
    // An earlier cluster may have had a member that this record does not name.
    let mut stray = bed.get("pvc data-store-0-0");
    stray["metadata"] = json!({"name": "data-store-0-5", "labels": stray["metadata"]["labels"]});
    stray["spec"]["volumeName"].take();
    bed.apply(&stray.to_string());
    destroy()
        .succeeds()
        .says("was never fully created")
        .says("kubectl -n default delete pvc data-store-0-0 data-store-0-5");
    bed.kubectl(&["delete", "pvc", "data-store-0-5"]).succeeds();
    wait_until("its objects to go", || {
        let kinds = "statefulsets,pods,services,configmaps,secrets,leases";
        bed.list(&format!("{kinds} -l rediskube.io/cluster=store"))
            .is_empty()
    });
    store.unset("image").converge();
    assert_eq!(store.run("0-0", &["GET", "a"]), "kept");
}

fn one_unreadable_cluster_hides_no_other(bed: &Testbed) {
    let mut record = bed.get("configmap cache-record");
    record["metadata"] = json!({"name": "broken-record", "labels": record["metadata"]["labels"]});
    record["metadata"]["labels"]["rediskube.io/cluster"] = json!("broken");
    bed.apply(&record.to_string());
    let all = command(bed, "status -A -o json").exits(2).json();
    assert_eq!(
        json!([
            all["clusters"][0]["name"],
            all["clusters"][1]["name"],
            all["unreadable"][0]["name"]
        ]),
        json!(["cache", "store", "broken"])
    );
}

fn an_unfinished_change_is_refused(store: &mut Cache) {
    let bed = store.bed;
    store
        .set("acl", json!({"secret_name": "missing"}))
        .set("timeouts", json!({"update": "1s"}));
    store.apply().fails();
    for line in [
        "restart default/store",
        "failover default/store",
        "destroy default/store --confirm default/store",
    ] {
        command(bed, line)
            .fails()
            .says("its last apply has not finished");
    }
    command(bed, "cli default/store -- GET a")
        .succeeds()
        .says("kept");
    store.unset("acl").unset("timeouts").converge();
}
