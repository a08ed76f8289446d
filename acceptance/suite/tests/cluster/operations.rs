//! The pods' surroundings: exporter, policies, extra containers, another domain, IPv6.

use rediskube_acceptance::{Cli, eventually, has_real_nodes, scenario, tools, wait_until};
use serde_json::json;

#[test]
fn every_option_reaches_the_pods() {
    if !tools::is_installed(tools::EXPORTER) {
        return;
    }
    let setup = scenario("three-zones").cluster_domain("corp.example");
    let has_ipv6 = !has_real_nodes();
    let setup = if has_ipv6 { setup.ipv6() } else { setup };
    setup.run(|bed| {
        bed.kubectl(&["label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted"]).succeeds();
        bed.kubectl(&["create", "serviceaccount", "cache"]).succeeds();
        bed.kubectl(&["create", "priorityclass", "high", "--value=1000"]).succeeds();
        bed.kubectl(&["create", "configmap", "notes", "--from-literal=a=b"]).succeeds();
        bed.kubectl(&["taint", "node", "system-1", "system=yes:NoSchedule"]).succeeds();
        let mut cache = bed.cache(Cli::Terraform, "ops");
        let sidecar = |cpu: &str| json!({"tail": {"image": "busybox", "command": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"], "resources": {"cpu": cpu}}});
        cache.set("shards", 1).set("cluster_domain", json!("corp.example")).set("architectures", json!(["amd64"]));
        cache.set("service_account_name", json!("cache")).set("priority_class_name", json!("high")).set("image_pull_secrets", json!(["registry"]));
        cache.set("annotations", json!({"example.com/note": "a \"b\""})).set("env", json!({"NOTE": "$(POD_IP) stays"}));
        cache.set("volumes", json!({"notes": {"mount_path": "/notes", "config_map_name": "notes"}})).set("security_context", json!({"run_as_user": 1234}));
        cache.set("network_policy", json!({"enabled": true, "from": [{"namespace_labels": {}, "pod_labels": {"app": "web"}}]}));
        cache.set("replica", json!({"node_selector": {"kubernetes.io/hostname": "system-1"}, "tolerations": [{"key": "system", "operator": "Exists"}]}));
        cache.set("sidecars", sidecar("4")).plan().fails().says("4100m");
        cache.set("sidecars", sidecar("10m")).set("exporter", json!({"enabled": true, "monitor": "PodMonitor", "monitor_labels": {"release": "main"}}));
        cache.apply().fails().says("has no kind PodMonitor");
        bed.define_monitoring_kinds(&["PodMonitor"]);
        cache.converge();

        let writer = cache.writer();
        let address = bed.pod_address("ops-0-0-0");
        assert_eq!(address.is_ipv6(), has_ipv6);
        eventually("redis_up 1", || {
            let reply = bed.scrape("ops-0-0-0").map_err(|error| error.to_string())?;
            if reply.contains("\nredis_up 1\n") { Ok(()) } else { Err(reply) }
        });
        assert_eq!(bed.sh("ops-0-0-0", "echo \"$NOTE\" $(cat /notes/a) $(id -u)").succeeds().stdout.trim(), "$(POD_IP) stays b 1234");
        let pod = &cache.pods()["0-1"]["spec"];
        assert_eq!(json!([pod["nodeName"], pod["serviceAccountName"], pod["priority"], pod["imagePullSecrets"]]), json!(["system-1", "cache", 1000, [{"name": "registry"}]]));
        assert_eq!(bed.get("podmonitor ops")["metadata"]["labels"]["release"], "main");
        assert_eq!(bed.get("networkpolicy ops-members")["spec"]["ingress"][1]["from"], json!([{"namespaceSelector": {}, "podSelector": {"matchLabels": {"app": "web"}}}]));

        bed.power_cycle();
        cache.heals();
        cache.unset("exporter").unset("network_policy").converge();
        wait_until("the extras to go", || bed.list("podmonitors,networkpolicies").is_empty());
        writer.stop().is_all_there();
    });
}
