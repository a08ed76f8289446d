//! Which original pods, and which Services over them, a host name or a text names.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::Pod;
use rediskube_kubernetes::object::name_of;

use super::Routes;
use super::service::ServiceWithoutStatus;
use crate::pods::{is_at, spec_of};

#[derive(Default)]
pub struct Mentions<'a> {
    pub services: BTreeSet<&'a str>,
    pub pods: BTreeSet<&'a str>,
}

impl Mentions<'_> {
    /// Such as `Service a, pod b`.
    pub fn listed(&self) -> String {
        let services = self.services.iter().map(|name| format!("Service {name}"));
        let pods = self.pods.iter().map(|name| format!("pod {name}"));
        Vec::from_iter(services.chain(pods)).join(", ")
    }
}

impl Routes<'_> {
    /// Another site with the same manifests has the same names under another domain.
    pub(super) fn is_local(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.');
        match host.split_once(".svc.") {
            Some((_, domain)) => domain == self.domain,
            None => {
                host.parse::<IpAddr>().is_ok()
                    || host.ends_with(".svc")
                    || host.split('.').count() <= 3
            }
        }
    }

    pub(super) fn pod_at(&self, host: &str) -> Option<&Pod> {
        if !host.contains(['.', ':']) {
            return None;
        }
        let host = host.trim_end_matches('.');
        let is_named = |pod: &Pod| {
            let subdomain = spec_of(pod).subdomain.as_deref();
            subdomain.is_some() && host.split('.').nth(1) == subdomain
        };
        let mut pods = self.servers.iter().map(|server| server.pod);
        pods.find(|pod| is_at(pod, host) && (is_named(pod) || host.parse::<IpAddr>().is_ok()))
    }

    pub(super) fn service_at(&self, host: &str) -> Option<&ServiceWithoutStatus> {
        let mut labels = host.trim_end_matches('.').split('.');
        let name = labels.next()?;
        let is_here = labels.next().is_none_or(|it| it == self.namespace)
            && labels.next().is_none_or(|it| it == "svc");
        self.services.iter().find(|service| {
            ((is_here && service.name() == name)
                || service.spec.cluster_ip.as_deref() == Some(host))
                && !self.selected_by(service).is_empty()
        })
    }

    /// A Service's bare name may be any word, so it counts only by itself or just before a port of it.
    pub(super) fn mentions_in(&self, texts: &[String]) -> Mentions<'_> {
        // Neither the scheme of a URL nor a part of a path is a host.
        let texts = Vec::from_iter(texts.iter().map(|text| text.replace("://", "_ ")));
        let ends_word = |c: char| !c.is_ascii_alphanumeric() && !".-_/".contains(c);
        let mut mentions = Mentions::default();
        for text in &texts {
            let words = text.split(ends_word).filter_map(|it| it.split('/').next());
            let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
            for (index, word) in words.iter().enumerate() {
                let is_number = |word: &&str| word.parse::<u16>().is_ok();
                let has_port = words[index + 1..].iter().take(2).any(is_number);
                // Most words of a ConfigMap are no host, and need no search.
                if !(word.contains('.') || words.len() == 1 || has_port) {
                    continue;
                }
                let is_dialled = |service: &&ServiceWithoutStatus| {
                    let mut next = words[index + 1..].iter().take(2);
                    let is_port =
                        |word: &&str| service.ports().any(|(it, _)| word.parse() == Ok(it));
                    word.contains('.') || words.len() == 1 || next.any(is_port)
                };
                let service = self.service_at(word).filter(is_dialled);
                mentions
                    .services
                    .extend(service.map(ServiceWithoutStatus::name));
                mentions.pods.extend(self.pod_at(word).map(name_of));
            }
        }
        mentions
    }
}
