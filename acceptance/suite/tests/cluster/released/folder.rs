//! The folder of one release: how it is filled, and how a testbed is given what it holds.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rediskube_acceptance::{Cli, Root, Testbed, eventually, needs_testbed, paths};
use serde_json::{Value, json};

/// The files of each cluster's one member.
type Volumes = BTreeMap<String, BTreeMap<String, String>>;

const STATE: &str = "terraform.tfstate";
const LABELLED_KINDS: &str = "configmap,secret,service,pvc,statefulset";

pub struct Folder(PathBuf);

impl Folder {
    pub fn of(release: &str) -> Self {
        let all = paths::workspace().join("acceptance/suite/tests/cluster/released");
        Self(all.join(release))
    }

    pub fn is_filled(&self) -> bool {
        self.0.join("objects.json").exists()
    }

    pub fn backup_url(&self) -> String {
        format!("file://{}", self.0.join("backups").display())
    }

    pub fn clusters(&self) -> Vec<String> {
        self.volumes().into_keys().collect()
    }

    fn volumes(&self) -> Volumes {
        serde_json::from_slice(&fs::read(self.0.join("volumes.json")).unwrap()).unwrap()
    }

    fn root(&self, bed: &Testbed) -> Root {
        let root = bed.empty_root(Cli::Terraform);
        fs::copy(self.0.join("main.tf"), root.folder().join("main.tf")).unwrap();
        root.init().succeeds();
        root
    }

    /// Returns the configuration with its state, once every member runs on its stored volume.
    pub fn open(&self, bed: &Testbed) -> Root {
        needs_testbed("fill volumes");
        let (objects, volumes) = (self.0.join("objects.json"), self.volumes());
        let manager = "--field-manager=rediskube";
        let apply = ["apply", "--server-side", "--force-conflicts", manager, "-f"];
        bed.kubectl(&[&apply[..], &[objects.to_str().unwrap()]].concat())
            .succeeds();
        for name in volumes.keys() {
            bed.pod_address(&format!("{name}-0-0-0"));
        }
        bed.stop_nodes(&["laptop"]);
        for (name, files) in &volumes {
            let folder = bed.claim_folder(&format!("data-{name}-0-0"));
            fs::remove_dir_all(&folder).unwrap();
            for (path, contents) in files {
                let file = folder.join(path);
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, contents).unwrap();
            }
        }
        bed.start_nodes(&["laptop"]);
        for name in volumes.keys() {
            bed.wait_ready(&format!("{name}-0-0-0"));
        }
        let root = self.root(bed);
        fs::copy(self.0.join("state.json"), root.folder().join(STATE)).unwrap();
        root
    }

    /// Applies `main.tf` and `manifests.yaml` with this build, and stores all that they leave.
    pub fn fill(&self, bed: &Testbed) {
        let _controller = bed.controller(&[]);
        bed.apply(&fs::read_to_string(self.0.join("manifests.yaml")).unwrap());
        bed.redis_cluster("managed", &json!({})).settles();
        let root = self.root(bed);
        root.apply().succeeds();
        fs::copy(root.folder().join(STATE), self.0.join("state.json")).unwrap();

        let mut volumes = Volumes::new();
        for name in ["cluster", "managed", "standalone"] {
            let cache = bed.cache(Cli::Terraform, name);
            cache.run("0-0", &["SET", "stored-by", env!("CARGO_PKG_VERSION")]);
            let folder = bed.claim_folder(&cache.claim_name("0-0"));
            let files = eventually("the write to reach the volume", || {
                let files = files_in(&folder, "");
                let is_there = files.values().any(|it| it.contains("stored-by"));
                is_there.then_some(files).ok_or("it has not")
            });
            volumes.insert(name.into(), files);
        }
        self.write("volumes.json", &json!(volumes));
        bed.provider(&["backup", "default/cluster", "--to", &self.backup_url()])
            .succeeds();

        let labelled = bed.list(&format!(
            "{LABELLED_KINDS} -A -l app.kubernetes.io/managed-by"
        ));
        let others = bed.list("node,redisclusters,rediszonespreads");
        let items = Vec::from_iter(labelled.into_iter().chain(others).map(as_written));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        self.write("objects.json", &list);
    }

    fn write(&self, file: &str, value: &Value) {
        fs::write(self.0.join(file), format!("{value:#}\n")).unwrap();
    }
}

fn files_in(folder: &Path, prefix: &str) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (
            entry.path(),
            format!("{prefix}{}", entry.file_name().display()),
        );
        if path.is_dir() {
            files.extend(files_in(&path, &format!("{name}/")));
        } else {
            files.insert(name, fs::read_to_string(path).unwrap());
        }
    }
    files
}

/// Without what Kubernetes has added, which would be wrong in another cluster.
fn as_written(mut object: Value) -> Value {
    let retain = |fields: &mut Value, is_kept: &dyn Fn(&str) -> bool| {
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|name, _| is_kept(name));
        }
    };
    retain(&mut object, &|it| it != "status");
    let metadata = &mut object["metadata"];
    let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
    retain(metadata, &|it| kept.contains(&it));
    if let Some(annotations) = metadata.get_mut("annotations") {
        retain(annotations, &|it| !it.contains("kubernetes.io/"));
    }
    if let Some(spec) = object.get_mut("spec") {
        let is_headless = spec["clusterIP"] == "None";
        retain(spec, &|it| match it {
            "clusterIP" => is_headless,
            _ => !["clusterIPs", "volumeName"].contains(&it),
        });
    }
    object
}
