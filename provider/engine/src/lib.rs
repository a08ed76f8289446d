//! The loop that observes, decides and executes.
