//! The way to a cluster.
//!
//! A transport implements [`ResourceManager`], and [`NodeManager`] if it grants containers to
//! launch in. A host that can only create and stop workers implements the smaller [`Provisioner`].
//! A [`Driver`] pumps any of them.

mod driven;
mod driver;
mod managers;
mod provisioner;
#[cfg(feature = "parking_lot")]
mod shared;

pub use driven::Driven;
pub use driver::Driver;
pub use managers::{NodeManager, ResourceManager};
pub use provisioner::{Provisioned, Provisioner, WorkerReport};
#[cfg(feature = "parking_lot")]
pub use shared::Shared;
