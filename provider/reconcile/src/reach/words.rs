//! What a change of the ports or of `external` does, as lines of the output `changes`.

use rediskube_model::cluster::{ClusterSpec, External, ExternalType, Listener, Mode};
use rediskube_model::words::count;

pub(crate) fn changes(before: Option<&ClusterSpec>, after: &ClusterSpec) -> Vec<String> {
    let of_ports = before.map(|before| of_ports(before, after));
    [of_ports.unwrap_or_default(), of_external(before, after)].concat()
}

fn of_ports(before: &ClusterSpec, after: &ClusterSpec) -> Vec<String> {
    let only_in = |these: &ClusterSpec, those: &ClusterSpec| -> Option<Listener> {
        (these.listeners().into_iter()).find(|it| !those.listeners().contains(it))
    };
    let (is_sharded, peers) = (after.mode == Mode::Cluster, after.peer_listener());
    let switches = peers != before.peer_listener();
    let gains_names = is_sharded && before.tls.is_none() && after.tls.is_some();
    let lines = [
        only_in(after, before).map(|it| format!("open the {it}")),
        only_in(before, after).map(|it| format!("close the {it}, which cuts off every client that still uses it")),
        (gains_names && before.external.is_none() && after.external.is_none()).then(|| {
            "send all clients to the members' DNS names in place of their addresses".to_owned()
        }),
        switches.then(|| format!("have the members reach each other on the {peers}")),
        (switches && after.mode == Mode::Sentinel).then(|| {
            format!(
                "send the sentinels' clients to the {peers}, which fails those that speak the other protocol. \
                 Nothing fails over for some seconds"
            )
        }),
    ];
    lines.into_iter().flatten().collect()
}

fn of_external(before: Option<&ClusterSpec>, after: &ClusterSpec) -> Vec<String> {
    let old = before.and_then(|spec| Some((spec, spec.external.as_ref()?)));
    let kept = old.filter(|(_, old)| after.external.as_ref().is_some_and(|it| it.leads_like(old)));
    let mut lines = Vec::from_iter(old.filter(|_| kept.is_none()).map(|(spec, old)| {
        let objects = objects(old, routes_of(spec));
        format!("remove {objects}, which cuts off the clients that come that way")
    }));
    let Some(new) = &after.external else {
        return lines;
    };
    let (had, has) = (
        kept.map_or(0, |(spec, _)| routes_of(spec)),
        routes_of(after),
    );
    if has > had {
        lines.push(format!("add {}", objects(new, has - had)));
        lines
            .extend(dns(after, new).filter(|_| had == 0 || new.kind == ExternalType::LoadBalancer));
    } else if has < had {
        lines.push(format!("remove {}", objects(new, had - has)));
    }
    if kept.is_some_and(|(_, old)| old != new) {
        lines.push("change the routes from outside".into());
    }
    if had == 0 && after.mode == Mode::Cluster {
        lines.push("send all clients to those names, also the ones inside Kubernetes".into());
    }
    lines
}

fn routes_of(spec: &ClusterSpec) -> usize {
    match spec.mode {
        Mode::Cluster => 1 + spec.shard_count() as usize * (spec.replica_count() as usize + 1),
        Mode::Sentinel | Mode::Standalone => 1,
    }
}

fn objects(external: &External, number: usize) -> String {
    count(
        number,
        match external.kind {
            ExternalType::LoadBalancer => "load balancer",
            ExternalType::NodePort => "node port",
            ExternalType::TlsRoute => "TLSRoute",
        },
    )
}

fn dns(spec: &ClusterSpec, external: &External) -> Option<String> {
    let (name, domain) = (&spec.name, external.domain.as_ref()?);
    let names = match spec.mode {
        Mode::Cluster => format!("{name}.{domain} and each {name}-SHARD-INDEX.{domain}"),
        Mode::Sentinel | Mode::Standalone => format!("{name}.{domain}"),
    };
    let goal = match external.kind {
        ExternalType::LoadBalancer => "its load balancer",
        ExternalType::NodePort => "the nodes",
        ExternalType::TlsRoute => "the gateway",
    };
    Some(format!("need DNS to lead {names} to {goal}"))
}
