//! The containers of a member's pod.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, EnvVar, ResourceRequirements, SecurityContext,
    VolumeMount,
};
use rediskube_model::acl::EXPORTER_USER;
use rediskube_model::cluster::{ClusterSpec, Listener, Mode, Proxy, Resources, Sidecar};
use rediskube_model::digest::sha256_hex;
use rediskube_model::layout::{MemberId, MemberKind};
use rediskube_model::names::{BUS_PORT, EXPORTER_CONTAINER, PROXY_CONTAINER, SERVER_CONTAINER};
use rediskube_model::record::Record;

use super::env::{literal, onlooker_password, own_address, port_variables, variable, variables};
use super::fields::{list, quantity, strings, tcp};
use super::probes::{Timing, http_probe, member_script, script_before_stop, script_probe};
use super::proxy::{HEALTH_PORT, PROXY_CONFIG_KEY};
use super::volumes::{
    TLS_FOLDER, data_mount, extra_mounts, hosts_mount, mount, read_only, tls_mount,
};

pub(super) const EXPORTER_PORT: u16 = 9121;
pub(super) const EXPORTER_PORT_NAME: &str = "metrics";
pub(crate) const READ_PORT_NAME: &str = "reads";

pub(super) fn containers(record: &Record, member: MemberId) -> Vec<Container> {
    let spec = record.spec();
    match member.kind() {
        MemberKind::Data { shard } => {
            let sidecars = (spec.sidecars.iter()).map(|(name, each)| sidecar(spec, name, each));
            [server(record, member, Server::data(spec, shard))]
                .into_iter()
                .chain(spec.exporter.enabled.then(|| exporter(spec, member)))
                .chain(sidecars)
                .collect()
        }
        MemberKind::Sentinel => vec![server(record, member, Server::sentinel(spec, member))],
        MemberKind::Proxy => (spec.proxy().into_iter())
            .map(|settings| proxy(spec, settings))
            .collect(),
    }
}

/// A sentinel's script keeps the pod's `/etc/hosts`, which must be a file before it is mounted.
pub(super) fn init_container(record: &Record, member: MemberId) -> Option<Container> {
    let script = r"printf '127.0.0.1 localhost\n::1 localhost\n' >/data/hosts";
    let size = (&record.spec().sentinel.resources).into();
    matches!(member, MemberId::Sentinel(_)).then(|| Container {
        command: strings(["sh", "-c", script]),
        volume_mounts: list([data_mount()]),
        ..container("hosts", &record.target.image, &size)
    })
}

/// All in which a data member's server and a sentinel differ.
struct Server {
    script: &'static str,
    size: Resources,
    ports: Vec<ContainerPort>,
    env: Vec<EnvVar>,
    mounts: Vec<VolumeMount>,
    /// Starting a probe is a large part of what an idle member costs.
    readiness_seconds: i32,
}

impl Server {
    fn data(spec: &ClusterSpec, shard: u32) -> Self {
        let (script, bus) = match spec.mode {
            Mode::Cluster => ("cluster.sh", Some(port("bus", BUS_PORT))),
            Mode::Sentinel | Mode::Standalone => ("replicated.sh", None),
        };
        let shard = variable("REDISKUBE_SHARD", shard.to_string());
        Self {
            script,
            size: spec.resources.clone(),
            ports: ports(spec, "redis", |it| it.port).chain(bus).collect(),
            env: [shard].into_iter().chain(variables(&spec.env)).collect(),
            mounts: [read_only("config")]
                .into_iter()
                .chain(extra_mounts(spec))
                .collect(),
            readiness_seconds: 6,
        }
    }

    fn sentinel(spec: &ClusterSpec, member: MemberId) -> Self {
        // With a new id after each restart, its peers would count it twice.
        let id = &sha256_hex(spec.member_host(member))[..40];
        Self {
            script: "sentinel.sh",
            size: (&spec.sentinel.resources).into(),
            ports: ports(spec, "sentinel", Listener::sentinel_port).collect(),
            env: vec![variable("REDISKUBE_SENTINEL_ID", id)],
            mounts: vec![hosts_mount()],
            readiness_seconds: 15,
        }
    }
}

fn server(record: &Record, member: MemberId, own: Server) -> Container {
    let spec = record.spec();
    let mut env = vec![
        variable("REDISKUBE_MEMBER", member.name(&spec.name)),
        variable("REDISKUBE_HOST", spec.member_host(member)),
        own_address(),
    ];
    if spec.mode == Mode::Sentinel {
        env.push(variable("REDISKUBE_MASTER_NAME", spec.master_name()));
    }
    if let Some(tls) = &spec.tls {
        let demand = if tls.client_auth { "yes" } else { "optional" };
        env.push(variable("REDISKUBE_CLIENT_CERTIFICATES", demand));
    }
    env.extend(port_variables(spec));
    env.push(variable("REDISKUBE_SCRIPT", own.script));
    env.extend(own.env);
    let mut mounts = vec![
        data_mount(),
        mount("run", "/rediskube/run"),
        read_only("scripts"),
        read_only("secrets"),
    ];
    mounts.extend(tls_mount(spec));
    mounts.extend(own.mounts);
    // It passes after a minute at the latest, so it never ends a slow start.
    let startup = Timing::every(2).timeout(5).failures(300);
    let readiness = Timing::every(own.readiness_seconds).timeout(5).failures(2);
    let liveness = Timing::every(60).timeout(10).failures(5);
    Container {
        command: member_script("start"),
        env: list(env),
        ports: list(own.ports),
        startup_probe: Some(script_probe("started", startup)),
        readiness_probe: Some(script_probe("ready", readiness)),
        liveness_probe: Some(script_probe("alive", liveness)),
        lifecycle: Some(script_before_stop("stop")),
        volume_mounts: list(mounts),
        ..container(SERVER_CONTAINER, &record.target.image, &own.size)
    }
}

