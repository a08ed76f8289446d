//! Every way to reach the API server. An empty plan proves a connection, since refresh needs one.

use std::fs;
use std::process::Command;

use rediskube_acceptance::{API_SERVER, Cli, Outcome, Root, Testbed, paths, run, tools};

use crate::loopback::Server;
use crate::{CATALOG, on_three_zones};

/// Nothing listens here.
const CLOSED: &str = "https://127.0.0.1:1";

#[test]
fn the_provider_block_connects_as_configured() {
    on_three_zones(|bed| {
        for cli in Cli::BOTH {
            let root = bed.root(cli, "").without_env("KUBECONFIG");
            unknown_host(&root);
            unreachable_server(&root);
            exec_and_logs(&root);
            if cli == Cli::Terraform {
                kubeconfigs(&root);
                certificates_and_proxy(&root);
                in_cluster(bed, &root);
            }
            configure(&root, &format!("config_path = {:?}", paths::kubeconfig()))
                .destroy()
                .succeeds();
        }
    });
}

fn pki(name: &str) -> String {
    fs::read_to_string(paths::pki(name)).unwrap()
}

fn configure<'a>(root: &'a Root, arguments: &str) -> &'a Root {
    root.write(&format!(
        "{CATALOG}provider \"rediskube\" {{\n{arguments}\n}}"
    ))
}

fn plan(root: &Root, arguments: &str) -> Outcome {
    configure(root, arguments).plan()
}

fn trusting(host: &str) -> String {
    format!(
        "host = {host}\ncluster_ca_certificate = file({:?})\n",
        paths::pki("ca.crt")
    )
}

fn with_token(host: &str) -> String {
    format!(
        "{}token = file({:?})\n",
        trusting(host),
        paths::pki("admin.token")
    )
}

fn unknown_host(root: &Root) {
    root.write_file(
        "host.tf",
        &format!("resource \"terraform_data\" \"host\" {{ input = {API_SERVER:?} }}"),
    );
    plan(root, &with_token("terraform_data.host.output"))
        .has_changes()
        .says("The pool cache will be checked at apply");
    root.apply().succeeds();
    // What exists does not read as gone while the host is unknown again.
    root.run(&["plan", "-replace=terraform_data.host"])
        .succeeds()
        .says("1 to add, 0 to change, 1 to destroy");
}

fn unreachable_server(root: &Root) {
    let state = || fs::read_to_string(root.folder().join("terraform.tfstate")).unwrap();
    let before = state();
    configure(root, &with_token(&format!("{CLOSED:?}")))
        .apply()
        .fails()
        .says(&format!(
            "cannot reach the Kubernetes API server at {CLOSED}"
        ))
        .says("Connection refused");
    assert_eq!(state(), before);
}

