use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::{IpAddr, ToSocketAddrs};
use std::process::Command;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use redis::Commands;
use rediskube_acceptance::{Endpoint, Testbed, eventually, is_ready, run, wait_until};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::pod::{IDLE, main_status, pod};
use crate::scenario;

const PODS: [&str; 3] = ["redis-0", "redis-1", "redis-2"];

fn start_redis(bed: &Testbed) -> [IpAddr; 3] {
    bed.apply(include_str!("fixtures/redis.yaml"));
    PODS.map(|pod| {
        bed.wait_ready(pod);
        let address = bed.pod_address(pod);
        await_addresses(&format!("{pod}.redis"), &[address]);
        address
    })
}

fn await_addresses(name: &str, expected: &[IpAddr]) {
    eventually(&format!("{name} to resolve to {expected:?}"), || {
        let found = (name, 0).to_socket_addrs().into_iter().flatten();
        let found: BTreeSet<_> = found.map(|socket| socket.ip()).collect();
        if found == expected.iter().copied().collect() {
            Ok(())
        } else {
            Err(found)
        }
    });
}

fn server(host: impl ToString) -> Endpoint {
    Endpoint::new(host).password("example")
}

fn form_cluster(addresses: [IpAddr; 3]) {
    let mut create = Command::new("redis-cli");
    create
        .env("REDISCLI_AUTH", "example")
        .args(["--cluster", "create"]);
    run(create
        .args(addresses.map(|address| format!("{address}:6379")))
        .arg("--cluster-yes"))
    .succeeds();
    wait_until("the cluster to be up", || {
        addresses.iter().all(|address| {
            server(address)
                .cli(&["cluster", "info"])
                .mentions("cluster_state:ok")
        })
    });
}

#[test]
fn real_clients_use_a_cluster_of_pods() {
    scenario("three-zones").run(|bed| {
        let addresses = start_redis(bed);
        form_cluster(addresses);
        server("redis-0.redis.default.svc.cluster.local")
            .check_cluster()
            .succeeds();
        let mut client = server("redis").connect_cluster().unwrap();
        for key in 0..100 {
            let () = client.set(key, key).unwrap();
            assert_eq!(client.get(key), Ok(key));
        }

        let full_name = "redis-0.redis.default.svc.cluster.local";
        bed.sh("redis-0", "hostname -f").succeeds().says(full_name);
        bed.sh("redis-1", "getent hosts redis-0.redis")
            .succeeds()
            .says(&format!("{} {full_name}", addresses[0]));
        bed.sh("redis-1", "getent hosts redis-9.redis").exits(2);
        bed.sh("redis-1", "getent hosts redis-0.ready").exits(2);
        bed.sh("redis-1", "redis-cli -h redis-2.redis ping")
            .says("PONG");
        let routes = bed.sh("redis-1", "tail -n +2 /proc/net/route | cut -f 2");
        assert_eq!(
            routes.stdout, "0000600A\n0000F40A\n006433C6\n",
            "a pod has routes only to Services, to the other pods and to the load balancers"
        );

        std::fs::write(bed.claim_folder("data-redis-0").join("unready"), "").unwrap();
        await_addresses("ready", &addresses[1..]);
        await_addresses("redis", &addresses);

        pods_get_cached_answers(bed, addresses[2]);
        a_pod_with_its_own_options_retries_dropped_questions(bed);
    });
}

fn pods_get_cached_answers(bed: &Testbed, old: IpAddr) {
    let look_up = |name: &str| bed.sh("redis-1", &format!("getent hosts {name}"));
    bed.cache_dns(Duration::from_secs(3600));
    look_up("late").exits(2);
    look_up("redis-2.redis").says(&format!("{old} "));

    bed.kubectl(&["expose", "pod/redis-1", "--name=late", "--port=6379"])
        .succeeds();
    bed.delete_pod("redis-2");
    let new = bed.pod_address("redis-2");
    await_addresses("redis-2.redis", &[new]);
    await_addresses("late", &[bed.pod_address("redis-1")]);
    look_up("late").exits(2);
    look_up("redis-2.redis").says(&format!("{old} "));

    bed.cache_dns(Duration::ZERO);
    look_up("late").succeeds();
    look_up("redis-2.redis").says(&format!("{new} "));
}

