use std::io::ErrorKind;
use std::net::TcpStream;

use redis::{Commands, Connection, RedisResult};
use rediskube_acceptance::{
    Authority, Certificate, Endpoint, Gateway, LoadBalancers, Outside, Testbed, eventually,
    wait_for, wait_until,
};
use serde_json::json;

use crate::scenario;

const DOMAIN: &str = "redis.example.test";
/// The name that the server announces.
const MEMBER: &str = "member.redis.example.test";

struct World<'a> {
    bed: &'a Testbed,
    outside: Outside,
    certificate: Certificate,
}

fn plain(host: impl ToString) -> Endpoint {
    Endpoint::new(host).password("example")
}

fn ping(connection: &mut Connection) -> RedisResult<()> {
    redis::cmd("PING").exec(connection)
}

#[track_caller]
fn is_cut(connection: &mut Connection) {
    let error = wait_for("the connection to break", || ping(connection).err());
    assert!(!error.is_timeout(), "it only fell silent: {error}");
}

impl World<'_> {
    fn tls(&self, host: &str, port: u16) -> Endpoint {
        plain(host).port(port).tls(Some(&self.certificate))
    }

    fn connect(&self, endpoint: &Endpoint) -> RedisResult<Connection> {
        self.outside.run(|| endpoint.connect())
    }

    #[track_caller]
    fn reaches(&self, endpoint: &Endpoint) -> Connection {
        eventually("a way in", || self.connect(endpoint))
    }

    #[track_caller]
    fn loses(&self, endpoint: &Endpoint) {
        wait_until("the way in to close", || self.connect(endpoint).is_err());
    }

    fn set_source_range(&self, range: &str) {
        let patch = json!({"spec": {"loadBalancerSourceRanges": [range]}}).to_string();
        self.bed
            .kubectl(&["patch", "service/always", "-p", &patch])
            .succeeds();
    }

    fn route(&self, name: &str, gateway: &str, host: &str, service: &str) {
        let route = json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "TLSRoute",
            "metadata": {"name": name},
            "spec": {
                "parentRefs": [{"namespace": "edge", "name": gateway}],
                "hostnames": [host],
                "rules": [{"backendRefs": [{"name": service, "port": 6380}]}],
            },
        });
        self.bed.apply(&route.to_string());
    }

    #[track_caller]
    fn route_reports(&self, name: &str, condition: &str, reason: &str) {
        let path =
            format!("/apis/gateway.networking.k8s.io/v1/namespaces/default/tlsroutes/{name}");
        eventually(&format!("{name} to report {reason}"), || {
            let route = self.bed.read(&path).unwrap();
            let conditions = route["status"]["parents"][0]["conditions"].as_array();
            let mut conditions = conditions.into_iter().flatten();
            match conditions.any(|it| it["type"] == condition && it["reason"] == reason) {
                true => Ok(()),
                false => Err(route["status"].to_string()),
            }
        });
    }
}

#[test]
fn an_outside_host_reaches_pods_only_through_load_balancers_and_a_gateway() {
    scenario("one-node").run(|bed| {
        let names = [DOMAIN, "*.redis.example.test", "*.example.test"].map(String::from);
        let world = World {
            bed,
            outside: bed.outside(),
            certificate: Authority::named("ca").issue(bed, "tls", &names),
        };
        bed.apply(include_str!("fixtures/exposed.yaml"));
        let gateway = bed.gateway("edge/first", 443, DOMAIN);
        bed.wait_ready("redis");
        let direct = plain(bed.pod_address("redis")).port(7000);
        direct
            .cli(&["cluster", "addslotsrange", "0", "16383"])
            .succeeds();

        the_pods_are_out_of_reach(&world);
        let balancers = load_balancers_start_late(&world);
        source_ranges_keep_others_out(&world);
        stopped_load_balancers_cut_connections(&world, &balancers);
        a_cluster_client_follows_names_through_the_gateway(&world, &gateway);
        an_unready_pod_keeps_only_its_open_connections(&world);
        the_gateway_stops_and_refuses_routes(&world, &gateway);
        drop(gateway);
        a_gateway_shares_its_port_number_with_load_balancers(&world);
    });
}

