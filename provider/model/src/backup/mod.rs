//! Where backups are kept, and what they hold.

mod contents;
mod offer;

pub use crate::url::{Scheme, Url};
pub use contents::{Contents, Format, SLOTS_PER_BUCKET};
pub use offer::Offer;