fn a_pod_with_its_own_options_retries_dropped_questions(bed: &Testbed) {
    let options = json!([{"name": "timeout", "value": "1"}, {"name": "ndots", "value": "2"}, {"name": "rotate"}]);
    pod("asker", IDLE)
        .spec("dnsConfig", json!({"options": options}))
        .create(bed);
    bed.wait_ready("asker");
    bed.sh("asker", "cat /etc/resolv.conf")
        .says("options ndots:2 rotate timeout:1")
        .never_says("ndots:5");

    let name = "redis-1.redis.default.svc.cluster.local.";
    let look_up = || bed.sh("asker", &format!("getent ahosts {name}"));
    bed.drop_dns_questions(2);
    let asked = Instant::now();
    look_up().succeeds();
    assert!(
        asked.elapsed() >= Duration::from_secs(1),
        "no question was dropped"
    );

    bed.drop_dns_questions(1);
    look_up().exits(2);
    await_addresses(name, &[bed.pod_address("redis-1")]);
    bed.drop_dns_questions(0);
    look_up().succeeds();
}

#[test]
fn ipv6_and_another_domain_on_the_oldest_kubernetes() {
    scenario("three-zones")
        .oldest_kubernetes()
        .ipv6()
        .cluster_domain("example.test")
        .run(|bed| {
            let addresses = start_redis(bed);
            assert_eq!(bed.read("/version").unwrap()["minor"], "29");
            assert!(addresses[0].is_ipv6());
            a_load_balancer_has_an_ipv6_address(bed);
            bed.sh(
                "redis-1",
                "redis-cli -h redis-0.redis.default.svc.example.test ping",
            )
            .says("PONG");
            bed.sh(
                "redis-1",
                "getent hosts redis-0.redis.default.svc.cluster.local",
            )
            .exits(2);
            assert!(server(addresses[2]).connect().is_ok());
            check_port_forward(bed);
        });
}

#[test]
fn ports_are_forwarded_through_the_api_server() {
    scenario("three-zones").run(|bed| {
        start_redis(bed);
        bed.kubectl(&["port-forward", "redis-0", "6379"])
            .fails()
            .says("but not SPDY");
        check_port_forward(bed);
    });
}

