//! A real Kubernetes control plane, with pods as local processes.
//!
//! A testbed lives in user, process, mount and network namespaces of its own. So it needs no
//! privileges, has no route out, can use fixed ports and paths, and leaves nothing behind. With real
//! nodes it lives in containers instead.

pub mod cli;
pub mod control;
pub mod paths;
pub mod tools;

mod agent;
mod control_plane;
mod daemon;
mod environment;
mod image;
mod isolation;
mod network;
mod options;
mod pki;
mod real;
mod scenario;
mod storage;
mod store;
mod supervisor;

pub use control_plane::{API_SERVER, connect};
pub use environment::{command_outside, is_inside, own_address};
pub use image::OUR_IMAGE;
pub use network::outside_address;
pub use options::Options;
pub use real::lack as lack_for_real_nodes;
pub use scenario::read as read_scenario;
