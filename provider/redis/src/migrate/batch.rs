//! Moves open slots key by key. Every stage can be done again, and none overwrites a key.

use std::time::{Duration, Instant};

use crate::Error;
use redis::Value;
use rediskube_model::acl::ADMIN_USER;
use rediskube_model::cluster::Password;
use rediskube_model::memory::{OUTPUT_BUFFER_LIMIT, limit};

use super::conflict::{self, Conflict};
use super::script::{self, number};
use super::{LARGE_KEY_BYTES, Move, NODE_TIMEOUT, all_within, ownership, with_settings};
use crate::inspect::Info;
use crate::link::{Link, LinkError, bytes, command, list, text};

/// The target and its replicas are checked again after this much, or this long.
const CHECK_BYTES: u64 = 8 << 20;
const CHECK_TIME: Duration = Duration::from_millis(250);
/// After this long the loop gets to look again, and a primary that is stopping to hand over.
const STEP_TIME: Duration = Duration::from_secs(20);
const LEAST_PATIENCE: Duration = Duration::from_secs(15);
/// The slowest that a starved server is expected to read or write a key.
const BYTES_PER_SECOND: u64 = 1 << 20;
const POLL: Duration = Duration::from_millis(10);

/// Moves keys until it has done one call's work, or meets keys that the caller must see to.
///
/// A pipeline would not do: if the target died, each `MIGRATE` in it would block the source anew.
/// The script has no password, which the slow log would show. It relies on the connection that the
/// source keeps from the caller's own `MIGRATE`.
const DRAIN: &str = "
local address, port, database, timeout = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local allowance, large = tonumber(ARGV[5]), tonumber(ARGV[6])
local slot, sent, sent_keys = 7, 0, 0
local function result(keys, bytes, refusal) return {slot - 7, sent, keys, bytes, refusal} end
for _ = 1, 64 do
  local listed = {}
  while ARGV[slot] and #listed == 0 do
    listed = redis.call('CLUSTER', 'GETKEYSINSLOT', ARGV[slot], 250)
    if #listed == 0 then slot = slot + 1 end
  end
  if #listed == 0 or sent_keys >= 4000 then break end
  local keys, bytes = {}, 0
  for _, key in ipairs(listed) do
    local more = size(key, 64)
    if more > 4096 and more < large then more = size(key, 0) end
    if #keys > 0 and bytes + more > large / 4 then break end
    keys[#keys + 1], bytes = key, bytes + more + 1
  end
  if bytes >= large or sent + bytes > allowance then
    if sent > 0 then break end
    return result(keys, bytes, '')
  end
  local reply = redis.pcall('MIGRATE', address, port, '', database, timeout, 'KEYS', unpack(keys))
  if reply.err then return result(keys, bytes, reply.err) end
  sent, sent_keys = sent + bytes, sent_keys + #keys
end
return result({}, 0, '')";

struct Batch<'a> {
    of: &'a Move<'a>,
    admin: &'a Password,
    report: &'a (dyn Fn(Conflict) + Sync),
    begun: Instant,
    has_moved_keys: bool,
    /// The target's offset at the last check, and how long its replicas may take to reach it.
    offset: u64,
    patience: Duration,
}

pub(super) async fn run(
    of: &Move<'_>,
    admin: &Password,
    report: &(dyn Fn(Conflict) + Sync),
) -> Result<(), Error> {
    let Move {
        source,
        target,
        slots,
        ..
    } = of;
    target.set_slots(slots, &["IMPORTING", source.id()]).await?;
    source.set_slots(slots, &["MIGRATING", target.id()]).await?;
    let mut batch = Batch {
        of,
        admin,
        report,
        begun: Instant::now(),
        has_moved_keys: false,
        offset: target.server.offset,
        patience: LEAST_PATIENCE,
    };
    match batch.drain().await {
        Ok(true) => {}
        Err(cause) if cause.is_transient() && batch.has_moved_keys => {
            tracing::debug!("the move paused: {cause}");
            return Ok(());
        }
        paused => return paused.map(drop),
    }
    // The source deletes what it has in a slot that the target takes, and so would its successor.
    // And a target that is cut off must take no new epoch, which could outbid its own successor. A
    // `WAIT` that cannot be met sends the replicas a request, and so shows that they hear it now.
    if !of.replicas.is_empty() {
        target.link.run(command(["WAIT", "1000", "1"])).await?;
    }
    await_replicas(&of.replicas, offset(&target.link).await?, batch.patience).await?;
    ownership::give_slots(of).await
}

