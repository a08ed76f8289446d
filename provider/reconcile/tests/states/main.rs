//! What the loop does next in states that are hard to bring about with real servers.

mod retire;
mod takeover;

use rediskube_model::cluster::Engine;
use rediskube_model::observed::Server;
use rediskube_model::version::Version;

fn primary(keys: u64, offset: u64) -> Server {
    Server {
        version: Version {
            engine: Engine::Redis,
            major: 7,
            minor: 2,
        },
        full_version: "Redis 7.2.11".into(),
        uptime_seconds: 3600,
        upstream: None,
        offset,
        keys,
        data_bytes: 0,
        files_are_whole: true,
        feeds_replicas: true,
        config: Default::default(),
        users_drift: None,
        rules: Default::default(),
        table: Default::default(),
        watch: None,
        parked: None,
    }
}
