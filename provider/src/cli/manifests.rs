//! The command `manifests`.

use std::process::ExitCode;

use super::print;
use crate::controller::install::{self, Account};
use crate::controller::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// Prints only the CustomResourceDefinitions.
    #[arg(long)]
    crds: bool,
    /// Prints only the roles, bound to this service account, for a controller that Crossplane runs.
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with_all = ["crds", "image"])]
    roles_for: Option<Account>,
    /// The image of this program, in a registry that the nodes can pull from.
    #[arg(long, value_parser = image, default_value = concat!("rediskube:", env!("CARGO_PKG_VERSION")))]
    image: String,
    #[command(flatten, next_help_heading = "Settings of the controller")]
    settings: Settings,
}

pub fn run(args: &Args) -> ExitCode {
    let objects = match &args.roles_for {
        Some(account) => install::roles(&args.settings, account),
        None if args.crds => install::definitions(),
        None => install::objects(&args.settings, &args.image),
    };
    if !args.crds && args.settings.shares_the_catalog() {
        eprintln!(
            "Warning: whoever may write ConfigMaps in the namespace {} decides which nodes a pool's taints \
             cover. If tenants may, set --catalog-namespace {} or --no-catalog.",
            args.settings.catalog_namespace,
            install::NAMESPACE
        );
    }
    print(&install::yaml(&objects));
    ExitCode::SUCCESS
}

/// An unset shell variable would otherwise install all but a Deployment that can run.
fn image(text: &str) -> Result<String, &'static str> {
    match text.is_empty() || text.contains(char::is_whitespace) {
        true => {
            Err("must be an image, such as registry.example.com/rediskube:1.2.3, with no spaces")
        }
        false => Ok(text.to_owned()),
    }
}
