//! Plays a backup round. The client rests from before the good backup, so its data is known exactly.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rediskube_acceptance::{Outcome, eventually};

use super::commands::{Commands, kill};
use super::watch::{Servers, lease_holder, run_until};
use super::{BackupMoment, Drill, RestoreMoment, Sequel};
use crate::check::{self, Promise};
use crate::fault::Fault;
use crate::harm::{self, Harm};
use crate::round::Soak;
use crate::shape::Mode;
use crate::{ballast, data};

/// A pause that nobody ends lasts for one second, and the other is for a busy machine.
const LONGEST_STALL: Duration = Duration::from_secs(2);
/// Of a restore that starts while the pods are still coming back from a fault.
const ATTEMPTS_AFTER_A_FAULT: usize = 3;
/// A short pause is easy to miss, and a backup that has ended leaves no Lease to wait for.
const ATTEMPTS_TO_KILL: usize = 4;
const TOO_LATE: &str = "too late";
const IN_THE_PAUSE: &str = "in the pause";
const IN_THE_UPLOAD: &str = "in the upload";
const MID_WAY: &str = "mid-way";

/// How many kills landed where.
#[derive(Debug, Default)]
pub struct Kills {
    backups: BTreeMap<&'static str, usize>,
    restores: BTreeMap<&'static str, usize>,
}

impl Kills {
    pub fn assert_some_landed(&self, mode: Mode) {
        let pause = (mode == Mode::Cluster).then_some(IN_THE_PAUSE);
        for place in pause.into_iter().chain([IN_THE_UPLOAD]) {
            assert!(
                self.backups.contains_key(place),
                "no backup was killed {place}"
            );
        }
        assert!(
            self.restores.contains_key(MID_WAY),
            "no restore was killed {MID_WAY}"
        );
    }
}

/// How long a backup takes.
struct Pace {
    whole: Duration,
    upload: Duration,
}

