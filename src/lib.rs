//! An embeddable scheduling library with a pure, I/O-free core.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod model;

pub mod cluster;

pub mod device;

pub mod allocator;
pub mod failure;
pub mod locality;
pub mod request;

pub mod task;

pub mod app;

pub mod transport;

#[cfg(feature = "sim")]
pub mod sim;

pub use model::{
    Bytes, ClusterLimits, ContainerId, DeviceAddresses, Error, ErrorKind, Exit, ExitCause, HostId,
    HostName, Locality, MAX_NAME_LEN, NodeId, OfferId, PolicyState, Profile, ProfileId, RackId,
    RackName, Resources, Time, Topology, WorkerId, launch, message,
};
