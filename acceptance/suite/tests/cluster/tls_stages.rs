//! TLS is turned on and off while clients write.

use rediskube_acceptance::{
    Authority, Cache, Certificate, Cli, Endpoint, Testbed, Writer, Written, scenario, tools,
    wait_until,
};
use serde_json::json;

use crate::{with_sentinels, zone_safe};

const REDIS_7: (&str, &str) = ("redis", "7.2.11");
const REDIS_8: (&str, &str) = ("redis", "8.8.0");
const VALKEY: (&str, &str) = ("valkey", "9.1.0");

/// A cluster, and its clients' two ways in. In Sentinel mode those lead through the proxy.
struct Stages<'a> {
    cache: Cache<'a>,
    certificate: Certificate,
    is_sharded: bool,
    tls_port: u16,
    plaintext_port: u16,
}

impl<'a> Stages<'a> {
    fn new(bed: &'a Testbed, is_sharded: bool, (engine, version): (&str, &str)) -> Self {
        let mut cache = match is_sharded {
            true => zone_safe(bed, Cli::Terraform),
            false => with_sentinels(bed, Cli::Terraform),
        };
        if !is_sharded {
            cache
                .set("replicas_per_shard", 1)
                .set("sentinel", "{ proxy = {} }");
        }
        cache
            .set("engine", json!(engine))
            .set("version", json!(version));
        let names = ["*.sessions-members", "sessions", "sessions-primary"];
        let names = names.map(|it| format!("{it}.default.svc.cluster.local"));
        Self {
            certificate: Authority::named("ours").issue(bed, "certificate", &names),
            cache,
            is_sharded,
            tls_port: 6380,
            plaintext_port: 6379,
        }
    }

    fn ask_for(&mut self, mode: &str) -> &Cache<'a> {
        let tls = json!({"secret_name": "certificate", "mode": mode, "port": self.tls_port});
        self.cache.set("plaintext_port", self.plaintext_port);
        match mode {
            "" => self.cache.unset("tls"),
            _ => self.cache.set("tls", tls),
        }
    }

    fn at(&self, name: &str, is_tls: bool) -> Endpoint {
        let port = if is_tls {
            self.tls_port
        } else {
            self.plaintext_port
        };
        (self.cache.at(name).port(port)).tls(Some(&self.certificate).filter(|_| is_tls))
    }

    fn member(&self, member: &str, is_tls: bool) -> Endpoint {
        self.at(&format!("sessions-{member}-0.sessions-members"), is_tls)
    }

    fn client(
        &self,
        is_tls: bool,
    ) -> impl Fn() -> redis::RedisResult<Box<dyn redis::ConnectionLike>> + use<> {
        let is_sharded = self.is_sharded;
        let endpoint = self.at(
            if is_sharded {
                "sessions"
            } else {
                "sessions-primary"
            },
            is_tls,
        );
        move || {
            Ok(match is_sharded {
                true => Box::new(endpoint.connect_cluster()?),
                false => Box::new(endpoint.connect()?),
            })
        }
    }

    fn bus_uses_tls(&self, member: &str) -> bool {
        let reply = self
            .member(member, true)
            .cli(&["CONFIG", "GET", "tls-cluster"]);
        reply.succeeds().stdout.contains("yes")
    }

    #[track_caller]
    fn peers_use(&self, is_tls: bool) {
        let port = if is_tls {
            self.tls_port
        } else {
            self.plaintext_port
        };
        for member in self.cache.data_members() {
            let info = self.member(&member, is_tls).cli(&["INFO", "replication"]);
            if !info.succeeds().stdout.contains("role:master") {
                info.says(&format!("master_port:{port}"))
                    .says("master_link_status:up");
            }
            assert!(!self.is_sharded || self.bus_uses_tls(&member) == is_tls);
        }
        let offset = if self.is_sharded { 0 } else { 20000 };
        assert_eq!(self.cache.state()["port"], port + offset);
        if !self.is_sharded {
            let sentinels = self.at("sessions", is_tls).port(port + offset);
            rediskube_acceptance::eventually("a sentinel's client", || {
                redis::cmd("PING").exec(&mut sentinels.connect_primary("sessions.default")?)
            });
        }
    }

    /// The apply dies when the pods know of the switch, and has switched only the first member.
    fn a_switch_that_is_cut_off_ends_by_itself(&mut self) {
        let apply = self.ask_for("prefer").root.spawn_apply();
        let bed = self.cache.bed;
        wait_until("the switch to be published", || {
            bed.get("configmap sessions-shared")["data"]["peers-use-tls"] == "yes no\n"
        });
        apply.signal_group(rediskube_acceptance::Signal::SIGKILL);
        apply.wait().exits(137);
        self.ask_for("require")
            .plan()
            .fails()
            .says("one stage at a time");
        for member in self.cache.data_members() {
            wait_until("the pod to know", || {
                let file = bed.sh(
                    &self.cache.pod_name(&member),
                    "cat /rediskube/scripts/peers-use-tls",
                );
                file.stdout.starts_with("yes")
            });
        }
        self.member("0-0", false)
            .cli(&["CONFIG", "SET", "tls-cluster", "yes"])
            .succeeds();
        for member in self.cache.data_members() {
            wait_until("the others to follow", || self.bus_uses_tls(&member));
        }
    }

    fn turn_on(&mut self) -> [Written; 2] {
        let old = Writer::start(self.client(false));
        self.ask_for("require")
            .plan()
            .fails()
            .says("one stage at a time");
        self.ask_for("allow")
            .converge_saying("open the TLS port 6380");
        let new = Writer::start(self.client(true));
        self.peers_use(false);
        if self.is_sharded {
            self.a_switch_that_is_cut_off_ends_by_itself();
        } else {
            let before = self.cache.incarnations();
            self.ask_for("prefer")
                .converge_saying("send the sentinels' clients");
            self.ask_for("allow").converge();
            self.peers_use(false);
            assert_eq!(self.cache.restarted_since(&before), [""; 0]);
        }
        self.ask_for("prefer").converge();
        self.peers_use(true);
        let old = old.stop();
        self.ask_for("require")
            .converge_saying("close the plaintext port 6379");
        self.peers_use(true);
        assert!(self.member("0-0", false).connect().is_err());
        [old, new.stop()]
    }

    /// From a cluster that had TLS on 6379 from its start.
    fn turn_off(&mut self) -> [Written; 2] {
        let old = Writer::start(self.client(true));
        self.ask_for("prefer")
            .converge_saying("open the plaintext port 6380");
        let new = Writer::start(self.client(false));
        self.ask_for("allow").converge();
        self.peers_use(false);
        let old = old.stop();
        self.ask_for("").converge_saying("close the TLS port 6379");
        assert!(self.member("0-0", true).connect().is_err());
        [old, new.stop()]
    }

    #[track_caller]
    fn has_all(&self, written: &[Written], is_tls: bool) {
        for each in written {
            let (count, errors, pause) = (
                each.acknowledged.len(),
                each.errors.len(),
                each.longest_pause,
            );
            println!("{count} writes, {errors} errors, longest pause {pause:?}");
            assert_eq!(each.missing_through(&self.client(is_tls)), [0; 0]);
        }
    }
}

