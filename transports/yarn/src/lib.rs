//! Runs [wharfinger] applications on Apache Hadoop YARN. It speaks Hadoop's IPC itself, so there is
//! no JVM on this side, and it needs no async runtime.
//!
//! - [`YarnConfig`] finds the cluster as Hadoop's tools do.
//! - [`Client`] checks, stages, submits, follows and kills applications.
//! - [`YarnTransport`] is the master's [`ResourceManager`](wharfinger::transport::ResourceManager)
//!   and [`NodeManager`](wharfinger::transport::NodeManager).
//! - [`Container`] and [`Credentials`] are what a process in a container is given.
//!
//! Kerberos and wire privacy are not supported. `docs/yarn.md` in the repository is the manual.

mod client;
mod config;
mod container;
mod credentials;
mod error;
mod ids;
mod ipc;
mod launch;
mod master;
mod proto;
mod sizes;
#[cfg(test)]
mod testing;

pub use client::{Client, NodeReport, QueueReport, Report, SharedDirectory, Staging};
pub use config::YarnConfig;
pub use container::Container;
pub use credentials::Credentials;
pub use error::{Error, Result};
pub use ids::ApplicationId;
pub use master::YarnTransport;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/yarn.md")]
struct Manual;
