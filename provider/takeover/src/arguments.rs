//! The arguments under which the new members would be like the original ones.

use k8s_openapi::api::core::v1::{Container, PersistentVolumeClaim};
use rediskube_kubernetes::api::Kind;
use rediskube_kubernetes::object::{amount, name_of};
use rediskube_model::acl::DEFAULT_USER;
use rediskube_model::budget::limit_for;
use rediskube_model::cluster::{
    ClusterSpec, MAX_DOWN_AFTER_MS, MAX_SENTINELS, MIN_DOWN_AFTER_MS, Mode, Proxy, Resources, Tls,
};
use rediskube_model::layout::Role;
use rediskube_model::memory;
use rediskube_model::quantity::Quantity;
use rediskube_model::survey::{Losses, When};
use rediskube_model::takeover::KeptService;

use crate::listeners::Listener;
use crate::pods;
use crate::probe::{Facts, Probe};
use crate::scheduling::schedule;
use crate::settings;
use crate::shape::Shape;
use crate::sources::Sources;

pub struct Described<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub shape: &'a Shape<'a>,
    pub probes: &'a [Probe<'a>],
    pub sources: &'a Sources,
    pub claims: &'a [PersistentVolumeClaim],
    pub services: &'a [KeptService],
    /// Whether any Service has the cluster's name, be it kept or not.
    pub has_namesake: bool,
}

