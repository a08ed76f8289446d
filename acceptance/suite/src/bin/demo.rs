//! `cargo xtask demo`: the life of `examples/three-zones`, on a testbed that goes with it.

use std::process::Command;
use std::time::Instant;

use redis::Commands;
use rediskube_acceptance::{Cli, Endpoint, Root, Testbed, has_real_nodes, scenario};

const KEYS: u32 = 1000;

fn main() {
    let start = Instant::now();
    if !rediskube_testbed::is_inside() {
        let kind = if has_real_nodes() {
            "real nodes"
        } else {
            "nodes"
        };
        heading(&format!(
            "Starting a Kubernetes control plane with seven {kind} in three zones"
        ));
    }
    scenario("three-zones").run(tour);
    heading(&format!(
        "Done in {:.0?}. The testbed and its data are gone.",
        start.elapsed()
    ));
}

fn tour(bed: &Testbed) {
    kubectl(&[
        "get",
        "nodes",
        "--label-columns=topology.kubernetes.io/zone,role",
    ]);
    if has_real_nodes() {
        kubectl(&["get", "nodes", "-o", "wide"]);
    }
    let root = bed.example(Cli::Terraform, "three-zones");

    heading("Planning examples/three-zones: the provider checks that every member fits");
    show(&mut root.command(&["plan", "-out=reviewed"]));

    heading("Applying the plan: it returns when every slot is served and every replica is in sync");
    show(&mut root.command(&["apply", "reviewed"]));
    kubectl(&["get", "pods", "--output=wide"]);

    heading("Using the cluster as an application would");
    use_cluster(&endpoint(bed, &root));

    heading("Planning again: nothing is left to do");
    show(&mut root.command(&["plan", "-detailed-exitcode"]));

    heading("Cleaning up with terraform destroy");
    let destroyed = root.destroy();
    let mut lines = destroyed.succeeds().stdout.lines();
    println!(
        "{}",
        lines.rfind(|line| !line.is_empty()).unwrap_or_default()
    );
}

fn endpoint(bed: &Testbed, root: &Root) -> Endpoint {
    let text = |output| {
        root.output(output)
            .as_str()
            .expect("a string output")
            .to_owned()
    };
    let port = serde_json::from_value(root.output("port")).expect("a port number");
    Endpoint::new(text("host"))
        .port(port)
        .password(&bed.secret(&text("secret_name"), "password"))
}

fn use_cluster(endpoint: &Endpoint) {
    let mut client = endpoint
        .connect_cluster()
        .expect("a connection to the cluster");
    for number in 0..KEYS {
        let () = client
            .set(format!("demo:{number}"), number)
            .expect("a write");
    }
    for number in 0..KEYS {
        assert_eq!(client.get(format!("demo:{number}")), Ok(number));
    }
    println!("Wrote {KEYS} keys through a cluster client, and read each one back.");
    println!("$ redis-cli --cluster check");
    let check = endpoint.check_cluster();
    let is_summary = |line: &&str| line.contains("[OK]") || line.contains(" keys | ");
    check
        .succeeds()
        .stdout
        .lines()
        .filter(is_summary)
        .for_each(|line| println!("{line}"));
}

fn heading(text: &str) {
    println!("\n==> {text}");
}

fn kubectl(args: &[&str]) {
    show(Command::new("kubectl").args(args));
}

/// Runs a command with its output on the screen as it comes.
fn show(command: &mut Command) {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let line = words
        .map(|word| word.to_string_lossy())
        .collect::<Vec<_>>()
        .join(" ");
    println!("$ {line}");
    assert!(
        command.status().is_ok_and(|status| status.success()),
        "`{line}` failed"
    );
}
