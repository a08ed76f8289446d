//! The memory and the cpu that a running program takes.

use std::time::Duration;

use crate::Running;

const TICK: Duration = Duration::from_millis(10);

/// In megabytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Memory {
    pub resident: f64,
    /// The heap and the stacks. The rest is the program's code, which is read in as it first runs.
    pub anonymous: f64,
    /// The most that has been resident since it started.
    pub peak: f64,
}

impl Running {
    #[track_caller]
    pub fn memory(&self) -> Memory {
        let status = self.kernel_file("status");
        let megabytes = |field: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(field));
            let kib = value.and_then(|it| it.trim().strip_suffix(" kB")?.parse::<f64>().ok());
            kib.expect("a program that has not ended") * 1024.0 / 1e6
        };
        Memory {
            resident: megabytes("VmRSS:"),
            anonymous: megabytes("RssAnon:"),
            peak: megabytes("VmHWM:"),
        }
    }

    /// Of all its threads, in the program and in the kernel.
    #[track_caller]
    pub fn cpu_time(&self) -> Duration {
        let stat = self.kernel_file("stat");
        let (_, after_name) = stat.rsplit_once(") ").expect("the program's name");
        let user_and_system = after_name.split(' ').skip(11).take(2);
        let ticks = user_and_system.map(|it| it.parse::<u32>().expect("a number of ticks"));
        TICK * ticks.sum::<u32>()
    }

    #[track_caller]
    fn kernel_file(&self, name: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{name}", self.id())).expect("a running program")
    }
}
