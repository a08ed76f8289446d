//! Ports, announced names and the routes from outside.

use rediskube_model::cluster::{ClusterSpec, External};
use rediskube_model::observed::{Presence, Reach, Route};
use rediskube_model::record::{Announcing, Naming, PortSwitch, Record};
use rediskube_model::step::{Action, Step};
use rediskube_reconcile::{Next, findings, incidents};
use serde_json::json;

use crate::Expected::{Done, Saves, Steps, Waits};
use crate::builder::{Cluster, id, sharded, standalone, with_sentinels};
use crate::{check, step};

fn balancers(domain: &str) -> Option<External> {
    serde_json::from_value(json!({"type": "load_balancer", "domain": domain})).unwrap()
}

fn ready() -> Route {
    Route {
        age_seconds: 3600,
        steady_seconds: 3600,
        ..Route::default()
    }
}

fn pending(age_seconds: u64) -> Route {
    Route {
        trouble: Some("no load balancer".into()),
        age_seconds,
        ..Route::default()
    }
}

fn announcing_addresses() -> Cluster {
    sharded().every_server(|server| {
        let settings = [(Reach::HOSTNAME, ""), (Reach::ENDPOINT_TYPE, "ip")];
        server.reach.settings = settings
            .map(|(key, value)| (key.into(), value.into()))
            .into();
    })
}

/// Runs the loop with one server's setting at a time, and with gossip only when the loop waits. No
/// client may ever be sent to a name that is missing, or that has no route.
fn walk(mut cluster: Cluster) -> Cluster {
    for _ in 0..200 {
        let wanted = cluster.record.route_targets();
        let is_current = wanted.iter().eq(cluster.observed.routes.keys());
        cluster.observed.route_drift = Vec::from_iter((!is_current).then(String::new));
        cluster = match cluster.next() {
            Next::Done => return cluster,
            Next::Save(record) => cluster.record(|it| *it = *record),
            Next::Wait(_) => {
                let own = cluster.observed.servers().map(|(_, it)| {
                    (
                        it.table.myself.id.clone(),
                        it.reach.settings[Reach::HOSTNAME].clone(),
                    )
                });
                let own = Vec::from_iter(own.filter(|(_, name)| !name.is_empty()));
                cluster.every_server(|it| it.reach.names = own.iter().cloned().collect())
            }
            Next::Steps(steps) => match steps[0].clone() {
                Step::WriteRoutes => cluster
                    .observed(|it| it.routes = wanted.iter().map(|it| (*it, ready())).collect()),
                Step::On(member, Action::Tune(settings)) => {
                    cluster.server(&member.to_string(), |it| it.reach.settings.extend(settings))
                }
                other => panic!("{other:?}"),
            },
        };
        let servers = || cluster.observed.servers();
        let setting = |key| servers().map(move |(member, it)| (member, &it.reach.settings[key]));
        if setting(Reach::ENDPOINT_TYPE).any(|(_, it)| it == "hostname") {
            assert!(setting(Reach::HOSTNAME).all(|(_, it)| !it.is_empty()));
            assert!(servers().all(|(_, it)| it.reach.names.len() == servers().count()));
        }
        for (member, host) in setting(Reach::HOSTNAME).filter(|it| it.1.ends_with(".com")) {
            assert!(cluster.observed.routes.contains_key(&Some(member)));
            let routed = cluster
                .record
                .exposure()
                .and_then(|it| it.host("a", Some(member)));
            assert_eq!(routed.as_ref(), Some(host));
        }
    }
    panic!("it does not end: {:?}", cluster.next());
}

fn told(cluster: &Cluster) -> Vec<&str> {
    let settings = &cluster.observed.server(id("1-1")).unwrap().reach.settings;
    settings.values().map(String::as_str).collect()
}

fn exposed() -> Cluster {
    let asked = announcing_addresses().record(|it| it.target.spec.external = balancers("one.com"));
    walk(asked).record(|it| it.settled = Some(it.target.clone()))
}

#[test]
fn no_client_is_sent_to_a_name_that_leads_nowhere() {
    let cluster = exposed();
    assert_eq!(told(&cluster), ["a-1-1.one.com", "hostname"]);
    assert_eq!(cluster.observed.routes.len(), 7);
    let cluster = walk(cluster.record(|it| it.target.spec.external = balancers("two.com")));
    assert_eq!(told(&cluster), ["a-1-1.two.com", "hostname"]);
    let cluster = walk(cluster.record(|it| it.target.spec.external = None));
    assert_eq!(told(&cluster), ["", "ip"]);
    assert!(cluster.observed.routes.is_empty());
}

