//! Whoever may write in one namespace gains nothing outside it through the controller.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rediskube_acceptance::{
    CONTROLLER_NAME, CONTROLLER_NAMESPACE, Cli, Manifest, Minio, Testbed, condition, scenario,
    wait_until,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::standalone;

const TAINTS: &str = "rediskube.io/allowed-taints";
const CLASSES: &str = "rediskube.io/allowed-priority-classes";

#[test]
fn a_namespace_gains_nothing_outside_itself() {
    scenario("one-node").on_testbed().run(|bed| {
        let minio = Minio::start();
        let private = Listener::answering("403 Forbidden".into());
        let redirecting = Listener::answering(format!("302 Found\r\nLocation: {}", private.url));
        minio.write_secret(bed, "login");
        let flags = [
            "--namespace=default",
            &format!("--namespace={CONTROLLER_NAMESPACE}"),
            &format!(
                "--storage-endpoint={}",
                bed.secret("login", "AWS_ENDPOINT_URL")
            ),
            &format!("--storage-endpoint={}", redirecting.url),
            "--poll-interval=3s",
            "--repair-after=1s",
        ];
        let _controller = bed.controller_with_env(&flags, login_for(&private));
        bed.kubectl(&["create", "namespace", "other"]).succeeds();
        let mut unmanaged = standalone(bed, "unmanaged");
        unmanaged.set("metadata.namespace", "other").apply();

        it_has_no_rights_in_a_namespace_that_it_does_not_manage(bed);
        its_own_namespace_gets_no_cluster(bed);
        storage_is_reached_only_with_a_secret_and_where_listed(bed, &private);
        a_redirect_is_not_followed(bed, &redirecting);
        a_takeover_takes_no_password_from_another_namespace(bed);
        let cluster = taints_and_priority_need_an_annotation(bed, &minio);
        a_repair_is_held_to_the_same(bed);
        an_edited_record_leads_nowhere(bed);
        a_last_backup_and_a_restore_use_a_listed_endpoint(bed, &cluster, &minio);

        assert_eq!(private.requests(), 0);
        let stored = unmanaged.stored().unwrap();
        assert_eq!(stored["metadata"]["finalizers"], Value::Null);
        assert_eq!(stored["status"]["conditions"], Value::Null);
        assert_has_no_objects(bed, "other");
    });
}

fn it_has_no_rights_in_a_namespace_that_it_does_not_manage(bed: &Testbed) {
    let account = format!("--as=system:serviceaccount:{CONTROLLER_NAMESPACE}:{CONTROLLER_NAME}");
    let rights_in = |namespace| {
        let listed = bed.kubectl(&["auth", "can-i", "--list", "-n", namespace, &account]);
        listed.succeeds().stdout.clone()
    };
    let (managed, other) = (rights_in("default"), rights_in("other"));
    let verbs = |rights: &str, resource: &str| {
        let lines = rights.lines();
        let lines = lines.filter(|it| it.split_whitespace().next() == Some(resource));
        String::from_iter(lines.filter_map(|it| Some(it.rsplit_once('[')?.1.trim_end_matches(']'))))
    };
    for resource in [
        "secrets",
        "configmaps",
        "services",
        "persistentvolumeclaims",
        "serviceaccounts",
        "pods/portforward",
        "statefulsets.apps",
        "cronjobs.batch",
        "leases.coordination.k8s.io",
        "rolebindings.rbac.authorization.k8s.io",
        "redisclusters.rediskube.io",
    ] {
        assert_ne!(verbs(&managed, resource), "", "{resource}: {managed}");
        assert_eq!(verbs(&other, resource), "", "{resource}: {other}");
    }
    // Placement counts the pods of every namespace.
    assert_eq!(verbs(&other, "pods"), "list");
    for verb in ["escalate", "bind ", "bind]", "impersonate", "[*]"] {
        assert!(!managed.contains(verb), "{managed}");
    }
}

