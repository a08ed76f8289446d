//! What a backup round does: it kills a backup, takes a good one, and kills the restore of that.

mod commands;
mod play;
mod watch;

use std::fmt;
use std::time::Duration;

use crate::fault::Fault;
use crate::shape::Shape;

pub use play::Kills;

#[derive(Clone, Debug, PartialEq)]
pub struct Drill {
    /// Also of the ordinary round that it follows, if there is one.
    pub number: usize,
    pub shape: Shape,
    pub storage: Storage,
    pub backup: BackupMoment,
    /// One for each run of the restore that is killed.
    pub restores: Vec<(RestoreMoment, Sequel)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Minio,
    Folder,
}

/// The percentages are of the time that a whole backup has just taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BackupMoment {
    Anywhere { percent: u32 },
    Pause,
    Upload { percent: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RestoreMoment {
    AfterLease(Duration),
    /// As soon as the number of keys changes.
    FirstChange,
    /// Once the primaries have received this share of the data.
    Load {
        percent: u64,
    },
}

/// What happens between a kill and the next run of the restore.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sequel {
    Nothing,
    /// It must be refused if the restore is half done.
    Backup,
    Fault(Fault),
}

impl fmt::Display for Drill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shape {
            mode,
            shards,
            replicas,
            ..
        } = self.shape;
        write!(f, "{mode} {}b: {shards}x{}", self.number, replicas + 1)?;
        write!(f, ", {:?}, kill backup at {:?}", self.storage, self.backup)?;
        for (moment, sequel) in &self.restores {
            write!(f, ", kill restore at {moment:?}")?;
            match sequel {
                Sequel::Nothing => {}
                Sequel::Backup => write!(f, ", try a backup")?,
                Sequel::Fault(fault) => write!(f, ", {fault:?}")?,
            }
        }
        Ok(())
    }
}