impl Batch<'_> {
    /// Returns whether the source has no keys left. Its marks send every new key to the target.
    async fn drain(&mut self) -> Result<bool, Error> {
        let info = Info::read(&self.of.source.link).await?;
        if info.get("role") != "master" {
            return Err(Error::SourceWasDemoted);
        }
        let slots: Vec<u16> = self.of.slots.iter().collect();
        for (database, _) in info.databases() {
            // With no allowance the first keys come back to us, and our transfer of them logs in.
            let (mut left, mut allowance, mut checked) = (slots.as_slice(), 0, Instant::now());
            while !left.is_empty() {
                if self.has_moved_keys && self.begun.elapsed() > STEP_TIME {
                    return Ok(false);
                }
                let reply = self.call(database, allowance, left).await?;
                let [emptied, sent, keys, bytes, refusal] = list(&reply) else {
                    return Err(Error::KeysNotListed);
                };
                left = left.get(number(emptied) as usize..).unwrap_or_default();
                allowance = allowance.saturating_sub(number(sent));
                self.has_moved_keys |= number(sent) > 0;
                if let Some(slot) = left.first().filter(|_| !list(keys).is_empty()) {
                    let keys = Keys {
                        database,
                        slot: *slot,
                        names: list(keys),
                        bytes: number(bytes),
                    };
                    match text(refusal).as_str() {
                        "" => self.transfer(&keys).await?,
                        refusal => self.answer(&keys, refusal).await?,
                    }
                    allowance = 0;
                }
                if !left.is_empty()
                    && (allowance < CHECK_BYTES / 2 || checked.elapsed() > CHECK_TIME)
                {
                    allowance = self.of.room(&self.check_target().await?).min(CHECK_BYTES);
                    checked = Instant::now();
                }
            }
        }
        Ok(true)
    }

    async fn call(&self, database: u32, allowance: u64, slots: &[u16]) -> Result<Value, Error> {
        let mut call = script::call(DRAIN);
        call.arg(self.of.target.address)
            .arg(self.of.target.port)
            .arg(database)
            .arg(self.timeout_ms());
        call.arg(allowance).arg(self.large_bytes()).arg(slots);
        Ok(script::run(
            &self.of.source.link,
            database,
            vec![call],
            LEAST_PATIENCE * 2,
        )
        .await?)
    }

    /// The source answers nobody while it waits for the target, so it gives up before it is taken for dead.
    fn timeout_ms(&self) -> u64 {
        limit(&self.of.source.server.config, NODE_TIMEOUT)
            .map_or(3000, |timeout| (timeout / 10 * 7).min(10_000))
    }

    /// From this size on, a key needs other limits.
    fn large_bytes(&self) -> u64 {
        let limits = ARGUMENT_LIMITS
            .iter()
            .filter_map(|key| limit(&self.of.target.server.config, key));
        limits
            .map(|bytes| bytes / 2)
            .fold(LARGE_KEY_BYTES, u64::min)
    }

    async fn transfer(&mut self, keys: &Keys<'_>) -> Result<(), Error> {
        let of = self.of;
        if let Some(cause) = of.lack_of_room(&self.check_target().await?, keys.bytes) {
            return Err(self.full(&cause));
        }
        let (mut timeout_ms, mut limits) = (self.timeout_ms(), Vec::new());
        if keys.bytes >= self.large_bytes() {
            of.outlast_stall().await?;
            self.patience = self.patience.max(keys.patience());
            (timeout_ms, limits) = (keys.patience().as_secs() * 1000, no_limits());
        }
        let mut migrate = command(["MIGRATE", of.target.address]);
        migrate
            .arg(of.target.port)
            .arg("")
            .arg(keys.database)
            .arg(timeout_ms);
        migrate.arg(&["AUTH2", ADMIN_USER, self.admin.expose(), "KEYS"]);
        migrate.arg(keys.names.iter().map(bytes).collect::<Vec<_>>());
        let (is_large, patience) = (!limits.is_empty(), self.patience);
        let sent = async {
            let reply = script::run(
                &of.source.link,
                keys.database,
                vec![migrate],
                keys.patience() * 3,
            )
            .await;
            // With its usual limits the target would drop the replicas before they have the key.
            if is_large && reply.is_ok() {
                await_replicas(&of.replicas, offset(&of.target.link).await?, patience).await?;
            }
            Ok(reply)
        };
        match with_settings(&of.target, limits, sent).await? {
            Ok(_) => self.has_moved_keys = true,
            Err(LinkError::Refused(refusal)) => self.answer(keys, &refusal).await?,
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// `Ok` when the keys can be tried again at once.
    async fn answer(&self, keys: &Keys<'_>, refusal: &str) -> Result<(), Error> {
        if refusal.contains("BUSYKEY") {
            conflict::set_aside(self.of, keys, self.report).await
        } else if refusal.contains("OOM") {
            Err(self.full(refusal))
        } else {
            Err(LinkError::Refused(refusal.to_owned()).into())
        }
    }

    /// The source drops each key that the target has taken, so the target's replicas may be one
    /// check behind at most. Returns the target's `INFO`.
    async fn check_target(&mut self) -> Result<Info, Error> {
        let info = async { Ok(Info::read(&self.of.target.link).await?) };
        let (info, ()) = tokio::try_join!(
            info,
            await_replicas(&self.of.replicas, self.offset, self.patience)
        )?;
        self.offset = info.offset();
        Ok(info)
    }

    fn full(&self, cause: &str) -> Error {
        Error::SlotsLeftOpen {
            error: Box::new(self.of.full(cause)),
            has_moved_keys: self.has_moved_keys,
        }
    }
}

/// Some keys of one slot.
pub(super) struct Keys<'a> {
    pub database: u32,
    pub slot: u16,
    pub names: &'a [Value],
    bytes: u64,
}

