//! Placement through its public interface. Every layout here also passes the separate checker.

mod admission;
mod autoscaling;
mod backups;
mod changes;
mod checker;
mod exhaustive;
mod nodes;
mod oracle;
mod refusals;
mod search_limit;
mod volumes;
mod world;
