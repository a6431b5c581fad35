//! Connects an application to a cluster's manager.
//!
//! A transport implements [`ResourceManager`], and also [`NodeManager`] if the manager grants
//! containers for the application to launch workers in. If all that you can do is create and stop
//! workers, implement the smaller [`Provisioner`]. No method of the three may block.
//!
//! A [`Driver`] moves events and actions between a transport and an application. It is a plain
//! value in the caller, and has nothing to do with a job's driver process.
//!
//! Two transports are included. An [`EmbeddedCluster`] is a manager inside the caller's process,
//! and a [`JobTransport`] leads to a [`JobMaster`](crate::cluster::JobMaster). The crates
//! `wharfinger-local`, `wharfinger-yarn` and `wharfinger-kubernetes` have the others.
//!
//! ```
//! use std::collections::BTreeSet;
//! use wharfinger::app::{ApplicationConfig, WorkerPool};
//! use wharfinger::message::Create;
//! use wharfinger::task::ScalingConfig;
//! use wharfinger::transport::{Driver, Provisioned, Provisioner};
//! use wharfinger::{Profile, Time, WorkerId};
//!
//! /// Stands for a cloud API or a pool of processes.
//! #[derive(Default)]
//! struct Cloud {
//!     running: BTreeSet<WorkerId>,
//! }
//!
//! impl Provisioner for Cloud {
//!     fn create(&mut self, order: &Create) -> Result<(), Box<dyn std::error::Error>> {
//!         self.running.insert(order.worker());
//!         Ok(())
//!     }
//!
//!     fn stop(&mut self, worker: WorkerId) {
//!         self.running.remove(&worker);
//!     }
//! }
//!
//! let config = ApplicationConfig::new().with_workers(Profile::default(), ScalingConfig::fixed(3));
//! let mut pool = WorkerPool::new(config)?;
//! let mut driver = Driver::new(Provisioned::new(Cloud::default()));
//! driver.step(Time::ZERO, &mut pool);
//! assert_eq!(driver.transport().provisioner().running.len(), 3);
//! # Ok::<(), wharfinger::Error>(())
//! ```

mod driven;
mod driver;
mod embedded;
mod job;
mod mailbox;
mod managers;
mod provisioner;
#[cfg(feature = "parking_lot")]
mod shared;

pub use driven::Driven;
pub use driver::Driver;
pub use embedded::{
    ApplicationId, ContainerRecord, ContainerStage, EmbeddedCluster, EmbeddedConfig,
    EmbeddedManager,
};
pub use job::JobTransport;
pub use mailbox::Mailbox;
pub use managers::{NodeManager, ResourceManager};
pub use provisioner::{Provisioned, Provisioner, WorkerReport};
#[cfg(feature = "parking_lot")]
pub use shared::Shared;
