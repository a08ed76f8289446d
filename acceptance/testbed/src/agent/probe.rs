//! Startup, readiness and liveness probes.

use std::future::pending;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Container, HTTPGetAction, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};

use super::container::{Role, Supervisor, run_hook};
use super::env;
use super::process::Process;

/// A kubelet's first probe comes some time within a period. This is about the soonest that helps.
const FIRST_PROBE: Duration = Duration::from_millis(300);

/// Keeps `started` and `ready` true to the probes. Returns when the container must be restarted,
/// with the grace period that the failed probe asks for.
pub(super) async fn until_unhealthy(
    container: &Supervisor<'_>,
    spec: &Container,
    process: &Process,
) -> Option<i64> {
    let (worker, name, since) = (container.worker, &container.name, Instant::now());
    let prober = |kind, probe| Prober::new(container, spec, process, kind, probe, since);
    if let Some(hook) = spec
        .lifecycle
        .as_ref()
        .and_then(|hooks| hooks.post_start.as_ref())
        && let Err(error) = run_hook(hook, process).await
    {
        worker
            .warn("FailedPostStartHook", &format!("{error:#}"))
            .await;
        return None;
    }
    if let Some(probe) = &spec.startup_probe
        && !prober("Startup", probe).verdict().await
    {
        return probe.termination_grace_period_seconds;
    }
    worker.update(name, |runs| {
        (runs.started, runs.ready) = (true, spec.readiness_probe.is_none())
    });
    if let Role::Sidecar(_) = container.role {
        container.let_the_next_start();
    }
    let readiness = async {
        let Some(probe) = &spec.readiness_probe else {
            return pending().await;
        };
        let (mut prober, mut ready) = (prober("Readiness", probe), false);
        loop {
            if prober.verdict().await != ready {
                ready = !ready;
                worker.update(name, |runs| runs.ready = ready);
            }
        }
    };
    let liveness = async {
        let Some(probe) = &spec.liveness_probe else {
            return pending().await;
        };
        let mut prober = prober("Liveness", probe);
        while prober.verdict().await {}
        probe.termination_grace_period_seconds
    };
    tokio::select! {
        grace = readiness => grace,
        grace = liveness => grace,
    }
}

struct Prober<'a> {
    container: &'a Supervisor<'a>,
    spec: &'a Container,
    process: &'a Process,
    kind: &'static str,
    probe: &'a Probe,
    ticks: Interval,
    streak: Streak,
}

impl<'a> Prober<'a> {
    fn new(
        container: &'a Supervisor<'a>,
        spec: &'a Container,
        process: &'a Process,
        kind: &'static str,
        probe: &'a Probe,
        since: Instant,
    ) -> Self {
        let first = since + seconds(probe.initial_delay_seconds, 0).max(FIRST_PROBE);
        let mut ticks = interval_at(first, seconds(probe.period_seconds, 10));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            container,
            spec,
            process,
            kind,
            probe,
            ticks,
            streak: Streak::default(),
        }
    }

    /// Probes until enough results in a row agree.
    async fn verdict(&mut self) -> bool {
        loop {
            self.ticks.tick().await;
            let limit = seconds(self.probe.timeout_seconds, 1);
            let failure = match timeout(limit, self.attempt()).await {
                Ok(result) => result.err().map(|error| format!("{error:#}")),
                Err(_) => Some(format!("timed out after {limit:?}")),
            };
            if let Some(failure) = &failure {
                self.container
                    .worker
                    .warn(
                        "Unhealthy",
                        &format!("{} probe failed: {failure}", self.kind),
                    )
                    .await;
            }
            if self.streak.is_enough(failure.is_none(), self.probe) {
                return failure.is_none();
            }
        }
    }

    async fn attempt(&self) -> Result<()> {
        match (
            &self.probe.exec,
            &self.probe.tcp_socket,
            &self.probe.http_get,
        ) {
            (Some(exec), _, _) => {
                // The kubelet expands only the variables whose value stands in the spec.
                let stated = self.spec.env.iter().flatten();
                let stated = stated
                    .map(|var| (var.name.clone(), var.value.clone().unwrap_or_default()))
                    .collect();
                let argv: Vec<_> = exec
                    .command
                    .iter()
                    .flatten()
                    .map(|word| env::expand(word, &stated))
                    .collect();
                self.process.check(&argv).await
            }
            (_, Some(tcp), _) => self.connect(&tcp.port).await.map(drop),
            (_, _, Some(http)) => http_get(self.connect(&http.port).await?, http).await,
            _ => bail!("the probe has no action"),
        }
    }

    async fn connect(&self, port: &IntOrString) -> Result<TcpStream> {
        let number = match port {
            IntOrString::Int(number) => *number,
            IntOrString::String(name) => {
                let named = self
                    .spec
                    .ports
                    .iter()
                    .flatten()
                    .find(|port| port.name.as_ref() == Some(name));
                named
                    .with_context(|| format!("no port is named {name}"))?
                    .container_port
            }
        };
        let address = self
            .container
            .worker
            .state
            .borrow()
            .address
            .context("the pod has no address")?;
        Ok(TcpStream::connect((address, u16::try_from(number)?)).await?)
    }
}

