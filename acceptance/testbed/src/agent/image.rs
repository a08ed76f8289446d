//! Images for the stand-in, put together from an installed engine and the host's basic tools.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rediskube_dist::image::{self as ours, Source};

use super::sandbox::Args;
use crate::environment::architecture;
use crate::image::{Base, Image, engines};
use crate::paths;
use crate::tools::Package;

/// What both slim Debian and Alpine have. A script that needs more fails here as it would there.
const BASIC_TOOLS: &str = "[ awk base64 basename cat chgrp chmod chown cksum cmp comm cp cut date dd \
    df diff dirname du echo env expr false find flock fold getent grep gzip head hostname id install \
    ln ls md5sum mkdir mkfifo mktemp mv nice nl nohup nproc od paste printenv printf pwd readlink \
    realpath rm rmdir sed seq setsid sh sha1sum sha256sum sha512sum shuf sleep sort split stat sync \
    tac tail tar tee test timeout touch tr true truncate uname uniq wc which whoami xargs yes";

/// Where a container sees the host's programs and the engine's package. Neither is on its PATH.
const HOST: &str = "/.host";
const ENGINE: &str = "/.engine";
const ENTRYPOINT: &str = "docker-entrypoint.sh";

impl Image {
    /// `command` replaces the image's entrypoint and its default arguments; `args` only the latter.
    pub(super) fn command_line(
        self,
        mut command: Vec<String>,
        mut args: Vec<String>,
    ) -> Vec<String> {
        if command.is_empty() && self == Self::Ours {
            command.push(ours::ENTRYPOINT.into());
        } else if command.is_empty() {
            command.extend(self.engine().map(|_| ENTRYPOINT.into()));
            command.extend(self.program().map(|(name, _)| name.into()));
            if args.is_empty() && self.program().is_none() {
                args.push(self.engine().map_or("sh", |engine| engine.name).into());
            }
        }
        [command, args].concat()
    }

    /// Its user, which is also its group.
    pub(super) fn user(self) -> i64 {
        match self {
            Self::Ours => ours::USER.into(),
            _ => 0,
        }
    }

    /// `scratch` is a folder for the container's own use.
    pub(super) fn mount(self, args: &mut Args, scratch: &Path) -> Result<()> {
        if self == Self::Ours {
            return mount_ours(args, scratch);
        }
        let has_bash = matches!(
            self,
            Self::Tools(Base::Debian) | Self::Engine(_, Base::Debian)
        );
        for libraries in [
            "/lib",
            "/lib64",
            "/usr/lib",
            "/usr/lib64",
            "/etc/ld.so.cache",
        ] {
            args.bind("--ro-bind-try", libraries, libraries);
        }
        for programs in ["/usr", "/bin"] {
            args.bind("--ro-bind", programs, format!("{HOST}{programs}"));
        }
        args.bind("--ro-bind", tools_folder(has_bash), "/usr/bin");
        args.add([
            "--symlink",
            "usr/bin",
            "/bin",
            "--dir",
            "/tmp",
            "--dir",
            self.working_dir(),
        ]);
        if let Some((name, file)) = self.program() {
            args.bind("--ro-bind", file, format!("/usr/local/bin/{name}"));
        }
        if let Some(engine) = self.engine() {
            args.bind("--ro-bind", engine.prefix(), ENGINE);
            args.bind("--ro-bind", engine_folder(engine), "/usr/local/bin");
        }
        Ok(())
    }
}

/// The files of the real image and no others, without the cost of packing them.
fn mount_ours(args: &mut Args, scratch: &Path) -> Result<()> {
    fs::create_dir_all(scratch)?;
    for (path, source) in ours::root(architecture(), &paths::built(paths::PROVIDER)?)? {
        let file = match source {
            Source::Program(file) => file,
            Source::Data(bytes) => {
                let file = scratch.join(path.replace('/', "_"));
                fs::write(&file, bytes)?;
                file
            }
        };
        args.bind("--ro-bind", file, path);
    }
    Ok(())
}

fn tools_folder(has_bash: bool) -> PathBuf {
    paths::state(if has_bash {
        "images/tools-and-bash"
    } else {
        "images/tools"
    })
}

fn engine_folder(engine: Package) -> PathBuf {
    paths::state(format!("images/{}-{}", engine.name, engine.version))
}

/// Makes the folders of links that become `/usr/bin` and `/usr/local/bin`.
pub(super) fn prepare() -> Result<()> {
    for has_bash in [false, true] {
        let folder = tools_folder(has_bash);
        fs::create_dir_all(&folder)?;
        for tool in BASIC_TOOLS
            .split_whitespace()
            .chain(has_bash.then_some("bash"))
        {
            let found = ["/usr/bin", "/bin"]
                .iter()
                .find_map(|bin| Path::new(bin).join(tool).canonicalize().ok());
            if let Some(program) = found {
                symlink(format!("{HOST}{}", program.display()), folder.join(tool))?;
            }
        }
    }
    for engine in engines() {
        let folder = engine_folder(engine);
        fs::create_dir_all(&folder)?;
        for entry in fs::read_dir(engine.program(""))? {
            let name = entry?.file_name();
            if ["redis-", "valkey-"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                symlink(
                    Path::new(ENGINE).join("bin").join(&name),
                    folder.join(&name),
                )?;
            }
        }
        fs::write(
            folder.join(ENTRYPOINT),
            include_str!("docker-entrypoint.sh"),
        )?;
        fs::set_permissions(folder.join(ENTRYPOINT), fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}
