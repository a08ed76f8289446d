//! All that the loops need to know of a call that failed.

pub trait CallError: std::fmt::Display {
    /// False when trying again would give the same answer.
    fn is_transient(&self) -> bool;
}
