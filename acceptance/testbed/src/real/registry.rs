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
use rediskube_dist::image::Image as OurImage;
use rediskube_dist::oci::{Blobs, Compression, Layer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::OnceCell;

use crate::environment::architecture;
use crate::image::{self, Base, Image};
use crate::paths;

pub(super) const PORT: u16 = 5000;
const SANDBOX: &str = "docker.io/library/pause:latest";

/// The media type and the contents of each, by digest.
type Served = BTreeMap<String, (&'static str, Bytes)>;

#[derive(Default)]
struct Registry {
    /// The digest of each image's manifest. The sandbox is `None`.
    manifests: Vec<(Option<Image>, String)>,
    documents: Served,
    layers: BTreeMap<String, PathBuf>,
    /// It changes with each build, so it is packed only when a node asks for it.
    ours: OnceCell<Ours>,
}

struct Ours {
    index: String,
    blobs: Served,
}

impl Ours {
    /// As a release has it, but without the crates' licences, and without the compression, which is slow for a debug build.
    fn pack() -> Result<Self> {
        let provider = paths::built(paths::PROVIDER)?;
        let image = OurImage::build(&[(architecture(), &provider)], b"", Compression::None)?;
        Ok(Self {
            index: image.index.digest,
            blobs: to_serve(image.blobs),
        })
    }
}

fn to_serve(blobs: Blobs) -> Served {
    let all = blobs.0.into_iter();
    all.map(|(digest, blob)| (digest, (blob.media_type, blob.bytes.into())))
        .collect()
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
        Image::Ours => unreachable!("the packager has its recipe"),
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
        let (mut registry, mut documents) = (Self::default(), Blobs::default());
        for image in images.map(Some).chain([None]) {
            registry.add(image, folder, &mut documents)?;
        }
        registry.documents = to_serve(documents);
        Ok(registry)
    }

    fn add(&mut self, image: Option<Image>, folder: &Path, documents: &mut Blobs) -> Result<()> {
        let (names, mut settings) = recipe(image);
        settings["Env"] =
            json!(["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]);
        let mut layers = Vec::new();
        for file in names.iter().map(|name| folder.join(format!("{name}.tar"))) {
            let hex = std::fs::read_to_string(file.with_extension("sha256"))?;
            let digest = format!("sha256:{}", hex.trim());
            layers.push(Layer::plain(digest.clone(), file.metadata()?.len()));
            self.layers.insert(digest, file);
        }
        let manifest = documents.add_manifest(architecture(), &settings, layers);
        self.manifests.push((image, manifest.descriptor.digest));
        Ok(())
    }

    /// The digest that a path such as `/v2/library/redis/manifests/8` stands for, at this host.
    async fn resolve(&self, host: &str, path: &str) -> Option<String> {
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
        if image == Some(Image::Ours) {
            let pack = || async { tokio::task::spawn_blocking(Ours::pack).await? };
            let ours = self.ours.get_or_try_init(pack).await;
            let ours = ours.inspect_err(|error| eprintln!("testbed: {error:#}"));
            return Some(ours.ok()?.index.clone());
        }
        let (_, digest) = self.manifests.iter().find(|(it, _)| *it == image)?;
        Some(digest.clone())
    }

    async fn answer<B>(&self, request: Request<B>) -> Option<Response<Full<Bytes>>> {
        let (path, query) = (request.uri().path(), request.uri().query());
        // Clients other than containerd first ask whether this is a registry.
        if path == "/v2/" {
            return Some(Response::default());
        }
        let host = query.and_then(|it| it.strip_prefix("ns="));
        let digest = self.resolve(host.unwrap_or("docker.io"), path).await?;
        let of_ours = self.ours.get().and_then(|ours| ours.blobs.get(&digest));
        let (kind, body) = match of_ours.or(self.documents.get(&digest)) {
            Some(found) => found.clone(),
            None => {
                let layer = tokio::fs::read(self.layers.get(&digest)?).await.ok()?;
                ("application/octet-stream", layer.into())
            }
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
