//! The command line behind `cargo xtask testbed`.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::control::{self, Container, Fault, Order};
use crate::daemon::Daemon;
use crate::options::{Launch, Options};
use crate::{environment, isolation, real, supervisor, tools};

/// A real Kubernetes control plane, with pods as local processes
#[derive(Parser)]
#[command(bin_name = "cargo xtask testbed")]
enum Action {
    /// Start a testbed and leave it running
    Up(Options),
    /// Stop the testbed and drop all of its data
    Down,
    /// Run a command in the testbed, where pods resolve and the provider is installed
    Exec {
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Start a testbed, run one command in it, and stop it
    Run {
        #[command(flatten)]
        options: Options,
        #[arg(required = true, last = true)]
        command: Vec<String>,
    },
    /// Cut the power of nodes
    StopNode {
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Restore the power of nodes
    StartNode {
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Cut the power of every running node, then restore it
    PowerCycle,
    /// Cut the pods of nodes off from all other pods
    Partition {
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// End every partition
    Heal,
    /// Stop every process of a container
    Freeze(Container),
    /// Let a frozen container go on
    Thaw(Container),
    /// Install the pinned programs, and print the folder to put on PATH
    Tools,
    /// Build the images of real nodes ahead of their first use, if this machine can run them
    Images,
    #[command(hide = true)]
    Host { launch: Launch },
    #[command(hide = true)]
    Init { host: u32, launch: Launch },
    #[command(hide = true)]
    Supervise { launch: Launch },
    /// Runs a command in the container whose main process this is
    #[command(hide = true)]
    Enter {
        pid: i32,
        folder: String,
        #[arg(required = true, last = true)]
        command: Vec<String>,
    },
}

pub fn main() -> ! {
    // Otherwise `ps` shows the later stages as "exe".
    let _ = nix::sys::prctl::set_name(c"testbed");
    std::process::exit(perform(Action::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        1
    }))
}

fn perform(action: Action) -> Result<i32> {
    let daemon = Daemon::from_env();
    let cause = |fault| {
        daemon
            .enter()
            .and_then(|()| control::send(&Order::Cause(fault)))
    };
    match action {
        Action::Up(options) => {
            ensure!(
                !options.real_nodes,
                "real nodes last for one command: use `run --real-nodes -- CMD`"
            );
            tools::install()?;
            eprintln!("Starting the testbed");
            daemon.up(options)?;
            eprintln!("It is up. Try: cargo xtask testbed exec -- kubectl get nodes");
        }
        Action::Down => match daemon.down()? {
            true => eprintln!("The testbed is down"),
            false => eprintln!("No testbed was up"),
        },
        Action::Exec { command } => {
            daemon.enter()?;
            return isolation::run_in_foreground(&mut environment::command(&command)?);
        }
        Action::Run { options, command } => {
            tools::install()?;
            let launch = Launch { options, command };
            return match launch.options.real_nodes {
                true => real::launch(&launch),
                false => isolation::host(&launch),
            };
        }
        Action::StopNode { names } => cause(Fault::StopNodes(names))?,
        Action::StartNode { names } => cause(Fault::StartNodes(names))?,
        Action::PowerCycle => cause(Fault::PowerCycle)?,
        Action::Partition { names } => cause(Fault::Partition(names))?,
        Action::Heal => cause(Fault::Heal)?,
        Action::Freeze(container) => cause(Fault::Freeze(container))?,
        Action::Thaw(container) => cause(Fault::Thaw(container))?,
        Action::Tools => println!("{}", tools::install()?.display()),
        Action::Images => real::build_images()?,
        Action::Host { launch } => return isolation::host(&launch),
        Action::Init { host, launch } => return isolation::init(host, &launch),
        Action::Supervise { launch } => return supervisor::supervise(&launch),
        Action::Enter {
            pid,
            folder,
            command,
        } => {
            // The user namespace goes last: from inside it the others are out of reach.
            isolation::enter(pid, &["net", "uts", "ipc", "pid", "mnt", "user"])?;
            let (program, args) = command.split_first().context("no command was given")?;
            return isolation::run_in_foreground(
                Command::new(program).args(args).current_dir(folder),
            );
        }
    }
    Ok(0)
}