fn check_port_forward(bed: &Testbed) {
    let pods = kube::Api::<Pod>::default_namespaced(bed.client());
    bed.block_on(async {
        let mut forward = pods.portforward("redis-0", &[6379, 1]).await.unwrap();
        let error = forward.take_error(1).unwrap().await.unwrap();
        assert!(error.contains("refused"), "{error}");

        let (mut stream, text) = (forward.take_stream(6379).unwrap(), "x".repeat(500_000));
        let bulk = format!("${}\r\n{text}\r\n", text.len());
        let request = format!("AUTH example\r\n*2\r\n$4\r\nECHO\r\n{bulk}QUIT\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        assert!(reply == format!("+OK\r\n{bulk}+OK\r\n"), "{:.100}", reply);
    });
}

#[test]
fn a_stopped_node_goes_silent_and_returns_with_its_data() {
    scenario("three-zones").run(|bed| {
        let addresses = start_redis(bed);
        let mut connection = server(addresses[0]).connect().unwrap();
        let id: String = redis::cmd("CLUSTER")
            .arg("MYID")
            .query(&mut connection)
            .unwrap();
        let node = bed.pod("redis-0")["spec"]["nodeName"]
            .as_str()
            .unwrap()
            .to_owned();
        let node_is_ready = || is_ready(&bed.read(&format!("/api/v1/nodes/{node}")).unwrap());
        let mut socket = std::net::TcpStream::connect((addresses[0], 6379)).unwrap();

        bed.stop_nodes(&[&node]);
        socket
            .set_read_timeout(Some(Duration::from_millis(500)))
            .unwrap();
        let heard = std::io::Read::read(&mut socket, &mut [0]).map_err(|error| error.kind());
        assert_eq!(heard, Err(ErrorKind::WouldBlock));
        bed.kubectl(&["logs", "redis-0"]).fails();
        wait_until("the node to be missed", || !node_is_ready());
        let pod = bed.wait_for_pod("redis-0", "not ready", |pod| !is_ready(pod));
        assert!(
            main_status(&pod)["state"]["running"].is_object(),
            "nobody could report its end"
        );
        await_addresses("ready", &addresses[1..]);

        bed.start_nodes(&[&node]);
        let pod = bed.wait_ready("redis-0");
        assert_eq!(main_status(&pod)["restartCount"], 1);
        assert_eq!(
            main_status(&pod)["lastState"]["terminated"]["exitCode"],
            255
        );
        let address = bed.pod_address("redis-0");
        assert!(!addresses.contains(&address));
        await_addresses("redis-0.redis", &[address]);
        server(address).cli(&["cluster", "myid"]).says(&id);
        wait_until("the node to be back", node_is_ready);
        wait_until("its taints to go", || {
            bed.get(&format!("node {node}"))["spec"]["taints"].is_null()
        });
    });
}

/// Whether the pod gets an answer from the server at this address.
fn reaches(bed: &Testbed, pod: &str, address: IpAddr) -> bool {
    bed.sh(pod, &format!("redis-cli -t 1 -h {address} ping"))
        .mentions("PONG")
}

#[test]
fn a_partition_parts_pods_and_a_freeze_stops_them() {
    scenario("three-zones").run(|bed| {
        let addresses = start_redis(bed);
        let nodes = PODS.map(|pod| {
            bed.pod(pod)["spec"]["nodeName"]
                .as_str()
                .unwrap()
                .to_owned()
        });
        let mut connections = addresses.map(|address| server(address).connect().unwrap());
        let mut all_answer_the_test = || {
            for connection in &mut connections {
                redis::cmd("PING").exec(connection).unwrap();
            }
        };
        assert!(reaches(bed, "redis-0", addresses[2]));

        bed.partition(&nodes[..2]);
        all_answer_the_test();
        assert!(reaches(bed, "redis-0", addresses[1]));
        assert!(!reaches(bed, "redis-0", addresses[2]));
        assert!(!reaches(bed, "redis-2", addresses[1]));
        bed.sh("redis-0", "getent hosts redis-2.redis").succeeds();

        bed.partition(&nodes[..1]);
        all_answer_the_test();
        assert!(!reaches(bed, "redis-0", addresses[1]));
        assert!(!reaches(bed, "redis-1", addresses[2]));

        bed.heal();
        all_answer_the_test();
        assert!(reaches(bed, "redis-0", addresses[2]));

        bed.stop_nodes(&nodes[..1]);
        bed.partition(&nodes[..1]);
        bed.start_nodes(&nodes[..1]);
        bed.wait_ready("redis-0");
        assert!(!reaches(bed, "redis-0", addresses[1]));
        bed.heal();
        wait_until("the later pod to reach the others", || {
            reaches(bed, "redis-0", addresses[1])
        });

        bed.sh("redis-1", "sleep 1000 >/dev/null 2>&1 &").succeeds();
        let states = || {
            bed.sh(
                "redis-1",
                "grep -h -e ^Name -e ^State /proc/[0-9]*/status | tr -d '\n'",
            )
        };
        bed.freeze("redis-1", "redis");
        states()
            .says("redis-serverState:\tT")
            .says("sleepState:\tT");
        let mut socket = std::net::TcpStream::connect((addresses[1], 6379)).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_millis(500)))
            .unwrap();
        std::io::Write::write_all(&mut socket, b"PING\r\n").unwrap();
        let heard = std::io::Read::read(&mut socket, &mut [0]).map_err(|error| error.kind());
        assert_eq!(heard, Err(ErrorKind::WouldBlock));
        bed.thaw("redis-1", "redis");
        socket
            .set_read_timeout(Some(Duration::from_secs(30)))
            .unwrap();
        assert_eq!(std::io::Read::read(&mut socket, &mut [0]).unwrap(), 1);
        states().never_says("State:\tT");
    });
}

#[test]
fn addresses_change_unless_reserved() {
    scenario("three-zones").run(|bed| {
        let first = start_redis(bed);
        let ids = first.map(|address| server(address).cli(&["cluster", "myid"]).stdout);
        bed.delete_pod("redis-2");
        bed.wait_ready("redis-2");
        assert!(!first.contains(&bed.pod_address("redis-2")));

        bed.reserve_address("redis-0", first[1]);
        bed.reserve_address("redis-1", first[0]);
        bed.power_cycle();
        for pod in PODS {
            assert_eq!(main_status(&bed.wait_ready(pod))["restartCount"], 1);
        }
        server(first[1]).cli(&["cluster", "myid"]).says(&ids[0]);
        server(first[0]).cli(&["cluster", "myid"]).says(&ids[1]);
    });
}

fn a_load_balancer_has_an_ipv6_address(bed: &Testbed) {
    let name = "external-dns.alpha.kubernetes.io/hostname=redis.example.test";
    bed.kubectl(&["annotate", "service/ready", name]).succeeds();
    let balanced = r#"{"spec": {"type": "LoadBalancer"}}"#;
    bed.kubectl(&["patch", "service/ready", "-p", balanced])
        .succeeds();
    assert!(bed.load_balancers().address("ready").is_ipv6());
    let (outside, endpoint) = (bed.outside(), server("redis.example.test"));
    eventually("a way in", || outside.run(|| endpoint.connect()));
    bed.sh("redis-1", "redis-cli -h redis.example.test ping")
        .says("PONG");
}
