//! The way to a cluster.
//!
//! A transport implements [`ResourceManager`], and [`NodeManager`] if it grants containers to
//! launch in. A caller that can only create and stop workers implements the smaller [`Provisioner`].
//! A [`Driver`] pumps any of them. An [`EmbeddedCluster`] is a manager inside the caller's
//! process, and a [`JobTransport`] leads to a [`JobMaster`](crate::cluster::JobMaster).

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
