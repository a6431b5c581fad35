//! A resource manager inside the caller's process, over a [`cluster`](crate::cluster) inventory.

mod application;
mod asks;
mod cluster;
mod config;
mod containers;
mod creates;
mod engine;
mod id;
mod manager;
mod nodes;
mod offers;
mod open_offers;
mod operator;
mod record;
mod sessions;
mod shared_engine;
mod table;

pub use cluster::EmbeddedCluster;
pub use config::EmbeddedConfig;
pub use id::ApplicationId;
pub use manager::EmbeddedManager;
pub use record::{ContainerRecord, ContainerStage};
