//! What a client behind `primary_host` is told during planned changes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use redis::{Commands, Connection, Direction, RedisError, RedisResult};
use rediskube_acceptance::{Cache, Cli, Endpoint, scenario, tools, wait_until};
use serde_json::json;

use crate::with_sentinels;

const PACE: Duration = Duration::from_millis(20);

/// Repeats one request, and connects again as soon as it fails.
struct Client {
    stop: Arc<AtomicBool>,
    successes: Arc<AtomicUsize>,
    thread: JoinHandle<Report>,
}

#[derive(Default)]
struct Report {
    /// The numbers of the requests that succeeded.
    acknowledged: Vec<u64>,
    errors: Vec<RedisError>,
}

#[derive(Clone, Copy, PartialEq)]
enum Connects {
    Once,
    ForEachRequest,
}

impl Client {
    fn start(
        endpoint: Endpoint,
        connects: Connects,
        request: impl Fn(&mut Connection, u64) -> RedisResult<()> + Send + 'static,
    ) -> Self {
        let (stop, successes) = (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
        let (is_stopped, count) = (stop.clone(), successes.clone());
        let thread = std::thread::spawn(move || {
            let (mut report, mut open) = (Report::default(), None);
            for number in (0..).take_while(|_| !is_stopped.load(Ordering::Relaxed)) {
                let connection = open.take().map_or_else(|| endpoint.connect(), Ok);
                match connection.and_then(|mut it| request(&mut it, number).map(|()| it)) {
                    Ok(connection) => {
                        open = Some(connection).filter(|_| connects == Connects::Once);
                        report.acknowledged.push(number);
                        count.fetch_add(1, Ordering::Relaxed);
                    }
                    Err(error) => report.errors.push(error),
                }
                std::thread::sleep(PACE);
            }
            report
        });
        let client = Self {
            stop,
            successes,
            thread,
        };
        client.makes_progress();
        client
    }

    fn makes_progress(&self) {
        let successes = || self.successes.load(Ordering::Relaxed);
        let before = successes();
        wait_until("requests to succeed", || successes() > before + 3);
    }

    fn stop(self) -> Report {
        self.makes_progress();
        self.stop.store(true, Ordering::Relaxed);
        self.thread.join().unwrap()
    }
}

fn is_gentle(cache: &Cache, queue: &'static str, change: impl FnOnce()) {
    let replies = loses_no_job(cache, queue, change);
    assert_eq!(replies, [""; 0], "error replies during the {queue}");
}

/// Runs `change` under two producers and two workers of a queue, of which one is always blocked.
/// Returns the error replies that they got.
fn loses_no_job(cache: &Cache, queue: &'static str, change: impl FnOnce()) -> Vec<String> {
    let proxy = || cache.at("sessions-primary");
    let producers = [Connects::Once, Connects::ForEachRequest].map(|connects| {
        Client::start(proxy(), connects, move |connection, number| {
            connection.rpush(queue, format!("{}:{number}", connects as u8))
        })
    });
    let workers = [queue, "empty"].map(|source| {
        Client::start(proxy(), Connects::Once, move |connection, _| {
            connection.blmove(source, "done", Direction::Left, Direction::Right, 0.5)
        })
    });
    change();
    let (workers, producers) = (workers.map(Client::stop), producers.map(Client::stop));

    let mut connection = proxy().connect().unwrap();
    let lists = [queue, "done"].map(|list| connection.lrange::<_, Vec<String>>(list, 0, -1));
    let kept: BTreeSet<String> = lists.into_iter().flat_map(Result::unwrap).collect();
    for (producer, report) in producers.iter().enumerate() {
        let jobs = report.acknowledged.iter();
        let jobs = jobs.map(|number| format!("{producer}:{number}"));
        let lost: Vec<_> = jobs.filter(|job| !kept.contains(job)).collect();
        assert_eq!(lost, [""; 0], "jobs lost during the {queue}");
    }
    connection.del::<_, ()>("done").unwrap();
    let errors = workers.iter().chain(&producers).flat_map(|it| &it.errors);
    errors.filter_map(|it| it.code().map(Into::into)).collect()
}

#[test]
fn planned_changes_send_no_error_through_the_proxy() {
    if !tools::is_installed(tools::HAPROXY) {
        return;
    }
    scenario("three-zones").run(|bed| {
        let mut cache = with_sentinels(bed, Cli::Terraform);
        // Each sentinel adds half a minute to a roll.
        cache
            .unset("survive")
            .set("sentinel", "{ count = 1, proxy = {} }")
            .converge();

        let before = cache.incarnations();
        cache.set("labels", r#"{ a = "b" }"#);
        is_gentle(&cache, "roll", || cache.converge());
        assert_eq!(cache.restarted_since(&before).len(), before.len());

        is_gentle(&cache, "drain", || {
            bed.delete_pod(&cache.pod_name("0-0"));
            cache.heals();
        });
        assert!(!cache.leads("0-0"));

        a_member_that_was_left_hidden_shows_itself_again(&cache);
        a_users_password_is_rotated_with_no_failed_request(&mut cache);
    });
}

#[test]
#[ignore = "repeats the roll with the oldest proxy and the oldest server"]
fn a_proxy_of_release_0_1_0_follows_a_roll_without_a_restart() {
    if !tools::is_installed(tools::HAPROXY) {
        return;
    }
    scenario("three-zones").run(|bed| {
        let mut cache = with_sentinels(bed, Cli::Terraform);
        cache
            .unset("survive")
            .set("version", r#""6.2.6""#)
            .set("replicas_per_shard", 1)
            .set("sentinel", "{ count = 1, proxy = { count = 1 } }")
            .converge();
        let patch = json!({"data": {"haproxy.cfg": include_str!("haproxy-0.1.0.cfg")}});
        bed.kubectl(&[
            "patch",
            "configmap",
            "sessions-shared",
            "-p",
            &patch.to_string(),
        ])
        .succeeds();
        bed.delete_pod(&cache.pod_name("proxy-0"));
        bed.wait_ready(&cache.pod_name("proxy-0"));

        let before = cache.incarnations();
        cache.set("env", r#"{ A = "b" }"#);
        let replies = loses_no_job(&cache, "roll", || cache.converge());
        assert!(replies.iter().all(|it| it == "READONLY"), "{replies:?}");
        assert_eq!(cache.restarted_since(&before), ["0-0", "0-1"]);
    });
}

/// As an apply leaves it that is killed during a failover.
fn a_member_that_was_left_hidden_shows_itself_again(cache: &Cache) {
    let script = ". /rediskube/scripts/common.sh; cli ACL SETUSER rediskube-exporter off";
    let primary = cache.pod_name(&cache.primaries()[0]);
    cache.bed.sh(&primary, script).says("OK");
    cache.heals();
    let proxy = cache.at("sessions-primary");
    wait_until("a write", || proxy.cli(&["SET", "a", "b"]).code == 0);
}

fn a_users_password_is_rotated_with_no_failed_request(cache: &mut Cache) {
    let bed = cache.bed;
    let give = |app: &str, filed: &str| {
        let file = format!("user filed on >{filed} ~* +@all");
        let data = json!({"password": app, "users.acl": file});
        let metadata = json!({"name": "logins"});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
        bed.apply(&secret.to_string());
    };
    let (proxy, sentinels) = (cache.at("sessions-primary"), cache.endpoint());
    // A connection that has logged in outlasts its password, so each request logs in anew.
    let log_in = |[app, filed]: [&str; 2]| {
        let logins = [
            (&proxy, "app", app),
            (&proxy, "filed", filed),
            (&sentinels, "app", app),
        ];
        logins.map(|(at, user, password)| {
            let endpoint = at.clone().user(user).password(password);
            Client::start(endpoint, Connects::ForEachRequest, |connection, _| {
                redis::cmd("PING").exec(connection)
            })
        })
    };
    let never_failed = |clients: [Client; 3]| {
        for report in clients.map(Client::stop) {
            assert!(report.errors.is_empty(), "{:?}", report.errors);
        }
    };
    give("app-old", "filed-old");
    let app = json!({"rules": "~* +@all", "secret_name": "logins"});
    let acl = json!({"secret_name": "logins", "users": {"app": app}});
    cache.set("acl", acl).converge();

    let with_old = log_in(["app-old", "filed-old"]);
    give("app-new", "filed-new");
    cache.set("auth", "{ keep_previous = true }").converge();
    let with_new = log_in(["app-new", "filed-new"]);
    never_failed(with_old);

    cache.set("auth", "{ keep_previous = false }").converge();
    never_failed(with_new);
    for (user, password) in [("app", "app-old"), ("filed", "filed-old")] {
        let outdated = proxy.clone().user(user).password(password);
        outdated.cli(&["GET", "a"]).says("WRONGPASS");
    }
}