impl Soak<'_> {
    pub fn drill(&mut self, drill: &Drill) {
        let shape = drill.shape;
        let commands = Commands::new(self.cache.bed, drill.storage);
        ballast::add(&self.access, &mut self.keys, shape.replicas);

        let client = self.start_client(shape.replicas);
        let pace = self.time_backup(&commands);
        for _ in 0..ATTEMPTS_TO_KILL {
            if self.kill_backup(&commands, drill.backup, &pace) != TOO_LATE {
                break;
            }
        }
        client.await_confirmations();
        let stall = client.longest_stall();
        self.notes.push(format!("longest stall {stall:.2?}"));
        assert!(stall <= LONGEST_STALL, "a backup held up the client");
        self.judge(&client.stop(), Promise::Acknowledged, shape, shape);

        let url = self.take_good_backup(&commands);
        self.start_client(shape.replicas).stop();
        data::spoil(&self.access, shape);
        let mut is_harmed = false;
        for (moment, sequel) in &drill.restores {
            let is_mid_way = self.kill_restore(&commands, &url, *moment, is_harmed);
            match sequel {
                Sequel::Fault(fault) => is_harmed |= self.strike(*fault),
                Sequel::Backup if is_mid_way => {
                    commands.backup().wait().fails().says("restore");
                    self.notes.push("a backup was refused".into());
                }
                Sequel::Backup | Sequel::Nothing => {}
            }
        }
        let attempts = if is_harmed { ATTEMPTS_AFTER_A_FAULT } else { 1 };
        assert!(
            (0..attempts).any(|_| self.note_restore(&commands.restore(&url).wait(), is_harmed)),
            "the restore does not end"
        );

        self.owner.heals();
        shape.assert_is_running(&self.cache);
        self.assert_is_restored(drill);
        ballast::remove(&self.access, &mut self.keys, shape.replicas);
        self.tally.backup_rounds += 1;
    }

    fn servers(&self) -> Servers {
        Servers::connect(&self.cache, &self.access)
    }

    fn time_backup(&self, commands: &Commands) -> Pace {
        let mut servers = self.servers();
        let syncs = servers.full_syncs();
        let (start, mut backup) = (Instant::now(), commands.backup());
        run_until(&mut backup, || servers.full_syncs() > syncs);
        let cut = Instant::now();
        backup.wait().succeeds();
        Pace {
            whole: start.elapsed(),
            upload: cut.elapsed(),
        }
    }

    /// Returns where the kill landed.
    fn kill_backup(
        &mut self,
        commands: &Commands,
        moment: BackupMoment,
        pace: &Pace,
    ) -> &'static str {
        let (mut lookout, mut witness) = (self.servers(), self.servers());
        let (syncs, listed) = (lookout.full_syncs(), commands.list().len());
        let mut backup = commands.backup();
        let delay = match moment {
            BackupMoment::Anywhere { percent } => pace.whole * percent / 100,
            BackupMoment::Pause => {
                run_until(&mut backup, || lookout.is_paused());
                Duration::ZERO
            }
            BackupMoment::Upload { percent } => {
                run_until(&mut backup, || lookout.full_syncs() > syncs);
                pace.upload * percent / 100
            }
        };
        let start = Instant::now();
        run_until(&mut backup, || start.elapsed() >= delay);
        let place = if let Some(outcome) = kill(backup) {
            outcome.succeeds();
            TOO_LATE
        } else if witness.is_paused() {
            IN_THE_PAUSE
        } else if commands.list().len() > listed {
            "after the manifest"
        } else if self.servers().full_syncs() > syncs {
            IN_THE_UPLOAD
        } else {
            "before the cut"
        };
        self.notes.push(format!("backup killed {place}"));
        *self.tally.kills.backups.entry(place).or_default() += 1;
        place
    }

    /// Returns its URL. All backups are verified after it, so that it is seen to harm none.
    fn take_good_backup(&self, commands: &Commands) -> String {
        let mut expected = commands.list();
        let backup = commands.backup().wait().succeeds().json();
        assert_eq!(backup["keys"], self.keys.len(), "the keys of the backup");
        let url = backup["url"].as_str().expect("a URL").to_owned();
        expected.insert(0, url.clone());
        assert_eq!(commands.list(), expected, "the list of backups");
        expected.iter().for_each(|url| commands.verify(url));
        url
    }

    /// Returns whether this run has changed the keys and left them incomplete.
    fn kill_restore(
        &mut self,
        commands: &Commands,
        url: &str,
        moment: RestoreMoment,
        is_harmed: bool,
    ) -> bool {
        let last_holder = lease_holder(&self.cache);
        let mut restore = commands.restore(url);
        run_until(&mut restore, || {
            lease_holder(&self.cache).is_some_and(|holder| Some(holder) != last_holder)
        });
        let (start, mut servers) = (Instant::now(), self.servers());
        let (keys, bytes) = (servers.keys(), servers.bytes_received());
        run_until(&mut restore, || match moment {
            RestoreMoment::AfterLease(delay) => start.elapsed() >= delay,
            RestoreMoment::FirstChange => servers.keys() != keys,
            RestoreMoment::Load { percent } => {
                servers.bytes_received() >= bytes + ballast::BYTES * percent / 100
            }
        });
        let (outcome, left) = (kill(restore), servers.keys());
        let place = match outcome {
            Some(outcome) if self.note_restore(&outcome, is_harmed) => TOO_LATE,
            Some(_) => "after it had failed",
            None if left == keys => "before any change",
            None if left == self.keys.len() => "after the last key",
            None => MID_WAY,
        };
        let note = format!("restore killed {place}, at {left} keys");
        self.notes.push(note);
        *self.tally.kills.restores.entry(place).or_default() += 1;
        place == MID_WAY
    }

    /// Returns whether it succeeded.
    fn note_restore(&mut self, restore: &Outcome, may_fail: bool) -> bool {
        restore.never_says("panicked");
        if may_fail && restore.code == 1 {
            let error = restore.stderr.lines().last().unwrap_or_default();
            self.notes.push(format!("restore failed: {error:.200}"));
            return false;
        }
        restore.succeeds();
        true
    }

    /// Returns, once the fault is over, whether it hit.
    fn strike(&mut self, fault: Fault) -> bool {
        let mut harm = Harm::new(&self.cache, None, self.primaries(), None);
        harm.cause(fault, None);
        harm.end(None, |nodes| harm::await_nodes(&self.cache, nodes, false));
        harm.await_departures();
        self.notes.append(&mut harm.notes);
        for (fault, _) in &harm.caused {
            *self.tally.faults.entry(fault.name()).or_default() += 1;
        }
        !harm.caused.is_empty()
    }

    fn assert_is_restored(&self, drill: &Drill) {
        let damage = check::differences(&self.keys, &data::read(&self.access));
        self.assert_is_whole(&damage, "after the restore", drill.shape);
        eventually("every replica to have the restored keys", || {
            match self.servers().keys_of_replicas() {
                keys if keys == self.keys.len() * drill.shape.replicas => Ok(()),
                keys => Err(keys),
            }
        });
    }
}
