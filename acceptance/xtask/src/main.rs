//! The project's chores: tests, the demo and the testbed.

fn main() {}
