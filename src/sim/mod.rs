//! Tools for testing a host's own code.

mod cluster;
mod conformance;
mod nodes;

pub use cluster::SimCluster;
pub use conformance::{Conformance, ConformanceReport, Rule};
pub use nodes::LaunchFate;
