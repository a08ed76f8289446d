//! The shapes of three operators.

use rediskube_acceptance::{Authority, Cli, Endpoint, Signal, scenario, tools, wait_until};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::fixture::*;
use crate::imported::{Imported, block, objects};

const OPSTREE: &str = "redis.redis.opstreelabs.in/v1beta2";
const LOGINS: &str = "requirepass \"$REDIS_PASSWORD\"\nmasterauth \"$REDIS_PASSWORD\"";

fn opstree_labels(app: &str, setup: &str, role: &str) -> Value {
    json!({"app": app, "redis_setup_type": setup, "role": role})
}

#[test]
fn leaders_and_followers_with_tls_are_turned_back_and_then_taken_over() {
    scenario("three-zones").run(|bed| {
        bed.grant_takeover_role();
        let owner = custom_resource(bed, OPSTREE, "RedisCluster", "ot");
        let old = Authority::named("old").issue(bed, "ot-tls", &["*.ot-leader-headless", "*.ot-follower-headless", "ot-leader"].map(host));
        create(bed, None, [secret("ot-login", json!({"password": PASSWORD}))]);
        for role in ["leader", "follower"] {
            let (name, labels) = (format!("ot-{role}"), opstree_labels(&format!("ot-{role}"), "cluster", role));
            let config = format!(
                "{LOGINS}\ncluster-enabled yes\nappendonly yes\nport 0\ntls-port 6379\ntls-cluster yes\ntls-replication yes\ntls-auth-clients no\n\
                 tls-cert-file $REDIS_TLS_CERT\ntls-key-file $REDIS_TLS_CERT_KEY\ntls-ca-cert-file $REDIS_TLS_CA_KEY\n\
                 cluster-announce-hostname $(hostname).{}\ncluster-preferred-endpoint-type hostname",
                host(&format!("{name}-headless"))
            );
            let mut container = mounting(server(&name, ("redis-client", 6379), &config), "tls-certs", "/tls");
            container["env"] = json!([("CERT", "tls.crt"), ("CERT_KEY", "tls.key"), ("CA_KEY", "ca.crt")].map(|(name, file)| json!({"name": format!("REDIS_TLS_{name}"), "value": format!("/tls/{file}")})));
            let container = with_password(container, "REDIS_PASSWORD", "ot-login", "password");
            let mut set = with_claims(workload("StatefulSet", &name, 3, &labels, &[container]), &name);
            set["spec"]["template"]["spec"]["volumes"] = json!([{"name": "tls-certs", "secret": {"secretName": "ot-tls"}}]);
            let ports = [("redis-client", 6379)];
            create(bed, Some(&owner), [set, service(&name, &labels, &ports), headless(service(&format!("{name}-headless"), &labels, &ports))]);
        }
        let at = |pod: &str| Endpoint::new(host(&format!("{pod}.{}-headless", &pod[..pod.len() - 2]))).password(PASSWORD).tls(Some(&old));
        let (leaders, followers) = (numbered("ot-leader", 3), numbered("ot-follower", 3));
        let pairs: Vec<(&str, &str)> = leaders.iter().zip(&followers).map(|(leader, follower)| (&**leader, &**follower)).collect();
        form_cluster(bed, &pairs, at);

        let imported = Imported::new(bed, Cli::Terraform, "ot", &["OT-CONTAINER-KIT"]);
        imported.set("takeover", "\"replicate\"").plan().has_changes().says("Secret ot-members-tls, which tls.secret_name names, does not exist").says("clients must trust the CA");
        let new = Authority::named("new").issue(bed, "ot-members-tls", &["*.ot-members", "ot", "ot-leader"].map(host));
        let writer = cluster_writer(Endpoint::new(host("ot-leader")).password(PASSWORD).tls(Some(&new.also_trusting(bed, &old))));
        imported.go("replicate").fails().says("An operator still reconciles RedisCluster ot").says("keepAfterDelete");
        bed.kubectl(&["annotate", "rediscluster", "ot", "rediscluster.opstreelabs.in/skip-reconcile=true"]).succeeds();
        let views = || leaders.iter().map(|pod| (ask(&at(pod), &["CLUSTER", "NODES"]).lines().count(), tell(&at(pod), &["ACL", "LIST"]))).collect::<Vec<_>>();
        let before = (objects(bed), views());
        imported.go("replicate").succeeds();
        assert_eq!(views()[0].0, 12);
        imported.go("observe").succeeds();
        wait_until("our objects to go", || objects(bed).keys().eq(before.0.keys()));
        assert_eq!((objects(bed), views()), before);
        imported.root.plan().is_empty_plan();

        imported.complete("zone").says("To drop RedisCluster ot");
        assert_eq!(bed.list("redisclusters").len(), 0);
        writer.stop().is_all_there();
    });
}

