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
mod own_policies;
mod pool;
mod properties;
mod provisioner;
mod scenario;
#[cfg(feature = "serde")]
mod snapshots;
mod tasks;
mod waiting;
