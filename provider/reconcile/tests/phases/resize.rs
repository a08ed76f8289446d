//! Changes of cpu and memory. Each cluster starts with the default of 256Mi, unless it says otherwise.

use rediskube_model::cluster::{ClusterSpec, Resources};
use rediskube_model::layout::Role;
use rediskube_model::observed::Pod;
use rediskube_model::record::{Rebalance, Staleness};
use rediskube_model::resize::{ContainerSizes, Delay, DelayKind, Sizing};
use rediskube_model::step::{Action, Step};
use rediskube_reconcile::change::Summary;
use rediskube_reconcile::{Next, parting_steps, restart_instead};

use crate::Expected::Waits;
use crate::builder::{Cluster, id, sharded, standalone};
use crate::{check, step, step_on_each};

const RESTART: Action = Action::Restart { pinned: true };
const MIB: u64 = 1 << 20;

fn sizes(memory: &str) -> ContainerSizes {
    let size = Resources {
        memory: memory.parse().unwrap(),
        ..Resources::default()
    };
    [("redis".to_owned(), size)].into()
}

fn with_cpu_limit(mut sizes: ContainerSizes, limit: &str) -> ContainerSizes {
    (sizes.values_mut()).for_each(|it| it.cpu_limit = limit.parse().ok());
    sizes
}

fn settings(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    let owned = pairs
        .iter()
        .map(|(key, value)| ((*key).into(), (*value).into()));
    owned.collect()
}

impl Cluster {
    fn every_pod(self, edit: impl Fn(&mut Pod)) -> Self {
        self.observed(|it| (it.members.values_mut().flat_map(|it| &mut it.pod)).for_each(edit))
    }

    fn asking_for(self, edit: impl FnOnce(&mut ClusterSpec)) -> Self {
        self.record(|it| edit(&mut it.target.spec))
    }

    /// On kubelets that can resize a pod.
    fn going_to(self, memory: &str) -> Self {
        self.every_pod(|pod| {
            pod.sizing = Sizing {
                asked: sizes("256Mi"),
                actual: sizes("256Mi"),
                delay: None,
                grace_seconds: 120,
            }
        })
        .asking_for(|it| it.resources.memory = memory.parse().unwrap())
    }

    fn resizing(self, member: &str, asked: &str, actual: &str, kind: Option<DelayKind>) -> Self {
        let revision = self.record.resizing_revision(Role::Replica);
        self.pod(member, |pod| {
            pod.revision = revision;
            (pod.sizing.asked, pod.sizing.actual) = (sizes(asked), sizes(actual));
            pod.sizing.delay = kind.map(|kind| Delay {
                kind,
                message: "why".into(),
            });
        })
    }

    fn resized(self, members: &[&str]) -> Self {
        let revision = self.record.pod_revision(Role::Replica);
        let memory = self.record.spec().resources.memory.to_string();
        members.iter().fold(self, |cluster, member| {
            (cluster.resizing(member, &memory, &memory, None))
                .pod(member, |pod| pod.revision = revision.clone())
        })
    }

    fn given_up(self, member: &str) -> Self {
        self.record(|it| _ = it.stale_pods.insert(member.into(), Staleness::NotResized))
    }

    /// Every server and config file has the target's settings.
    fn configured(self) -> Self {
        let (config, file) = (
            self.record.target.server_config(),
            self.record.config_revision(),
        );
        self.every_server(|it| it.config = config.clone())
            .observed(|it| {
                (it.members.values_mut()).for_each(|it| it.config_revision = Some(file.clone()))
            })
    }
}