#[test]
fn a_replication_and_its_sentinels_keep_both_kinds_of_client() {
    if !tools::is_installed(tools::HAPROXY) {
        return;
    }
    scenario("three-zones").run(|bed| {
        bed.grant_takeover_role();
        let (labels, watchers) = (
            opstree_labels("ot", "replication", "replication"),
            opstree_labels("ot-sentinel", "sentinel", "sentinel"),
        );
        let data = with_password(
            server("ot", ("redis-client", 6379), LOGINS),
            "REDIS_PASSWORD",
            "ot-login",
            "password",
        );
        let sentinel = with_password(
            server("ot-sentinel", ("sentinel-client", 26379), ""),
            "MASTER_PASSWORD",
            "ot-login",
            "password",
        );
        let ports = [("redis-client", 6379)];
        create(
            bed,
            None,
            [secret("ot-login", json!({"password": PASSWORD}))],
        );
        create(
            bed,
            Some(&custom_resource(bed, OPSTREE, "RedisReplication", "ot")),
            [
                with_claims(workload("StatefulSet", "ot", 2, &labels, &[data]), "ot"),
                service("ot", &labels, &ports),
                service("ot-master", &with(&labels, "redis-role", "master"), &ports),
                service("ot-replica", &with(&labels, "redis-role", "slave"), &ports),
            ],
        );
        create(
            bed,
            Some(&custom_resource(bed, OPSTREE, "RedisSentinel", "ot")),
            [
                workload("StatefulSet", "ot-sentinel", 3, &watchers, &[sentinel]),
                service("ot-sentinel", &watchers, &[("sentinel-client", 26379)]),
            ],
        );
        let (primary, replica) = (
            bed.pod_address("ot-1").to_string(),
            Endpoint::new(bed.pod_address("ot-0")).password(PASSWORD),
        );
        tell(&replica, &["REPLICAOF", &primary, "6379"]);
        await_sync(&replica);
        bed.kubectl(&["label", "pod", "ot-1", "redis-role=master"])
            .succeeds();
        let sentinels: Vec<_> = numbered("ot-sentinel", 3)
            .iter()
            .map(|pod| Endpoint::new(bed.pod_address(pod)).port(26379))
            .collect();
        monitor(&sentinels, "myMaster", &primary, 1);
        let writers = [
            open_sentinel_writer("ot-sentinel", "myMaster"),
            plain_writer(Endpoint::new(host("ot-master")).password(PASSWORD)),
        ];

        let imported = Imported::new(bed, Cli::Tofu, "ot", &["OT-CONTAINER-KIT"]);
        imported.release("complete", "An operator still reconciles RedisSentinel ot");
        imported
            .complete("zone")
            .says("Service ot-replica will select the primary as well")
            .says("settings of the original sentinels are not kept: parallel-syncs");
        assert_eq!(imported.state()["host"], host("ot-sentinels"));
        bed.kubectl(&[
            "patch",
            "service",
            "ot-master",
            "-p",
            r#"{"spec":{"selector":{"app":"ot"}}}"#,
        ])
        .succeeds();
        imported
            .root
            .apply()
            .succeeds()
            .says("Service ot-master does not select the new members");
        for writer in writers {
            writer.stop().is_all_there();
        }
    });
}