impl Keys<'_> {
    pub fn patience(&self) -> Duration {
        patience_for(self.bytes)
    }
}

pub(super) fn patience_for(bytes: u64) -> Duration {
    LEAST_PATIENCE + Duration::from_secs(bytes / BYTES_PER_SECOND)
}

/// A key arrives as one argument of one command, and goes on to the replicas as such.
const ARGUMENT_LIMITS: [&str; 2] = ["proto-max-bulk-len", "client-query-buffer-limit"];

fn no_limits() -> Vec<(String, String)> {
    let limits = ARGUMENT_LIMITS.map(|key| (key, "1024gb")).into_iter();
    let limits = limits.chain([(OUTPUT_BUFFER_LIMIT, "replica 0 0 0")]);
    limits
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

async fn offset(link: &Link) -> Result<u64, Error> {
    let commands = vec![command(["INFO", "replication"])];
    let reply = link.run_all(commands).await?.pop().unwrap_or_default();
    Ok(Info::parse(&reply).offset())
}

async fn await_replicas(replicas: &[Link], sent: u64, patience: Duration) -> Result<(), Error> {
    let caught_up = replicas.iter().map(|replica| async move {
        while offset(replica).await? < sent {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    });
    all_within(patience, caught_up, Error::TargetReplicaIsBehind).await
}