#[test]
fn an_exposure_that_is_cut_off_at_any_step_can_be_turned_back() {
    let all = exposed().record.announcing.unwrap();
    for (naming, is_routed) in [(Naming::Addresses, false), (Naming::Known, true)] {
        let cut_off = announcing_addresses().record(|it| {
            it.announcing = Some(Announcing {
                naming,
                routed: all.routed.iter().copied().filter(|_| is_routed).collect(),
                ..all.clone()
            });
        });
        let back = walk(cut_off.observed(|it| it.routes = exposed().observed.routes));
        assert_eq!(told(&back), ["", "ip"]);
        assert!(back.observed.routes.is_empty());
    }
}

fn with_route(cluster: Cluster, member: Option<&str>, route: Route) -> Cluster {
    cluster.observed(|it| drop(it.routes.insert(member.map(id), route)))
}

#[test]
fn a_new_member_waits_for_its_route_and_a_broken_route_holds_nothing_up() {
    let inside = exposed().host("2-1");
    let new_member = |route| {
        let cluster = exposed()
            .record(|it| assert!(it.announcing.as_mut().unwrap().routed.remove(&id("2-1"))))
            .server("2-1", |it| {
                drop(
                    it.reach
                        .settings
                        .insert(Reach::HOSTNAME.into(), inside.clone()),
                )
            })
            .every_server(|it| drop(it.reach.names.insert("2-1".into(), inside.clone())));
        with_route(cluster, Some("2-1"), route)
    };
    let fresh = Route {
        steady_seconds: 10,
        ..ready()
    };
    let broken = || with_route(exposed(), Some("0-0"), pending(3600));
    check([
        (
            "pending",
            new_member(pending(5)),
            Waits(&["RouteNotReady, 600s: no load balancer"]),
        ),
        ("pending for long", new_member(pending(3600)), Done),
        (
            "it would be handed its shard",
            new_member(pending(3600)).outdated("2-0"),
            Waits(&["RouteNotReady, 600s: no load balancer"]),
        ),
        (
            "its routes cannot be written, and external is removed",
            new_member(pending(5))
                .observed(|it| it.route_drift = vec!["is missing".into()])
                .record(|it| it.target.spec.external = None),
            Saves(|it| it.announcing.as_mut().unwrap().naming = Naming::Known),
        ),
        (
            "the ranges narrow before its route is written",
            new_member(pending(5))
                .observed(|it| it.route_drift = vec!["is missing".into()])
                .record(|it| {
                    it.target.spec.external.as_mut().unwrap().source_ranges = vec!["::/9".into()]
                }),
            Saves(|it| it.announcing.as_mut().unwrap().external = it.spec().external.clone()),
        ),
        (
            "a member is away, and external is removed",
            exposed()
                .down("2-1")
                .record(|it| it.target.spec.external = None),
            Waits(&["NodeDown, 30s: a-2-1 is on a node that is down: why"]),
        ),
        (
            "not yet in DNS",
            new_member(fresh),
            Waits(&[
                "AwaitingDns: DNS is given external.dns_delay_seconds to learn of a-2-1.one.com",
            ]),
        ),
        (
            "ready",
            new_member(ready()),
            Saves(|it| assert!(it.announcing.as_mut().unwrap().routed.insert(id("2-1")))),
        ),
        (
            "a repair comes first",
            new_member(pending(5)).state("1-1", |it| it.workload = None),
            step("1-1", Action::Create),
        ),
        ("broken since", broken(), Done),
        (
            "made again",
            with_route(exposed(), Some("0-0"), pending(5)),
            Waits(&["RouteNotReady, 600s: no load balancer"]),
        ),
    ]);
    let late = new_member(ready());
    let found = findings(&late.record, &late.observed);
    assert!(found.iter().any(|it| it.reason() == "NameNotAnnounced"));
    let Cluster {
        record, observed, ..
    } = broken();
    assert_eq!(incidents(&record, &observed)[0].reason(), "RouteNotReady");
    assert!(
        findings(&record, &observed)
            .iter()
            .all(|it| it.reason() != "RouteNotReady")
    );
}

