//! A way to the API server, on loopback, that fails a share of the requests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Testbed;

/// A server may give fewer items than were asked for, and only a continued list can expire.
const PAGE_SIZE: &str = "limit=4";
const LONGEST_CUT_TUNNEL_MS: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApiFault {
    /// 409, for a write.
    Conflict,
    /// 410, for a list's `continue` token.
    Expired,
    /// 429.
    Busy,
    /// 500.
    Internal,
    /// The connection breaks before the server has the request.
    LostRequest,
    /// The connection breaks after the server has carried the request out.
    LostReply,
    /// A port-forward breaks while it is in use.
    CutTunnel,
}

/// It stops when it is dropped.
pub struct FaultyApi {
    /// Leads through the proxy, which calls as the administrator unless it was given an account.
    pub kubeconfig: PathBuf,
    proxy: Arc<Proxy>,
    _server: JoinSet<()>,
}

struct Proxy {
    client: kube::Client,
    choice: Mutex<Choice>,
    random: Mutex<Xoshiro256PlusPlus>,
    caused: Mutex<BTreeMap<ApiFault, usize>>,
}

enum Choice {
    Nothing,
    Share(f64),
    /// With the writes that have had it.
    FirstWrites(ApiFault, BTreeSet<String>),
}

impl FaultyApi {
    /// `share` is from 0 to 1. It is trebled for port-forwards and continued lists, which are few.
    pub fn start(bed: &Testbed, seed: u64, share: f64) -> Self {
        Self::choosing(bed, bed.client(), seed, Choice::Share(share))
    }

    /// Fails the first write of each method to each address.
    pub fn at_first_writes(bed: &Testbed, fault: ApiFault) -> Self {
        Self::choosing(
            bed,
            bed.client(),
            0,
            Choice::FirstWrites(fault, BTreeSet::new()),
        )
    }

    /// Calls as the account of `kubeconfig`, and fails nothing before [`Self::fail`].
    pub fn calm(bed: &Testbed, kubeconfig: &Path) -> Self {
        let client: Result<_> = bed.block_on(async {
            let (file, options) = (
                Kubeconfig::read_from(kubeconfig)?,
                KubeConfigOptions::default(),
            );
            let mut config = Config::from_custom_kubeconfig(file, &options).await?;
            config.proxy_url = None;
            config.disable_compression = true;
            Ok(kube::Client::try_from(config)?)
        });
        Self::choosing(
            bed,
            client.expect("a Kubernetes client"),
            0,
            Choice::Nothing,
        )
    }

    /// From now on, as after [`Self::start`].
    pub fn fail(&self, seed: u64, share: f64) {
        *self.proxy.random.lock().expect("no panic") = Xoshiro256PlusPlus::seed_from_u64(seed);
        *self.proxy.choice.lock().expect("no panic") = Choice::Share(share);
    }

    /// Returns the faults since the last call.
    pub fn stop_failing(&self) -> BTreeMap<ApiFault, usize> {
        *self.proxy.choice.lock().expect("no panic") = Choice::Nothing;
        std::mem::take(&mut self.proxy.caused.lock().expect("no panic"))
    }

    fn choosing(bed: &Testbed, client: kube::Client, seed: u64, choice: Choice) -> Self {
        let proxy = Arc::new(Proxy {
            client,
            choice: Mutex::new(choice),
            random: Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)),
            caused: Mutex::default(),
        });
        let mut server = JoinSet::new();
        let address = bed.block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
            let address = listener.local_addr().expect("an address");
            server.spawn(proxy.clone().serve(listener));
            address
        });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "faulty",
            "contexts": [{"name": "faulty", "context": {"cluster": "faulty", "user": "anyone"}}],
            "clusters": [{"name": "faulty", "cluster": {"server": format!("http://{address}")}}],
            "users": [{"name": "anyone", "user": {}}],
        });
        let kubeconfig = bed.folder().join("kubeconfig");
        std::fs::write(&kubeconfig, config.to_string()).expect("a writable folder");
        Self {
            kubeconfig,
            proxy,
            _server: server,
        }
    }

    /// How often each fault has happened.
    pub fn caused(&self) -> BTreeMap<ApiFault, usize> {
        self.proxy.caused.lock().expect("no panic").clone()
    }
}

