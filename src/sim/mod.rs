//! Tools for testing a host's own code.

mod chaos;
mod cluster;
mod conformance;
mod fault;
mod link;
mod nodes;
mod rng;

pub use chaos::{Chaos, ChaosFailure, ChaosReport};
pub use cluster::SimCluster;
pub use conformance::{Conformance, ConformanceReport, Rule};
pub use fault::{Fault, FaultCounts};
pub use link::FaultyLink;
pub use nodes::LaunchFate;
