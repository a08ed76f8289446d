//! The archives of the image and of the package, read as a container engine and Crossplane would.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use elf::abi::{EM_AARCH64, EM_X86_64, PT_INTERP};
use rediskube_dist::image::{Image, crossplane};
use rediskube_dist::oci::{self, Compression};
use serde_json::{Value, json};
use tempfile::TempDir;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LICENSE: &[u8] = include_bytes!("../../../LICENSE");

/// Each file's mode and contents.
type Files = BTreeMap<String, (u32, Vec<u8>)>;

/// The headers of a 64-bit program, which is static unless it names a loader.
fn program(machine: u16, loader: &str) -> Vec<u8> {
    let mut bytes = vec![0; 120];
    bytes[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    bytes[18..20].copy_from_slice(&machine.to_le_bytes());
    if !loader.is_empty() {
        // Where the table of segments is, and the size and number of its entries.
        (bytes[32], bytes[54], bytes[56]) = (64, 56, 1);
        // The segment's kind, start and length.
        (bytes[64], bytes[72], bytes[96]) = (PT_INTERP as u8, 120, loader.len() as u8);
    }
    [&bytes, loader.as_bytes()].concat()
}

fn archive(builds: &[(&str, Vec<u8>)]) -> Result<Vec<u8>> {
    image(builds)?.archive()
}

fn image(builds: &[(&str, Vec<u8>)]) -> Result<Image> {
    let folder = TempDir::new()?;
    let mut files: Vec<(&str, PathBuf)> = Vec::new();
    for (architecture, binary) in builds {
        let file = folder.path().join(architecture);
        std::fs::write(&file, binary)?;
        files.push((architecture, file));
    }
    let builds: Vec<_> = files.iter().map(|(it, file)| (*it, &**file)).collect();
    Image::build(&builds, b"theirs", Compression::Gzip)
}

fn unpack(tar: &[u8]) -> Files {
    let mut files = Files::new();
    for entry in tar::Archive::new(tar).entries().unwrap() {
        let mut entry = entry.unwrap();
        let header = entry.header().clone();
        assert_eq!([header.uid(), header.mtime()].map(Result::unwrap), [0, 0]);
        if header.entry_type().is_file() {
            let mut contents = Vec::new();
            entry.read_to_end(&mut contents).unwrap();
            let path = entry.path().unwrap().display().to_string();
            files.insert(path, (header.mode().unwrap(), contents));
        }
    }
    files
}

fn gunzip(layer: &[u8]) -> Vec<u8> {
    let mut tar = Vec::new();
    let mut decoder = flate2::read::GzDecoder::new(layer);
    decoder.read_to_end(&mut tar).unwrap();
    tar
}

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

/// Checks the digest and the size on the way.
fn follow<'a>(archive: &'a Files, descriptor: &Value) -> &'a [u8] {
    let name = descriptor["digest"].as_str().unwrap().replace(':', "/");
    let (_, bytes) = &archive[&format!("blobs/{name}")];
    assert_eq!(descriptor["digest"], oci::digest(bytes));
    assert_eq!(descriptor["size"], bytes.len());
    bytes
}

#[test]
fn one_index_leads_to_each_architectures_binary() {
    let mut builds = [
        ("amd64", program(EM_X86_64, "")),
        ("arm64", program(EM_AARCH64, "")),
    ];
    let bytes = archive(&builds).unwrap();
    let files = unpack(&bytes);
    let top = parse(&files["index.json"].1);
    let index = parse(follow(&files, &top["manifests"][0]));
    let for_docker = parse(&files["manifest.json"].1);
    assert_eq!(index["manifests"].as_array().unwrap().len(), builds.len());
    assert_eq!(for_docker[0]["RepoTags"][1], format!("rediskube:{VERSION}"));

    for (place, (architecture, binary)) in builds.iter().enumerate() {
        let entry = &index["manifests"][place];
        assert_eq!(entry["platform"]["architecture"], *architecture);
        let manifest = parse(follow(&files, entry));
        let [config, layer] =
            [&manifest["config"], &manifest["layers"][0]].map(|it| follow(&files, it));
        let named = |path: &Value| &files[path.as_str().unwrap()].1;
        assert_eq!(named(&for_docker[place]["Config"]), config);
        assert_eq!(named(&for_docker[place]["Layers"][0]), layer);

        let (config, tar) = (parse(config), gunzip(layer));
        assert_eq!(config["rootfs"]["diff_ids"], json!([oci::digest(&tar)]));
        assert_eq!(config["architecture"], *architecture);
        assert_eq!(config["config"]["User"], "65532:65532");

        let root = unpack(&tar);
        let entrypoint = config["config"]["Entrypoint"][0].as_str().unwrap();
        assert_eq!(root[&entrypoint[1..]], (0o755, binary.clone()));
        assert_eq!(root["licenses/LICENSE"], (0o644, LICENSE.into()));
        assert_eq!(root["licenses/THIRD-PARTY-NOTICES"].1, b"theirs");
        let roots = str::from_utf8(&root["etc/ssl/certs/ca-certificates.crt"].1).unwrap();
        assert!(roots.matches("BEGIN CERTIFICATE").count() > 50);
        assert!(!root.keys().any(|path| path.contains(".so")));
    }

    builds.reverse();
    assert!(archive(&builds).unwrap() == bytes, "it is not reproducible");
}