/// The latest results that agree.
#[derive(Default)]
struct Streak {
    passed: bool,
    length: i32,
}

impl Streak {
    fn is_enough(&mut self, passed: bool, probe: &Probe) -> bool {
        self.length = if passed == self.passed {
            self.length.saturating_add(1)
        } else {
            1
        };
        self.passed = passed;
        let threshold = if passed {
            probe.success_threshold.unwrap_or(1)
        } else {
            probe.failure_threshold.unwrap_or(3)
        };
        self.length >= threshold
    }
}

async fn http_get(mut stream: TcpStream, action: &HTTPGetAction) -> Result<()> {
    let path = action
        .path
        .as_deref()
        .unwrap_or_default()
        .trim_start_matches('/');
    let mut request = format!(
        "GET /{path} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n",
        stream.peer_addr()?
    );
    for header in action.http_headers.iter().flatten() {
        request += &format!("{}: {}\r\n", header.name, header.value);
    }
    stream
        .write_all(format!("{request}\r\n").as_bytes())
        .await?;
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).await?;
    let code = line
        .strip_prefix("HTTP/")
        .and_then(|rest| rest.split_whitespace().nth(1)?.parse::<u16>().ok());
    let code = code.with_context(|| format!("malformed HTTP response {line:?}"))?;
    ensure!(
        (200..400).contains(&code),
        "HTTP probe failed with statuscode: {code}"
    );
    Ok(())
}

fn seconds(stated: Option<i32>, default: u32) -> Duration {
    Duration::from_secs(
        stated
            .filter(|seconds| *seconds > 0)
            .map_or(default, i32::unsigned_abs)
            .into(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_takes_results_in_a_row() {
        let probe = Probe {
            success_threshold: Some(2),
            failure_threshold: Some(3),
            ..Probe::default()
        };
        let mut streak = Streak::default();
        let results = [false, false, true, false, false, false, true, true];
        let verdicts = results.map(|passed| streak.is_enough(passed, &probe));
        assert_eq!(
            verdicts,
            [false, false, false, false, false, true, false, true]
        );
    }

    #[tokio::test]
    async fn an_http_probe_goes_by_the_status_code() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let action = HTTPGetAction {
            path: Some("/health".into()),
            ..HTTPGetAction::default()
        };
        for (code, passes) in [(200, true), (302, true), (404, false), (503, false)] {
            let client = TcpStream::connect(listener.local_addr().unwrap())
                .await
                .unwrap();
            let mut server = BufReader::new(listener.accept().await.unwrap().0);
            server
                .write_all(format!("HTTP/1.1 {code} Words\r\n\r\n").as_bytes())
                .await
                .unwrap();
            assert_eq!(http_get(client, &action).await.is_ok(), passes, "{code}");
            assert_eq!(
                server.lines().next_line().await.unwrap().unwrap(),
                "GET /health HTTP/1.1"
            );
        }
    }
}