#[test]
fn a_pod_that_differs_only_in_size_is_resized() {
    let growing = || sharded().going_to("1Gi");
    let with_limit = |limit: &'static str| {
        growing().every_pod(move |pod| {
            pod.sizing.asked = with_cpu_limit(sizes("256Mi"), limit);
            pod.sizing.actual = pod.sizing.asked.clone();
        })
    };
    let limited = with_limit("1");
    let own = Vec::from_iter(with_cpu_limit(sizes("256Mi"), "1").into_values());
    let revision = limited.record.pod_revision_at(Role::Replica, &own);
    check([
        (
            "a replica goes first",
            growing(),
            step("0-1", Action::Resize(sizes("1Gi"))),
        ),
        (
            "a LimitRange's cpu limit stays",
            with_limit("1"),
            step("0-1", Action::Resize(with_cpu_limit(sizes("1Gi"), "1"))),
        ),
        (
            "a limit of ours cannot be removed",
            limited.every_pod(|pod| pod.revision = revision.clone()),
            step("0-1", RESTART),
        ),
        (
            "the QoS class would change",
            growing().asking_for(|it| it.resources.cpu_limit = Some(it.resources.cpu.clone())),
            step("0-1", RESTART),
        ),
        (
            "the kubelets are too old",
            growing().every_pod(|pod| pod.sizing.actual.clear()),
            step("0-1", RESTART),
        ),
        (
            "a label changes too",
            growing().asking_for(|it| it.labels = [("a".into(), "b".into())].into()),
            step("0-1", RESTART),
        ),
        (
            "the grace period would be too short",
            sharded().going_to("4Gi"),
            step("0-1", RESTART),
        ),
    ]);
    let summary = |it: Cluster| Summary::of(&it.record, &it.observed);
    let mixed = summary(growing().given_up("0-1"));
    assert_eq!(mixed.restarted, ["a-0-1"]);
    assert_eq!(mixed.resized.len(), 5);
    assert_eq!(summary(growing()).disruption, mixed.disruption);
}

#[test]
fn a_resize_is_finished_given_up_or_turned_back() {
    let asking = |kind| (sharded().going_to("1Gi")).resizing("1-1", "1Gi", "256Mi", kind);
    let turned_back =
        |asked, actual| (sharded().going_to("256Mi")).resizing("1-1", asked, actual, None);
    check([
        (
            "the kubelet has yet to see it",
            asking(None),
            Waits(&["NotResized, 120s, then 1-1 AbandonResize: the kubelet has not resized a-1-1"]),
        ),
        (
            "the node has no room now",
            asking(Some(DelayKind::Deferred)),
            Waits(&[
                "NotResized, 10s, then 1-1 AbandonResize: the kubelet has not resized a-1-1: why",
            ]),
        ),
        (
            "it never will",
            asking(Some(DelayKind::Infeasible)),
            Waits(&[
                "NotResized, 0s, then 1-1 AbandonResize: the kubelet has not resized a-1-1: why",
            ]),
        ),
        (
            "it is done",
            asking(None).resizing("1-1", "1Gi", "1Gi", None),
            step("1-1", Action::FinishResize),
        ),
        (
            "it is turned back while it is pending",
            turned_back("1Gi", "256Mi"),
            step("1-1", Action::Resize(sizes("256Mi"))),
        ),
        (
            "it is turned back just after it is done",
            turned_back("1Gi", "1Gi"),
            step("1-1", Action::Resize(sizes("256Mi"))),
        ),
        (
            "the next change needs a restart",
            asking(None).asking_for(|it| it.labels = [("a".into(), "b".into())].into()),
            step("1-1", Action::AbandonResize),
        ),
    ]);

    let (
        Cluster {
            record, observed, ..
        },
        member,
    ) = (asking(None), id("1-1"));
    let abandon = Step::On(member, Action::AbandonResize);
    assert_eq!(
        parting_steps(&record, &observed),
        std::slice::from_ref(&abandon)
    );
    let marks = |step: &Step, was_refused| {
        restart_instead(&record, &observed, step, was_refused).map(|it| it.stale_pods)
    };
    let (resize, marked) = (
        Step::On(member, Action::Resize(sizes("1Gi"))),
        Some([("1-1".to_owned(), Staleness::NotResized)].into()),
    );
    assert_eq!(marks(&abandon, false), marked);
    assert_eq!(marks(&resize, true), marked);
    assert_eq!(marks(&resize, false), None);
    assert_eq!(marks(&Step::On(member, RESTART), true), None);
}

