//! Port-forward and exec over WebSocket. The first byte of each message names its channel.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::upgrade::Upgraded;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Mutex;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};

use super::{Query, Response, text};
use crate::agent::worker::Worker;
use crate::isolation::exit_code;
use crate::network::Host;

const V4: &str = "v4.channel.k8s.io";
const V5: &str = "v5.channel.k8s.io";
/// In version 5, a message on this channel names another that has ended.
const CLOSED: u8 = 255;

type Socket = WebSocketStream<TokioIo<Upgraded>>;
type Input = Option<Box<dyn AsyncWrite + Send + Unpin>>;

/// Channel 2n carries the data of the nth port, and channel 2n + 1 its error.
pub(super) fn port_forward(
    worker: Arc<Worker>,
    request: Request<Incoming>,
    query: &Query,
) -> Result<Response> {
    let ports = query
        .all("port")
        .flat_map(|list| list.split(','))
        .map(str::parse);
    let ports: Vec<u16> = ports.collect::<Result<_, _>>()?;
    let host = worker
        .state
        .borrow()
        .host
        .clone()
        .context("the pod has no network")?;
    upgrade(request, &[V4], move |output, messages| async move {
        let (mut inputs, mut relays) = (Vec::new(), Vec::new());
        for (channel, port) in (0..CLOSED).step_by(2).zip(ports) {
            output.send(channel, &port.to_le_bytes()).await?;
            output.send(channel + 1, &port.to_le_bytes()).await?;
            match connect(&host, port).await.map(TcpStream::into_split) {
                Ok((from_pod, to_pod)) => {
                    inputs.extend([Some(Box::new(to_pod) as _), None]);
                    relays.push(output.relay(channel, from_pod));
                }
                Err(error) => {
                    let message = format!(
                        "error forwarding port {port} to pod {}: {error}",
                        worker.name
                    );
                    output.send(channel + 1, message.as_bytes()).await?;
                    inputs.extend([None, None]);
                }
            }
        }
        let from_pod = async {
            futures::future::join_all(relays).await;
            // A node without power cannot say that a connection is over.
            worker.agent.power.becomes(&worker.node, true).await;
        };
        tokio::select! {
            () = from_pod => {}
            () = deliver(messages, inputs) => {}
        }
        output.close().await
    })
}

/// From inside the pod and to its loopback interface, as container runtimes do.
async fn connect(host: &Host, port: u16) -> Result<TcpStream> {
    let (v4, v6) = host.inside(|| Ok((TcpSocket::new_v4()?, TcpSocket::new_v6())))?;
    let stream = match (v4.connect((Ipv4Addr::LOCALHOST, port).into()).await, v6) {
        (Err(error), Ok(v6)) => v6
            .connect((Ipv6Addr::LOCALHOST, port).into())
            .await
            .map_err(|_| error)?,
        (result, _) => result?,
    };
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Channels 0 to 2 are the standard streams, and channel 3 tells how the command ended.
pub(super) fn exec(
    worker: &Worker,
    container: &str,
    request: Request<Incoming>,
    query: &Query,
) -> Result<Response> {
    ensure!(
        !query.is_set("tty"),
        "the testbed does not implement terminals: leave out -t"
    );
    let process = worker
        .process(container)
        .with_context(|| format!("container {container} is not running"))?;
    let argv: Vec<_> = query.all("command").map(String::from).collect();
    let has_input = query.is_set("input");
    upgrade(request, &[V5, V4], move |output, messages| async move {
        let (mut child, guard) = process.exec(&argv)?;
        let input = child
            .stdin
            .take()
            .filter(|_| has_input)
            .map(|stdin| Box::new(stdin) as _);
        let (stdout, stderr) = child
            .stdout
            .take()
            .zip(child.stderr.take())
            .context("no pipes")?;
        let run = async {
            tokio::join!(
                child.wait(),
                output.relay(1, stdout),
                output.relay(2, stderr)
            )
            .0
        };
        let code = tokio::select! {
            status = run => exit_code(status?),
            () = deliver(messages, vec![input]) => bail!("the client left"),
        };
        guard.disarm();
        let status = match code {
            0 => json!({"status": "Success"}),
            _ => json!({
                "status": "Failure",
                "reason": "NonZeroExitCode",
                "message": format!("command terminated with non-zero exit code {code}"),
                "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
            }),
        };
        output.send(3, status.to_string().as_bytes()).await?;
        output.close().await
    })
}

fn upgrade<F: Future<Output = Result<()>> + Send>(
    mut request: Request<Incoming>,
    protocols: &[&'static str],
    session: impl FnOnce(Output, SplitStream<Socket>) -> F + Send + 'static,
) -> Result<Response> {
    let headers = request.headers();
    let offers = |protocol: &&&str| {
        let mut offered = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter();
        offered.any(|list| list.to_str().is_ok_and(|list| list.contains(**protocol)))
    };
    let (Some(key), Some(protocol)) = (
        headers.get(header::SEC_WEBSOCKET_KEY),
        protocols.iter().find(offers),
    ) else {
        bail!(
            "the testbed speaks WebSocket but not SPDY, which `kubectl port-forward` needs: connect to the pod's own name"
        );
    };
    let mut response = text(StatusCode::SWITCHING_PROTOCOLS, "");
    response.headers_mut().extend([
        (header::CONNECTION, HeaderValue::from_static("Upgrade")),
        (header::UPGRADE, HeaderValue::from_static("websocket")),
        (
            header::SEC_WEBSOCKET_PROTOCOL,
            HeaderValue::from_static(protocol),
        ),
        (
            header::SEC_WEBSOCKET_ACCEPT,
            derive_accept_key(key.as_bytes()).try_into()?,
        ),
    ]);
    let upgraded = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let socket =
            WebSocketStream::from_raw_socket(TokioIo::new(upgraded.await?), Role::Server, None)
                .await;
        let (sink, messages) = socket.split();
        session(Output(Mutex::new(sink)), messages).await
    });
    Ok(response)
}

/// Writes each message to the input of its channel, until the client leaves.
async fn deliver(mut messages: SplitStream<Socket>, mut inputs: Vec<Input>) {
    while let Some(Ok(message)) = messages.next().await {
        let Message::Binary(bytes) = message else {
            continue;
        };
        match bytes[..] {
            [CLOSED, channel] => drop(inputs.get_mut(usize::from(channel)).map(Option::take)),
            [channel, ref data @ ..] => {
                if let Some(Some(input)) = inputs.get_mut(usize::from(channel)) {
                    // If the reader has ended, its output tells the client.
                    let _ = input.write_all(data).await;
                }
            }
            [] => {}
        }
    }
}

struct Output(Mutex<SplitSink<Socket, Message>>);

impl Output {
    async fn send(&self, channel: u8, data: &[u8]) -> Result<()> {
        let message = Message::Binary(Bytes::from([&[channel], data].concat()));
        Ok(self.0.lock().await.send(message).await?)
    }

    /// Returns when either side has ended.
    async fn relay(&self, channel: u8, mut source: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; 32 * 1024];
        while let Ok(length @ 1..) = source.read(&mut buffer).await {
            if self.send(channel, &buffer[..length]).await.is_err() {
                return;
            }
        }
    }

    async fn close(&self) -> Result<()> {
        let frame = CloseFrame {
            code: CloseCode::Normal,
            reason: "".into(),
        };
        Ok(self
            .0
            .lock()
            .await
            .send(Message::Close(Some(frame)))
            .await?)
    }
}
