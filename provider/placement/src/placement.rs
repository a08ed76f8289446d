//! A layout that was found, with what it takes.

use rediskube_model::layout::{Layout, MemberId};

use crate::booking::Booking;
use crate::picture::picture;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub layout: Layout,
    /// The current members that the layout does without.
    pub retired: Vec<MemberId>,
    pub warnings: Vec<String>,
    /// What the backup pod lacks, where that is no refusal.
    pub backup_warnings: Vec<String>,
    pub booking: Booking,
}

impl Placement {
    pub fn picture(&self, cluster: &str) -> String {
        picture(cluster, &self.layout)
    }
}
