//! What can be checked of `examples/crossplane` without Crossplane.

use clap::Parser;
use rediskube_acceptance::{CONTROLLER_NAME, CONTROLLER_NAMESPACE, Testbed, eventually};
use serde_json::{Value, json};

use crate::arguments::spec_of;
use crate::command::{Flags, manifests};
use crate::{cluster_schema, documents, example, schema_in, send};

fn object(file: &str, kind: &str) -> Value {
    let objects = documents(&example(&format!("crossplane/{file}.yaml")));
    objects.into_iter().find(|it| it["kind"] == kind).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Of a path such as `metadata.annotations[a.b/c]`.
fn steps(path: &Value) -> impl Iterator<Item = &str> {
    let mut parts = text(path).trim_end_matches(']').split('[');
    parts.next().unwrap().split('.').chain(parts)
}

fn type_at<'a>(schema: &'a Value, path: &Value) -> &'a str {
    let field = steps(path).fold(schema, |at, step| &at["properties"][step]);
    (field["type"].as_str()).unwrap_or_else(|| panic!("there is no field {path}"))
}

/// Applies the few kinds of patch that the example uses, as its function documents them.
fn composed() -> Value {
    let (cache, composition) = (
        object("cache", "Cache"),
        object("composition", "Composition"),
    );
    let definition = object("definition", "CompositeResourceDefinition");
    let of_cache = schema_in(&definition);
    let kind = json!({"apiVersion": cache["apiVersion"], "kind": cache["kind"]});
    assert_eq!(composition["spec"]["compositeTypeRef"], kind);

    let template = &composition["spec"]["pipeline"][0]["input"]["resources"][0];
    let mut cluster = template["base"].clone();
    cluster["metadata"]["generateName"] = json!("sessions-");
    for patch in template["patches"].as_array().unwrap() {
        let (from, to) = (&patch["fromFieldPath"], &patch["toFieldPath"]);
        if patch["type"] == "ToCompositeFieldPath" {
            assert_eq!(type_at(&cluster_schema(), from), type_at(of_cache, to));
            continue;
        }
        let mut value = steps(from).fold(&cache, |at, step| &at[step]).clone();
        if text(from).starts_with("spec.") {
            assert_eq!(value.is_string(), type_at(of_cache, from) == "string");
        }
        if let Some(format) = patch["transforms"][0]["string"]["fmt"].as_str() {
            value = json!(format.replace("%s", text(&value)));
        }
        *steps(to).fold(&mut cluster, |at, step| &mut at[step]) = value;
    }
    cluster
}

pub fn the_composed_cluster_is_accepted(bed: &Testbed) {
    bed.apply(&example("crossplane/compose-role.yaml"));
    let binding =
        "create clusterrolebinding composer --clusterrole=rediskube-compose --user=composer";
    bed.kubectl(&Vec::from_iter(binding.split(' '))).succeeds();
    let cluster = composed().to_string();
    let stored = eventually("the role to let the composed cluster in", || {
        let outcome = send(bed, "create --as=composer --output=json", &cluster);
        serde_json::from_str::<Value>(&outcome.stdout).map_err(|_| outcome.stderr.clone())
    });
    let secret = &stored["spec"]["writeConnectionSecretToRef"]["name"];
    assert_eq!(secret, "sessions-connection");
    let spec = spec_of(stored);
    assert_eq!(spec.validate_as_new(), []);
    let expected = json!({
        "name": "sessions",
        "shards": 4,
        "replicas_per_shard": 1,
        "survive": "zone",
        "resources": {"memory": "1Gi"},
        "config": {"maxmemory-policy": "allkeys-lru"},
    });
    assert_eq!(spec, serde_json::from_value(expected).unwrap());
}

pub fn another_account_gets_the_same_rights(bed: &Testbed) {
    const HOME: &str = "crossplane-system";
    let runtime = &object("provider", "DeploymentRuntimeConfig")["spec"];
    let name = text(&runtime["serviceAccountTemplate"]["metadata"]["name"]);
    let pod = &runtime["deploymentTemplate"]["spec"]["template"]["spec"];
    let args = pod["containers"][0]["args"].as_array().unwrap();
    let args = Vec::from_iter(args.iter().map(text));
    Flags::try_parse_from(["controller"].iter().chain(&args)).unwrap();
    let flag = format!("--roles-for {HOME}/{name}");
    assert!(example("crossplane/provider.yaml").contains(&flag));

    // At home, and in a namespace that it manages.
    let rights = |home: &str, name: &str| {
        let account = format!("--as=system:serviceaccount:{home}:{name}");
        [home, "default"].map(|it| {
            let list = bed.kubectl(&["auth", "can-i", "--list", &account, "--namespace", it]);
            let mut lines = Vec::from_iter(list.succeeds().stdout.lines().map(str::to_owned));
            lines.sort();
            lines
        })
    };
    let own = rights(CONTROLLER_NAMESPACE, CONTROLLER_NAME);
    assert_ne!(rights(HOME, name), own);

    let printed = manifests(&[Vec::from_iter(flag.split(' ')), args].concat());
    let printed = &printed.succeeds().stdout;
    let is_for_rights = |it: &Value| it["apiVersion"] == "rbac.authorization.k8s.io/v1";
    assert!(documents(printed).iter().all(is_for_rights));
    bed.kubectl(&["create", "namespace", HOME]).succeeds();
    bed.apply(printed);
    eventually("the account to get the rights", || {
        match rights(HOME, name) {
            theirs if theirs == own => Ok(()),
            theirs => Err(format!("{theirs:#?}\nis not\n{own:#?}")),
        }
    });
}
