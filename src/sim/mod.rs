//! Tools for testing a host's own code.

mod conformance;

pub use conformance::{Conformance, ConformanceReport, Rule};
