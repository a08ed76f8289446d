//! Plays one round: a change and its faults, then the way back to health, then the check of the data.

use std::collections::BTreeMap;
use std::time::Duration;

use rediskube_acceptance::{Cache, Cli, Testbed};

use crate::aim::{self, Lookout, Move};
use crate::check::{self, Answer, Damage, History, Keys, Promise};
use crate::client::Client;
use crate::data;
use crate::drill::Kills;
use crate::fault::Moment;
use crate::harm::{self, Harm};
use crate::options::Options;
use crate::owner::{self, ApiFaults, Owner};
use crate::route::{Access, command};
use crate::schedule::{Round, Turn};
use crate::shape::{self, Shape};
use crate::tls::Tls;

const POLL: Duration = Duration::from_millis(15);
const DAMAGE_SHOWN: usize = 12;

/// What a run has really done, as timing decides some of it.
#[derive(Debug, Default)]
pub struct Tally {
    pub rounds: BTreeMap<&'static str, usize>,
    pub acknowledged: usize,
    pub confirmed: usize,
    pub unanswered: usize,
    /// Acknowledged but not confirmed, and lost in a crash, a freeze or a partition.
    pub excused: u64,
    pub second_copies: usize,
    pub applies_struck: usize,
    pub moves_struck: usize,
    pub faults: BTreeMap<String, usize>,
    pub api_faults: ApiFaults,
    pub backup_rounds: usize,
    pub kills: Kills,
}

pub struct Soak<'a> {
    /// Only for its servers.
    pub cache: Cache<'a>,
    pub owner: Box<dyn Owner + 'a>,
    pub access: Access,
    tls: Option<Tls>,
    /// What the cluster held at the end of the last round.
    pub keys: Keys,
    clients: usize,
    pub tally: Tally,
    /// Of the current round.
    pub notes: Vec<String>,
}

impl<'a> Soak<'a> {
    /// Creates the cluster, with its old data.
    pub fn start(bed: &'a Testbed, options: &Options, shape: Shape) -> Self {
        shape::add_storage_class(bed);
        let mut cache = bed.uninitialised_cache(Cli::Terraform, owner::CLUSTER);
        cache.set("mode", format!("\"{}\"", shape.mode));
        let tls = options.tls.then(|| Tls::turn_on(&mut cache));
        let mut owner = owner::chosen(bed, options);
        owner.create(shape);
        let access = Access::to(&cache);
        let keys = data::seed(&access, shape.replicas);
        if shape.image.has_functions() {
            data::load_functions(&access, shape.replicas);
        }
        Self {
            cache,
            owner,
            access,
            tls,
            keys,
            clients: 0,
            tally: Tally::default(),
            notes: Vec::new(),
        }
    }

    /// What has happened in the current round.
    pub fn story(&self) -> String {
        let notes = self.notes.iter().cloned().chain(self.owner.notes());
        notes.collect::<Vec<_>>().join("; ")
    }

    /// Returns once its writes reach every replica.
    pub fn start_client(&mut self, replicas: usize) -> Client {
        self.clients += 1;
        let client = Client::start(&self.access, self.clients, replicas);
        client.await_confirmations();
        client
    }

    pub fn take(&mut self, turn: &Turn) {
        self.notes.clear();
        self.owner.start_round();
        match turn {
            Turn::Ordinary(round) => self.play(round),
            Turn::Backup(drill) => self.drill(drill),
        }
        self.owner.end_round();
    }

    fn play(&mut self, round: &Round) {
        let (before, after) = (round.before, round.after());
        let client = self.start_client(before.replicas);
        client.expect_replicas(before.replicas.max(round.wanted.replicas));

        let is_changed = self.disturb(round, &client);
        for (fault, count) in self.owner.converge(round, is_changed) {
            *self.tally.api_faults.entry(fault).or_default() += count;
        }
        after.assert_is_running(&self.cache);
        client.expect_replicas(after.replicas);
        client.await_confirmations();
        self.judge(&client.stop(), round.promise(), before, after);
        if after.image.has_functions() && !before.image.has_functions() {
            data::load_functions(&self.access, after.replicas);
        }
        *self.tally.rounds.entry(after.image.0).or_default() += 1;
    }

