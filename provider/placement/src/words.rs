//! Numbers and lists as messages show them.

use rediskube_model::inventory::Size;
use rediskube_model::quantity::Quantity;
pub use rediskube_model::words::{count, some_of};

pub const MEBIBYTE: i64 = 1 << 20;
pub const NO_ZONE: &str = "(no zone)";

/// Rounded down to whole mebibytes, so that what is called free can be asked for.
pub fn free_bytes(bytes: i64) -> Quantity {
    Quantity::from_bytes(bytes / MEBIBYTE * MEBIBYTE)
}

pub fn size(size: Size) -> String {
    let (cpu, memory) = (
        Quantity::from_millis(size.cpu),
        Quantity::from_bytes(size.memory),
    );
    format!("{cpu} cpu and {memory} memory")
}

pub fn path(steps: &[&str]) -> Vec<String> {
    steps.iter().map(|&step| step.to_owned()).collect()
}
