//! `cargo xtask picture`: draws what `terraform plan` prints for `examples/three-zones`.

use rediskube_acceptance::{Cli, paths, scenario};

const FILE: &str = "docs/plan.svg";

fn main() {
    scenario("three-zones").without_agent().run(|bed| {
        let root = bed.example(Cli::Terraform, "three-zones");
        let plan = root.without_env("TF_CLI_ARGS").run(&["plan"]);
        let text = format!("$ terraform plan\n{}", shorten(&plan.succeeds().stdout));
        let svg = anstyle_svg::Term::new().render_svg(&text);
        std::fs::write(paths::workspace().join(FILE), svg).expect("a writable checkout");
        println!("{text}\nWrote {FILE}");
    });
}

/// Keeps each resource's heading and all that follows the resources.
fn shorten(plan: &str) -> String {
    let summary = plan.find("Plan:").expect("a plan with changes");
    let (resources, rest) = plan.split_at(plan[..summary].rfind('\n').unwrap_or_default());
    let headings = resources
        .lines()
        .filter(|line| line.contains("will be created"));
    let headings: String = headings.map(|line| format!("{line} [...]\n")).collect();
    headings + rest
}
