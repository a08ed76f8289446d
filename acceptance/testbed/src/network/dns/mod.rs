//! Cluster DNS, from the EndpointSlices that the real controller writes.

mod cache;
mod loss;
mod public;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{PodDNSConfigOption, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use nix::mount::{MsFlags, mount};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::net::UdpSocket;

use super::{cluster_ips, endpoints};
use crate::store::{Objects, Store};
use crate::{isolation, paths};
use cache::Cache;
use loss::Loss;

pub(crate) const NSSWITCH: &str = "passwd: files\ngroup: files\nhosts: files dns\n";

pub(crate) struct Dns {
    address: IpAddr,
    domain: String,
    services: Store<Service>,
    slices: Store<EndpointSlice>,
    cache: Mutex<Cache>,
    loss: Mutex<Loss>,
    public_domains: Mutex<BTreeMap<String, IpAddr>>,
}

/// Where the clients of a socket are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clients {
    Inside,
    Outside,
}

/// A pod's own option replaces the default of the same name.
pub(crate) fn resolv_conf(
    server: IpAddr,
    namespace: &str,
    domain: &str,
    own: &[PodDNSConfigOption],
) -> String {
    let mut options = BTreeMap::from([("ndots", Some("5"))]);
    options.extend(
        own.iter()
            .filter_map(|option| Some((option.name.as_deref()?, option.value.as_deref()))),
    );
    let options: Vec<_> = options
        .into_iter()
        .map(|(name, value)| value.map_or_else(|| name.into(), |value| format!("{name}:{value}")))
        .collect();
    let options = options.join(" ");
    format!(
        "search {namespace}.svc.{domain} svc.{domain} {domain}\nnameserver {server}\noptions {options}\n"
    )
}

/// Lets commands in the testbed resolve names as a pod in the default namespace does.
pub(crate) fn use_for_commands(server: IpAddr, domain: &str) -> Result<()> {
    let resolver = resolv_conf(server, "default", domain, &[]);
    for (name, contents) in [
        ("resolv.conf", resolver.as_str()),
        ("nsswitch.conf", NSSWITCH),
    ] {
        let (ours, theirs) = (paths::state(name), Path::new("/etc").join(name));
        fs::write(&ours, contents)?;
        mount(
            Some(&ours),
            &theirs,
            None::<&str>,
            MsFlags::MS_BIND,
            None::<&str>,
        )
        .with_context(|| format!("cannot cover {}", theirs.display()))?;
    }
    // The host's caching daemon would answer in our place.
    let nscd = Path::new("/var/run/nscd");
    if nscd.is_dir() {
        isolation::mount_tmpfs(nscd)
    } else {
        Ok(())
    }
}

impl Dns {
    pub async fn start(
        address: IpAddr,
        domain: &str,
        services: Store<Service>,
        slices: Store<EndpointSlice>,
    ) -> Result<Arc<Self>> {
        let socket = UdpSocket::bind((address, 53))
            .await
            .context("cannot listen for DNS")?;
        let dns = Arc::new(Self {
            address,
            domain: domain.into(),
            services,
            slices,
            cache: Mutex::default(),
            loss: Mutex::default(),
            public_domains: Mutex::default(),
        });
        dns.serve(socket, Clients::Inside);
        Ok(dns)
    }

    /// Answers with public names alone.
    pub fn serve_outside(self: &Arc<Self>, socket: UdpSocket) {
        self.serve(socket, Clients::Outside);
    }

    fn serve(self: &Arc<Self>, socket: UdpSocket, clients: Clients) {
        let server = self.clone();
        tokio::spawn(async move {
            let mut query = [0; 1500];
            loop {
                if let Ok((length, client)) = socket.recv_from(&mut query).await
                    && let Some(reply) = server.reply(&query[..length], client.ip(), clients)
                {
                    let _ = socket.send_to(&reply, client).await;
                }
            }
        });
    }

    /// The name, and every name under it, resolves to this address for every client.
    pub fn publish(&self, domain: &str, address: IpAddr) {
        lock(&self.public_domains).insert(domain.to_ascii_lowercase(), address);
    }

    pub fn cache_for(&self, lifetime: Duration) {
        lock(&self.cache).set_lifetime(lifetime, Instant::now());
    }

    pub fn drop_questions(&self, one_in: u32) {
        *lock(&self.loss) = Loss::new(one_in);
    }

    fn look_up(&self, name: &str) -> BTreeSet<IpAddr> {
        name.strip_suffix(&format!(".svc.{}", self.domain))
            .map(|name| resolve(name, &self.services.borrow(), &self.slices.borrow()))
            .unwrap_or_else(|| self.look_up_public(name))
    }

    fn look_up_public(&self, name: &str) -> BTreeSet<IpAddr> {
        let found = public::resolve(name, &self.services.borrow(), &lock(&self.public_domains));
        found.into_iter().collect()
    }

    fn reply(&self, query: &[u8], client: IpAddr, clients: Clients) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        let question = query.questions.first()?;
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());
        let name = question.qname.to_string().to_ascii_lowercase();
        let addresses = if clients == Clients::Outside {
            self.look_up_public(&name)
        } else if client == self.address {
            // The testbed's own commands neither wait for the cache nor fill it.
            self.look_up(&name)
        } else if lock(&self.loss).drops(client, &name, question.qtype.into()) {
            return None;
        } else {
            lock(&self.cache).answer(&name, Instant::now(), || self.look_up(&name))
        };
        if addresses.is_empty() {
            *reply.rcode_mut() = RCODE::NameError;
        }
        for address in addresses {
            let data = match (address, question.qtype) {
                (IpAddr::V4(v4), QTYPE::TYPE(TYPE::A)) => RData::A(v4.into()),
                (IpAddr::V6(v6), QTYPE::TYPE(TYPE::AAAA)) => RData::AAAA(v6.into()),
                _ => continue,
            };
            reply.answers.push(ResourceRecord::new(
                question.qname.clone(),
                CLASS::IN,
                0,
                data,
            ));
        }
        reply.build_bytes_vec_compressed().ok()
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Looks up `SERVICE.NAMESPACE` or, for a headless Service, `HOSTNAME.SERVICE.NAMESPACE`.
fn resolve(
    name: &str,
    services: &Objects<Service>,
    slices: &Objects<EndpointSlice>,
) -> BTreeSet<IpAddr> {
    let (hostname, service, namespace) = match name.split('.').collect::<Vec<_>>()[..] {
        [service, namespace] => (None, service, namespace),
        [hostname, service, namespace] => (Some(hostname), service, namespace),
        _ => return BTreeSet::new(),
    };
    let found = services.get(&(namespace.into(), service.into()));
    let spec = found.and_then(|found| found.spec.as_ref());
    if !spec.is_some_and(|spec| hostname.is_none() || spec.cluster_ip.as_deref() == Some("None")) {
        return BTreeSet::new();
    }
    if let Some(address) = found.and_then(|it| cluster_ips::served_address(it)) {
        return [address].into();
    }
    endpoints::slices_of(slices, namespace, service)
        .flat_map(endpoints::ready)
        .filter(|endpoint| hostname.is_none() || endpoint.hostname.as_deref() == hostname)
        .filter_map(endpoints::address)
        .collect()
}
