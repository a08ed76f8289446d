//! The provider when Terraform starts it, and otherwise a command line.

use std::process::ExitCode;

use terraform_provider_rediskube::{cli, plugin};

/// A debug build needs about all of the usual 2 MiB for an apply. Only what is used takes memory.
const STACK_BYTES: usize = 16 << 20;

fn main() -> std::io::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()?;
    let code = runtime.block_on(async {
        // A program that Terraform's children start inherits the cookie, but has arguments.
        if std::env::args_os().len() > 1 || !rediskube_plugin::started_by_terraform() {
            return cli::run().await;
        }
        match rediskube_plugin::serve(plugin(), &["rediskube_", env!("CARGO_CRATE_NAME")]).await {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("{error}");
                ExitCode::FAILURE
            }
        }
    });
    // Nobody is left to use what a blocking task, such as a placement, is still working on.
    runtime.shutdown_background();
    Ok(code)
}