fn its_own_namespace_gets_no_cluster(bed: &Testbed) {
    let mut cluster = standalone(bed, "inside");
    cluster.set("metadata.namespace", CONTROLLER_NAMESPACE);
    is_refused(&cluster, "NamespaceNotAllowed", CONTROLLER_NAMESPACE);
    cluster.delete().goes();
}

fn storage_is_reached_only_with_a_secret_and_where_listed(bed: &Testbed, private: &Listener) {
    write_secret(bed, "unlisted", login_for(private));
    let mut with_proxy = login_for(private);
    with_proxy.push(("AWS_PROXY_URL", private.url.clone()));
    write_secret(bed, "with-proxy", with_proxy);
    let folder = bed.folder();
    let (file, s3) = (format!("file://{}", folder.display()), "s3://backups/redis");

    let mut cluster = standalone(bed, "refused");
    for (url, secret, reason, advice) in [
        (&*file, None, "FileStorageNotAllowed", "Use s3://"),
        (s3, None, "StorageKeysMissing", "secretName"),
        (
            s3,
            Some("unlisted"),
            "StorageEndpointNotAllowed",
            "--storage-endpoint",
        ),
        (
            s3,
            Some("with-proxy"),
            "StorageSettingNotAllowed",
            "AWS_PROXY_URL",
        ),
    ] {
        for (argument, other) in [("restore", "backup"), ("backup", "restore")] {
            (cluster.argument(other, Value::Null))
                .argument(&format!("{argument}.url"), url)
                .argument(&format!("{argument}.secretName"), secret);
            if argument == "backup" {
                cluster.argument("backup.onDestroy", true);
            }
            is_refused(&cluster, reason, advice);
        }
    }
    cluster.delete().goes();
    assert_eq!(private.requests(), 0);
}

fn a_redirect_is_not_followed(bed: &Testbed, redirecting: &Listener) {
    write_secret(bed, "redirecting", login_for(redirecting));
    let mut cluster = standalone(bed, "redirected");
    let restore = json!({"url": "s3://backups/redis", "secretName": "redirecting"});
    cluster.argument("restore", restore).apply();
    let message = cluster.stalls("BackupUnusable");
    assert!(message.contains("302"), "{message}");
    assert_ne!(redirecting.requests(), 0);
    cluster.delete().goes();
}

/// One operator keeps its servers' password in its own Deployment, where a takeover looks for it.
fn a_takeover_takes_no_password_from_another_namespace(bed: &Testbed) {
    const PASSWORD: &str = "of-the-operator";
    let hash = String::from_iter(
        Sha256::digest(PASSWORD)
            .iter()
            .map(|it| format!("{it:02x}")),
    );
    bed.apply(&format!(
        r#"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ name: deployments }}
rules: [{{ apiGroups: [apps], resources: [deployments], verbs: [list] }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ name: deployments }}
roleRef: {{ apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deployments }}
subjects: [{{ kind: ServiceAccount, name: {CONTROLLER_NAME}, namespace: {CONTROLLER_NAMESPACE} }}]
---
apiVersion: v1
kind: ConfigMap
metadata: {{ name: users }}
data: {{ users.acl: "user default on #{hash} ~* &* +@all" }}
---
apiVersion: v1
kind: Pod
metadata:
  name: original
  labels: {{ redis-cluster: original, redis-node-role: leader }}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: redis
      image: redis:7.2.11
      command: [redis-server, --aclfile, /acl/users.acl]
      ports: [{{ containerPort: 6379 }}]
      readinessProbe: {{ tcpSocket: {{ port: 6379 }}, periodSeconds: 1 }}
      volumeMounts: [{{ name: acl, mountPath: /acl }}]
  volumes: [{{ name: acl, configMap: {{ name: users }} }}]
"#
    ));
    let operator_in = |namespace: &str| {
        let labels = json!({"app": "operator"});
        let env = json!([{"name": "REDISCLI_AUTH", "value": PASSWORD}]);
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "operator", "namespace": namespace},
            "spec": {
                "replicas": 0,
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels},
                    "spec": {"containers": [{"name": "main", "image": "busybox", "env": env}]},
                },
            },
        });
        bed.apply(&deployment.to_string());
    };
    operator_in("other");
    bed.wait_ready("original");
    let mut cluster = standalone(bed, "original");
    cluster.set("spec.managementPolicies", json!(["Observe", "Create"]));
    let message =
        (cluster.argument("takeover", "replicate").apply()).stalls("OriginalIsUnreachable");
    assert!(message.contains("none of the passwords"), "{message}");

    operator_in("default");
    cluster.await_status("to be read", |status| {
        condition(status, "Stalled")["reason"] != "OriginalIsUnreachable"
    });
    cluster.delete().goes();
    bed.kubectl(&["delete", "pod/original"]).succeeds();
}

