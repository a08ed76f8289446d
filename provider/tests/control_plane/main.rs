//! The inventory and the planner against a real API server and scheduler.

mod cases;
mod reader;
mod scheduler;
