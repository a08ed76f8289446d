//! The settings that the guide to clients gives, through failovers.

mod redis_rs;

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use redis::{Commands, ConnectionLike, RedisResult};
use rediskube_acceptance::{
    Cache, Cli, Running, eventually, paths, scenario, spawn, tools, wait_until,
};

use crate::{with_sentinels, zone_safe};

/// Writes numbers and prints each. Nothing is caught, so only the guide's settings keep it alive.
const PYTHON_WRITER: &str = r#"
import itertools, os, sys, time
key, function, *arguments = sys.argv[1:]
client = globals()[function](*arguments, password=os.environ["PASSWORD"])
for number in itertools.count():
    client.sadd(key, number)
    print(number, flush=True)
    time.sleep(0.02)
"#;

fn snippet(language: &str) -> String {
    let guide = std::fs::read_to_string(paths::workspace().join("docs/guides/clients.md")).unwrap();
    let (_, rest) = guide.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0.to_owned()
}

#[test]
fn the_guide_shows_the_rust_code_that_is_tested() {
    assert_eq!(snippet("rust"), include_str!("redis_rs.rs"));
}

/// Adds 0, 1, 2 and so on to a set, and ends at the first error that reaches it.
struct Application {
    key: String,
    runs: Runs,
}

enum Runs {
    Python(Running),
    Rust(Arc<AtomicU64>, JoinHandle<RedisResult<()>>),
}

impl Application {
    /// `call` is a function of the snippet, and its arguments before the password.
    fn python(cache: &Cache, key: &str, call: &[&str]) -> Self {
        let mut python = Command::new(tools::REDIS_PY.program("python"));
        python
            .args(["-B", "-c", &(snippet("python") + PYTHON_WRITER), key])
            .args(call)
            .env("PASSWORD", cache.password());
        Self {
            key: key.into(),
            runs: Runs::Python(spawn(&mut python)),
        }
    }

    fn rust<C: ConnectionLike>(
        cache: &Cache,
        key: &str,
        connect: impl Fn(&str) -> RedisResult<C> + Send + 'static,
    ) -> Self {
        let count = Arc::<AtomicU64>::default();
        let (shared, set, password) = (Arc::downgrade(&count), key.to_owned(), cache.password());
        let thread = std::thread::spawn(move || {
            let mut open = None;
            while let Some(count) = shared.upgrade() {
                let number = count.load(Ordering::Relaxed);
                let add = |connection: &mut C| connection.sadd::<_, _, ()>(&set, number);
                redis_rs::with_retries(&mut open, || connect(&password), add)?;
                count.fetch_add(1, Ordering::Relaxed);
                std::thread::sleep(Duration::from_millis(20));
            }
            Ok(())
        });
        Self {
            key: key.into(),
            runs: Runs::Rust(count, thread),
        }
    }

    fn acknowledged(&mut self) -> u64 {
        let key = &self.key;
        match &mut self.runs {
            Runs::Python(python) => {
                assert!(python.is_running(), "{key} failed:\n{}", python.output());
                let output = python.output();
                let numbers = output.lines().filter(|line| line.parse::<u64>().is_ok());
                numbers.count() as u64
            }
            Runs::Rust(count, thread) => {
                assert!(!thread.is_finished(), "{key} failed");
                count.load(Ordering::Relaxed)
            }
        }
    }
}

fn all_write(applications: &mut [Application]) {
    for application in applications {
        let before = application.acknowledged();
        wait_until(&format!("{} to write", application.key), || {
            application.acknowledged() > before + 20
        });
    }
}

fn outlast_a_deleted_pod<C: ConnectionLike>(
    cache: &Cache,
    applications: &mut [Application],
    connect: impl Fn() -> RedisResult<C>,
) {
    all_write(applications);
    cache.bed.delete_pod(&cache.pod_name("0-0"));
    cache.heals();
    all_write(applications);
    for application in applications {
        let acknowledged = application.acknowledged();
        let kept: Vec<u64> = eventually("the set", || connect()?.smembers(&application.key));
        let kept = kept.iter().filter(|number| **number < acknowledged).count();
        assert_eq!(kept as u64, acknowledged, "{}", application.key);
    }
}

/// The node stays down, so a client that waits for its old connection never writes again.
fn outlast_a_dead_node(cache: &Cache, applications: &mut [Application], primary: &str) {
    cache.bed.stop_nodes(&[cache.node_of(primary)]);
    all_write(applications);
}

fn host(service: &str) -> String {
    format!("{service}.default.svc.cluster.local")
}

#[test]
#[ignore = "installs Python"]
fn the_guides_clients_follow_the_sentinels_and_the_proxy() {
    if !tools::is_installed(tools::HAPROXY) {
        return;
    }
    tools::REDIS_PY.install().unwrap();
    scenario("three-zones").run(|bed| {
        let mut cache = with_sentinels(bed, Cli::Terraform);
        cache.set("sentinel", "{ proxy = {} }").converge();
        let (sentinels, proxy, name) = ("sessions", "sessions-primary", "sessions.default");
        let mut applications = [
            Application::python(&cache, "py-sentinel", &["sentinel", &host(sentinels), name]),
            Application::python(&cache, "py-proxy", &["single", &host(proxy)]),
            Application::rust(&cache, "rs-sentinel", move |password| {
                redis_rs::sentinel(&host(sentinels), name, password)
            }),
            Application::rust(&cache, "rs-proxy", move |password| {
                redis_rs::single(&host(proxy), 6379, password)
            }),
        ];
        outlast_a_deleted_pod(&cache, &mut applications, || cache.at(proxy).connect());
        outlast_a_dead_node(&cache, &mut applications, &cache.primaries()[0]);
    });
}

#[test]
#[ignore = "installs Python"]
fn the_guides_clients_follow_a_cluster_and_a_standalone_member() {
    tools::REDIS_PY.install().unwrap();
    scenario("three-zones").run(|bed| {
        let mut single = bed.cache(Cli::Terraform, "dev");
        single.set("mode", r#""standalone""#).converge();
        let mut applications = [
            Application::python(&single, "py", &["single", &host("dev")]),
            Application::rust(&single, "rs", |password| {
                redis_rs::single(&host("dev"), 6379, password)
            }),
        ];
        outlast_a_deleted_pod(&single, &mut applications, || single.endpoint().connect());
        drop(applications);
        single.root.destroy().succeeds();

        let cache = zone_safe(bed, Cli::Terraform);
        cache.converge();
        // The tag's slot is in shard 0.
        let mut applications = [
            Application::python(&cache, "{b}py", &["cluster", &host("sessions")]),
            Application::rust(&cache, "{b}rs", |password| {
                redis_rs::cluster(&host("sessions"), password)
            }),
        ];
        let connect = || cache.endpoint().connect_cluster();
        outlast_a_deleted_pod(&cache, &mut applications, connect);
        wait_until("the home primary to lead again", || cache.leads("0-0"));
        cache.heals();
        assert_eq!(cache.run("0-0", &["EXISTS", "{b}py", "{b}rs"]), "2");
        outlast_a_dead_node(&cache, &mut applications, "0-0");
    });
}
