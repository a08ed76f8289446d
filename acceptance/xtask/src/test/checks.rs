//! The checks that take only seconds, and need the pinned programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{step, workspace};

pub fn run(tools: &Path) -> Result<()> {
    let mut terraform = Command::new(tools.join("terraform"));
    terraform
        .args(["fmt", "-check", "-diff", "-recursive"])
        .env("CHECKPOINT_DISABLE", "1");
    step("HCL formatting", terraform.env_remove("TF_CLI_CONFIG_FILE"))?;
    let mut scripts = Vec::from([".ci/run", ".ci/sign"].map(|it| workspace().join(it)));
    find_scripts(workspace(), &mut scripts)?;
    step(
        "Shell scripts",
        Command::new(tools.join("shellcheck")).args(scripts),
    )?;
    step("GitHub workflows", &mut actionlint(tools)?)?;
    check_lua(tools)?;
    let mut deny = Command::new(tools.join("cargo-deny"));
    deny.args(["--locked", "check", "licenses", "bans", "sources"])
        .current_dir(workspace());
    step("Licences and duplicate crates", &mut deny)
}

fn check_lua(tools: &Path) -> Result<()> {
    let folder = workspace().join("examples/argocd");
    step("Lua lints", Command::new(tools.join("selene")).arg(&folder))?;
    let mut types = Command::new(tools.join("lua-language-server"));
    types.arg("--checklevel=Hint").arg("--check").arg(folder);
    step("Lua types", &mut types)
}

/// The files are named, since it finds them by itself only in a git checkout.
fn actionlint(tools: &Path) -> Result<Command> {
    let mut command = Command::new(tools.join("actionlint"));
    command.arg("-shellcheck").arg(tools.join("shellcheck"));
    for workflow in std::fs::read_dir(workspace().join(".github/workflows"))? {
        command.arg(workflow?.path());
    }
    command.arg("examples/drift-check/workflow.yml");
    Ok(command)
}

fn find_scripts(folder: &Path, scripts: &mut Vec<PathBuf>) -> Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        let is_ours = name != "target" && !name.to_string_lossy().starts_with('.');
        if entry.file_type()?.is_dir() && is_ours {
            find_scripts(&path, scripts)?;
        } else if path.extension().is_some_and(|extension| extension == "sh") {
            scripts.push(path);
        }
    }
    Ok(())
}