    /// Starts the change and causes the faults. Returns, once they are over, whether the change succeeded.
    fn disturb(&mut self, round: &Round, client: &Client) -> bool {
        let primaries = self.primaries();
        self.owner.begin(round);
        let has_moment = round.has_change() && round.strikes();
        let slots = has_moment.then(|| self.await_moment(round)).flatten();

        let mut harm = Harm::new(&self.cache, self.tls.as_ref(), primaries, slots);
        for fault in &round.faults {
            harm.cause(*fault, self.owner.process());
        }
        self.notes.append(&mut harm.notes);
        harm.end(self.owner.process(), |nodes| {
            match round.has_change() || round.faults.len() > 1 {
                // A member of another zone may be down too.
                true => harm::await_nodes(&self.cache, nodes, false),
                false => client.await_acknowledgements(),
            }
        });
        let is_changed = self.owner.await_change(round);
        assert!(
            is_changed || !harm.caused.is_empty() || !round.has_change(),
            "the change failed with no fault"
        );
        // A pod may hold on until the next apply has finished the move that the last one left.
        if is_changed || !round.has_change() {
            harm.await_departures();
        }
        for (fault, _) in &harm.caused {
            *self.tally.faults.entry(fault.name()).or_default() += 1;
        }
        is_changed
    }

    pub fn primaries(&self) -> Vec<String> {
        let leads = |member: &String| {
            let server = self.access.connect(&aim::host(&self.cache, member));
            let info =
                server.and_then(|mut server| command("INFO", "replication").query(&mut server));
            info.is_ok_and(|info: String| info.contains("role:master"))
        };
        self.cache
            .data_members()
            .into_iter()
            .filter(leads)
            .collect()
    }

    /// Returns the slots that are on their way, if that is the moment.
    fn await_moment(&mut self, round: &Round) -> Option<Move> {
        let mut lookout = None;
        while self.owner.is_changing() {
            match round.moment {
                Moment::Step(steps) => {
                    if let Some(activity) = self.owner.activities().get(steps - 1) {
                        self.notes.push(format!("struck at \"{activity:.60}\""));
                        self.tally.applies_struck += 1;
                        return None;
                    }
                }
                Moment::Move {
                    once_keys_have_left,
                } => {
                    let start = || Lookout::new(&self.cache, &self.access, round.before.image);
                    if let Some(slots) = lookout.get_or_insert_with(start).look(once_keys_have_left)
                    {
                        self.notes.push("struck in a move".into());
                        self.tally.moves_struck += 1;
                        return Some(slots);
                    }
                }
            }
            std::thread::sleep(POLL);
        }
        self.notes.push("struck after the change".into());
        None
    }

    pub fn judge(&mut self, history: &History, promise: Promise, before: Shape, after: Shape) {
        let found = data::read(&self.access);
        let verdict = check::check(&self.keys, history, &found, promise, &self.owner.report());
        let count = |answer| {
            history
                .values()
                .flatten()
                .filter(|write| write.answer == answer)
                .count()
        };
        let (confirmed, unanswered) = (count(Answer::Confirmed), count(Answer::Missing));
        let acknowledged = confirmed + count(Answer::Acknowledged);
        let copies = found
            .keys()
            .filter_map(|name| check::original(name))
            .count();
        self.notes.insert(0, format!(
            "{acknowledged} writes, {confirmed} confirmed, {unanswered} unanswered, {} excused, {copies} second copies",
            verdict.excused
        ));
        self.tally.acknowledged += acknowledged;
        self.tally.confirmed += confirmed;
        self.tally.unanswered += unanswered;
        self.tally.excused += verdict.excused;
        self.tally.second_copies += copies;

        self.assert_is_whole(
            &verdict.damage,
            &format!("under the promise {promise:?}"),
            before,
        );
        self.keys = data::tidy(&self.access, &found, verdict.merged, after.replicas);
    }

    /// The functions are expected if `shape` has them.
    pub fn assert_is_whole(&self, damage: &[(String, Damage)], when: &str, shape: Shape) {
        let shown = damage.iter().take(DAMAGE_SHOWN);
        let shown: Vec<_> = shown
            .map(|(key, damage)| format!("  {key}: {damage:?}"))
            .collect();
        assert!(
            shown.is_empty(),
            "the data is damaged in {} ways, {when}:\n{}",
            damage.len(),
            shown.join("\n")
        );
        if shape.image.has_functions() {
            let lacking = data::primaries_without_functions(&self.access);
            assert!(
                lacking.is_empty(),
                "the functions are missing on {lacking:?}"
            );
        }
    }
}