impl Described<'_> {
    /// With what the arguments cannot say.
    pub fn arguments(&self) -> (ClusterSpec, Losses) {
        let mut spec = ClusterSpec {
            namespace: self.namespace.to_owned(),
            mode: self.shape.mode,
            ..ClusterSpec::named(self.name)
        };
        let (mut losses, mut read) = (Vec::new(), None);
        self.count(&mut spec);
        if let Some(lead) = self.shape.lead {
            schedule(&mut spec, pods::spec_of(lead.listener.pod), &mut losses);
            spec.exporter.enabled = pods::has_exporter(lead.listener.pod);
            self.store(&mut spec, &lead.listener);
            if let Some(facts) = lead.facts() {
                settings::take_version(&mut spec, facts);
                losses.extend(settings::modules(facts));
                self.secure(&mut spec, &lead.listener, facts, &mut losses);
                read = settings::read(&spec, lead, self.sources);
                if let Some(read) = &read {
                    settings::carry(&mut spec, read, &facts.config);
                    losses.extend(settings::disagreement(
                        &spec,
                        (lead, read),
                        self.probes,
                        self.sources,
                    ));
                }
            }
            spec.resources = self.size(&spec, lead.listener.container);
            losses.extend(settings::renamed_commands(&lead.listener, self.sources));
        }
        if spec.mode == Mode::Sentinel {
            self.watch(&mut spec, &mut losses);
        }
        if self.has_namesake && self.services.iter().all(|it| it.name != self.name) {
            spec.service_name = Some(format!("{}-clients", self.name));
        }
        let losses = Losses {
            notes: losses.into_iter().map(|it| (When::Always, it)).collect(),
            settings: read,
        };
        (spec, losses)
    }

    fn count(&self, spec: &mut ClusterSpec) {
        let data = self
            .shape
            .seats
            .iter()
            .filter(|seat| seat.role != Role::Sentinel)
            .count() as u32;
        let shards = self.shape.slots.len() as u32;
        if shards > 0 && spec.mode != Mode::Standalone {
            spec.shards = Some(shards).filter(|_| spec.mode == Mode::Cluster);
            spec.replicas_per_shard = Some(
                data.div_ceil(shards)
                    .saturating_sub(1)
                    .min(rediskube_model::cluster::MAX_REPLICAS_PER_SHARD),
            );
        }
    }

    fn store(&self, spec: &mut ClusterSpec, listener: &Listener) {
        let claims = self
            .claims
            .iter()
            .filter(|claim| pods::claim_names(listener.pod).any(|name| name == name_of(*claim)));
        let sized = claims.filter_map(|claim| {
            let claim = claim.spec.as_ref()?;
            let requests = claim.resources.as_ref()?.requests.as_ref();
            Some((amount(requests, "storage")?, claim))
        });
        match sized.max_by_key(|(size, _)| size.clone()) {
            Some((size, claim)) => {
                spec.storage.size = size;
                spec.storage.class = claim
                    .storage_class_name
                    .as_deref()
                    .filter(|class| !class.is_empty())
                    .map(str::to_owned);
            }
            None => spec.storage.enabled = false,
        }
    }

    /// The new members always have a memory limit, so one is made up for a server that had none.
    fn size(&self, spec: &ClusterSpec, container: &Container) -> Resources {
        let resources = container.resources.as_ref();
        let requests = resources.and_then(|it| it.requests.as_ref());
        let limits = resources.and_then(|it| it.limits.as_ref());
        let default = Resources::default();
        let held = self
            .probes
            .iter()
            .filter_map(Probe::facts)
            .map(|facts| facts.server.data_bytes)
            .max()
            .unwrap_or(0);
        let allowed = spec
            .config
            .get("maxmemory")
            .and_then(|bytes| bytes.parse::<u64>().ok());
        // The data may grow between the import and the takeover.
        let grown = held.saturating_add(held / 8).saturating_add(12 << 20);
        // The replication backlog counts against maxmemory.
        let backlog = memory::limit(&spec.config, "repl-backlog-size").unwrap_or(0);
        let data_bytes = allowed.unwrap_or(grown.saturating_add(backlog));
        let with_room = i64::try_from(limit_for(data_bytes)).unwrap_or(i64::MAX);
        let memory = match (amount(limits, "memory"), allowed) {
            (Some(limit), Some(allowed))
                if limit.units().unsigned_abs() >= allowed.max(32 << 20) =>
            {
                limit
            }
            (limit, _) => {
                let stated = limit
                    .or_else(|| amount(requests, "memory"))
                    .unwrap_or(default.memory);
                stated.max(Quantity::from_bytes(with_room))
            }
        };
        let cpu = amount(requests, "cpu")
            .filter(|cpu| cpu.millis() > 0)
            .unwrap_or(default.cpu);
        Resources {
            cpu_limit: amount(limits, "cpu").filter(|limit| *limit >= cpu),
            cpu,
            memory,
        }
    }

    fn secure(
        &self,
        spec: &mut ClusterSpec,
        listener: &Listener,
        facts: &Facts,
        losses: &mut Vec<String>,
    ) {
        spec.auth.enabled = facts
            .users
            .get(DEFAULT_USER)
            .is_none_or(|user| !user.enabled || !user.needs_no_password);
        let origin = facts
            .default_login
            .as_ref()
            .and_then(|login| login.origin.as_ref());
        if let Some(origin) = origin.filter(|origin| origin.kind == Kind::SECRET) {
            (spec.auth.secret_name, spec.auth.secret_key) =
                (Some(origin.name.clone()), origin.key.clone());
        }
        if let Some((origin, _)) = self.sources.acl_file(listener.pod).filter(|_| {
            facts
                .config
                .get("aclfile")
                .is_none_or(|file| !file.is_empty())
        }) {
            let holder = if origin.kind == Kind::SECRET {
                &mut spec.acl.secret_name
            } else {
                &mut spec.acl.config_map_name
            };
            (*holder, spec.acl.key) = (Some(origin.name), origin.key);
        }
        if !facts.is_tls {
            return;
        }
        let client_auth = facts
            .config
            .get("tls-auth-clients")
            .is_some_and(|set| set == "yes");
        spec.tls = Some(Tls {
            client_auth,
            ..Tls::from_secret(format!("{}-members-tls", self.name))
        });
        losses.push("clients must trust the CA of tls.secret_name before the handover, and its certificate must cover the Services that they dial".into());
        losses.extend(client_auth.then(|| "once the original servers have gone, only client certificates from the CAs in that Secret's ca.crt are accepted".to_owned()));
        if facts.config.get("port").is_some_and(|port| port != "0") {
            losses.push("its port without TLS is not kept".into());
        }
    }

    fn watch(&self, spec: &mut ClusterSpec, losses: &mut Vec<String>) {
        let sentinels: Vec<&Probe> = self
            .probes
            .iter()
            .filter(|probe| probe.is_sentinel())
            .collect();
        let answered = sentinels
            .iter()
            .filter_map(|probe| probe.facts())
            .find(|facts| !facts.watched.is_empty());
        if let Some((facts, watched)) =
            answered.and_then(|facts| Some((facts, facts.watched.values().next()?)))
        {
            spec.sentinel.count = (sentinels.len() as u32).min(MAX_SENTINELS);
            spec.sentinel.quorum = Some(watched.quorum.clamp(1, spec.sentinel.count));
            spec.sentinel.down_after_ms =
                (watched.down_after_ms).clamp(MIN_DOWN_AFTER_MS, MAX_DOWN_AFTER_MS);
            losses.extend((!watched.changed.is_empty()).then(|| {
                let names = watched.changed.join(", ");
                format!("these settings of the original sentinels are not kept: {names}")
            }));
            spec.sentinel.auth = facts
                .users
                .get(DEFAULT_USER)
                .is_some_and(|user| !user.needs_no_password);
        }
        spec.sentinel.master_name = self.shape.master_name.clone();
        let needs_proxy = self
            .services
            .iter()
            .any(|service| service.component.as_deref() == Some("proxy"));
        spec.sentinel.proxy = needs_proxy.then(Proxy::default);
        let is_taken = self
            .services
            .iter()
            .any(|service| service.name == self.name && !service.leads_to_sentinels());
        spec.service_name = is_taken.then(|| format!("{}-sentinels", self.name));
    }
}