#[test]
fn a_failover_set_is_taken_over_by_an_apply_that_is_killed_and_resumed() {
    if !tools::is_installed(tools::HAPROXY) {
        return;
    }
    scenario("three-zones").run(|bed| {
        bed.grant_takeover_role();
        let owner = custom_resource(bed, "databases.spotahome.com/v1", "RedisFailover", "spot");
        let labels = |component| json!({"app.kubernetes.io/name": "spot", "app.kubernetes.io/component": component, "app.kubernetes.io/part-of": "redis-failover"});
        let mut data = with_password(mounting(server("redis", ("redis", 6379), "include /redis/redis.conf"), "redis-config", "/redis"), "REDIS_PASSWORD", "spot-login", "password");
        data["image"] = json!("redis:6.2.6");
        let mut set = with_claims(workload("StatefulSet", "rfr-spot", 2, &labels("redis"), &[data]), "data");
        set["spec"]["template"]["spec"]["volumes"] = json!([{"name": "redis-config", "configMap": {"name": "rfr-spot"}}]);
        set["spec"]["volumeClaimTemplates"][0]["metadata"]["ownerReferences"] = json!([owner]);
        let config = format!("slaveof 127.0.0.1 6379\nuser pinger -@all +ping on >pingpass\nmasterauth \"{PASSWORD}\"\nrequirepass \"{PASSWORD}\"\n");
        create(bed, None, [secret("spot-login", json!({"password": PASSWORD}))]);
        create(bed, Some(&owner), [
            config_map("rfr-spot", json!({"redis.conf": config})),
            set,
            workload("Deployment", "rfs-spot", 3, &labels("sentinel"), &[server("sentinel", ("sentinel", 26379), "")]),
            service("rfs-spot", &labels("sentinel"), &[("sentinel", 26379)]),
            service("rfrm-spot", &with(&labels("redis"), "redisfailovers-role", "master"), &[("redis", 6379)]),
        ]);
        let at = |pod| Endpoint::new(bed.pod_address(pod)).password(PASSWORD);
        let primary = bed.pod_address("rfr-spot-0").to_string();
        tell(&at("rfr-spot-0"), &["REPLICAOF", "NO", "ONE"]);
        tell(&at("rfr-spot-1"), &["REPLICAOF", &primary, "6379"]);
        await_sync(&at("rfr-spot-1"));
        bed.kubectl(&["label", "pod", "rfr-spot-0", "redisfailovers-role=master"]).succeeds();
        let pods = bed.list("pods -l app.kubernetes.io/component=sentinel");
        let sentinels: Vec<_> = pods.iter().map(|pod| Endpoint::new(bed.pod_address(pod["metadata"]["name"].as_str().unwrap())).port(26379)).collect();
        monitor(&sentinels, "mymaster", &primary, 1);
        let writers = [open_sentinel_writer("rfs-spot", "mymaster"), plain_writer(Endpoint::new(host("rfrm-spot")).password(PASSWORD))];

        let imported = Imported::new(bed, Cli::Terraform, "spot", &["spotahome"]);
        imported.set("version", "\"8.8.0\"");
        imported.release("complete", "delete redisfailover.databases.spotahome.com spot --cascade=orphan");
        let mut apply = imported.root.with_env("TF_LOG_PROVIDER", "info").spawn_apply();
        apply.wait_for_output("fail over to spot-0-0");
        apply.signal_group(Signal::SIGKILL);
        drop(apply);
        // The next apply would wait for these to expire.
        bed.kubectl(&["delete", "lease", "spot-record"]).succeeds();
        imported.go("observe").fails().says("cannot be turned back");
        imported.complete("zone").succeeds();
        assert_eq!(bed.list("deployments").len(), 0);
        Endpoint::new(host("rfrm-spot")).user("pinger").password("pingpass").cli(&["PING"]).succeeds();
        for writer in writers {
            writer.stop().is_all_there();
        }
    });
}