fn is_turned_on(is_sharded: bool, server: (&str, &str)) {
    if !is_sharded && !tools::is_installed(tools::HAPROXY) {
        return;
    }
    scenario("three-zones").run(|bed| {
        let mut stages = Stages::new(bed, is_sharded, server);
        stages.cache.converge();
        let written = stages.turn_on();
        stages.has_all(&written, true);
        if is_sharded {
            stages.cache.set("shards", 1).unset("survive").converge();
        } else {
            bed.provider(&["failover", "default/sessions"]).succeeds();
            // The grace period outlasts the test's patience, so the proxy must end by itself.
            let pod = stages.cache.pod_name("proxy-0");
            bed.kubectl(&["delete", "pod", &pod, "--grace-period=600", "--wait=false"])
                .succeeds();
            bed.wait_ready(&pod);
        }
        stages.has_all(&written, true);
    });
}

fn is_turned_off(is_sharded: bool) {
    if !is_sharded && !tools::is_installed(tools::HAPROXY) {
        return;
    }
    scenario("three-zones").run(|bed| {
        let mut stages = Stages::new(bed, is_sharded, REDIS_8);
        (stages.tls_port, stages.plaintext_port) = (6379, 6380);
        stages.ask_for("require").converge();
        let written = stages.turn_off();
        stages.has_all(&written, false);
    });
}

#[test]
fn a_cluster_of_redis_7_turns_tls_on() {
    is_turned_on(true, REDIS_7);
}

#[test]
fn sentinels_of_redis_8_turn_tls_on() {
    is_turned_on(false, REDIS_8);
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn a_cluster_of_redis_8_turns_tls_on() {
    is_turned_on(true, REDIS_8);
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn a_cluster_of_valkey_turns_tls_on() {
    is_turned_on(true, VALKEY);
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn sentinels_of_redis_7_turn_tls_on() {
    is_turned_on(false, REDIS_7);
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn sentinels_of_valkey_turn_tls_on() {
    is_turned_on(false, VALKEY);
}

#[test]
fn a_cluster_turns_tls_off() {
    is_turned_off(true);
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn sentinels_turn_tls_off() {
    is_turned_off(false);
}
