//! A container's output.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};

use super::{Query, Response};
use crate::agent::state::Phase;
use crate::agent::worker::Worker;

pub(super) fn serve(worker: &Worker, container: &str, query: &Query) -> Result<Response> {
    if let Some(option) = ["timestamps", "sinceSeconds", "sinceTime"]
        .iter()
        .find(|name| query.is_set(name))
    {
        bail!("the testbed does not implement the log option {option}");
    }
    let (runs, previous, pod) = (
        worker.runs(container),
        query.is_set("previous"),
        &worker.name,
    );
    let run = match (runs.logged_run(previous), &runs.current) {
        (Some(run), _) => run,
        _ if previous => {
            bail!("previous terminated container {container:?} in pod {pod:?} not found")
        }
        (_, Phase::Blocked(blocked)) => bail!(
            "container {container:?} in pod {pod:?} is waiting to start: {}",
            blocked.reason
        ),
        _ => bail!("container {container:?} in pod {pod:?} is waiting to start: ContainerCreating"),
    };
    let mut file = File::open(worker.log_file(container, run))?;
    let so_far = read_on(&mut file);
    let so_far = tail(&so_far, query.number("tailLines")?.unwrap_or(usize::MAX));
    let limit = query.number("limitBytes")?;
    let so_far = so_far[..limit.unwrap_or(usize::MAX).min(so_far.len())].to_vec();

    let followed = runs
        .process()
        .filter(|_| query.is_set("follow") && !previous && limit.is_none());
    let later = stream::unfold((file, followed), |(mut file, process)| async move {
        let process = process?;
        let has_ended = tokio::time::timeout(Duration::from_millis(200), process.wait())
            .await
            .is_ok();
        Some((read_on(&mut file), (file, (!has_ended).then_some(process))))
    });
    let frames = stream::iter([so_far])
        .chain(later)
        .map(|chunk| Ok(Frame::data(Bytes::from(chunk))));
    Ok(Response::new(StreamBody::new(frames).boxed_unsync()))
}

fn read_on(file: &mut File) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = file.read_to_end(&mut bytes);
    bytes
}

/// The last `lines` lines.
pub(in crate::agent) fn tail(log: &[u8], lines: usize) -> &[u8] {
    let length: usize = log
        .split_inclusive(|byte| *byte == b'\n')
        .rev()
        .take(lines)
        .map(<[u8]>::len)
        .sum();
    &log[log.len() - length..]
}
