//! Runs [wharfinger] applications on Apache Hadoop YARN. It speaks Hadoop's IPC itself, so there is
//! no JVM on this side, and it needs no async runtime.
//!
//! - [`YarnConfig`] finds the cluster as Hadoop's tools do.
//! - [`Client`] checks, stages, submits, follows and kills applications.
//! - [`YarnTransport`] is the master's [`ResourceManager`](wharfinger::transport::ResourceManager)
//!   and [`NodeManager`](wharfinger::transport::NodeManager).
//! - [`Container`] and [`Credentials`] are what a process in a container is given.
//!
//! | Feature | Adds |
//! |---|---|
//! | `kerberos` | Logging in with the user's ticket. A master does not need it. |
//! | `hdfs` | `HdfsDirectory`, which stages files on HDFS. |
//!
//! `docs/yarn.md` in the repository is the manual.

mod client;
mod config;
mod container;
mod credentials;
mod delegation;
mod error;
mod hdfs;
mod ids;
mod ipc;
mod launch;
mod manager;
mod master;
mod proto;
mod sizes;
mod staging;
#[cfg(test)]
mod testing;

pub use client::{Client, NodeReport, QueueReport, Report};
pub use config::YarnConfig;
pub use container::Container;
pub use credentials::Credentials;
pub use error::{Error, Result};
#[cfg(feature = "hdfs")]
pub use hdfs::HdfsDirectory;
pub use ids::ApplicationId;
pub use master::YarnTransport;
pub use staging::{SharedDirectory, Staging};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/yarn.md")]
struct Manual;
