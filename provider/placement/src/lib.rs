//! Finds a safe layout, or says what to change.
