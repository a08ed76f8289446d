use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kube::client::Body;
use rediskube_model::inventory::{Attachments, Inventory, MAX_NODES, Size};
use serde_json::{Value, json};

use super::{Reader, snapshot};

const MI: i64 = 1 << 20;

fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
        "status": {"allocatable": {"cpu": 4, "memory": "1e9", "pods": "110"}}})
}

fn pod(name: &str, mut spec: Value, status: Value) -> Value {
    spec["nodeName"] = spec.get("nodeName").cloned().unwrap_or("n".into());
    json!({"kind": "Pod", "metadata": {"name": name, "creationTimestamp": null}, "spec": spec, "status": status})
}

fn container(name: &str, cpu: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
}

fn sidecar(name: &str, cpu: &str) -> Value {
    json!({"name": name, "restartPolicy": "Always", "resources": {"requests": {"cpu": cpu}}})
}

fn parse(items: &[Value]) -> Inventory {
    snapshot::parse(
        json!({"kind": "List", "items": items})
            .to_string()
            .as_bytes(),
    )
    .unwrap()
}

fn error(text: impl AsRef<[u8]>) -> String {
    snapshot::parse(text.as_ref()).unwrap_err().to_string()
}

#[test]
fn a_backup_pod_is_no_member_and_is_known_until_it_ends() {
    for (on, phase, expected) in [
        ("n", "Running", Some(Some("n"))),
        ("", "Pending", Some(None)),
        ("n", "Succeeded", None),
    ] {
        let spec = json!({"nodeName": on, "containers": [container("backup", "100m")]});
        let mut pod = pod("db-backup-1-abcde", spec, json!({"phase": phase}));
        pod["metadata"]["labels"] = json!({"rediskube.io/backup-of": "db"});
        let inventory = parse(&[node("n"), pod]);
        let found = inventory.backup_of("default", "db");
        assert_eq!(found.map(|it| it.node.as_deref()), expected, "{phase}");
        assert_eq!(inventory.nodes[0].used.pods, i64::from(phase == "Running"));
        assert_eq!(inventory.members, []);
    }
}

