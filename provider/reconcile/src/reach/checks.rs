//! What a plan refuses of ports and of routes from outside, and what it warns of.

use rediskube_model::acl::Users;
use rediskube_model::cluster::{ClusterSpec, ExternalType};
use rediskube_model::observed::Observed;
use rediskube_model::problem::{Problem, Problems};
use rediskube_model::record::Record;
use rediskube_model::words::{count, some_of};

const MAX_NAMES: usize = 12;

/// Of a change to a cluster that exists.
pub(crate) fn refusals(record: &Record, observed: &Observed, spec: &ClusterSpec) -> Vec<Problem> {
    let mut problems = Problems::default();
    let before = record.spec();
    let changes_ports = spec.listeners() != before.listeners();
    if record.remaining_original().is_some() {
        let remedy =
            "the original servers know nothing of it. Set it once the takeover is complete";
        if spec.external.is_some() {
            problems.add(&["external"], remedy);
        }
        if !spec.has_usual_ports() {
            let message =
                format!("the new members cannot have another port than 6379, since {remedy}");
            problems.add(&[port_attribute(spec)], message);
        }
        return problems.into_vec();
    }
    if !record.stage().is_created() {
        return Vec::new();
    }
    let mut versions = observed.servers().map(|(_, server)| server.version);
    let verdict = versions.try_for_each(|it| spec.check_reach_of(it));
    problems.check(&[spec.image_attribute()], verdict);
    let service = spec.client_service();
    if changes_ports && record.kept_services().iter().any(|it| it.name == service) {
        problems.add(&["service_name"], format!(
            "Service {service} was kept from the takeover, and has only the ports that it had. Name a new Service for the clients"
        ));
    }
    if !record.finished {
        check_after_unfinished(record, spec, &mut problems);
    }
    problems.into_vec()
}

/// Some members may have the stage of the apply that did not finish, and some the one before it.
fn check_after_unfinished(record: &Record, spec: &ClusterSpec, problems: &mut Problems) {
    let target = record.spec();
    let was_a_switch = (record.settled.as_ref())
        .is_some_and(|it| it.spec.peer_listener() != target.peer_listener());
    let is_too_early = match record.port_switch.is_some() {
        true => spec.listeners() != target.listeners(),
        false => spec.peer_listener() != target.peer_listener() && !was_a_switch,
    };
    if is_too_early {
        problems.add(&["tls"], "the last apply has not finished, so the members may be at different stages. Finish it or turn it back first");
    } else {
        spec.check_stage_after(target, problems);
    }
}

fn port_attribute(spec: &ClusterSpec) -> &'static str {
    if spec.tls.is_some() {
        "tls"
    } else {
        "plaintext_port"
    }
}

/// `found` is what Kubernetes and the certificate say against the routes. It refuses only a new way
/// in, since a cluster whose gateway has gone must still be repaired.
pub(crate) fn review_routes(
    present: Option<(&Record, &Observed)>,
    spec: &ClusterSpec,
    found: &[String],
    users: Option<&Users>,
) -> Result<Vec<String>, Problem> {
    let settled = present
        .and_then(|(record, _)| record.settled.as_ref())
        .map(|it| &it.spec);
    // The users are written before the routes are deleted.
    let has_routes = present.is_some_and(|(record, observed)| {
        record.exposure().is_some() || !observed.route_drift.is_empty()
    });
    let mut all = users.into_iter().flatten();
    let open = all.find(|(_, user)| user.enabled && user.needs_no_password);
    let remedy = match spec.external {
        Some(_) => Some("Give it one, or turn it off"),
        None => has_routes.then_some("Remove external in an apply of its own first"),
    };
    if let Some(((name, _), remedy)) = open.zip(remedy) {
        let message =
            format!("user {name} needs no password, so anyone could log in from outside. {remedy}");
        return Err(Problem::new(&["external"], message));
    }
    let is_new = settled.is_none_or(|it| (&it.external, &it.tls) != (&spec.external, &spec.tls));
    match found.first().filter(|_| is_new) {
        Some(refusal) => Err(Problem::new(&["external"], refusal)),
        None => Ok(found.to_vec()),
    }
}

/// The exact names, which the output `changes` cannot know.
pub(crate) fn warnings(record: Option<&Record>, target: &Record) -> Vec<String> {
    let spec = target.spec();
    let mut warnings = Vec::new();
    if target.has_earlier_proxy && spec.read_service().is_some() {
        warnings.push(
            "replica_host leads to the primary until the proxies have restarted, since an earlier release started them"
                .into(),
        );
    }
    if record.is_some_and(|it| it.spec().listeners() != spec.listeners()) {
        let kept = Vec::from_iter(target.kept_services().iter().map(|it| &it.name));
        warnings.extend((!kept.is_empty()).then(|| {
            format!(
                "the Services that the takeover has kept gain no port, and each of their ports leads to the {}: {}",
                spec.listeners()[0],
                some_of(&kept, MAX_NAMES)
            )
        }));
    }
    let Some(external) = &spec.external else {
        return warnings;
    };
    let present = record.filter(|it| it.exposure().is_some_and(|old| old.leads_like(external)));
    let present = present.map(Record::route_targets).unwrap_or_default();
    let mut new = spec.route_targets(target.layout.seats.iter().map(|it| it.member));
    new.retain(|it| !present.contains(it));
    let hosts = Vec::from_iter(new.iter().filter_map(|it| external.host(&spec.name, *it)));
    if external.kind == ExternalType::LoadBalancer && !hosts.is_empty() {
        warnings.push(format!(
            "it adds {}, and DNS must lead these names to them: {}",
            count(new.len(), "load balancer"),
            some_of(&hosts, MAX_NAMES)
        ));
    }
    if spec.network_policy.enabled && present.is_empty() {
        warnings.push(
            "network_policy shuts outside clients out, unless its from has the gateway's pods or a cidr with their addresses"
                .into(),
        );
    }
    warnings
}
