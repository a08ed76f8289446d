use std::time::{Duration, Instant};

use redis::cluster::{ClusterClient, ClusterConnection};
use redis::{Client, Connection, IntoConnectionInfo, RedisConnectionInfo, RedisResult};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

pub fn cluster(host: &str, password: &str) -> RedisResult<ClusterConnection> {
    let client = ClusterClient::builder([(host, 6379)])
        .password(password)
        .connection_timeout(CONNECT_TIMEOUT)
        .retries(3)
        .build()?;
    let connection = client.get_connection()?;
    connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
    connection.set_write_timeout(Some(REPLY_TIMEOUT))?;
    Ok(connection)
}

/// The blocking `SentinelClient` has no timeouts, so this asks a sentinel itself.
pub fn sentinel(host: &str, master_name: &str, password: &str) -> RedisResult<Connection> {
    let (primary, port): (String, u16) = redis::cmd("SENTINEL")
        .arg(&["GET-MASTER-ADDR-BY-NAME", master_name])
        .query(&mut single(host, 26379, password)?)?;
    single(&primary, port, password)
}

pub fn single(host: &str, port: u16, password: &str) -> RedisResult<Connection> {
    let login = RedisConnectionInfo::default().set_password(password);
    let address = (host, port).into_connection_info()?;
    let client = Client::open(address.set_redis_settings(login))?;
    let connection = client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
    connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
    connection.set_write_timeout(Some(REPLY_TIMEOUT))?;
    Ok(connection)
}

/// Sends a request over the open connection, and after any error over a new one.
pub fn with_retries<C, T>(
    open: &mut Option<C>,
    connect: impl Fn() -> RedisResult<C>,
    request: impl Fn(&mut C) -> RedisResult<T>,
) -> RedisResult<T> {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let connection = open.take().map_or_else(&connect, Ok);
        match connection.and_then(|it| request(open.insert(it))) {
            Err(_) if Instant::now() < deadline => *open = None,
            outcome => return outcome,
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
