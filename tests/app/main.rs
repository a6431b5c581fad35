//! The master, the application and the driver.

#![cfg(feature = "sim")]

mod blame;
#[cfg(feature = "parking_lot")]
mod callbacks;
#[cfg(feature = "serde")]
mod changes;
mod commands;
mod driver;
mod master;
#[cfg(feature = "serde")]
mod own_allocator;
mod own_policies;
mod past_hosts;
mod pool;
mod properties;
mod provisioner;
mod scenario;
#[cfg(feature = "serde")]
mod snapshots;
mod tasks;
#[cfg(feature = "serde")]
mod values;
mod waiting;