fn the_pods_are_out_of_reach(World { bed, outside, .. }: &World) {
    let pod = (bed.pod_address("redis"), 7000);
    let error = outside.run(|| TcpStream::connect(pod)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NetworkUnreachable);
    let service = "headless.default.svc.cluster.local";
    eventually("the test itself to reach the pod", || {
        TcpStream::connect((service, 7000))
    });
    assert_eq!(outside.resolve(service), None);
}

fn load_balancers_start_late<'a>(world: &World<'a>) -> LoadBalancers<'a> {
    let World { bed, outside, .. } = world;
    assert_eq!(
        bed.get("service ready")["status"]["loadBalancer"],
        json!({})
    );
    assert_eq!(outside.resolve("ready.example.test"), None);

    let balancers = bed.load_balancers();
    assert_ne!(balancers.address("ready"), balancers.address("always"));
    world.reaches(&plain("ready.example.test"));
    world.reaches(&world.tls("ready.example.test", 6380));
    assert_eq!(
        outside.resolve("ready.example.test"),
        Some(balancers.address("ready"))
    );
    eventually("the test itself to get through", || {
        plain("always.example.test").connect()
    });
    bed.sh("redis", "redis-cli -h always.example.test ping")
        .says("PONG");
    balancers
}

fn source_ranges_keep_others_out(world: &World) {
    let always = plain("always.example.test");
    world.set_source_range("10.244.0.0/16");
    world.loses(&always);
    world.set_source_range(&format!("{}/32", world.outside.address()));
    world.reaches(&always);
    assert!(always.connect().is_err(), "the test has another address");
}

fn stopped_load_balancers_cut_connections(world: &World, balancers: &LoadBalancers) {
    // Only the outside host is admitted, so the writes and the reads must both come from there.
    let always = plain("always.example.test");
    let writer = world.outside.writer(&always);
    let mut open = world.reaches(&always);
    balancers.stop();
    is_cut(&mut open);
    assert!(world.connect(&always).is_err());
    balancers.start();
    writer.stop().is_all_there();
}

fn a_cluster_client_follows_names_through_the_gateway(world: &World, gateway: &Gateway) {
    let seed = world.tls(DOMAIN, 443);
    let unlisted = "not.in.the.certificate.redis.example.test";
    world.route("seed", "first", DOMAIN, "ready");
    world.route("unlisted", "first", unlisted, "ready");
    world.route("lost", "first", "lost.redis.example.test", "missing");
    assert_eq!(world.outside.resolve(MEMBER), Some(gateway.address()));
    assert!(world.connect(&seed).is_err());
    gateway.start();
    world.route_reports("seed", "Accepted", "Accepted");
    world.route_reports("lost", "ResolvedRefs", "BackendNotFound");
    world.reaches(&seed);
    let refusal = world.connect(&world.tls(unlisted, 443)).err().unwrap();
    assert!(
        refusal.to_string().contains("not valid for name"),
        "{refusal}"
    );

    let write = || -> RedisResult<()> { seed.connect_cluster()?.set("key", 1) };
    assert!(
        world.outside.run(write).is_err(),
        "the member's name has no route yet"
    );
    world.route("member", "first", MEMBER, "headless");
    world.outside.cluster_writer(&seed).stop().is_all_there();
}

fn an_unready_pod_keeps_only_its_open_connections(world: &World) {
    let ways = [plain("ready.example.test"), world.tls(DOMAIN, 443)];
    let open = ways.each_ref().map(|way| world.reaches(way));
    world.bed.sh("redis", "touch /data/unready").succeeds();
    ways.iter().for_each(|way| world.loses(way));
    for mut connection in open {
        ping(&mut connection).unwrap();
    }
    // These two Services publish addresses that are not ready.
    world.connect(&plain("always.example.test")).unwrap();
    world.connect(&world.tls(MEMBER, 443)).unwrap();
}

fn the_gateway_stops_and_refuses_routes(world: &World, gateway: &Gateway) {
    let member = world.tls(MEMBER, 443);
    let mut open = world.reaches(&member);
    gateway.stop();
    is_cut(&mut open);
    gateway.start();
    world.reaches(&member);
    gateway.allow_routes_from("Same");
    world.route_reports("member", "Accepted", "NotAllowedByListeners");
}

fn a_gateway_shares_its_port_number_with_load_balancers(world: &World) {
    let gateway = world
        .bed
        .gateway("edge/second", 6379, "second.example.test");
    world.route("second", "second", "second.example.test", "headless");
    gateway.start();
    world.reaches(&world.tls("second.example.test", 6379));
}