#[test]
fn bare_pods_are_taken_over_shard_by_shard_where_room_is_short() {
    scenario("three-zones").run(|bed| {
        bed.grant_takeover_role();
        let hash = |password: &str| Sha256::digest(password).iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let users = format!(
            "user default off nopass -@all\nuser admin on #{} ~* &* +@all\nuser app on #{} ~key:* +@all -@admin +cluster|slots\nuser replicator on #{} -@all +psync +replconf +ping\n",
            hash(PASSWORD), hash("app-secret"), hash("copy")
        );
        let selector = json!({"app": "redis-cluster-pod"});
        let size = json!({"requests": {"memory": "5Gi"}, "limits": {"memory": "5Gi"}});
        let mut container = mounting(mounting(server("redis-container", ("redis", 6379), "include /config/redis.conf"), "config", "/config"), "acl", "/acl");
        container["resources"] = size.clone();
        let homes = [("redis-node-0", 1), ("redis-node-0-1", 3), ("redis-node-1", 5), ("redis-node-1-1", 2), ("redis-node-2", 4), ("redis-node-2-1", 6)];
        let pods = homes.map(|(name, node)| {
            json!({"apiVersion": "v1", "kind": "Pod",
                "metadata": {"name": name, "labels": with(&with(&selector, "redis-cluster", "payu"), "redis-node-role", "leader")},
                "spec": {"nodeName": format!("cache-{node}"), "nodeSelector": {"role": "cache"}, "containers": [container],
                    "volumes": [{"name": "config", "configMap": {"name": "payu-redisconfig"}}, {"name": "acl", "configMap": {"name": "payu-users-acl"}}]}})
        });
        create(bed, None, [
            config_map("payu-users-acl", json!({"users.acl": users})),
            config_map("payu-redisconfig", json!({"redis.conf": "cluster-enabled yes\naclfile /acl/users.acl\nmasteruser replicator\nmasterauth copy\n"})),
        ]);
        create(bed, Some(&custom_resource(bed, "db.payu.com/v1", "RedisCluster", "payu")), pods.into_iter().chain([service("redis-cluster-service", &selector, &[("redis", 6379)])]));
        // Two seats are left, in two zones.
        bed.load(&[2, 4, 5, 6].map(|node| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("other-{node}"), "namespace": "default", "labels": {"bystander": "yes"}},
            "spec": {"nodeName": format!("cache-{node}"), "containers": [{"name": "app", "image": "example.com/app", "resources": size}]}})));
        let pairs: Vec<(&str, &str)> = homes.chunks(2).map(|pair| (pair[0].0, pair[1].0)).collect();
        form_cluster(bed, &pairs, |pod| Endpoint::new(bed.pod_address(pod)).user("admin").password(PASSWORD));
        let writer = cluster_writer(Endpoint::new(host("redis-cluster-service")).user("app").password("app-secret"));

        let by_hand = |auth: &str| bed.root(Cli::Terraform, &format!("{}\nresource \"rediskube_cluster\" \"this\" {{\n name = \"payu\"\n {auth}\n}}", block("redis-node-1")));
        by_hand("").plan().fails().says("Name a Secret with such a login in auth.secret_name");
        create(bed, None, [secret("login", json!({"username": "admin", "password": PASSWORD}))]);
        by_hand("auth = { secret_name = \"login\" }").plan().has_changes().says("default/payu is only observed: survives = \"zone\"");

        let manager = json!({"name": "manager", "image": "busybox", "command": ["sleep", "3600"], "env": [{"name": "REDIS_USERNAME", "value": "admin"}, {"name": "REDISCLI_AUTH", "value": PASSWORD}]});
        let mut operator = workload("Deployment", "redis-operator-manager", 1, &json!({"bystander": "operator"}), &[manager]);
        operator["metadata"]["namespace"] = json!("kube-system");
        create(bed, None, [operator]);
        let imported = Imported::new(bed, Cli::Terraform, "redis-node-1", &["PayU"]);
        imported.go("replicate").fails().says("set takeover = \"complete\", which goes shard by shard");
        imported.release("complete", "kubectl -n kube-system scale deployment redis-operator-manager --replicas=0");
        imported.complete("zone").says("in the room that this leaves, add and fail over to");
        writer.stop().is_all_there();
        Endpoint::new(host("payu")).password(&bed.secret("payu-auth", "password")).cli(&["GET", "a"]).says("WRONGPASS");
    });
}