impl Proxy {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let _ = stream.set_nodelay(true);
            let proxy = self.clone();
            let service = hyper::service::service_fn(move |request| proxy.clone().answer(request));
            let connection = hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service);
            tokio::spawn(connection.with_upgrades());
        }
    }

    /// An error closes the connection.
    async fn answer(self: Arc<Self>, mut request: Request<Incoming>) -> Result<Response<Body>> {
        let fault = self.choose(&request);
        if let Some(fault) = fault.filter(|fault| *fault != ApiFault::CutTunnel) {
            self.count(fault);
        }
        match fault {
            Some(ApiFault::Conflict) => return refusal(409, "Conflict"),
            Some(ApiFault::Expired) => return refusal(410, "Expired"),
            Some(ApiFault::Busy) => return refusal(429, "TooManyRequests"),
            Some(ApiFault::Internal) => return refusal(500, "InternalError"),
            Some(ApiFault::LostRequest) => bail!("the request is lost"),
            Some(ApiFault::LostReply | ApiFault::CutTunnel) | None => {}
        }
        let caller = hyper::upgrade::on(&mut request);
        let (mut head, body) = request.into_parts();
        if !matches!(*self.choice.lock().expect("no panic"), Choice::Nothing) {
            head.uri = with_small_pages(&head.uri.to_string()).parse()?;
        }
        head.headers.remove(header::HOST);
        head.headers.remove(header::ACCEPT_ENCODING);
        let request = Request::from_parts(head, body.collect().await?.to_bytes().into());
        let mut response = self.client.send(request).await?;
        if fault == Some(ApiFault::LostReply) {
            bail!("the reply is lost");
        }
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let server = hyper::upgrade::on(&mut response);
            tokio::spawn(self.tunnel(caller, server, fault.is_some()));
        }
        Ok(response)
    }

    fn choose(&self, request: &Request<Incoming>) -> Option<ApiFault> {
        match &mut *self.choice.lock().expect("no panic") {
            Choice::Nothing => None,
            Choice::Share(share) => self.draw(request, *share),
            Choice::FirstWrites(fault, seen) => {
                let line = format!("{} {}", request.method(), request.uri());
                let is_first = seen.insert(line);
                (is_first && request.method() != Method::GET).then_some(*fault)
            }
        }
    }

    fn draw(&self, request: &Request<Incoming>, share: f64) -> Option<ApiFault> {
        use ApiFault::*;
        let query = request.uri().query().unwrap_or_default();
        let (special, times) = if request.headers().contains_key(header::UPGRADE) {
            (Some(CutTunnel), 2.0)
        } else if query.contains("continue=") {
            (Some(Expired), 2.0)
        } else {
            // Only a write of an object that exists can meet a newer version of it.
            let may_conflict = [Method::PUT, Method::PATCH].contains(request.method());
            (may_conflict.then_some(Conflict), 0.5)
        };
        let mut random = self.random.lock().expect("no panic");
        let draw: f64 = random.random();
        if draw < share {
            let common = [Busy, Internal, LostRequest, LostReply];
            common.choose(&mut *random).copied()
        } else {
            special.filter(|_| draw < share * (1.0 + times))
        }
    }

    fn count(&self, fault: ApiFault) {
        let mut caused = self.caused.lock().expect("no panic");
        *caused.entry(fault).or_default() += 1;
    }

    async fn tunnel(
        self: Arc<Self>,
        caller: OnUpgrade,
        server: OnUpgrade,
        cut: bool,
    ) -> Result<()> {
        let (mut caller, mut server) = (TokioIo::new(caller.await?), TokioIo::new(server.await?));
        let life = if cut {
            let mut random = self.random.lock().expect("no panic");
            Duration::from_millis(random.random_range(0..LONGEST_CUT_TUNNEL_MS))
        } else {
            Duration::MAX
        };
        let copy = tokio::io::copy_bidirectional(&mut caller, &mut server);
        if tokio::time::timeout(life, copy).await.is_err() {
            self.count(ApiFault::CutTunnel);
        }
        Ok(())
    }
}

/// Only for a caller that sets a limit, and so expects pages.
fn with_small_pages(uri: &str) -> String {
    let Some((path, query)) = uri.split_once('?') else {
        return uri.to_owned();
    };
    let shrink = |option| match str::starts_with(option, "limit=") {
        true => PAGE_SIZE,
        false => option,
    };
    let options: Vec<&str> = query.split('&').map(shrink).collect();
    format!("{path}?{}", options.join("&"))
}

fn refusal(code: u16, reason: &str) -> Result<Response<Body>> {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code, "reason": reason, "message": format!("injected fault: {reason}"),
    });
    Ok(Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json")
        .body(status.to_string().into_bytes().into())?)
}
