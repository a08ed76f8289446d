//! TLS, users and passwords.

use std::process::Command;

use rediskube_acceptance::{
    Authority, Cache, Certificate, Cli, Testbed, Writer, run, scenario, tools, wait_until,
};
use serde_json::json;

use crate::{fill, with_sentinels, zone_safe};

const AWKWARD: &str = "a b\"c'd$e#f\\g\nh";

fn names() -> Vec<String> {
    ["*.sessions-members", "sessions", "sessions-primary"]
        .map(|name| format!("{name}.default.svc.cluster.local"))
        .into()
}

fn secret(bed: &Testbed, name: &str, key: &str, value: &str) {
    bed.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {key: value}}).to_string());
}

fn serves(cache: &Cache, member: &str, certificate: &Certificate) -> bool {
    let port = if member.starts_with("sentinel") {
        26379
    } else {
        6379
    };
    let address = format!("{}:{port}", cache.bed.pod_address(&cache.pod_name(member)));
    let openssl = tools::REDIS[0].program("openssl");
    run(Command::new(openssl).args(["s_client", "-connect", &address]))
        .stdout
        .contains(certificate.read("tls.crt").trim())
}

#[test]
fn a_cluster_is_created_resharded_and_rolled_with_tls_and_users() {
    scenario("three-zones").run(|bed| {
        let (mut cache, authority) = (zone_safe(bed, Cli::Terraform), Authority::named("ca"));
        cache.set(
            "tls",
            r#"{ secret_name = "certificate", client_auth = true }"#,
        );
        cache
            .plan()
            .has_changes()
            .says("Secret certificate, which tls.secret_name names, does not exist");
        authority.issue(bed, "certificate", &names()[1..]);
        cache.plan().says(
            "does not cover the members' names, *.sessions-members.default.svc.cluster.local",
        );
        cache.certificate = Some(authority.issue(bed, "certificate", &names()));
        secret(bed, "app", "password", AWKWARD);
        secret(
            bed,
            "users",
            "users.acl",
            "\u{feff}# ours\r\nuser reader on >r3ader ~* +@read +@connection\r\n",
        );
        let users = |rules: &str| {
            json!({"secret_name": "users", "users": {
                "default": {"rules": "~* &* +@all -@dangerous +info +keys +cluster|nodes"},
                "app": {"rules": rules, "secret_name": "app"},
            }})
        };
        cache.set("acl", users("~key:* +@all -@admin")).converge();
        fill(&cache, 2000, 32);
        let writer = cache.writer_through(cache.endpoint().user("app").password(AWKWARD));
        cache.endpoint().tls(None).cli(&["PING"]).fails();
        cache
            .member("0-0")
            .cli(&["CONFIG", "GET", "maxmemory"])
            .fails()
            .says("NOPERM");
        cache
            .member("0-0")
            .user("reader")
            .password("r3ader")
            .cli(&["SET", "a", "b"])
            .fails()
            .says("NOPERM");

        cache
            .set("acl", users("~key:* +nonsense"))
            .apply()
            .fails()
            .says("the server refuses the rules of user app");
        cache
            .set("acl", users("~key:* +@all -@admin"))
            .set("shards", 5)
            .converge();
        let before = cache.incarnations();
        let renewed = authority.issue(bed, "certificate", &names());
        wait_until("the new certificate", || {
            cache
                .pods()
                .keys()
                .all(|member| serves(&cache, member, &renewed))
        });
        assert_eq!(cache.restarted_since(&before), [""; 0]);
        cache.set("shards", 3).converge();
        cache.set("labels", r#"{ a = "b" }"#).converge();
        writer.stop().is_all_there();

        // The provider trusts only the CA in the Secret, which the servers' certificate now lacks.
        let impostor = bed.cache(Cli::Terraform, "sessions");
        Authority::named("other").issue(bed, "other", &names());
        impostor
            .root
            .run(&["import", Cache::ADDRESS, "default/sessions"])
            .succeeds();
        impostor.plan().fails().says("one stage at a time");
        let record = bed.get("configmap sessions-record").to_string().replace(
            r#"\"secret_name\":\"certificate\""#,
            r#"\"secret_name\":\"other\""#,
        );
        bed.apply(&record);
        bed.provider(&["status", "default/sessions", "--check"])
            .exits(1)
            .says("the TLS handshake failed");
    });
}

#[test]
fn sentinels_and_their_proxy_speak_tls() {
    if !tools::is_installed(tools::HAPROXY) {
        return;
    }
    scenario("three-zones").run(|bed| {
        let (mut cache, authority) = (with_sentinels(bed, Cli::Tofu), Authority::named("ca"));
        cache.certificate = Some(authority.issue(bed, "certificate", &names()));
        cache
            .set(
                "tls",
                r#"{ secret_name = "certificate", client_auth = true }"#,
            )
            .set("replicas_per_shard", 1);
        cache
            .set("sentinel", "{ proxy = { count = 1 } }")
            .converge();
        let writer = cache.writer();
        cache
            .at("sessions-primary")
            .cli(&["SET", "a", "b"])
            .succeeds();
        let renewed = authority.issue(bed, "certificate", &names());
        wait_until("the new certificate", || {
            ["0-0", "0-1", "sentinel-0", "sentinel-1", "sentinel-2"]
                .iter()
                .all(|member| serves(&cache, member, &renewed))
        });
        cache.heals();
        cache.set("env", r#"{ A = "b" }"#).converge();
        writer.stop().is_all_there();

        let before = cache.incarnations();
        let other = Authority::named("other").issue(bed, "certificate", &names());
        cache.certificate = Some(other.clone());
        wait_until("the other CA's certificate", || {
            ["0-0", "0-1"].iter().all(|it| serves(&cache, it, &other))
        });
        cache.heals();
        let proxy = cache.at("sessions-primary");
        Writer::start(move || Ok(Box::new(proxy.connect()?))).stop();
        bed.kubectl(&["logs", &cache.pod_name("proxy-0")])
            .says("reloading");
        assert_eq!(cache.restarted_since(&before), [""; 0]);
    });
}

fn rotates(mut cache: Cache) {
    let bed = cache.bed;
    let log = bed.folder().join("log");
    let with_password = |cache: &mut Cache, password: &str, version: u32, keep: bool| {
        cache.root = cache
            .root
            .with_env("TF_VAR_password", password)
            .with_env("TF_LOG", "trace")
            .with_env("TF_LOG_PATH", &log);
        cache.beside("variable \"password\" {\n ephemeral = true\n}");
        cache.set("auth", format!("{{ password_wo = var.password, password_wo_version = {version}, keep_previous = {keep} }}"));
        cache.root.run(&["plan", "-out=saved"]).succeeds();
        let plan = cache
            .root
            .run(&["show", "-json", "saved"])
            .succeeds()
            .stdout
            .clone();
        cache.root.run(&["apply", "saved"]).succeeds();
        plan
    };
    let (old, new) = ("first-Tr0ub4dor", format!("second-Tr0ub4dor {AWKWARD}"));
    let mut texts = vec![with_password(&mut cache, old, 1, false)];
    let before = cache.incarnations();
    let (with_old, old_member) = (cache.writer(), cache.member("0-1"));
    let syncs = cache.info("0-0", "sync_full");

    texts.push(with_password(&mut cache, &new, 2, true));
    assert_eq!(cache.password(), new);
    let with_new = cache.writer();
    assert_eq!(
        (
            cache.restarted_since(&before).len(),
            cache.info("0-0", "sync_full")
        ),
        (0, syncs)
    );
    let with_old = with_old.stop();
    assert_eq!(with_old.errors, [""; 0]);
    with_old.is_all_there();
    let with_new = with_new.stop();
    assert_eq!(with_new.errors, [""; 0]);
    bed.delete_pod("sessions-0-1-0");
    cache.heals();
    old_member.cli(&["PING"]).succeeds();

    let writer = cache.writer();
    texts.push(with_password(&mut cache, &new, 2, false));
    old_member.cli(&["GET", "a"]).says("WRONGPASS");
    assert_eq!(writer.stop().errors, [""; 0]);

    let reader = bed.root(Cli::Terraform, r#"
        ephemeral "rediskube_credentials" "it" { name = "sessions" }
        resource "terraform_data" "use" {
          provisioner "local-exec" {
            command     = "printf %s \"$LOGIN\" > login"
            environment = { LOGIN = "${ephemeral.rediskube_credentials.it.username}:${ephemeral.rediskube_credentials.it.password}" }
          }
        }"#);
    reader.apply().succeeds();
    assert_eq!(
        std::fs::read_to_string(reader.folder().join("login")).unwrap(),
        format!("default:{new}")
    );

    texts.extend(
        [
            log,
            cache.root.folder().join("terraform.tfstate"),
            reader.folder().join("terraform.tfstate"),
        ]
        .map(|file| std::fs::read_to_string(file).unwrap()),
    );
    texts.push(json!(bed.list("pods,statefulsets,configmaps")).to_string());
    let internal =
        ["admin-password", "replication-password"].map(|key| bed.secret("sessions-internal", key));
    for (index, text) in texts.iter().enumerate() {
        assert!(
            !text.contains("Tr0ub4dor") && !internal.iter().any(|password| text.contains(password)),
            "text {index} holds a password"
        );
    }

    secret(bed, "mine", "pw", "third");
    cache
        .set("auth", r#"{ secret_name = "mine", secret_key = "pw" }"#)
        .converge();
    secret(bed, "mine", "pw", "fourth");
    cache.plan().has_changes().says("the password has changed");
    cache.converge();
    cache.given_password = Some("fourth".into());
    cache.writer().stop();
}

#[test]
fn a_clusters_password_is_rotated_with_no_failed_request() {
    scenario("three-zones").run(|bed| rotates(zone_safe(bed, Cli::Terraform)));
}

#[test]
fn the_sentinels_password_is_rotated_with_no_failed_request() {
    scenario("three-zones").run(|bed| rotates(with_sentinels(bed, Cli::Tofu)));
}