/// The program's first token is one that the server refuses, as it would an expired one.
fn exec_and_logs(root: &Root) {
    let script = r#"
        if [ -e runs ]; then token=$(cat "$1"); else token=$STALE; fi
        echo run >>runs
        printf '{"kind":"ExecCredential","status":{"token":"%s"}}' "$token"
    "#;
    root.write_file("login.sh", script);
    let exec = format!(
        "exec {{\napi_version = \"client.authentication.k8s.io/v1\"\ncommand = \"sh\"\n\
         args = [\"login.sh\", {:?}]\nenv = {{ STALE = \"stale-secret\" }}\n}}",
        paths::pki("admin.token")
    );
    let arguments = trusting(&format!("{API_SERVER:?}")) + &exec;
    plan(&root.with_env("TF_LOG", "trace"), &arguments)
        .is_empty_plan()
        .says("GET /api/v1/nodes")
        .says("Some(401)")
        .never_says("stale-secret")
        .never_says(pki("admin.token").trim());
    assert_eq!(
        fs::read_to_string(root.folder().join("runs")).unwrap(),
        "run\nrun\n"
    );

    // A token that says it has expired is not used twice, though the server would take it.
    let expired = r#""status":{"expirationTimestamp":"2020-01-01T00:00:00Z","#;
    root.write_file("login.sh", &script.replace(r#""status":{"#, expired))
        .write_file("runs", "");
    root.plan().is_empty_plan();
    assert!(
        fs::read_to_string(root.folder().join("runs"))
            .unwrap()
            .lines()
            .count()
            > 3
    );

    root.write_file(
        "login.sh",
        "echo half-a-secret; echo 'please log in' >&2; exit 3",
    );
    root.plan()
        .fails()
        .says("please log in")
        .never_says("half-a-secret");
}

fn kubeconfigs(root: &Root) {
    plan(root, "")
        .fails()
        .says("no Kubernetes cluster is configured");
    let contexts = "\u{feff}current-context: old\r\ncontexts:\r\n\
                    - {name: old, context: {cluster: old, user: me}}\r\n\
                    - {name: new, context: {cluster: new, user: me}}\r\n";
    let entries = format!(
        "clusters:\n- {{name: old, cluster: {{server: '{CLOSED}'}}}}\n\
         - {{name: new, cluster: {{server: '{API_SERVER}', certificate-authority: ca.crt}}}}\n\
         users:\n- {{name: me, user: {{tokenFile: token}}}}\n"
    );
    root.write_file("contexts.yaml", contexts)
        .write_file("kube/entries.yaml", &entries)
        .write_file("kube/ca.crt", &pki("ca.crt"))
        .write_file("kube/token", &(pki("admin.token") + "\n"));
    let arguments =
        "config_paths = [\"contexts.yaml\", \"~/entries.yaml\"]\nconfig_context = \"new\"";
    plan(
        &root.with_env("HOME", root.folder().join("kube")),
        arguments,
    )
    .is_empty_plan();
    let by_variables = root.with_env("KUBE_CONFIG_PATHS", "contexts.yaml:kube/entries.yaml");
    plan(&by_variables.with_env("KUBE_CTX", "new"), "").is_empty_plan();
    by_variables.plan().fails().says(CLOSED);
}

fn certificates_and_proxy(root: &Root) {
    let proxy = Server::proxy();
    let certified = root
        .with_env("KUBE_CLIENT_CERT_DATA", pki("admin.crt"))
        .with_env("KUBE_CLIENT_KEY_DATA", pki("admin.key"));
    // Only the proxy leads from the closed port to the API server.
    let arguments = format!(
        "{}proxy_url = \"http://{}\"",
        trusting(&format!("{CLOSED:?}")),
        proxy.address
    );
    plan(&certified.with_env("NO_PROXY", "127.0.0.1"), &arguments).is_empty_plan();
    assert!(proxy.callers() > 0);

    plan(
        &certified,
        &format!("{arguments}\ntls_server_name = \"other.invalid\""),
    )
    .fails()
    .says("certificate not valid for name");
    // A local cluster is reached directly, as kubectl reaches it.
    plan(
        &certified.with_env("HTTPS_PROXY", CLOSED),
        &format!("host = {API_SERVER:?}\ninsecure = true"),
    )
    .is_empty_plan();
}

/// Gives Terraform the files and variables that a pod has.
fn in_cluster(bed: &Testbed, root: &Root) {
    let account = bed.folder();
    fs::copy(paths::pki("ca.crt"), account.join("ca.crt")).unwrap();
    fs::copy(paths::pki("admin.token"), account.join("token")).unwrap();
    let (host, port) = API_SERVER
        .trim_start_matches("https://")
        .split_once(':')
        .unwrap();
    let plan = configure(root, "").command(&["plan", "-detailed-exitcode"]);
    let mut pod = Command::new(tools::BUBBLEWRAP.program("bwrap"));
    for (name, value) in plan.get_envs() {
        match value {
            Some(value) => pod.env(name, value),
            None => pod.env_remove(name),
        };
    }
    pod.args(["--dev-bind", "/", "/", "--tmpfs", "/var", "--ro-bind"])
        .arg(account)
        .arg("/var/run/secrets/kubernetes.io/serviceaccount")
        .arg(plan.get_program())
        .args(plan.get_args())
        .envs([
            ("KUBERNETES_SERVICE_HOST", host),
            ("KUBERNETES_SERVICE_PORT", port),
        ])
        .current_dir(root.folder());
    run(&mut pod).is_empty_plan();
}