fn taints_and_priority_need_an_annotation<'a>(bed: &'a Testbed, minio: &Minio) -> Manifest<'a> {
    bed.kubectl(&["create", "priorityclass", "high", "--value=1000"])
        .succeeds();
    let backup = json!({"url": minio.url(), "secretName": "login", "onDestroy": true});
    let mut cluster = standalone(bed, "sessions");
    (cluster.argument("tolerations", json!([{"key": "team", "value": "a"}])))
        .argument("priorityClassName", "high")
        .argument("backup", backup);
    is_refused(
        &cluster,
        "TaintNotAllowed",
        &format!("\"team=a\" to the annotation {TAINTS}"),
    );
    annotate(bed, &format!("{TAINTS}=team=a"));
    is_refused(
        &cluster,
        "PriorityClassNotAllowed",
        &format!("\"high\" to the annotation {CLASSES}"),
    );
    annotate(bed, &format!("{CLASSES}=*"));
    cluster.settles();
    let pod = bed.pod("sessions-0-0-0");
    assert_eq!(pod["spec"]["tolerations"][0]["key"], "team");
    assert_eq!(pod["spec"]["priorityClassName"], "high");
    cluster
}

/// Terraform itself is not confined, and the toleration comes with the pool.
fn a_repair_is_held_to_the_same(bed: &Testbed) {
    let hcl = r#"
        resource "rediskube_node_pool" "gpu" {
          name        = "gpu"
          selector    = { "kubernetes.io/os" = "linux" }
          tolerations = [{ key = "gpu", operator = "Exists" }]
        }
        resource "rediskube_cluster" "this" {
          name        = "mended"
          mode        = "standalone"
          node_pool   = rediskube_node_pool.gpu.name
          auto_repair = true
        }"#;
    bed.root(Cli::Terraform, hcl).apply().succeeds();
    bed.kubectl(&["delete", "service", "mended"]).succeeds();
    let service = || bed.read("/api/v1/namespaces/default/services/mended");
    let message = crate::event(bed, "mended-record", "TaintNotAllowed");
    assert!(message.contains("\"gpu\""), "{message}");
    assert_eq!(service(), None);
    annotate(bed, &format!("{TAINTS}=team=a,gpu"));
    wait_until("the Service to be back", || service().is_some());
}

fn an_edited_record_leads_nowhere(bed: &Testbed) {
    let genuine = bed.get("configmap mended-record");
    let edits = [
        ("target", "namespace", json!("other"), "UnreadableRecord"),
        ("settled", "namespace", json!("other"), "RecordNotAllowed"),
        ("target", "shards", json!(5000), "RecordNotAllowed"),
    ];
    for (index, (arguments, field, value, reason)) in edits.into_iter().enumerate() {
        let name = format!("edited-{index}");
        let copied =
            |it: &str| -> Value { serde_json::from_str(&it.replace("mended", &name)).unwrap() };
        let mut record = copied(genuine["data"]["record.json"].as_str().unwrap());
        record[arguments]["spec"][field] = value;
        let labels = copied(&genuine["metadata"]["labels"].to_string());
        let edited = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": format!("{name}-record"), "labels": labels},
            "data": {"record.json": record.to_string()},
        });
        bed.apply(&edited.to_string());
        crate::event(bed, &format!("{name}-record"), reason);
        let written = format!("statefulsets,services,secrets -A -l rediskube.io/cluster={name}");
        assert_eq!(bed.list(&written), Vec::<Value>::new());
    }
}

