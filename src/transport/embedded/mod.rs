//! A resource manager inside the host's process, over a [`cluster`](crate::cluster) inventory.

mod application;
mod asks;
mod cluster;
mod config;
mod containers;
mod creates;
mod engine;
mod manager;
mod nodes;
mod offers;
mod operator;
mod record;
mod sessions;
mod table;

pub use application::ApplicationId;
pub use cluster::EmbeddedCluster;
#[cfg(feature = "sim")]
pub(crate) use cluster::lock;
pub use config::EmbeddedConfig;
pub use manager::EmbeddedManager;
pub use record::{ContainerRecord, ContainerStage};
