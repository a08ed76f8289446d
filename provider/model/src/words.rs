//! Lists as messages show them.

/// The first few, and how many more there are.
pub fn some_of<T: AsRef<str>>(names: &[T], shown: usize) -> String {
    let first: Vec<_> = names.iter().take(shown).map(AsRef::as_ref).collect();
    match names.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