fn a_last_backup_and_a_restore_use_a_listed_endpoint(
    bed: &Testbed,
    cluster: &Manifest,
    minio: &Minio,
) {
    cluster.servers().run("0-0", &["SET", "greeting", "hello"]);
    annotate(bed, &format!("{TAINTS}-"));
    annotate(bed, &format!("{CLASSES}-"));
    let unlisted = bed.get("secret unlisted")["data"].take();
    let patch = json!({"data": unlisted}).to_string();
    bed.kubectl(&["patch", "secret", "login", "-p", &patch])
        .succeeds();
    let message = cluster.delete().stalls("LastBackupFailed");
    assert!(message.contains("--storage-endpoint"), "{message}");
    bed.wait_ready("sessions-0-0-0");

    // Neither annotation is needed for a deletion.
    minio.write_secret(bed, "new-login");
    let secret = r#"{"spec": {"forProvider": {"backup": {"secretName": "new-login"}}}}"#;
    let patch = [
        "patch",
        "rediscluster",
        "sessions",
        "--type=merge",
        "-p",
        secret,
    ];
    bed.kubectl(&patch).succeeds();
    cluster.goes();

    let mut cluster = standalone(bed, "restored");
    let url = format!("{}/default/sessions", minio.url());
    let restore = json!({"url": url, "secretName": "new-login"});
    cluster.argument("restore", restore).apply().settles();
    assert_eq!(cluster.servers().run("0-0", &["GET", "greeting"]), "hello");
}

#[track_caller]
fn is_refused(cluster: &Manifest, reason: &str, advice: &str) {
    let message = cluster.apply().stalls(reason);
    assert!(message.contains(advice), "{message}");
    let namespace = cluster.object["metadata"]["namespace"].as_str().unwrap();
    assert_has_no_objects(cluster.bed, namespace);
}

#[track_caller]
fn assert_has_no_objects(bed: &Testbed, namespace: &str) {
    for kind in ["configmaps", "secrets", "services", "pods"] {
        let path =
            format!("/api/v1/namespaces/{namespace}/{kind}?labelSelector=rediskube.io/cluster");
        assert_eq!(bed.read(&path).unwrap()["items"], json!([]), "{path}");
    }
}

fn annotate(bed: &Testbed, annotation: &str) {
    bed.kubectl(&[
        "annotate",
        "--overwrite",
        "namespace",
        "default",
        annotation,
    ])
    .succeeds();
}

#[track_caller]
fn login_for(listener: &Listener) -> Vec<(&'static str, String)> {
    vec![
        ("AWS_ACCESS_KEY_ID", "an-id".into()),
        ("AWS_SECRET_ACCESS_KEY", "a-key".into()),
        ("AWS_ENDPOINT_URL", listener.url.clone()),
    ]
}

fn write_secret(bed: &Testbed, name: &str, entries: Vec<(&str, String)>) {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name},
        "stringData": Value::from_iter(entries),
    });
    bed.apply(&secret.to_string());
}

/// An HTTP server on loopback that counts its requests, and gives each the same answer.
struct Listener {
    url: String,
    requests: Arc<AtomicUsize>,
}

impl Listener {
    /// `head` is the status, and any headers.
    fn answering(head: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let count = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                count.fetch_add(1, Ordering::SeqCst);
                let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
                lines.find(String::is_empty);
                let end = "Content-Length: 0\r\nConnection: close\r\n\r\n";
                let _ = write!(stream, "HTTP/1.1 {head}\r\n{end}");
            }
        });
        Self { url, requests }
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}
