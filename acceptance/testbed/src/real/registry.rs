//! A registry with the testbed's images, from which the nodes pull. Any other is not found.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use crate::image::{self, Base, Image};

pub(super) const PORT: u16 = 5000;
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const SANDBOX: &str = "docker.io/library/pause:latest";

#[derive(Default)]
struct Registry {
    /// The digest of each image's manifest. The sandbox is `None`.
    manifests: Vec<(Option<Image>, String)>,
    documents: BTreeMap<String, Bytes>,
    layers: BTreeMap<String, PathBuf>,
}

pub(super) fn digest(bytes: &[u8]) -> String {
    let hex = Sha256::digest(bytes)
        .into_iter()
        .map(|it| format!("{it:02x}"));
    format!("sha256:{}", hex.collect::<String>())
}

/// An image's layers, and its settings as its official namesake has them.
fn recipe(image: Option<Image>) -> (Vec<String>, Value) {
    let base = |base| match base {
        Base::Debian => String::from("debian"),
        Base::Alpine => String::from("busybox"),
    };
    let Some(image) = image else {
        let settings = json!({"Entrypoint": ["sleep", "2147483647"], "User": "65535:65535"});
        return (vec![base(Base::Alpine)], settings);
    };
    let entrypoint = ["docker-entrypoint.sh"];
    let (layers, mut settings) = match image {
        Image::Tools(kind) => (vec![base(kind)], json!({"Cmd": ["sh"]})),
        Image::Engine(engine, kind) => (
            vec![base(kind), format!("{}-{}", engine.name, engine.version)],
            json!({"Entrypoint": entrypoint, "Cmd": [engine.name]}),
        ),
        Image::Proxy => (
            vec![base(Base::Debian), "haproxy".into()],
            json!({"Entrypoint": entrypoint, "User": "haproxy"}),
        ),
        Image::Exporter => (
            vec!["redis_exporter".into()],
            json!({"Entrypoint": ["/redis_exporter"], "User": "59000:59000"}),
        ),
    };
    settings["WorkingDir"] = image.working_dir().into();
    settings["StopSignal"] = image.stop_signal().as_str().into();
    (layers, settings)
}

impl Registry {
    fn read(folder: &Path) -> Result<Self> {
        let bases = [Base::Debian, Base::Alpine];
        let engines = image::engines().flat_map(|it| bases.map(|base| Image::Engine(it, base)));
        let images = engines
            .chain(bases.map(Image::Tools))
            .chain([Image::Proxy, Image::Exporter]);
        let mut registry = Self::default();
        for image in images.map(Some).chain([None]) {
            registry.add(image, folder)?;
        }
        Ok(registry)
    }

    fn add(&mut self, image: Option<Image>, folder: &Path) -> Result<()> {
        let (names, mut settings) = recipe(image);
        settings["Env"] =
            json!(["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]);
        let mut layers = Vec::new();
        for file in names.iter().map(|name| folder.join(format!("{name}.tar"))) {
            let hex = std::fs::read_to_string(file.with_extension("sha256"))?;
            let digest = format!("sha256:{}", hex.trim());
            layers.push(json!({
                "mediaType": "application/vnd.oci.image.layer.v1.tar",
                "digest": digest,
                "size": file.metadata()?.len(),
            }));
            self.layers.insert(digest, file);
        }
        let config = json!({
            "architecture": crate::environment::architecture(),
            "os": "linux",
            "config": settings,
            "rootfs": {"type": "layers", "diff_ids": Vec::from_iter(layers.iter().map(|it| &it["digest"]))},
        });
        let config = json!({
            "mediaType": "application/vnd.oci.image.config.v1+json",
            "size": config.to_string().len(),
            "digest": self.keep(&config),
        });
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers});
        let digest = self.keep(&manifest);
        self.manifests.push((image, digest));
        Ok(())
    }

    fn keep(&mut self, document: &Value) -> String {
        let text = Bytes::from(document.to_string());
        self.documents.insert(digest(&text), text.clone());
        digest(&text)
    }

    /// The digest that a path such as `/v2/library/redis/manifests/8` stands for, at this host.
    fn resolve(&self, host: &str, path: &str) -> Option<String> {
        let (rest, reference) = path.strip_prefix("/v2/")?.rsplit_once('/')?;
        if reference.starts_with("sha256:") {
            return Some(reference.into());
        }
        let name = format!("{host}/{}:{reference}", rest.strip_suffix("/manifests")?);
        let image = if name == SANDBOX {
            None
        } else {
            Some(image::find(&name)?)
        };
        let (_, digest) = self.manifests.iter().find(|(it, _)| *it == image)?;
        Some(digest.clone())
    }

    async fn answer<B>(&self, request: Request<B>) -> Option<Response<Full<Bytes>>> {
        let (path, query) = (request.uri().path(), request.uri().query());
        let host = query.and_then(|it| it.strip_prefix("ns="));
        let digest = self.resolve(host.unwrap_or("docker.io"), path)?;
        let body = match self.documents.get(&digest) {
            Some(document) => document.clone(),
            None => tokio::fs::read(self.layers.get(&digest)?)
                .await
                .ok()?
                .into(),
        };
        let kind = match path.contains("/manifests/") {
            true => MANIFEST,
            false => "application/octet-stream",
        };
        let response = Response::builder()
            .header("Content-Type", kind)
            .header("Content-Length", body.len())
            .header("Docker-Content-Digest", digest);
        response.body(body.into()).ok()
    }
}

pub(super) async fn start(address: Ipv4Addr, folder: &Path) -> Result<()> {
    let registry = Arc::new(Registry::read(folder)?);
    let listener = TcpListener::bind((address, PORT)).await?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let registry = registry.clone();
            let service = service_fn(move |request| {
                let registry = registry.clone();
                async move {
                    let mut missing = Response::default();
                    *missing.status_mut() = StatusCode::NOT_FOUND;
                    Ok::<_, Infallible>(registry.answer(request).await.unwrap_or(missing))
                }
            });
            let http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
        }
    });
    Ok(())
}
