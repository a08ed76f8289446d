//! Whether a cluster's servers can read what a restore offers, and have room for it.

use std::collections::BTreeSet;

use rediskube_model::backup::{Contents, Format, Offer, SLOTS_PER_BUCKET};
use rediskube_model::cluster::Mode;
use rediskube_model::config::Config;
use rediskube_model::memory::{evicts, limit, needed_for};
use rediskube_model::observed::Server;
use rediskube_model::record::{Arguments, Record};
use rediskube_model::sizes::mebibytes;
use rediskube_model::slots::Slots;
use rediskube_model::version::Version;

use super::{Holder, modules};

const DEFAULT_DATABASES: u32 = 16;

/// One shard that is to be filled. What is `None` is known only once its server runs.
#[derive(Clone, Debug)]
pub struct Room {
    shard: u32,
    slots: Slots,
    mode: Mode,
    version: Option<Version>,
    modules: Option<BTreeSet<String>>,
    config: Config,
    max_bytes: u64,
    pub may_evict: bool,
}

/// Each completes a sentence about the backup.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("is too new for {version}: it has {format}, which needs {}", format.readers())]
    BackupTooNew { format: Format, version: Version },
    #[error(
        "has values of the type {type_name:?}, which needs {module} that the servers lack. \
         Use an image that has it"
    )]
    ModuleMissing { type_name: String, module: String },
    #[error("has keys in database {database}, and the servers' last is {last}. {remedy}")]
    DatabaseMissing {
        database: u32,
        last: u32,
        remedy: &'static str,
    },
    #[error(
        "is too large: it needs about {} in shard {shard}, whose maxmemory is {}. \
         Raise resources.memory, config.maxmemory or shards{}",
        mebibytes(*needed_bytes),
        mebibytes(*max_bytes),
        if *evicts { " or, to let the cache evict keys, set accept_data_loss = true" } else { "" }
    )]
    BackupTooLarge {
        shard: u32,
        needed_bytes: u64,
        max_bytes: u64,
        evicts: bool,
    },
}

impl Unfit {
    /// A name for the cause that stays the same in every release.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::BackupTooNew { .. } => "BackupTooNew",
            Self::ModuleMissing { .. } => "ModuleMissing",
            Self::DatabaseMissing { .. } => "DatabaseMissing",
            Self::BackupTooLarge { .. } => "BackupTooLarge",
        }
    }
}

impl Room {
    /// The shards of a cluster that is yet to be created.
    pub fn planned(arguments: &Arguments) -> Vec<Self> {
        let (spec, config) = (&arguments.spec, arguments.server_config());
        let room = |shard| Self {
            shard,
            slots: Slots::even_share(shard, spec.shard_count()),
            mode: spec.mode,
            version: Version::of_image(&arguments.image),
            modules: modules::expected(arguments),
            max_bytes: arguments.max_memory(),
            may_evict: spec.accept_data_loss && evicts(&config),
            config: config.clone(),
        };
        (0..spec.shard_count()).map(room).collect()
    }

    pub fn running(
        record: &Record,
        holder: &Holder,
        primary: &Server,
        modules: BTreeSet<String>,
    ) -> Self {
        let config = &primary.config;
        Self {
            shard: holder.primary.shard().unwrap_or_default(),
            slots: holder.slots.clone(),
            mode: record.spec().mode,
            version: Some(primary.version),
            modules: Some(modules),
            max_bytes: limit(config, "maxmemory").unwrap_or(record.target.memory_limit()),
            may_evict: record.spec().accept_data_loss && evicts(config),
            config: config.clone(),
        }
    }

    pub fn check(&self, offer: &Offer) -> Result<(), Unfit> {
        if let Some(version) = self.version
            && let Some(&format) = offer.formats.iter().find(|it| !it.is_read_by(version))
        {
            return Err(Unfit::BackupTooNew { format, version });
        }
        for type_name in &offer.contents.module_types {
            let loaded = self.modules.as_ref();
            if let Some(module) = loaded.and_then(|it| modules::lacking(type_name, it)) {
                let type_name = type_name.clone();
                return Err(Unfit::ModuleMissing { type_name, module });
            }
        }
        self.check_databases(&offer.contents)?;
        self.check_memory(&offer.contents)
    }

    fn check_databases(&self, contents: &Contents) -> Result<(), Unfit> {
        let (setting, default, remedy) = match self.mode {
            Mode::Cluster => (
                "cluster-databases",
                1,
                "Choose another mode or, with Valkey 9, raise config.cluster-databases",
            ),
            _ => ("databases", DEFAULT_DATABASES, "Raise config.databases"),
        };
        let count = self.config.get(setting).and_then(|it| it.parse().ok());
        let last = count.unwrap_or(default).saturating_sub(1);
        match contents.keys.keys().next_back() {
            Some(&database) if database > last => Err(Unfit::DatabaseMissing {
                database,
                last,
                remedy,
            }),
            _ => Ok(()),
        }
    }

    fn check_memory(&self, contents: &Contents) -> Result<(), Unfit> {
        let of_slot = |slot: u16| contents.memory.get(usize::from(slot) / SLOTS_PER_BUCKET);
        let sum =
            (self.slots.iter().filter_map(of_slot)).fold(0u64, |sum, it| sum.saturating_add(*it));
        let needed_bytes = needed_for(sum / SLOTS_PER_BUCKET as u64, &self.config);
        if self.may_evict || needed_bytes <= self.max_bytes {
            return Ok(());
        }
        Err(Unfit::BackupTooLarge {
            shard: self.shard,
            needed_bytes,
            max_bytes: self.max_bytes,
            evicts: evicts(&self.config),
        })
    }
}