#[test]
fn a_name_that_was_changed_by_hand_is_drift() {
    let cluster = exposed().server("0-1", |it| {
        it.reach
            .settings
            .insert(Reach::HOSTNAME.into(), "other".into());
    });
    let found = findings(&cluster.record, &cluster.observed);
    assert!(found.iter().any(|it| it.reason() == "AnnouncementDrifted"));
    let set = vec![(Reach::HOSTNAME.into(), "a-0-1.one.com".into())];
    check([("a name", cluster, step("0-1", Action::Tune(set)))]);
}

#[test]
fn nothing_is_exposed_before_it_has_its_users() {
    let asked = || {
        standalone()
            .record(|it| it.target.spec.external = balancers("one.com"))
            .observed(|it| it.route_drift = vec!["is missing".into()])
    };
    check([
        ("it has them", asked(), Steps(vec![Step::WriteRoutes])),
        (
            "it lacks them",
            asked().server("0-0", |it| it.users_drift = Some("why".into())),
            step("0-0", Action::WriteUsers),
        ),
    ]);
}

/// Its target is `prefer`, and every server but one is there.
fn switching(cluster: Cluster, behind: &str) -> Cluster {
    let prefer = |spec: &mut ClusterSpec| {
        let tls = json!({"secret_name": "c", "mode": "prefer", "port": 6380});
        spec.tls = serde_json::from_value(tls).unwrap();
    };
    let mut cluster = cluster.record(|it: &mut Record| {
        prefer(&mut it.target.spec);
        it.port_switch = Some(PortSwitch {
            from_tls: false,
            has_begun: true,
        });
    });
    for seat in cluster.record.layout.seats.clone() {
        let (name, revision) = (
            seat.member.to_string(),
            cluster.record.pod_revision(seat.role),
        );
        let (protocol, port) = if name == behind {
            ("no", 6379)
        } else {
            ("yes", 6380)
        };
        cluster = cluster
            .pod(&name, |it| it.revision = revision)
            .server(&name, |it| {
                let keys = [Reach::TLS_BUS, Reach::TLS_REPLICATION].into_iter();
                let keys = keys.filter(|_| seat.member.shard().is_some());
                it.reach.settings = keys.map(|key| (key.into(), protocol.into())).collect();
                it.reach.primary_port =
                    (it.upstream.is_some() || it.watch.is_some()).then_some(port);
            });
    }
    cluster
}

#[test]
fn the_members_switch_together_and_only_when_all_know_of_it() {
    let waiting = || {
        switching(with_sentinels(), "")
            .record(|it| it.port_switch.as_mut().unwrap().has_begun = false)
    };
    assert_eq!(waiting().record.members_listener().port, 6379);
    check([
        (
            "it begins",
            waiting(),
            Saves(|it| it.port_switch.as_mut().unwrap().has_begun = true),
        ),
        (
            "one does not answer on the new port",
            waiting().unreachable("0-2"),
            Waits(&["Unreachable, 120s: a-0-2 cannot be reached: timed out"]),
        ),
        (
            "one has started in between",
            switching(sharded(), "1-1").record(|it| it.port_switch = None),
            step("1-1", Action::Restart { pinned: true }),
        ),
        (
            "one is behind",
            switching(sharded(), "1-1"),
            Steps(vec![Step::SwitchBus]),
        ),
        (
            "one has not heard",
            switching(sharded(), "1-1").server("2-0", |it| it.members_revision = "earlier".into()),
            Waits(&[
                "MemberListOutdated, 300s: the kubelet has yet to give a-2-0 the new list of members",
            ]),
        ),
        (
            "one is loading",
            switching(sharded(), "1-1").state("2-1", |it| it.presence = Presence::Loading),
            Waits(&["Loading: a-2-1 is loading its data"]),
        ),
        (
            "all are there",
            switching(sharded(), ""),
            Saves(|it| it.port_switch = None),
        ),
        (
            "a sentinel is behind",
            switching(with_sentinels(), "sentinel-1"),
            Waits(&[
                "OnOtherPort, 300s: a-sentinel-1 has yet to reach its primary on the TLS port 6380",
            ]),
        ),
        (
            "the sentinels are there",
            switching(with_sentinels(), ""),
            Saves(|it| it.port_switch = None),
        ),
    ]);
}
