//! `backup.schedule`: a real CronJob that backs up to MinIO with its own Role.

use rediskube_acceptance::{
    Authority, Cache, Cli, Minio, OUR_IMAGE, Testbed, eventually, run, scenario, wait_until,
};
use serde_json::{Value, json};

const CRON_JOB: &str = "cronjob sessions-backup";
const OWN_OBJECTS: &str = "cronjobs,serviceaccounts,roles,rolebindings -l rediskube.io/cluster";
const RUNS: &str = "jobs,pods -l rediskube.io/backup-of";
/// Only the Jobs that the test starts run under it.
const RARELY: &str = "@every 100h";

#[test]
fn a_schedule_takes_backups_with_the_least_rights_and_says_when_it_cannot() {
    scenario("one-node").run(|bed| {
        let (minio, mut cache) = (bed.minio(), bed.cache(Cli::Terraform, "sessions"));
        let names = ["*.sessions-members", "sessions"];
        let names = names.map(|name| format!("{name}.default.svc.cluster.local"));
        cache.certificate = Some(Authority::named("ca").issue(bed, "certificate", &names));
        kubectl(
            bed,
            "label namespace default pod-security.kubernetes.io/enforce=restricted",
        );
        cache
            .set("mode", r#""standalone""#)
            .set("tls", r#"{ secret_name = "certificate" }"#);
        schedule(&mut cache, &minio, "* * * * *", "");

        the_plan_says_what_is_missing(&mut cache, &minio);
        minio.write_secret(bed, "storage");
        cache.converge_saying("with CronJob sessions-backup");
        let members = cache.incarnations();
        the_role_allows_nothing_more(bed);
        a_tick_of_the_clock_takes_a_backup(&cache, &minio);

        schedule(&mut cache, &minio, RARELY, "");
        cache.apply().succeeds();
        kubectl(bed, "delete jobs --all");
        a_failure_shows_until_a_backup_succeeds(&cache, &minio);
        a_role_without_its_rights_still_sees_the_cluster(&cache);
        an_edit_is_drift_and_a_suspension_is_not(&cache);

        cache.unset("backup");
        cache.converge_saying("stop the scheduled backups");
        nothing_of_the_schedule_is_left(bed);

        schedule(&mut cache, &minio, RARELY, r#"image = "missing:1""#);
        cache.apply().succeeds();
        assert_eq!(cache.incarnations(), members);
        a_destroy_does_not_wait_for_a_stuck_job(&cache, &minio);
    });
}

fn kubectl(bed: &Testbed, line: &str) {
    bed.kubectl(&Vec::from_iter(line.split(' '))).succeeds();
}

fn schedule(cache: &mut Cache, minio: &Minio, cron: &str, more: &str) {
    let url = minio.url();
    let image = if more.contains("image") {
        String::new()
    } else {
        format!("image = {OUR_IMAGE:?}")
    };
    let lines = format!("url = {url:?}\nsecret_name = \"storage\"\nschedule = {cron:?}");
    cache.set("backup", format!("{{\n{lines}\n{image}\n{more}\n}}"));
}

fn status(bed: &Testbed) -> Value {
    let status = bed.provider(&["status", "default/sessions", "--output", "json"]);
    status.succeeds().json()
}

fn wait_for_warnings(bed: &Testbed, reasons: &[&str]) -> Value {
    eventually(&format!("the warnings {reasons:?}"), || {
        let warnings = status(bed)["warnings"].take();
        let found = warnings
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["reason"].as_str());
        match found.eq(reasons.iter().map(|it| Some(*it))) {
            true => Ok(warnings),
            false => Err(warnings),
        }
    })
}

fn start_job(bed: &Testbed, name: &str) {
    kubectl(
        bed,
        &format!("create job {name} --from=cronjob/sessions-backup"),
    );
}

fn may(bed: &Testbed, account: &str, right: &str) -> bool {
    let line = format!("auth can-i {right} --as=system:serviceaccount:{account}");
    bed.kubectl(&Vec::from_iter(line.split(' '))).code == 0
}

fn set_apply_rules(bed: &Testbed, rules: &Value) {
    let patch = json!({"rules": rules});
    kubectl(
        bed,
        &format!("patch clusterrole rediskube-apply --type=merge -p {patch}"),
    );
}

fn the_plan_says_what_is_missing(cache: &mut Cache, minio: &Minio) {
    let bed = cache.bed;
    let role = bed.get("clusterrole rediskube-apply");
    for (group, right, refusal) in [
        (
            "batch",
            "list jobs",
            r#"resources: ["jobs"], verbs: ["list"]"#,
        ),
        (
            "coordination.k8s.io",
            "delete leases",
            "would refuse Role sessions-backup",
        ),
    ] {
        let mut rules = role["rules"].clone();
        (rules.as_array_mut().unwrap()).retain(|it| it["apiGroups"] != json!([group]));
        set_apply_rules(bed, &rules);
        wait_until("the right to go", || !may(bed, "rediskube:apply", right));
        cache.plan().fails().says(refusal);
        set_apply_rules(bed, &role["rules"]);
        wait_until("the right to return", || may(bed, "rediskube:apply", right));
    }

    let unconfined = r#"pod_annotations = { "container.apparmor.security.beta.kubernetes.io/backup" = "unconfined" }"#;
    schedule(cache, minio, "* * * * *", unconfined);
    kubectl(bed, "create serviceaccount sessions-backup");
    (cache.plan().fails())
        .says("ServiceAccount sessions-backup exists")
        .says("would refuse the backup pod");
    schedule(
        cache,
        minio,
        "* * * * *",
        r#"service_account_name = "sessions-backup""#,
    );
    let reader = cache.root.with_env("KUBECONFIG", bed.grant_drift_role());
    (reader.plan().has_changes())
        .says("Secret storage, which backup.secret_name names, does not exist");
    kubectl(bed, "delete serviceaccount sessions-backup");
    schedule(cache, minio, "* * * * *", "");
}

fn the_role_allows_nothing_more(bed: &Testbed) {
    let may = |right: &str| may(bed, "default:sessions-backup", right);
    wait_until("the Role to hold", || may("get secret/storage"));
    assert!(may("create pod/sessions-0-0-0 --subresource=portforward"));
    for right in [
        "get secret/sessions-auth",
        "list secrets",
        "update configmap/sessions-record",
        "get configmap/sessions-shared",
        "list pods",
        "delete pod/sessions-0-0-0",
        "create pod/sessions-0-0-0 --subresource=exec",
        "create pod/other-0-0-0 --subresource=portforward",
        "delete lease/other-record",
        "get secret/storage --namespace=rediskube",
    ] {
        assert!(!may(right), "{right}");
    }
}

fn a_tick_of_the_clock_takes_a_backup(cache: &Cache, minio: &Minio) {
    let bed = cache.bed;
    eventually("a scheduled backup", || {
        let status = status(bed);
        match status["backups"]["last_success"].is_string() {
            true => Ok(()),
            false => Err(status["warnings"].clone()),
        }
    });
    let is_manifest = |key: &String| {
        key.starts_with("redis/default/sessions/") && key.ends_with("/manifest.json")
    };
    assert!(minio.objects().iter().any(is_manifest));
    assert_eq!(Vec::from_iter(cache.pods().into_keys()), ["0-0"]);
}

fn a_failure_shows_until_a_backup_succeeds(cache: &Cache, minio: &Minio) {
    let bed = cache.bed;
    let wrong = r#"{"stringData":{"AWS_SECRET_ACCESS_KEY":"wrong"}}"#;
    kubectl(bed, &format!("patch secret storage -p {wrong}"));
    start_job(bed, "refused");
    let warnings = wait_for_warnings(bed, &["BackupFailed"]);
    let message = warnings[0]["message"].as_str().unwrap();
    assert!(
        message.contains("backup refused failed") && message.contains(&minio.url()),
        "{message}"
    );

    let reader = bed.grant_drift_role();
    let plan = cache.root.with_env("KUBECONFIG", &reader).plan();
    plan.is_empty_plan()
        .says("the scheduled backup refused failed");
    let mut check = bed.provider_command();
    check.args(["status", "default/sessions", "--check"]);
    (run(check.env("KUBECONFIG", &reader)).succeeds())
        .says("last success: 20")
        .says("the scheduled backup refused failed");

    minio.write_secret(bed, "storage");
    start_job(bed, "accepted");
    wait_for_warnings(bed, &[]);
}

/// The role is that of someone on call, from before the cluster had a schedule.
fn a_role_without_its_rights_still_sees_the_cluster(cache: &Cache) {
    let bed = cache.bed;
    let role = bed.get("clusterrole rediskube-apply");
    let mut rules = role["rules"].clone();
    (rules.as_array_mut().unwrap()).retain(|it| it["apiGroups"] != json!(["batch"]));
    set_apply_rules(bed, &rules);
    wait_for_warnings(bed, &["BackupNotChecked"]);
    cache.plan().is_empty_plan().says("are not checked");
    let members = cache.incarnations();
    cache.root.destroy().fails().says("cronjobs");
    assert_eq!(cache.incarnations(), members);
    set_apply_rules(bed, &role["rules"]);
    wait_until("the right to return", || {
        may(bed, "rediskube:apply", "list jobs")
    });
}

fn an_edit_is_drift_and_a_suspension_is_not(cache: &Cache) {
    let bed = cache.bed;
    let patch = r#"{"spec":{"suspend":true,"schedule":"@yearly"}}"#;
    kubectl(bed, &format!("patch {CRON_JOB} -p {patch}"));
    kubectl(bed, "delete role,rolebinding sessions-backup");
    (cache.apply().succeeds())
        .says("CronJob sessions-backup was edited at spec.schedule")
        .says("RoleBinding sessions-backup is missing");
    assert_eq!(bed.get(CRON_JOB)["spec"]["schedule"], RARELY);
    cache
        .plan()
        .is_empty_plan()
        .says("scheduled backups are suspended");
}

fn nothing_of_the_schedule_is_left(bed: &Testbed) {
    assert_eq!(bed.list(OWN_OBJECTS), Vec::<Value>::new());
    wait_until("the Jobs and their pods to go", || {
        bed.list(RUNS).is_empty()
    });
}

fn a_destroy_does_not_wait_for_a_stuck_job(cache: &Cache, minio: &Minio) {
    let bed = cache.bed;
    start_job(bed, "stuck");
    let warnings = wait_for_warnings(bed, &["BackupNotStarting"]);
    assert!(
        warnings[0]["message"]
            .as_str()
            .unwrap()
            .contains("missing:1")
    );
    cache.root.destroy().succeeds();
    nothing_of_the_schedule_is_left(bed);
    assert!(!minio.objects().is_empty());
}