fn exporter(spec: &ClusterSpec, member: MemberId) -> Container {
    let address = match spec.tls_listener() {
        Some(tls) => format!("rediss://{}:{}", spec.member_host(member), tls.port),
        None => format!("redis://localhost:{}", spec.peer_listener().port),
    };
    let mut env = vec![
        variable("REDIS_ADDR", address),
        variable("REDIS_USER", EXPORTER_USER),
        onlooker_password(spec, "REDIS_PASSWORD"),
    ];
    if spec.tls.is_some() {
        let files = [
            ("CA_CERT", "ca.crt"),
            ("CLIENT_CERT", "tls.crt"),
            ("CLIENT_KEY", "tls.key"),
        ];
        env.extend(files.map(|(name, file)| {
            variable(
                &format!("REDIS_EXPORTER_TLS_{name}_FILE"),
                format!("{TLS_FOLDER}/{file}"),
            )
        }));
    }
    let settings = &spec.exporter;
    Container {
        env: list(env),
        ports: list([port(EXPORTER_PORT_NAME, EXPORTER_PORT)]),
        volume_mounts: list(tls_mount(spec)),
        ..container(
            EXPORTER_CONTAINER,
            &settings.image,
            &(&settings.resources).into(),
        )
    }
}

fn sidecar(spec: &ClusterSpec, name: &str, settings: &Sidecar) -> Container {
    let literals = |words: &[String]| list(words.iter().map(|word| literal(word)));
    Container {
        command: literals(&settings.command),
        args: literals(&settings.args),
        env: list(variables(&settings.env)),
        volume_mounts: list(extra_mounts(spec)),
        ..container(name, &settings.image, &(&settings.resources).into())
    }
}

fn proxy(spec: &ClusterSpec, settings: &Proxy) -> Container {
    let program: &[&str] = match spec.tls {
        Some(_) => &["sh", "/rediskube/scripts/proxy.sh"],
        None => &["haproxy"],
    };
    let config = format!("/rediskube/scripts/{PROXY_CONFIG_KEY}");
    // Only a restart gives it a new password.
    let liveness = Timing::every(10).failures(9);
    // It stays ready through a failover.
    let readiness = Timing::every(2).failures(15);
    Container {
        command: strings([program, &["-W", "-db", "-f", &config]].concat()),
        env: list(
            [own_address(), onlooker_password(spec, "REDISKUBE_PASSWORD")]
                .into_iter()
                .chain(port_variables(spec)),
        ),
        ports: list(
            ports(spec, "redis", |it| it.port)
                .chain([port("health", HEALTH_PORT)])
                .chain(ports(spec, READ_PORT_NAME, Listener::read_port)),
        ),
        liveness_probe: Some(http_probe("/alive", HEALTH_PORT, liveness)),
        readiness_probe: Some(http_probe("/ready", HEALTH_PORT, readiness)),
        volume_mounts: list([read_only("scripts")].into_iter().chain(tls_mount(spec))),
        ..container(
            PROXY_CONTAINER,
            &settings.image,
            &(&settings.resources).into(),
        )
    }
}

/// What every container has.
pub(super) fn container(name: &str, image: &str, size: &Resources) -> Container {
    Container {
        name: name.into(),
        image: Some(image.into()),
        resources: Some(resources(size)),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities {
                drop: strings(["ALL"]),
                add: None,
            }),
            ..SecurityContext::default()
        }),
        // So that the pod's status says why a server exited.
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    }
}

pub(crate) fn resources(size: &Resources) -> ResourceRequirements {
    let cpu = |amount| ("cpu".to_owned(), quantity(amount));
    let memory = ("memory".to_owned(), quantity(&size.memory));
    ResourceRequirements {
        requests: Some([cpu(&size.cpu), memory.clone()].into()),
        limits: Some(size.cpu_limit.iter().map(cpu).chain([memory]).collect()),
        claims: None,
    }
}

/// The first has the bare name, by which the Services that a takeover has kept find it.
fn ports(
    spec: &ClusterSpec,
    name: &'static str,
    number: fn(Listener) -> u16,
) -> impl Iterator<Item = ContainerPort> {
    let listeners = spec.listeners().into_iter().enumerate();
    listeners.map(move |(index, it)| match index {
        0 => port(name, number(it)),
        _ => port(&format!("{name}-{}", it.port), number(it)),
    })
}

fn port(name: &str, number: u16) -> ContainerPort {
    ContainerPort {
        name: Some(name.into()),
        container_port: number.into(),
        protocol: tcp(),
        ..ContainerPort::default()
    }
}