#[test]
fn maxmemory_rises_only_once_the_whole_shard_has_grown() {
    let all_but = |member: &'static str| {
        let members = ["0-0", "0-1", "1-0", "1-1", "2-0", "2-1"];
        let others = Vec::from_iter(members.into_iter().filter(|it| *it != member));
        sharded().going_to("1Gi").resized(&others).given_up(member)
    };
    let mut cluster = all_but("0-1");
    let mut configured = Vec::new();
    while let Next::Steps(steps) = cluster.next()
        && let [Step::On(member, Action::Configure(_))] = &steps[..]
    {
        let (member, file) = (member.to_string(), cluster.record.config_revision());
        cluster = cluster.state(&member, |it| it.config_revision = Some(file));
        configured.push(member);
    }
    assert_eq!(configured, ["1-1", "2-1", "1-0", "2-0"]);
    check([("the small one restarts", cluster, step("0-1", RESTART))]);
}

#[test]
fn the_data_comes_down_before_any_limit() {
    let cache = |cluster: Cluster| {
        let policy = ("maxmemory-policy".into(), "allkeys-lru".into());
        (cluster.going_to("128Mi")).asking_for(|it| it.config = [policy].into())
    };
    let full = |cluster: Cluster| cluster.every_server(|it| it.data_bytes = 80 * MIB);
    let lower = || {
        Action::Tune(settings(&[
            ("maxmemory-policy", "allkeys-lru"),
            ("repl-backlog-size", "4194304"),
            ("maxmemory", "39845888"),
        ]))
    };
    let everyone = ["0-0", "0-1", "1-0", "1-1", "2-0", "2-1"];
    let lowered = || {
        cache(standalone())
            .configured()
            .state("0-0", |it| it.config_revision = Some("earlier".into()))
    };
    check([
        (
            "a cache evicts",
            full(cache(sharded())),
            step_on_each(&everyone, lower()),
        ),
        (
            "also before a roll",
            full(cache(standalone())).every_pod(|pod| pod.sizing.actual.clear()),
            step("0-0", lower()),
        ),
        (
            "a store that has grown since the plan keeps taking writes",
            full(standalone().going_to("128Mi")),
            Waits(&[
                "DataTooLarge, 5s: a-0-0 holds 80Mi of data, and is to have a maxmemory of 38Mi. \
                 Delete keys, or apply the earlier resources.memory",
            ]),
        ),
        (
            "keys with a TTL are not evicted unasked",
            full(standalone().going_to("128Mi")).asking_for(|it| {
                it.config = [("maxmemory-policy".into(), "volatile-lru".into())].into();
            }),
            Waits(&[
                "DataTooLarge, 5s: a-0-0 holds 80Mi of data, and is to have a maxmemory of 38Mi. \
                 Delete keys, or apply the earlier resources.memory",
            ]),
        ),
        (
            "evictions take a while",
            full(lowered()),
            Waits(&[
                "DataTooLarge, 120s: a-0-0 holds 80Mi of data, and is to have a maxmemory of 38Mi. \
                 Delete keys, or apply the earlier resources.memory",
            ]),
        ),
        (
            "the config file comes next",
            lowered(),
            step("0-0", Action::Configure(Vec::new())),
        ),
        (
            "freed memory has not been returned",
            (lowered().configured()).every_server(|it| it.resident_bytes = 100 * MIB),
            Waits(&[
                "MemoryInUse, 30s, then 0-0 AbandonResize: a-0-0 occupies 100Mi, and its new limit \
                 allows for 68Mi",
            ]),
        ),
        (
            "the limit comes last",
            lowered().configured(),
            step("0-0", Action::Resize(sizes("128Mi"))),
        ),
    ]);
    let resharding =
        full(cache(sharded())).record(|it| it.rebalance = Some(Rebalance::BeforeRestarts));
    assert!(
        !matches!(resharding.next(), Next::Steps(steps) if steps.contains(&Step::On(id("0-0"), lower()))),
        "slots that make room move first"
    );
}