#[test]
fn a_binary_that_would_not_run_is_refused() {
    for (binary, reason) in [
        (b"#!/bin/sh\n".to_vec(), "no program for Linux"),
        (
            program(EM_AARCH64, ""),
            "built for arm64, and not for amd64",
        ),
        (program(EM_X86_64, "/lib/other.so\0"), "linked dynamically"),
    ] {
        let error = archive(&[("amd64", binary)]).unwrap_err();
        assert!(format!("{error:#}").contains(reason), "{error:#}");
    }
}

fn schemas() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../schemas")
}

#[test]
fn the_package_meets_crossplanes_specification() {
    let mut builds = [
        ("amd64", program(EM_X86_64, "")),
        ("arm64", program(EM_AARCH64, "")),
    ];
    let package = |builds: &[_]| crossplane::package(&image(builds).unwrap(), &schemas()).unwrap();
    let bytes = package(&builds);
    let files = unpack(&bytes);
    let top = parse(&files["index.json"].1);
    let index = parse(follow(&files, &top["manifests"][0]));

    for (place, (architecture, binary)) in builds.iter().enumerate() {
        let entry = &index["manifests"][place];
        let platform = json!({"os": "linux", "architecture": architecture});
        assert_eq!(entry["platform"], platform);
        let manifest = parse(follow(&files, entry));
        let config = parse(follow(&files, &manifest["config"]));
        let layers = manifest["layers"].as_array().unwrap();
        let tars = Vec::from_iter(layers.iter().map(|it| gunzip(follow(&files, it))));
        let diff_ids = Vec::from_iter(tars.iter().map(|it| oci::digest(it)));
        assert_eq!(config["rootfs"]["diff_ids"], json!(diff_ids));

        let is_base = |it: &&Value| it["annotations"]["io.crossplane.xpkg"] == "base";
        let [base] = Vec::from_iter(layers.iter().filter(is_base))[..] else {
            panic!("not exactly one base layer in {layers:?}");
        };
        let label = format!("io.crossplane.xpkg:{}", base["digest"].as_str().unwrap());
        assert_eq!(config["config"]["Labels"][label], "base");
        let base = unpack(&gunzip(follow(&files, base)));
        assert_eq!(Vec::from_iter(base.keys()), ["package.yaml"]);
        holds_one_provider_and_every_definition(&base["package.yaml"].1);

        // Crossplane passes no arguments, and chooses a user of its own.
        let entrypoint = &config["config"]["Entrypoint"];
        assert_eq!(entrypoint[1], "controller");
        let root: Files = tars.iter().flat_map(|it| unpack(it)).collect();
        let path = entrypoint[0].as_str().unwrap();
        assert_eq!(root[&path[1..]], (0o755, binary.clone()));
        assert!(root.values().all(|(mode, _)| mode & 0o004 != 0));
    }

    let for_docker = parse(&files["manifest.json"].1);
    assert_eq!(for_docker.as_array().unwrap().len(), 1);
    let config = parse(&files[for_docker[0]["Config"].as_str().unwrap()].1);
    assert_eq!(config["architecture"], "amd64");

    builds.reverse();
    assert!(package(&builds) == bytes, "it is not reproducible");
}

fn holds_one_provider_and_every_definition(stream: &[u8]) {
    let yaml = |text: &str| serde_saphyr::from_str::<Value>(text).unwrap();
    // Crossplane splits the stream at these lines, before it parses anything.
    let documents = str::from_utf8(stream).unwrap().split("\n---\n");
    let objects = Vec::from_iter(documents.map(yaml));
    let (meta, definitions) = objects.split_first().unwrap();
    assert_eq!(meta["apiVersion"], "meta.pkg.crossplane.io/v1");
    assert_eq!(meta["kind"], "Provider");
    assert_eq!(meta["metadata"]["name"], "rediskube");
    // With safe-start, Crossplane would leave out the definitions that nobody has activated.
    assert_eq!(meta["spec"].get("capabilities"), None);

    for definition in definitions {
        assert_eq!(definition["apiVersion"], "apiextensions.k8s.io/v1");
        assert_eq!(definition["kind"], "CustomResourceDefinition");
    }
    let files = std::fs::read_dir(schemas()).unwrap();
    let mut files = Vec::from_iter(files.map(|it| it.unwrap().path()));
    files.retain(|it| it.extension().is_some_and(|it| it == "yaml"));
    files.sort();
    let read = |file: &PathBuf| yaml(&std::fs::read_to_string(file).unwrap());
    assert!(definitions == Vec::from_iter(files.iter().map(read)));
}

#[test]
fn a_package_with_no_definitions_is_refused() {
    let image = image(&[("amd64", program(EM_X86_64, ""))]).unwrap();
    let error = crossplane::package(&image, TempDir::new().unwrap().path()).unwrap_err();
    assert!(error.to_string().contains("has no *.crd.yaml"), "{error}");
}