#[test]
fn a_pod_counts_as_the_scheduler_counts_it() {
    let app = || json!([container("app", "500m")]);
    let resized = json!([{"name": "app", "allocatedResources": {"cpu": "300m"}, "resources": {"requests": {"cpu": "200m"}}}]);
    let infeasible =
        json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
    for (case, spec, status, cpu) in [
        (
            "containers add up",
            json!({"containers": [container("a", "1"), container("b", "0.25")]}),
            json!({}),
            1250,
        ),
        (
            "a limit alone",
            json!({"containers": [{"resources": {"limits": {"cpu": "2"}}}]}),
            json!({}),
            2000,
        ),
        (
            "the largest init container",
            json!({"containers": app(), "initContainers": [container("i", "2"), container("j", "1")]}),
            json!({}),
            2000,
        ),
        (
            "a sidecar runs on",
            json!({"containers": app(), "initContainers": [sidecar("s", "100m")]}),
            json!({}),
            600,
        ),
        (
            "init after a sidecar",
            json!({"containers": app(), "initContainers": [sidecar("s", "100m"), container("i", "1"), sidecar("t", "50m")]}),
            json!({}),
            1100,
        ),
        (
            "pod level, then overhead",
            json!({"containers": app(), "resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "250m"}}),
            json!({}),
            3250,
        ),
        (
            "growing in place",
            json!({"containers": app()}),
            json!({"containerStatuses": resized}),
            500,
        ),
        (
            "shrinking in place",
            json!({"containers": [container("app", "100m")]}),
            json!({"containerStatuses": resized}),
            300,
        ),
        (
            "a resize that cannot be",
            json!({"containers": app()}),
            json!({"containerStatuses": resized, "conditions": infeasible}),
            300,
        ),
        (
            "finished",
            json!({"containers": app()}),
            json!({"phase": "Failed"}),
            0,
        ),
        (
            "unbound",
            json!({"containers": app(), "nodeName": ""}),
            json!({}),
            0,
        ),
        (
            "nominated",
            json!({"containers": app(), "nodeName": ""}),
            json!({"nominatedNodeName": "n"}),
            500,
        ),
    ] {
        let used = parse(&[node("n"), pod("p", spec, status)]).nodes[0].used;
        assert_eq!(
            (used.size.cpu, used.pods),
            (cpu, i64::from(cpu > 0)),
            "{case}"
        );
    }
}

#[test]
fn a_volume_is_attached_once_however_it_is_known() {
    let volume = |name: &str| {
        json!({"kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {"csi": {"driver": "disks"}, "claimRef": {"namespace": "default", "name": name}}})
    };
    let attachment = |name: &str| {
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": name},
            "spec": {"attacher": "disks", "nodeName": "n", "source": {"persistentVolumeName": name}}})
    };
    let volumes = json!([{"name": "a", "persistentVolumeClaim": {"claimName": "used"}}, {"name": "tmp", "ephemeral": {}}]);
    let inventory = parse(&[
        node("n"),
        json!({"kind": "CSINode", "metadata": {"name": "n"},
            "spec": {"drivers": [{"name": "disks", "allocatable": {"count": 8}}, {"name": "files"}]}}),
        pod("p", json!({"volumes": volumes}), json!({})),
        volume("used"),
        volume("p-tmp"),
        volume("idle"),
        attachment("used"),
        attachment("left-over"),
    ]);
    let expected = [("disks".to_owned(), Attachments { limit: 8, used: 3 })];
    assert_eq!(inventory.nodes[0].attachments, expected.into());
}

#[test]
fn the_newest_default_class_wins() {
    let class = |name: &str, created: &str| {
        json!({"kind": "StorageClass", "metadata": {"name": name, "creationTimestamp": created,
            "annotations": {"storageclass.beta.kubernetes.io/is-default-class": "true"}}})
    };
    let inventory = parse(&[
        class("a", "2024-01-01T00:00:00Z"),
        class("c", "2025-01-01T00:00:00Z"),
        class("b", "2025-01-01T00:00:00Z"),
    ]);
    assert_eq!(inventory.storage.class(None).unwrap().name, "b");
}

const YAML: &str = "\
kind: Node
metadata: {name: no, labels: {rack: 7, spot: true, code: 007}}
status: {capacity: {cpu: 0.5, memory: 64Mi, pods: 110}}
---
---
apiVersion: longhorn.io/v1beta2
kind: Node
metadata: {name: not-a-node}
---
{apiVersion: v1, kind: Service, metadata: {name: not-read}}
---
kind: PodList
items:
- metadata: {name: p}
  spec: {nodeName: no, containers: [{resources: {requests: {memory: 1Mi}}}]}
";

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = snapshot::parse(YAML.as_bytes()).unwrap();
    let [node] = &clean.nodes[..] else {
        panic!("{clean:?}")
    };
    let free = Size {
        cpu: 500,
        memory: 63 * MI,
        ephemeral_storage: 0,
    };
    assert_eq!((&node.name[..], node.free()), ("no", free));
    assert_eq!(
        Vec::from_iter(node.labels.to_map().values()),
        ["007", "7", "true"]
    );
    let windows = format!("\u{feff}{}", YAML.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        windows.into_bytes(),
        utf16,
        format!("{YAML}---\n{YAML}").into_bytes(),
    ] {
        assert_eq!(snapshot::parse(&bytes).unwrap(), clean);
    }
}

#[test]
fn json_may_be_several_lists_or_an_array() {
    let expected = parse(&[node("a"), node("b")]);
    let list = |name| json!({"items": [node(name)]});
    for text in [
        format!("{}\n{}", list("b"), list("a")),
        json!([node("a"), node("b")]).to_string(),
    ] {
        assert_eq!(snapshot::parse(text.as_bytes()).unwrap(), expected);
    }
}

#[test]
fn a_bad_file_is_refused_with_the_place_at_fault() {
    let bad_pod = json!({"items": [node("n"), pod("p", json!({"containers": [container("a", "1GB")]}), json!({}))]});
    for (text, words) in [
        ("", "it is empty"),
        (
            "NAME STATUS\nn1 Ready\n",
            "it is not what `kubectl get -o json`",
        ),
        ("cluster: {name: a}", "it is not what `kubectl get -o json`"),
        ("{\"items\": [\n{\"kind\": \"Node\"", "line 2"),
        ("items:\n- kind: Node\n  metadata: [\n", "line 3"),
        ("items: [{metadata: {name: a}}]", "items[0] has no kind"),
        ("{kind: List, item: []}", "the List has no items"),
        (
            "{kind: Node, metadata: {name: a, labels: {zone: 'b '}}}",
            r#"Node "a": "b " must be"#,
        ),
        (
            "items: [{kind: node}]",
            r#"items[0]: "node" is not a kind; write Node"#,
        ),
        ("{kind: ' Pod '}", r#"" Pod " is not a kind; write Pod"#),
        (
            "{apiVersion: v1, kind: Nod}",
            r#""Nod" is not a kind of apiVersion v1"#,
        ),
        ("// saved today\n{\"items\": []}", "(line 1 is a // comment"),
        (
            "apiVersion:\u{a0}v1\nitems: []",
            "(line 1 has a no-break space",
        ),
        ("```\nitems: []\n```", "(line 1 is a Markdown fence"),
        ("items: [{kind: Node}]", "a Node has no metadata.name"),
        (
            "{kind: NodeList, metadata: {continue: abc}, items: []}",
            "only the first page",
        ),
        (
            "{kind: Node, metadata: {name: a}, spec: {taints: [{effect: Never}]}}",
            r#"Node a: "Never" is not the effect"#,
        ),
        (
            "{kind: Node, metadata: {name: a}, status: {allocatable: {cpu: -1}}}",
            r#""-1" is not an amount of cpu"#,
        ),
        (
            &bad_pod.to_string(),
            r#"items[1]: Pod "p": spec.containers[0].resources.requests.cpu: "1GB" is not a quantity"#,
        ),
    ] {
        assert!(error(text).contains(words), "{text}: {}", error(text));
    }
    assert!(error(b"kind: Node\n# caf\xe9\n").contains("line 2 is not UTF-8"));
    assert!(error("[".repeat(100_000)).contains("line 1"));
}

#[test]
fn too_many_nodes_are_refused_before_the_rest_is_read() {
    let nodes: String = (0..=MAX_NODES)
        .map(|index| format!(r#"{{"kind":"Node","metadata":{{"name":"n{index}"}}}},"#))
        .collect();
    assert!(error(format!(r#"{{"items":[{nodes}"#)).contains("more than 20000 nodes"));
}

/// A server that speaks only JSON, and lets the first `continue` token expire.
#[tokio::test]
async fn an_expired_page_starts_the_list_again_and_counts_nothing_twice() {
    let expired = Arc::new(AtomicBool::new(false));
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let page = |name, next| {
            let pod = pod(
                name,
                json!({"containers": [container("app", "1")]}),
                json!({}),
            );
            json!({"metadata": {"continue": next}, "items": [pod]})
        };
        let is_second = request.uri().to_string().ends_with("&continue=a%2Bb");
        let (code, body) = match request.uri().path() {
            "/api/v1/nodes" => (200, json!({"items": [node("n")]})),
            "/api/v1/pods" if !is_second => (200, page("first", "a+b")),
            "/api/v1/pods" if expired.swap(true, Ordering::Relaxed) => (200, page("second", "")),
            "/api/v1/pods" => (410, json!({"message": "too old"})),
            "/api/v1/namespaces" => (403, json!({"message": "forbidden"})),
            _ => (200, json!({"items": null})),
        };
        std::future::ready(
            http::Response::builder()
                .status(code)
                .body(Body::from(body.to_string().into_bytes())),
        )
    });
    let client = kube::Client::new(server, "default");
    let inventory = Reader::default().read(&client, None).await.unwrap();
    assert_eq!(inventory.nodes[0].used.size.cpu, 2000);
    assert!(inventory.gaps.len() == 1 && inventory.gap("namespaces").is_some());
}
