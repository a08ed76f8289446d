//! Small servers on loopback that count their callers.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

pub struct Server {
    pub address: SocketAddr,
    callers: Arc<AtomicUsize>,
}

impl Server {
    fn start(serve: fn(TcpStream) -> std::io::Result<()>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap(),
            callers: Arc::default(),
        };
        let callers = server.callers.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                callers.fetch_add(1, Ordering::Relaxed);
                thread::spawn(move || serve(stream));
            }
        });
        server
    }

    /// Listens, and never answers.
    pub fn silent() -> Self {
        Self::start(|mut stream| copy(&mut stream, &mut std::io::sink()).map(drop))
    }

    /// An HTTP proxy that tunnels to the testbed's API server, whatever it is asked for.
    pub fn proxy() -> Self {
        Self::start(|mut client| {
            let mut request = BufReader::new(client.try_clone()?);
            (&mut request)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            let mut server = TcpStream::connect(
                rediskube_acceptance::API_SERVER.trim_start_matches("https://"),
            )?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let mut upstream = server.try_clone()?;
            thread::spawn(move || {
                copy(&mut request, &mut upstream).and(upstream.shutdown(Shutdown::Both))
            });
            copy(&mut server, &mut client).map(drop)
        })
    }

    pub fn callers(&self) -> usize {
        self.callers.load(Ordering::Relaxed)
    }
}
