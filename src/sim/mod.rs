//! Tests the caller's own code without a real cluster. It needs the feature `sim`.
//!
//! | To test | Use |
//! |---|---|
//! | a program that uses this library | [`SimCluster`], a cluster on virtual time |
//! | how it copes with lost, late and repeated messages | [`FaultyLink`] |
//! | your own policy or allocator, under random faults | [`Chaos`] |
//! | your own transport | [`Conformance`] |
//!
//! ```
//! use wharfinger::allocator::{Allocator, DefaultAllocator};
//! use wharfinger::app::{ApplicationMaster, MasterConfig};
//! use wharfinger::message::View;
//! use wharfinger::sim::SimCluster;
//! use wharfinger::transport::Driver;
//! use wharfinger::{Bytes, Profile, ProfileId, Resources, Time};
//!
//! let host = Resources::new().with_cores(1).with_memory(Bytes::gib(4));
//! let cluster = SimCluster::new(View::Create).with_racks(1, 3, host)?;
//! let mut driver = Driver::new(cluster.connect());
//! let mut master = ApplicationMaster::new(MasterConfig::new(), DefaultAllocator::default())?;
//! master.define(Time::ZERO, Profile::default())?;
//! master.set_target(Time::ZERO, ProfileId::DEFAULT, 3)?;
//!
//! // The clock jumps from one wake-up to the next, so a minute passes at once.
//! let mut run_until = |secs| {
//!     while let Some(now) = driver.poll_timeout(&master).filter(|at| *at < Time::from_secs(secs)) {
//!         driver.step(now, &mut master);
//!     }
//!     master.metrics().counts().running()
//! };
//! assert_eq!(run_until(60), 3);
//! cluster.kill_node(cluster.now(), "host2")?;
//! assert_eq!(run_until(120), 2);
//! # Ok::<(), wharfinger::Error>(())
//! ```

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
