//! A way to the API server, on loopback, that can be slow and can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::{API_SERVER, Testbed};

pub struct Relay {
    /// The provider's, leading through the relay.
    pub kubeconfig: PathBuf,
    open: Arc<Mutex<Vec<TcpStream>>>,
    is_silent: Arc<AtomicBool>,
    received: Arc<AtomicU64>,
}

impl Relay {
    /// `round_trip` is added to each exchange, half in each direction.
    pub fn start(bed: &Testbed, round_trip: Duration) -> Self {
        crate::needs_testbed("stand before the API server");
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = format!("https://{}", listener.local_addr().expect("an address"));
        let direct = std::fs::read_to_string(bed.provider_kubeconfig()).expect("the kubeconfig");
        let relay = Self {
            kubeconfig: bed.folder().join("kubeconfig"),
            open: Arc::default(),
            is_silent: Arc::default(),
            received: Arc::default(),
        };
        std::fs::write(&relay.kubeconfig, direct.replace(API_SERVER, &address))
            .expect("a writable folder");
        let (open, is_silent) = (relay.open.clone(), relay.is_silent.clone());
        let (received, delay) = (relay.received.clone(), round_trip / 2);
        let serve = move |client: TcpStream| -> std::io::Result<()> {
            open.lock().expect("no panic").push(client.try_clone()?);
            if is_silent.load(Ordering::SeqCst) {
                return Ok(());
            }
            let server = TcpStream::connect(API_SERVER.trim_start_matches("https://"))?;
            forward(
                client.try_clone()?,
                server.try_clone()?,
                delay,
                Arc::default(),
            )?;
            forward(server, client, delay, received.clone())
        };
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|client| drop(serve(client)))
        });
        relay
    }

    /// All that the API server has sent, port-forwards included.
    pub fn bytes_received(&self) -> u64 {
        self.received.load(Ordering::Relaxed)
    }

    /// Breaks every connection, and never answers a new one.
    pub fn fall_silent(&self) {
        self.is_silent.store(true, Ordering::SeqCst);
        self.cut();
    }

    /// Breaks every connection, port-forwards among them. New ones work.
    pub fn cut(&self) {
        for stream in self.open.lock().expect("no panic").drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

/// Delays without limiting how much is on its way, as distance does.
fn forward(
    mut from: TcpStream,
    mut to: TcpStream,
    delay: Duration,
    total: Arc<AtomicU64>,
) -> std::io::Result<()> {
    to.set_nodelay(true)?;
    let (send, receive) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            total.fetch_add(count as u64, Ordering::Relaxed);
            if send
                .send((Instant::now() + delay, buffer[..count].to_vec()))
                .is_err()
            {
                break;
            }
        }
    });
    thread::spawn(move || {
        for (due, bytes) in receive {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
    Ok(())
}
